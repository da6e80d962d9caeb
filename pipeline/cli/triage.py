"""Commands for the morning's triage."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import answer, any_feed, command, format_option, one_feed
from pipeline.cli.terminal import Exit, progress_shown, say, warn, width
from pipeline.core.errors import OptraceError
from pipeline.core.escaping import for_terminal
from pipeline.core.files import replace_file
from pipeline.core.times import parse_when
from pipeline.store import open_store

if TYPE_CHECKING:
    from pipeline.outputs.why import Explanation
    from pipeline.query.snapshot import Snapshot


@command("triage --format markdown --fail-on-new")
@click.argument("run", required=False)
@one_feed
@format_option("text", "markdown", "json", help="json cuts no list.")
@click.option("--fail-on-new", is_flag=True, help="Exit with 1 if the run has news, or a new gap that could hide some.")
@click.option("--fail-on-slowdown", is_flag=True, help="Exit with 1 if the run has a slowdown that is not marked.")
def triage(
    run: str | None, feed: str | None, format: str, fail_on_new: bool, fail_on_slowdown: bool, location: str | None
) -> None:
    """Say what is new in a run, and whether it needs a person.

    RUN is a date, a time or a commit. By default it is the latest run.
    """
    from pipeline.outputs.document import render
    from pipeline.outputs.triage import as_json, page_of, triage_of

    found = answer(location, lambda snapshot: triage_of(snapshot, snapshot.only_feed(), run), feed)
    say(as_json(found) if format == "json" else render(page_of(found), format, width()))
    fails = (fail_on_new and found.findings.fails_the_gate) or (fail_on_slowdown and found.findings.slowdowns)
    sys.exit(Exit.FOUND if fails else Exit.DONE)


@command('mark ttnn.softmax --reason "A fix is in review" --until 2025-03-01')
@click.argument("target", metavar="OP|INCIDENT|CONFIG|TEST")
@click.option("--reason", metavar="TEXT", help="Why it is known. Required, except with --remove.")
@click.option("--ticket", metavar="URL", help="Where it is tracked.")
@click.option("--until", metavar="DATE", help="The last day whose runs the mark covers. Default: no end.")
@click.option("--remove", is_flag=True, help="Take back the target's marks.")
@click.option("--feed", metavar="NAME", help="Default: the feed that has the target.")
def mark(
    target: str,
    reason: str | None,
    ticket: str | None,
    until: str | None,
    remove: bool,
    feed: str | None,
    location: str | None,
) -> None:
    """Record a failure, a slowdown or a gap as known.

    It is still listed, with the reason, but fails no gate and sends no alert. Another cause or a further
    slowdown is news again. The start of an id will do.
    """
    from pipeline.operations.mark import add_mark, remove_marks
    from pipeline.outputs.wording import describe_mark

    store = open_store(location)
    if remove:
        if reason or ticket or until:
            raise OptraceError("--remove takes no --reason, --ticket or --until.")
        for one in remove_marks(store, feed, target):
            say(for_terminal(f"Removed the mark on {one['target']} of feed {one['feed']}: {describe_mark(one)}"))
        return
    last_day = None if until is None else parse_when(until).date()
    with progress_shown() as progress:
        found, feed, earlier = add_mark(store, feed, target, reason or "", ticket, last_day, progress)
    name = found.name if found.op in (found.name, None) else f"{found.name} ({found.op})"
    say(for_terminal(f"Marked {found.kind} {name} of feed {feed}{f', until {last_day}' if last_day else ''}."))
    for one in earlier:
        warn(for_terminal(f"Its earlier mark is kept too: {describe_mark(one)}"), "note")
    if last_day and found.run_at and last_day < found.run_at.date():
        warn(f"The incident is of {found.run_at.date()}, so a mark until {last_day} does not cover it.")


@command("why aten.mean.dim --run 2024-11-25")
@click.argument("target", metavar="OP|INCIDENT|TEST")
@click.option("--run", metavar="RUN", help="A date, time or commit. Default: the incident's run, or the latest.")
@one_feed
@format_option("text", "json", help="json is one object, with the rule also as a SQL condition.")
def why(target: str, run: str | None, feed: str | None, format: str, location: str | None) -> None:
    """Look for a short rule that failing configs or tests meet and passing ones don't.

    The failures are an op's, an incident's, or those of the tests that fail as TEST does. They are compared with what
    passes in the same run. A rule is a lead, not a cause, and none is given where chance would do as well.
    """
    from pipeline.outputs.why import explain_all, subject_of
    from pipeline.query.targets import find_target

    def question(snapshot: "Snapshot") -> "Explanation":
        named = find_target(snapshot, target, ("op", "incident", "test"))
        return explain_all(snapshot, [subject_of(snapshot, named, run)])[0]

    explanation = answer(location, question, feed)
    say(json.dumps(explanation.as_json(), indent=2) if format == "json" else "\n".join(explanation.lines()))


@command("report --out report.html")
@click.option("--out", type=Path, metavar="FILE", required=True, help="The HTML file to write.")
@any_feed
def report(out: Path, feed: str | None, location: str | None) -> None:
    """Write a report as one self-contained HTML file."""
    from pipeline.outputs.report import render_report

    content = render_report(open_store(location), feed)
    replace_file(out, content)
    # In a pipe, as with /dev/stdout, this line would become part of the report.
    if out.is_file():
        say(f"Wrote {out} ({len(content) / 1e6:.1f} MB).")
