"""Commands that store runs."""

import sys
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import feed_to_write, store_option
from pipeline.cli.terminal import Exit, progress_shown, say, warn, warn_of_each
from pipeline.errors import OptraceError
from pipeline.phrases import counted, first_few
from pipeline.settings import Settings, load_settings
from pipeline.times import now, parse_when, show_run, show_time

if TYPE_CHECKING:
    from pipeline.ingest import Run, Stored


@click.command(epilog="\b\nExample: optrace ingest docs/src/ops --date 2025-02-14")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "--date",
    metavar="WHEN",
    help="A date or an ISO time; makes all sources one run. Default: the one in a source's name, or now for a site.",
)
@feed_to_write
@click.option("--commit", metavar="SHA", help="The commit that the run tested.")
@click.option("--replace", is_flag=True, help="Replace a stored run even if that drops pages.")
@click.option("--append", is_flag=True, help="Add the pages to a stored run.")
@store_option
def ingest(
    sources: tuple[str, ...],
    date: str | None,
    feed: str,
    commit: str | None,
    replace: bool,
    append: bool,
    store: str | None,
) -> None:
    """Store trace pages as runs.

    A SOURCE is a file, a folder, an archive, or the URL of a page, an archive or an mdBook site.
    """
    from pipeline.fetch import runs_of
    from pipeline.ingest import Run
    from pipeline.ingest import ingest as ingest_run

    if replace and append:
        raise OptraceError("Give --replace or --append, not both.")
    if commit is not None and not (commit.isprintable() and 0 < len(commit) <= 200):
        raise OptraceError("--commit must be a commit's hash or name.")
    settings = load_settings(store)
    runs = runs_of(sources, None if date is None else parse_when(date))
    if commit and len(runs) > 1:
        raise OptraceError(f"--commit names one run, and these sources are {len(runs)}.")
    if max(runs) > now() + timedelta(2):
        warn(f"{show_time(max(runs))} is in the future, so that run will be the feed's latest until then.")
    complete = []
    with progress_shown() as progress:
        for run_at, own in runs.items():
            run = Run(feed, run_at, commit)
            try:
                stored = ingest_run(
                    settings, run, own, "replace" if replace else "append" if append else "careful", progress
                )
            except OptraceError as error:
                if len(runs) == 1:
                    raise
                warn(str(error), "error")
                continue
            complete.append(_summarise(stored))
    if len(complete) == len(runs) == 1:
        _alert(settings, run)
    if not complete:
        sys.exit(Exit.REFUSED)
    sys.exit(Exit.DONE if all(complete) and len(complete) == len(runs) else Exit.PARTIAL)


@click.command(epilog="\b\nExample: optrace backfill ../tt-torch --feed tt-torch")
@click.argument("repo")
@click.option("--path", metavar="DIR", help="Only pages in this folder. Default: wherever a commit has them.")
@feed_to_write
@store_option
def backfill(repo: str, path: str | None, feed: str, store: str | None) -> None:
    """Store each commit that changed a trace page as a run.

    REPO is a checkout, a bare repository or a clone URL. A second call stores only new commits.
    """
    from pipeline.backfill import Skipped
    from pipeline.backfill import backfill as backfill_feed

    settings = load_settings(store)
    complete, skipped = [], 0
    with progress_shown() as progress:
        for outcome in backfill_feed(settings, feed, repo, path, progress):
            if isinstance(outcome, Skipped):
                skipped += 1
                warn(
                    f"skipped commit {outcome.commit.sha[:10]} of {show_time(outcome.commit.run_at)}: {outcome.reason}"
                )
            else:
                complete.append(_summarise(outcome))
    say(f"Stored {counted(len(complete), 'new commit')}" + (f", and skipped {skipped}." if skipped else "."))
    if skipped and not complete:
        from pipeline.store.catalog import read_catalog

        sys.exit(Exit.DONE if feed in read_catalog(settings.storage).feeds else Exit.REFUSED)
    sys.exit(Exit.DONE if all(complete) and not skipped else Exit.PARTIAL)


def _summarise(stored: "Stored") -> bool:
    """Returns whether every page and row was stored."""
    run = stored.manifest
    counts = [counted(len(run.held), "page"), counted(run.traces, "trace"), counted(stored.configs, "config")]
    counts += [counted(run.rejects, "rejected row")] if run.rejects else []
    counts += [counted(len(run.missing), "missing page")] if run.missing else []
    name = show_run(run.run_at, run.commit)
    say(f"{'Replaced' if stored.replaced else 'Stored'} run {name} of feed {run.feed}: {', '.join(counts)}.")
    if skipped := [page.name for page in run.pages if page.status == "skipped"]:
        warn(f"skipped, as no trace pages of their own: {first_few(skipped)}", "note")
    warn_of_each(
        (f"{page.name} is missing: {page.reason}" for page in run.missing),
        "optrace sql \"from pages where status = 'missing'\"",
    )
    warn_of_each(stored.rejects, 'optrace sql "from rejects"')
    twins = [page for page in run.pages if page.status == "twin" and page.reason]
    warn_of_each((f"{page.name}: {page.reason}. Its twin {page.twin_of} was stored." for page in twins), "likewise")
    if unknown := sorted({name for page in run.held for name in page.unknown_columns}):
        warn(f"unknown columns, kept as text in `extra` and ignored for verdicts: {first_few(unknown, 20)}")
    warn_of_each(stored.warnings, "")
    return run.is_complete


def _alert(settings: Settings, run: "Run") -> None:
    declared = settings.feed(run.feed)
    if declared and declared.webhook_env:
        from pipeline.alerts import alert_on_regressions

        try:
            warn(alert_on_regressions(settings, run.feed, run.run_at), "note")
        except OptraceError as error:
            warn(str(error))
