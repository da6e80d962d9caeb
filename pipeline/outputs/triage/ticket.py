"""An incident as a ticket: what broke, since when, the commits, the rule, the error and a reproducer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import indent

from pipeline.core.escaping import as_markdown_code, for_markdown, for_terminal, shortened
from pipeline.core.phrases import first_few
from pipeline.outputs.repro import Reproducer, reproducer_of
from pipeline.outputs.triage.details import Details, details_of
from pipeline.outputs.triage.entries import (
    Fact,
    describe_break,
    describe_commit,
    describe_rule,
    excuses,
    flakiness,
    ops_of,
    standing,
    what_broke,
)
from pipeline.outputs.triage.incidents import Incident, read_incidents
from pipeline.outputs.triage.render import fact_lines
from pipeline.outputs.wording import describe_run
from pipeline.query.runs import runs_of_feed
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.targets import Target

_LISTED = 20
_REPRODUCERS_TRIED = 5
_LONGEST_ERROR = 4000
_SMALLEST_FIRST = """
    select config_id from stored.traces
    where feed = {0} and date = {1}::date and run_at = {1} and op = {2} and config_id in {3}
    group by config_id
    order by min(list_sum([
        coalesce(list_product([coalesce(size, 'infinity'::double) for size in tensor.shape]), 1)
        for tensor in inputs if not tensor.is_destination
    ])), config_id"""


@dataclass(frozen=True)
class _Part:
    heading: str
    items: list[str]
    # Shown verbatim below the items.
    block: str = ""
    language: str = ""
    items_are_code: bool = False


def ticket(snapshot: Snapshot, target: Target, format: str) -> str:
    """`format` is `markdown`, or anything else for a terminal."""
    (feed,) = target.feeds
    incident = next(one for one in read_incidents(snapshot, feed) if one.incident_id == target.name)
    details = details_of(snapshot, [incident])[incident.incident_id]
    facts = _facts(incident, details, runs_of_feed(snapshot, feed))
    parts = list(_parts(incident, details, _smallest_reproducer(snapshot, incident, details)))
    return "\n".join((_markdown if format == "markdown" else _text)(what_broke(incident), facts, parts))


def _facts(incident: Incident, details: Details, runs: list[Row]) -> list[Fact]:
    named = {run["run_at"]: describe_run(run) for run in runs}
    worked_in = named.get(incident.run_at_before)
    before = f"; the last run in which any of its configs worked is {worked_in}" if worked_in else ""
    facts = [
        ("Incident", f"{incident.incident_id} of feed {incident.feed}"),
        ("Since", named[incident.run_at] + before),
        ("Status", f"{incident.status} in {describe_run(runs[-1])}: {standing(incident)}"),
    ]
    facts += [("Why", describe_rule(incident, details.rule))] if details.rule else []
    facts += [("Ops", ", ".join(ops_of(incident, details)))] if len(incident.ops) > 1 else []
    facts += [("Models", first_few(incident.models, _LISTED))] if incident.models else []
    return facts + flakiness(details) + excuses(incident)


def _parts(incident: Incident, details: Details, reproducer: Reproducer) -> Iterator[_Part]:
    if details.commits:
        yield _Part("Commits", _cut([describe_commit(commit) for commit in details.commits], "the view commits"))
    if incident.error:
        yield _Part("Error", [], shortened(incident.error.strip(), _LONGEST_ERROR))
    configs = _cut([describe_break(row) for row in details.breaks], "the view breaks")
    yield _Part("Configs", configs, items_are_code=True)
    if reproducer.script:
        yield _Part(f"Reproducer of config {reproducer.config_id}", [], reproducer.script.rstrip(), "python")
    else:
        yield _Part("Reproducer", [f"Its smallest config, {reproducer.config_id}, has none: {reproducer.reason}."])


def _cut(items: list[str], where: str) -> list[str]:
    return items if len(items) <= _LISTED else [*items[:_LISTED], f"… and {len(items) - _LISTED:,} more in {where}"]


def _smallest_reproducer(snapshot: Snapshot, incident: Incident, details: Details) -> Reproducer:
    """Of the incident's own op, and of no coin toss if that can be helped: one would always be the smallest."""
    own = [row for row in details.breaks if row["op"] == incident.op] or details.breaks
    ids = [row["config_id"] for row in own if not row["is_doubtful"]] or [row["config_id"] for row in own]
    with snapshot.narrowed_to([incident.run_at]):
        smallest = snapshot.rows(_SMALLEST_FIRST, incident.feed, incident.run_at, incident.op, ids)
    tried = []
    for row in smallest[:_REPRODUCERS_TRIED]:
        tried.append(reproducer_of(snapshot, incident.feed, row["config_id"], incident.run_at))
        if tried[-1].script:
            return tried[-1]
    return tried[0]


def _text(title: str, facts: list[Fact], parts: list[_Part]) -> Iterator[str]:
    yield for_terminal(title)
    yield from fact_lines(facts, 2, None)
    for part in parts:
        yield f"\n{part.heading}"
        yield from (f"  {for_terminal(item)}" for item in part.items)
        if part.block:
            yield indent(for_terminal(part.block, keep="\n"), "  ")


def _markdown(title: str, facts: list[Fact], parts: list[_Part]) -> Iterator[str]:
    yield f"## {for_markdown(title)}\n"
    yield from (f"- **{label}:** {for_markdown(fact)}" for label, fact in facts)
    for part in parts:
        yield f"\n### {part.heading}\n"
        yield from (f"- {as_markdown_code(item) if part.items_are_code else for_markdown(item)}" for item in part.items)
        if part.block:
            # The fence is longer than any run of backticks within, so nothing can close it early.
            fence = "`" + max(["``", *re.findall("`+", part.block)], key=len)
            yield "\n".join([fence + part.language, for_terminal(part.block, keep="\n"), fence])
