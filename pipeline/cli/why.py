"""The command that looks for what failing configs or tests have in common."""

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
@click.argument("target", metavar="OP|INCIDENT|TEST")
@click.option("--run", metavar="RUN", help="A date, time or commit. Default: the incident's run, or the latest.")
@one_feed
@format_option("text", "json", help="json is one object, with the rule also as a SQL condition.")
@store_option
def why(target: str, run: str | None, feed: str | None, format: str, location: str | None) -> None:
    """Look for a short rule that failing configs or tests meet and passing ones don't.

    The failures are an op's, an incident's, or those of the tests that fail as TEST does. They are compared with what
    passes in the same run. A rule is a lead, not a cause, and none is given where chance would do as well.
    """
    from pipeline.outputs.why import explain_all, subject_of
    from pipeline.query import ask
    from pipeline.query.targets import find_target

    def question(snapshot: "Snapshot") -> "Explanation":
        named = find_target(snapshot, target, ("op", "incident", "test"))
        return explain_all(snapshot, [subject_of(snapshot, named, run)])[0]

    explanation = ask(open_store(location), question, feed)
    say(json.dumps(explanation.as_json(), indent=2) if format == "json" else "\n".join(explanation.lines()))


COMMANDS = [why]
