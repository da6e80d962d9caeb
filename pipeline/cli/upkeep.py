"""Commands that look after a store."""

import json
import sys

import click

from pipeline.cli.options import any_feed, chosen_store, command, format_option
from pipeline.cli.terminal import Exit, progress_shown, say, warn
from pipeline.core.errors import OptraceError
from pipeline.core.settings import checked_feed
from pipeline.core.text import counted
from pipeline.core.times import parse_duration, parse_when

_PROBLEMS_SHOWN = 200


@command("status --max-age 36h")
@click.option("--max-age", metavar="AGE", help="Such as 36h or 8d. Exit with 1 if a feed's latest run is older.")
@format_option("text", "json", help="json is one array of objects.")
def status(max_age: str | None, format: str) -> Exit:
    """Say whether each feed's runs still arrive, and are whole."""
    from pipeline.operations.upkeep import FeedStatus

    store, age = chosen_store(), None if max_age is None else parse_duration(max_age)
    store.require_exists()
    # A feed that the settings give a source is listed even if it has no run yet.
    feeds = [FeedStatus(store, feed, age) for feed in sorted({*store.feeds(), *store.settings.followed})]
    if format == "json":
        print(json.dumps([feed.fields() for feed in feeds], indent=1))
    else:
        say("\n".join(feed.line() for feed in feeds) or "The store has no runs.")
    return Exit.FOUND if any(feed.is_too_old for feed in feeds) or (max_age and not feeds) else Exit.DONE


@command("drop --feed nightly --before 2025-01-01")
@click.option("--feed", metavar="NAME", required=True, help="The feed to drop runs from.")
@click.option("--run", metavar="WHEN", help="One run, by its date, time or commit.")
@click.option("--before", metavar="DATE", help="Every run before this date or time.")
@click.option("--all", "everything", is_flag=True, help="The whole feed.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def drop(feed: str, run: str | None, before: str | None, everything: bool, yes: bool) -> None:
    """Remove runs, and the raw pages that no run needs.

    It first says what would go. A backfill does not bring a dropped run back.
    """
    from pipeline.operations.upkeep import Drop

    if (run is not None) + (before is not None) + everything != 1:
        raise OptraceError("Say which runs to drop, with one of --run, --before and --all.")
    plan = Drop(chosen_store(), checked_feed(feed), run, None if before is None else parse_when(before))
    say("\n".join(plan.lines()))
    if not plan.runs and not plan.raw_pages:
        return
    if not yes and not (sys.stdin.isatty() and click.confirm("Go on?", err=True)):
        raise OptraceError("Nothing was dropped." + ("" if sys.stdin.isatty() else " Add --yes to go on."))
    with progress_shown() as progress:
        for note in plan.carry_out(progress):
            warn(note)
    say(f"Dropped {counted(len(plan.runs), 'run')} and deleted {counted(len(plan.raw_pages), 'raw page')}.")


@command("verify --store s3://traces/nightly")
def verify() -> Exit:
    """Check every file of the store.

    Exits with 1 if one is damaged, and says what to do.
    """
    from pipeline.operations.upkeep import verify as verify_store

    with progress_shown() as progress:
        found = verify_store(chosen_store(), progress)
    for problem in found.problems[:_PROBLEMS_SHOWN]:
        say(problem)
    outcome = counted(len(found.problems), "problem") if found.problems else "all intact"
    say(f"Checked {counted(found.runs, 'run')} in {counted(len(found.files), 'file')}: {outcome}.")
    return Exit.FOUND if found.problems else Exit.DONE


@command("rebuild --feed tt-torch")
@any_feed
@click.option("--skip-damaged", is_flag=True, help="Give up pages and runs whose record is damaged, and go on.")
def rebuild(feed: str | None, skip_damaged: bool) -> Exit:
    """Derive traces and history again from the raw pages.

    A store of an older format is upgraded, with all its feeds.
    """
    from pipeline.operations.rebuild import rebuild as rebuild_store

    with progress_shown() as progress:
        done = rebuild_store(chosen_store(), feed, skip_damaged, progress)
    for loss in done.losses:
        warn(loss)
    say(f"Rebuilt {counted(done.runs, 'run')} with {counted(done.traces, 'trace')}.")
    if done.is_upgrade:
        say("The store was upgraded, and earlier releases can no longer open it.")
    return Exit.PARTIAL if done.losses else Exit.DONE
