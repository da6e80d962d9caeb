"""The command that looks for what an op's failing configs have in common."""

import json
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import format_option, one_feed, store_option
from pipeline.cli.terminal import say
from pipeline.store import open_store

if TYPE_CHECKING:
    from pipeline.outputs.why import Explanation
    from pipeline.query.snapshot import Snapshot


@click.command(epilog="\b\nExample: optrace why aten.mean.dim --run 2024-11-25")
@click.argument("target", metavar="OP|INCIDENT")
@click.option("--run", metavar="RUN", help="A date, time or commit. Default: the incident's run, or the latest.")
@one_feed
@format_option("text", "json", help="json is one object, with the rule also as a SQL condition.")
@store_option
def why(target: str, run: str | None, feed: str | None, format: str, location: str | None) -> None:
    """Look for a short rule that failing configs meet and passing ones don't.

    The failing configs are an op's, or an incident's. They are compared with the op's passing configs of the same
    run. A rule is a lead, not a cause, and none is given where chance would do as well.
    """
    from pipeline.outputs.why import explain, find_subject
    from pipeline.query import ask

    def question(snapshot: "Snapshot") -> "Explanation":
        return explain(snapshot, find_subject(snapshot, target, run))

    explanation = ask(open_store(location), question, feed)
    say(json.dumps(explanation.as_json(), indent=2) if format == "json" else "\n".join(explanation.lines()))


COMMANDS = [why]
