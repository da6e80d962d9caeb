"""Commands that store runs, and what they say of each."""

import re
import secrets
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import answer, chosen_store, command, feed_to_write
from pipeline.cli.terminal import Exit, progress_shown, say, warn, warn_of_each, width
from pipeline.core.errors import OptraceError
from pipeline.core.settings import DEFAULT_FEED, Feed, checked_feed
from pipeline.core.text import counted, first_few
from pipeline.core.times import is_far_ahead, now, parse_duration, parse_when, show_run, show_time
from pipeline.sources import Notice, samples
from pipeline.store import Store, layout

if TYPE_CHECKING:
    from pipeline.operations.ingest import Stored

_GITHUB = "github:"
_MARKS = "from marks where target = {}"


@command("ingest docs/src/ops --date 2025-02-14")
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
@click.option("--model", metavar="NAME", help="The model of these graphs or profiles. Default: from each file's name.")
def ingest(
    sources: tuple[str, ...],
    date: str | None,
    feed: str,
    commit: str | None,
    replace: bool,
    append: bool,
    model: str | None,
) -> Exit:
    """Store trace pages as runs.

    A SOURCE is a file, a folder, an archive, or the URL of a page, an archive or an mdBook site.
    """
    from pipeline.operations.ingest import Mode, Run
    from pipeline.operations.ingest import ingest as ingest_run
    from pipeline.sources.fetch import runs_of

    if replace and append:
        raise OptraceError("Give --replace or --append, not both.")
    if commit is not None and not (commit.isprintable() and 0 < len(commit) <= 200):
        raise OptraceError("--commit must be a commit's hash or name.")
    if model is not None and not (model.strip() and model.isprintable()):
        raise OptraceError("--model must be a model's name.")
    store = chosen_store()
    runs = runs_of(sources, None if date is None else parse_when(date))
    if commit and len(runs) > 1:
        raise OptraceError(f"--commit names one run, and these sources are {len(runs)}.")
    if is_far_ahead(max(runs)):
        warn(f"{show_time(max(runs))} is in the future, so that run will be the feed's latest until then.")
    mode: Mode = "replace" if replace else "append" if append else "keep_pages"
    complete, arrival = {}, secrets.token_hex(8)
    with progress_shown() as progress:
        for run_at, own in runs.items():
            run = Run(feed, run_at, commit, arrival=arrival)
            try:
                complete[run_at] = summarise(ingest_run(store, run, own, mode, progress, model))
            except OptraceError as error:
                warn(str(error), "error")
    if not complete:
        return Exit.REFUSED
    if (own_settings := store.settings.feed(feed)).code or own_settings.git or own_settings.github:
        from pipeline.operations.commits import FEW_RUNS, CommitReader

        with progress_shown() as progress:
            for warning in CommitReader(store, feed, own_settings).catch_up(FEW_RUNS, progress):
                warn(warning)
    announce(store, feed, max(complete))
    return Exit.DONE if all(complete.values()) and len(complete) == len(runs) else Exit.PARTIAL


def announce(store: Store, feed: str, run_at: datetime) -> None:
    if store.settings.feed(feed).webhook_env:
        from pipeline.outputs.alerts import alert_on_news

        try:
            warn(alert_on_news(store, feed, run_at), "note")
        except OptraceError as error:
            warn(str(error))


@command(
    "backfill ../tt-torch --feed tt-torch",
    "backfill github:tenstorrent/tt-xla --workflow schedule-nightly.yml --artifacts 'ttnn-mlir-*'",
)
@click.argument("arguments", metavar="[REPO]", nargs=-1)
@click.option("--path", metavar="DIR", help="Git: only pages in this folder. Default: wherever a commit has them.")
@click.option("--workflow", metavar="FILE", help="GitHub: the workflow's file in .github/workflows.")
@click.option("--artifacts", metavar="PATTERN...", multiple=True, help="GitHub: the artifacts' names, with * and ?.")
@click.option("--branch", metavar="NAME", help="GitHub: the branch. Default: the repository's default branch.")
@click.option("--since", metavar="WHEN", help="GitHub: only runs from this date on, or of the last 30d, say.")
@feed_to_write
def backfill(
    arguments: tuple[str, ...],
    path: str | None,
    workflow: str | None,
    artifacts: tuple[str, ...],
    branch: str | None,
    since: str | None,
    feed: str,
) -> Exit:
    """Store the past runs of a git repository or of a GitHub Actions workflow.

    REPO is a checkout, a bare repository or a clone URL, and each commit that changed a trace page is a run. Or it
    is github:OWNER/REPO, and each completed workflow run is a run; that needs a token in GITHUB_TOKEN. Without REPO,
    the feed's settings in optrace.toml are used. A second call stores only what is new.
    """
    store = chosen_store()
    declared = store.settings.feed(checked_feed(feed))
    # Click gives an option one value, so the patterns after the first arrive among the arguments.
    repos = [one for one in arguments if not artifacts or one.startswith(_GITHUB)]
    patterns = (*artifacts, *(one for one in arguments if one not in repos))
    if len(repos) > 1 or not (repos or declared.git or declared.github):
        raise click.UsageError("Give one REPO: a checkout, a clone URL, or with --artifacts, github:OWNER/REPO.")
    repo = repos[0] if repos else declared.git or f"{_GITHUB}{declared.github}"
    if repo.startswith(_GITHUB):
        if path:
            raise OptraceError("--path is for a git repository. Choose a workflow's pages with --artifacts.")
        followed = _workflow(repo.removeprefix(_GITHUB), workflow, patterns, branch, declared)
    elif workflow or patterns or branch or since:
        raise OptraceError("--workflow, --artifacts, --branch and --since are for github:OWNER/REPO.")
    else:
        followed = Feed(git=repo, path=path if repos else path or declared.path, model=declared.model)
    is_age = re.fullmatch(r"(?i)\s*[\d.]+ ?[mhdw]\s*", since or "")
    start = (now() - parse_duration(since) if is_age else parse_when(since)) if since else None
    return _backfill(store, feed, followed, start)


def _workflow(repository: str, file: str | None, patterns: tuple[str, ...], branch: str | None, declared: Feed) -> Feed:
    """What the flags leave out comes from the feed's settings, if those are for this repository."""
    defaults = declared if (declared.github or "").lower() == repository.lower() else Feed()
    file, patterns = file or defaults.workflow, patterns or defaults.artifacts
    if not (repository and file and patterns):
        raise OptraceError(
            "github:OWNER/REPO needs --workflow and --artifacts, as in --workflow nightly.yml --artifacts 'reports-*'."
        )
    branch = branch or defaults.branch
    return Feed(github=repository, workflow=file, artifacts=patterns, branch=branch, model=declared.model)


def _backfill(store: Store, feed: str, followed: Feed, since: datetime | None) -> Exit:
    from pipeline.operations.follow import Follower

    new, replaced, skipped, is_partial = list[datetime](), list[datetime](), 0, False
    try:
        with progress_shown() as progress:
            for outcome in Follower(store, feed, followed, progress=progress).backfill(since):
                if isinstance(outcome, Notice):
                    warn(outcome.text)
                    skipped += outcome.skipped
                    is_partial |= outcome.leaves_gap
                else:
                    (replaced if outcome.replaced else new).append(outcome.manifest.run_at)
                    is_partial |= not summarise(outcome)
        added = counted(len(new), "new commit" if followed.git else "new workflow run")
        updated = f", updated {len(replaced):,}" if replaced else ""
        say(f"Stored {added}{updated}" + (f", and skipped {skipped:,}." if skipped else "."))
    finally:
        # Also after an error, since the next backfill will not find these runs new.
        if new or replaced:
            announce(store, feed, max(new + replaced))
    if skipped and feed not in store.feeds():
        return Exit.REFUSED
    # What can never be read is skipped by every call, and must not fail a call that has nothing else to do.
    return Exit.PARTIAL if is_partial or (skipped and new + replaced) else Exit.DONE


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
    return not run.missing and not run.rejects


@command("demo --store demo-store")
@click.option("--source", metavar="SOURCE", help="A real source instead, stored in the feed 'default'.")
def demo(source: str | None) -> Exit:
    """Run the Dagster job over made-up nights.

    They are served on loopback and stored in the feed 'demo'. It ends with the triage of the last night.
    """
    from assets.definitions import run_job
    from pipeline.outputs.document import render
    from pipeline.outputs.triage import page_of, triage_of
    from pipeline.sources.fetch import when_of

    store = chosen_store()
    last = ((source and when_of(source)) or now()).date()
    if last > now().date():
        raise OptraceError(f"The date in the source's name, {last}, has not come yet.")
    days = [last - timedelta(back) for back in reversed(range(1 if source else samples.NIGHTS))]
    name = DEFAULT_FEED if source else samples.FEED
    subject = "the source" if source else f"{len(days)} made-up nights"
    say(f"Running the Dagster job on {subject}, into {store.root}")
    with progress_shown() as progress:
        results = run_job(store, name, Feed(source=source or samples.SOURCE, start=days[0]), days)
        for done, (day, result) in enumerate(zip(days, results, strict=True), 1):
            stored = result.asset_materializations_for_node(f"{name}__traces")[0].metadata
            counts = {key: value.value for key, value in stored.items() if isinstance(value.value, int)}
            failed = [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]
            flags = f"  (flagged: {', '.join(failed)})" if failed else ""
            say(f"  {day}  {counted(counts['pages'], 'page')}, {counted(counts['dagster/row_count'], 'trace')}{flags}")
            # Before the last night, so that its report and its checks know of the mark.
            if done == len(days) - 1 and not answer(lambda one: one.rows(_MARKS, samples.MARKED_OP), name):
                store.put_mark(name, samples.MARKED_OP, "op", samples.MARK_REASON, None, None)
            if done < len(days):
                progress("Running nights", done, len(days))
    say(f"Report: {store.root}/{layout.REPORT.format(feed=name)}")
    found = answer(lambda snapshot: triage_of(snapshot, name, parse_when(str(stored["run_at"].value))), name)
    say("\n" + render(page_of(found), "text", width()))
    return Exit.PARTIAL if counts["rejects"] or counts["missing_pages"] else Exit.DONE
