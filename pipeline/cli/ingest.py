"""`optrace ingest`."""

import secrets
import sys
from datetime import datetime

import click

from pipeline.cli.options import feed_to_write, store_option
from pipeline.cli.stored_text import summarise
from pipeline.cli.terminal import Exit, progress_shown, warn
from pipeline.core.errors import OptraceError
from pipeline.core.times import is_far_ahead, parse_when, show_time
from pipeline.store import Store, open_store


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
@click.option("--model", metavar="NAME", help="The model of these graphs or profiles. Default: from each file's name.")
@store_option
def ingest(
    sources: tuple[str, ...],
    date: str | None,
    feed: str,
    commit: str | None,
    replace: bool,
    append: bool,
    model: str | None,
    location: str | None,
) -> None:
    """Store trace pages as runs.

    A SOURCE is a file, a folder, an archive, or the URL of a page, an archive or an mdBook site.
    """
    from pipeline.operations.ingest import Run
    from pipeline.operations.ingest import ingest as ingest_run
    from pipeline.sources.fetch import runs_of

    if replace and append:
        raise OptraceError("Give --replace or --append, not both.")
    if commit is not None and not (commit.isprintable() and 0 < len(commit) <= 200):
        raise OptraceError("--commit must be a commit's hash or name.")
    if model is not None and not (model.strip() and model.isprintable()):
        raise OptraceError("--model must be a model's name.")
    store = open_store(location)
    runs = runs_of(sources, None if date is None else parse_when(date))
    if commit and len(runs) > 1:
        raise OptraceError(f"--commit names one run, and these sources are {len(runs)}.")
    if is_far_ahead(max(runs)):
        warn(f"{show_time(max(runs))} is in the future, so that run will be the feed's latest until then.")
    complete, arrival = {}, secrets.token_hex(8)
    with progress_shown() as progress:
        for run_at, own in runs.items():
            run = Run(feed, run_at, commit, arrival=arrival)
            try:
                stored = ingest_run(
                    store, run, own, "replace" if replace else "append" if append else "keep_pages", progress, model
                )
            except OptraceError as error:
                if len(runs) == 1:
                    raise
                warn(str(error), "error")
                continue
            complete[run_at] = summarise(stored)
    if not complete:
        sys.exit(Exit.REFUSED)
    if (own_settings := store.settings.feed(feed)).code or own_settings.git or own_settings.github:
        from pipeline.operations.commits import FEW_RUNS, CommitReader

        with progress_shown() as progress:
            for warning in CommitReader(store, feed, own_settings).catch_up(FEW_RUNS, progress):
                warn(warning)
    announce(store, feed, max(complete))
    sys.exit(Exit.DONE if all(complete.values()) and len(complete) == len(runs) else Exit.PARTIAL)


def announce(store: Store, feed: str, run_at: datetime) -> None:
    if store.settings.feed(feed).webhook_env:
        from pipeline.outputs.alerts import alert_on_news

        try:
            warn(alert_on_news(store, feed, run_at), "note")
        except OptraceError as error:
            warn(str(error))


COMMANDS = [ingest]
