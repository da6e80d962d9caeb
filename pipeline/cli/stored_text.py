"""What is said about a run that was just stored."""

from typing import TYPE_CHECKING

from pipeline.cli.terminal import say, warn, warn_of_each
from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_run

if TYPE_CHECKING:
    from pipeline.operations.ingest import Stored


def summarise(stored: "Stored") -> bool:
    """Returns whether every page and row was stored."""
    run = stored.manifest
    counts = [counted(len(run.read_pages), "page")]
    if run.traces or not (stored.tests or stored.measures):
        counts += [counted(run.traces, "trace"), counted(stored.configs, "config")]
    if_any = {"test": stored.tests, "measure": stored.measures, "rejected row": run.rejects}
    counts += [counted(count, noun) for noun, count in (if_any | {"missing page": len(run.missing)}).items() if count]
    name = show_run(run.run_at, run.commit)
    if stored.appended:
        say(f"Appended to run {name} of feed {run.feed}, which now has {', '.join(counts)}.")
    else:
        say(f"{'Replaced' if stored.replaced else 'Stored'} run {name} of feed {run.feed}: {', '.join(counts)}.")
    if skipped := [page.name for page in run.pages if page.status == "skipped"]:
        warn(f"skipped, as no trace pages of their own: {first_few(skipped)}", "note")
    warn_of_each(
        (f"{page.name} is missing: {page.reason}" for page in run.missing),
        "optrace sql \"from pages where status = 'missing'\"",
    )
    warn_of_each(
        (f"{page.name}: {page.note}" for page in run.read_pages if page.note),
        'optrace sql "select page, note from pages where note is not null"',
        label="note",
    )
    warn_of_each(stored.rejects, 'optrace sql "from rejects"')
    twins = [page for page in run.pages if page.status == "twin" and page.reason]
    warn_of_each(
        (f"{page.name}: {page.reason}. Its twin {page.twin_of} was stored." for page in twins),
        "other twins that could not be read",
    )
    if unknown := sorted({name for page in run.read_pages for name in page.unknown_columns}):
        warn(f"unknown columns, kept as text in `extra` and ignored for verdicts: {first_few(unknown, 20)}")
    warn_of_each(stored.warnings, f"{len(stored.warnings)} warnings in all")
    return run.is_complete
