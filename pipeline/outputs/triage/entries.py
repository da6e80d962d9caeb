"""One incident or mark in plain words. Nothing here is escaped: whoever shows it escapes it for the medium."""

import re
from collections import Counter
from dataclasses import dataclass, field

from pipeline.core.escaping import shortened
from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_time
from pipeline.outputs.triage.commits import Commit
from pipeline.outputs.triage.details import Details
from pipeline.outputs.triage.incidents import Incident
from pipeline.outputs.triage.marks import MarkState
from pipeline.outputs.why import Explanation
from pipeline.outputs.wording import one_line, pcc_change
from pipeline.query.snapshot import Row

Fact = tuple[str, str]

_COMMITS_LISTED = 3
_LONGEST_ERROR = 400
_LONGEST_BREAK = 280
# The folders of `/build/tree/pool_op.cpp:38` take more room than the message after it.
_FOLDERS_OF_A_SOURCE_LINE = re.compile(r"(?<!\S)[\w./+-]*/(?=[\w+-]+\.[a-z]+:\d)")


@dataclass(frozen=True)
class Entry:
    title: str
    # Each is a label and its text.
    facts: list[Fact] = field(default_factory=list)


def incident_entry(incident: Incident, details: Details | None = None) -> Entry:
    """An incident as of the run in which it began. Without details it has no rule, example or commits."""
    facts = []
    if details and details.rule and is_worth_showing(incident, details.rule):
        facts.append(("Why", describe_rule(incident, details.rule)))
    if incident.error:
        facts.append(("Error", one_line(_FOLDERS_OF_A_SOURCE_LINE.sub("", incident.error), _LONGEST_ERROR)))
    if details and len(incident.ops) > 1:
        facts.append(("Ops", first_few(ops_of(incident, details))))
    if details:
        facts.append(("Example", describe_break(details.breaks[0])))
    if incident.models:
        facts.append(("Models", first_few(incident.models, 3)))
    facts += _commit_facts(details.commits) + flakiness(details) if details else []
    return Entry(f"{incident.incident_id}  {what_broke(incident)}", facts + excuses(incident))


def earlier_entry(incident: Incident) -> Entry:
    """An incident of an earlier run, by how it stands now."""
    cause = f": {one_line(incident.cause, 160)}" if incident.cause else ""
    doubtful = ", doubtful" if incident.doubtful == incident.configs else ""
    title = f"{incident.incident_id}  {incident.op} of {incident.run_at.date()}{doubtful}: {standing(incident)}{cause}"
    return Entry(title, _mark_facts(incident))


def what_broke(incident: Incident) -> str:
    kinds = {
        "regressed": incident.regressed,
        "failed on leaving the host": incident.left_host,
        "failed when first measured": incident.new,
    }
    (words, number), *others = ((words, number) for words, number in kinds.items() if number)
    broke = ", ".join([f"{counted(number, 'config')} {words}", *(f"{number:,} {words}" for words, number in others)])
    beside = f" (likeliest of {len(incident.ops)} ops)" if len(incident.ops) > 1 else ""
    return f"{incident.op}{beside}: {broke}"


def standing(incident: Incident) -> str:
    configs = counted(incident.configs, "config")
    if incident.status == "open":
        again = f", {incident.relapsed:,} just relapsed" if incident.relapsed else ""
        return f"{incident.failing:,} of {configs} failing{again}"
    if incident.status == "recovering":
        return f"{configs} {'just ' if incident.recovered else ''}stopped failing"
    if incident.fixed_in:
        return f"none of {configs} has failed since {show_time(incident.fixed_in)}"
    return f"{configs}, none measured any more"


def excuses(incident: Incident) -> list[Fact]:
    """Why some or all of its breaks are no news."""
    doubtful = f"{incident.doubtful:,} of {counted(incident.configs, 'config')} failed by the PCC of a single element."
    marks = _mark_facts(incident)
    return [("Doubtful", f"{doubtful} That is a coin toss."), *marks] if incident.doubtful else marks


def ops_of(incident: Incident, details: Details) -> list[str]:
    """Each with its number of breaks. The incident's own op comes first, then those with most."""
    counts = Counter(row["op"] for row in details.breaks)
    return [f"{op} ({counts[op]:,})" for op in sorted(counts, key=lambda op: (op != incident.op, -counts[op], op))]


def flakiness(details: Details) -> list[Fact]:
    flaky = sum(row["is_flaky"] for row in details.breaks)
    share = f"{flaky:,} of {counted(len(details.breaks), 'config')}"
    return [("Flaky", f"{share} flipped three times within ten passes and fails.")] if flaky else []


def is_worth_showing(incident: Incident, rule: Explanation) -> bool:
    """A coin toss needs no rule, and an error says more than that no config passes to compare with."""
    return incident.doubtful < incident.configs and bool(rule.passing or not incident.error)


def describe_rule(incident: Incident, rule: Explanation) -> str:
    """The search covers the incident's own op alone, so its counts can be lower than the incident's."""
    return rule.summary + (f" Only {incident.op} was searched." if len(incident.ops) > 1 else "")


def describe_break(row: Row) -> str:
    # Early ATen pages say only whether the result was right.
    is_unexplained = row["pcc_after"] is None and not (row["has_raised"] or row["error"])
    outcome = "a wrong result" if is_unexplained else pcc_change(row)
    return shortened(f"{row['config_id']}  {outcome}  {row['signature']}", _LONGEST_BREAK)


def describe_mark(mark: Row) -> str:
    notes = [*filter(None, [mark["ticket"], mark["until"] and f"until {mark['until']}"])]
    return str(mark["reason"]) + (f" ({', '.join(notes)})" if notes else "")


def mark_entry(one: MarkState) -> Entry:
    mark = one.mark
    failing = f"{counted(one.failing, 'config')} failing"
    state = {
        "active": failing,
        "expired": f"the mark expired after {mark['until']}" + (f", with {failing}" if one.failing else ""),
        "passing": "its configs now pass, so the mark can be removed",
        "orphaned": "the feed's runs have changed and no longer have this incident, so the mark can be removed",
    }[one.state]
    return Entry(f"{mark['target']}: {state}", [("Marked", describe_mark(mark))])


def describe_commit(commit: Commit) -> str:
    return f"{commit.commit[:10]} {commit.subject}" + (" (names the op)" if commit.names_op else "")


def _mark_facts(incident: Incident) -> list[Fact]:
    part = f" (marks cover {incident.marked:,} of {incident.configs:,})" if incident.marked < incident.configs else ""
    return [("Marked", describe_mark(mark) + part) for mark in incident.marks]


def _commit_facts(commits: list[Commit]) -> list[Fact]:
    listed = [commit for commit in commits if commit.names_op][:_COMMITS_LISTED] or commits[:_COMMITS_LISTED]
    if len(commits) <= _COMMITS_LISTED:
        listed = commits
    facts = [("Commit", describe_commit(commit)) for commit in listed]
    rest = len(commits) - len(listed)
    return [*facts, ("Commit", f"… and {rest:,} more")] if rest else facts
