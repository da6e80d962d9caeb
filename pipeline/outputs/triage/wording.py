"""A triage in plain words: a headline and sections. Nothing here is escaped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_time
from pipeline.outputs import workloads
from pipeline.outputs.triage.entries import Entry, earlier_entry, incident_entry, mark_entry
from pipeline.outputs.triage.gather import LostCoverage, Triage
from pipeline.outputs.wording import describe_run

T = TypeVar("T")

_NEWS_IN_FULL = 10
_BLIND_SPOTS = {
    "nothing_measured": "nothing was measured in this run",
    "partial": "the run is partial, and may hide a break",
    "copy": "the run is a copy of the one before, so its source may have stopped updating",
    "pages_gone": "the run is partial, with no page for {ops}",
    "coverage_shrank": "the run has far fewer configs than the one before",
    "nothing_compared": "no model could be compared with the run before",
    "fewer_measured": "the run measured far fewer configs than the one before",
}


@dataclass(frozen=True)
class Section:
    title: str
    entries: list[Entry]
    # What was left out and where to find it, or empty.
    more: str


def headline(triage: Triage) -> str:
    """Whether anything needs a person. It claims no quiet night for a run that could hide a break."""
    reasons = []
    if news := triage.news:
        configs = counted(sum(incident.configs for incident in news), "config")
        reasons.append(f"{counted(len(news), 'new incident')} of {configs}")
    if triage.slowdowns:
        reasons.append(counted(len(triage.slowdowns), "slowdown"))
    if triage.blind_spot:
        reasons.append(_BLIND_SPOTS[triage.blind_spot].format(ops=first_few(triage.ops_without_page, 3)))
    if reasons:
        return f"Needs a person: {'; '.join(reasons)}."
    if triage.is_baseline:
        return "Nothing needs a person: this is the feed's first run with verdicts, and so its baseline."
    if not triage.run_before:
        return "Nothing needs a person: this is the feed's first run."
    if triage.lost_much_coverage:
        return "Nothing needs a person, but many configs of the run before were not measured again."
    if triage.workloads.graph_changes:
        return "Nothing needs a person, but a graph has changed."
    if workloads.has_notable_times(triage.workloads):
        return "Nothing needs a person, but kernel times have changed."
    if triage.workloads.warnings:
        return "Nothing needs a person, but mind the warnings."
    return "Nothing new: nothing needs a person."


def summary(triage: Triage) -> list[str]:
    """Which run this is, and its totals."""
    run = triage.run
    lines = [f"Feed {triage.feed}, run {describe_run(run)}" + ("." if triage.is_latest else ", as things stood then.")]
    if run["has_verdicts"]:
        verdicts = {"pass": "pass", "fail": "fail", "mixed": "mixed", "fallback": "on the host", "unknown": "unknown"}
        totals = ", ".join(f"{run[verdict]:,} {words}" for verdict, words in verdicts.items() if run[verdict])
        lines.append(f"{counted(run['configs'], 'config')}: {totals or 'none'}.")
        if others := sum(triage.in_no_incident.values()):
            lines[-1] += f" No incident covers {others:,} of those that fail."
    if triage.workloads.applies and triage.run_before:
        lines.append(workloads.headline(triage.workloads))
    return lines


def sections(triage: Triage) -> list[Section]:
    """Those about verdicts that have entries, cut so that a usual night fits on a screen."""
    news = [incident_entry(one, triage.details[one.incident_id]) for one in triage.news]
    news[_NEWS_IN_FULL:] = [Entry(entry.title) for entry in news[_NEWS_IN_FULL:]]
    older = [Entry(f"{op}: {counted(configs, 'config')}") for op, configs in triage.in_no_incident.items()]
    older_configs = counted(sum(triage.in_no_incident.values()), "config")
    found = [
        _section(triage, "News", news, lambda entry: entry, 30),
        _section(triage, "New, but marked or doubtful", triage.known, incident_entry, 10),
        _section(triage, "Still open", triage.still_open, earlier_entry, 8),
        _section(triage, "Recovered", triage.recovered, earlier_entry, 4),
        _section(triage, "Failing, but in no incident", older, lambda entry: entry, 3, older_configs),
    ]
    return [section for section in found if section.entries]


def closing_sections(triage: Triage) -> list[Section]:
    """Those that come after the slowdowns."""
    lost = sum(one.configs for one in triage.lost_coverage)
    in_incidents = {mark["mark_id"] for one in triage.incidents if one.status == "open" for mark in one.marks}
    stale = [one for one in triage.marks if one.state != "active"]
    unlisted = [
        one for one in triage.marks if one.state == "active" and one.failing and one.mark["mark_id"] not in in_incidents
    ]
    found = [
        _section(triage, "No longer measured", triage.lost_coverage, _lost_entry, 3, counted(lost, "config")),
        _section(triage, "Other marked failures", unlisted, mark_entry, 5),
        _section(triage, "Marks to review", stale, mark_entry, 10),
    ]
    return [section for section in found if section.entries]


def next_steps(triage: Triage) -> list[tuple[str, str]]:
    """Commands, each with what it is for."""
    if triage.news:
        first = triage.news[0].incident_id
        show = f"optrace show {first} --format markdown", "makes a ticket of an incident"
    elif triage.slowdowns:
        first = triage.slowdowns[0].config_id
        show = f"optrace show {first}", "draws a config's time run by run"
    else:
        return []
    return [show, (f"optrace mark {first} --reason TEXT", "records it as known")]


def triage_command(triage: Triage) -> str:
    return f"optrace triage {show_time(triage.run['run_at'], 'T')} --feed {triage.feed}"


def _section(
    triage: Triage, title: str, items: Sequence[T], word: Callable[[T], Entry], most: int, size: str = ""
) -> Section:
    # A line that says "and 1 more" saves no room.
    listed = items if len(items) <= most + 1 else items[:most]
    rest = len(items) - len(listed)
    more = f"… and {rest:,} more: {triage_command(triage)} --format json" if rest else ""
    return Section(f"{title} ({size or format(len(items), ',')})", list(map(word, listed)), more)


def _lost_entry(lost: LostCoverage) -> Entry:
    notes = ["its page is missing"] if lost.is_page_missing else []
    notes += [f"{lost.fell_back:,} fell back to the host"] if lost.fell_back else []
    notes += [f"{lost.were_failing:,} had been failing"] if lost.were_failing else []
    return Entry(f"{lost.op}: {counted(lost.configs, 'config')}" + (f" ({', '.join(notes)})" if notes else ""))
