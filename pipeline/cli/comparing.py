"""Commands that compare runs."""

import os
import re
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import answer, any_feed, command, format_option, one_feed
from pipeline.cli.terminal import Exit, progress_shown, say, warn, width
from pipeline.core.settings import load_settings
from pipeline.store import Store, open_store

if TYPE_CHECKING:
    from pipeline.outputs.diff import Diff
    from pipeline.query.snapshot import Snapshot

# No date or commit starts with a dot or a slash, or ends in an extension.
_PLAINLY_A_PATH = re.compile(r"^[./]|://|(/|\.[a-z]{2,})$")


@command("diff old.mlir new.mlir", "diff 2025-02-14 2025-04-29 --format markdown")
@click.argument("base", required=False)
@click.argument("head", required=False)
@one_feed
@format_option("table", "markdown", "json", "csv", help="json and csv cut no list.")
@click.option(
    "--all", "is_complete", is_flag=True, help="List every config, and add the other changes to json and csv."
)
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if a config regressed.")
@click.option("--fail-on-slowdown", is_flag=True, help="Exit with 1 if there is a slowdown that no mark covers.")
def diff(
    base: str | None,
    head: str | None,
    feed: str | None,
    format: str,
    is_complete: bool,
    fail_on_regression: bool,
    fail_on_slowdown: bool,
    location: str | None,
) -> None:
    """Say what changed between two files or two runs: verdicts, accuracy, coverage, graphs and measures.

    BASE and HEAD are files, folders or archives, which need no store. Or they are a feed's runs, by date, time or
    commit. One run is compared with the run before it. By default the last two runs are compared.
    """
    from pipeline.outputs.document import render
    from pipeline.outputs.formats import write_csv, write_json

    base, head = (None, base) if head is None else (base, head)
    found = _compared(base, head, feed, location)
    if format in ("table", "markdown"):
        page = found.page(is_complete)
        say(render(page if format == "markdown" else replace(page, warnings=[]), format, width()))
    else:
        (write_csv if format == "csv" else write_json)(*found.table(is_complete), sys.stdout)
    for warning in found.warnings:
        warn(warning)
    if format in ("csv", "json") and found.has_verdicts and not found.compared:
        warn(found.headline)
    if (
        format in ("csv", "json")
        and (found.workloads.model_changes or found.moves or found.benchmarks)
        and not is_complete
    ):
        warn("Changes of graphs and measures have rows only with --all.", "note")
    has_regressed, is_slower = found.counts["regressed"], any(move["is_news"] for move in found.moves)
    sys.exit(Exit.FOUND if (fail_on_regression and has_regressed) or (fail_on_slowdown and is_slower) else Exit.DONE)


def _compared(base: str | None, head: str | None, feed: str | None, location: str | None) -> "Diff":
    """Where the names fit both two runs and two paths, they mean the runs."""
    from pipeline.outputs.diff import diff_of
    from pipeline.query import ask

    settings = load_settings(location)
    is_plain = any(_PLAINLY_A_PATH.search(name or "") for name in (base, head))
    if base and head and (is_plain or os.path.lexists(base) or os.path.lexists(head)):
        from pipeline.operations.trial import are_runs, two_runs

        if is_plain or not are_runs(Store(settings), feed, (base, head)):
            with progress_shown() as progress, two_runs(settings, feed, (base, head), progress) as store:
                return ask(store, lambda snapshot: diff_of(snapshot, None, None, paths=(base, head)))
        warn(f"These are the store's runs. To compare the paths, write ./{base} ./{head}.", "note")
    return ask(Store(settings), lambda snapshot: diff_of(snapshot, base, head), feed)


@command("check results --base origin/main --format markdown")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@one_feed
@click.option("--base", metavar="RUN", help="A run, or a commit for the last run at or before it. Default: the latest.")
@click.option("--commit", metavar="SHA", help="The commit that was tested, so that its commits can be ranked.")
@click.option("--model", metavar="NAME", help="The model of these graphs or profiles. Default: from each file's name.")
@format_option("text", "markdown", "json", help="markdown suits a pull request's comment. json cuts no list.")
def check(
    sources: tuple[str, ...],
    feed: str | None,
    base: str | None,
    commit: str | None,
    model: str | None,
    format: str,
    location: str | None,
) -> None:
    """Say whether a change's results are worse than the feed's, and store nothing.

    A SOURCE is what `ingest` takes, or one GitHub workflow run: its URL, or github:OWNER/REPO RUN_ID. It exits with 1
    if the change made something worse, if a file could not be read, or if nothing could be compared.
    """
    from pipeline.operations.trial import as_next_run
    from pipeline.outputs.check import check_of
    from pipeline.outputs.document import render
    from pipeline.query import ask

    with (
        progress_shown() as progress,
        as_next_run(open_store(location), feed, base, sources, commit, model, progress) as (store, feed),
    ):
        found = ask(store, check_of, feed)
    if format == "text":
        say(render(found.page(), format, width()))
    else:
        say(found.as_json() if format == "json" else found.as_markdown())
    sys.exit(Exit.DONE if found.passes else Exit.FOUND)


@command("show f6ea0507")
@click.argument("name", metavar="CONFIG|TEST|MODEL|INCIDENT")
@any_feed
@format_option("text", "markdown", help="markdown is for pasting into a ticket.")
def show(name: str, feed: str | None, format: str, location: str | None) -> None:
    """Draw a config, a test or a model run by run, or describe an incident as a ticket.

    The start of an id will do if it is unique, and so will the end of a test's name, or its pytest node id.
    """
    from pipeline.outputs.document import render
    from pipeline.outputs.show import story_text
    from pipeline.outputs.ticket import ticket
    from pipeline.query.targets import find_target

    def describe(snapshot: "Snapshot") -> str:
        target = find_target(snapshot, name, ("config", "incident", "test", "model"))
        if target.kind == "incident":
            return render(ticket(snapshot, target), format)
        return story_text(snapshot, target, format, width())

    say(answer(location, describe, feed))
