"""A run's triage: its findings as one page, worst first, and as JSON."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

from pipeline.core.schema import VERDICTS
from pipeline.core.text import counted
from pipeline.core.times import show_time
from pipeline.core.work import grouped
from pipeline.outputs import wording
from pipeline.outputs.document import Code, Document, Entry, Section
from pipeline.outputs.findings import MOST_SEARCHES, Findings, findings_of, mark_states, with_details
from pipeline.outputs.workloads import Workloads, with_counts_by_op, with_failing_calls, workloads_of
from pipeline.query.snapshot import Row, Snapshot

_NEWS_IN_FULL = 10
_LEAST_SHARE_MEASURED_AGAIN = 0.8
_NEVER_BROKE = """
    select op, count(*) as configs from stored.marked_spans
    where feed = {0} and test is null and is_baseline and run_at <= {1} and coalesce(ended_at, 'infinity') > {1}
    group by op order by configs desc, op"""


@dataclass(frozen=True)
class Triage:
    findings: Findings
    # Those of `findings`, with their details.
    news: list[Row]
    known: list[Row]
    measure_incidents: list[Row]
    workloads: Workloads
    # Rows of `mark_states`.
    marks: list[Row]
    # By op, the failing configs that never broke.
    in_no_incident: dict[str, int]

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.findings) + self.workloads.warnings


class Listing(NamedTuple):
    name: str
    title: str
    rows: Sequence[Any]
    word: Callable[[Any], Entry]
    # How many are shown at first.
    most: int
    # What they come to, if not their number.
    size: str = ""


def triage_of(snapshot: Snapshot, feed: str, run: datetime | str | None = None, for_json: bool = False) -> Triage:
    """The run is given by its time, or as a person names it. By default it is the latest."""
    found = findings_of(snapshot, feed, run)
    incidents, workloads = [*found.news, *found.known, *found.measure_incidents], workloads_of(snapshot, found)
    detailed = with_details(snapshot, incidents, MOST_SEARCHES if for_json else _NEWS_IN_FULL)
    news, known = len(found.news), len(found.news) + len(found.known)
    never_broke = snapshot.rows(_NEVER_BROKE, feed, found.run["run_at"]) if found.never_broke else []
    return Triage(
        found,
        *(detailed[:news], detailed[news:known], detailed[known:]),
        with_failing_calls(snapshot, with_counts_by_op(snapshot, workloads) if for_json else workloads, found.run),
        mark_states(snapshot, found),
        {row["op"]: row["configs"] for row in never_broke},
    )


def headline(found: Findings) -> str:
    """Whether anything needs a person. Whatever the run could not see is said here."""
    reasons = []
    news = (one | {"failing": one["failing"] or one["subjects"]} for one in found.news)
    for words, own in grouped(news, lambda one: one["news_at"] > one["run_at"]).items():
        subjects = wording.count_subjects(own, "relapsed" if words and len(found.arrival) == 1 else "failing")
        reasons.append(f"{counted(len(own), 'relapsed incident' if words else 'new incident')} of {subjects}")
    if reasons := reasons + slowdown_phrases(found) + wording.describe_gaps(found.new_gaps):
        return f"Needs a person: {'; '.join(reasons)}."
    if found.not_set_up:
        start = "Needs a person:" if found.fails_the_gate else "Nothing new, but"
        return f"{start} {wording.count_subjects(found.not_set_up, 'unexpected_now')} failed in setup, and did not run."
    if unmarked := [gap for gap in found.gaps if not gap["mark_ids"]]:
        return f"Nothing new, but a gap is still open: {'; '.join(wording.describe_gaps(unmarked))}."
    if found.is_baseline:
        return "Nothing needs a person: this is the feed's first run with verdicts, and so its baseline."
    if not found.run_before:
        return "Nothing needs a person: this is the feed's first run."
    # As when another shard of the tests ran. What a list of failures leaves out has presumably passed.
    lost, measured = sum(row["configs"] for row in found.lost_coverage), found.run_before["measured_configs"]
    if measured - lost < _LEAST_SHARE_MEASURED_AGAIN * measured and not found.run["has_failures_only"]:
        return "Nothing needs a person, but many configs of the run before were not measured again."
    if tests := sum(row["tests"] for row in found.lost_coverage):
        return f"Nothing needs a person, but {counted(tests, 'test')} of the runs before did not run."
    if found.has_fallen_pcc:
        return "Nothing needs a person, but a test's PCC has fallen."
    if found.graph_events:
        return "Nothing needs a person, but a graph has changed."
    return "Nothing new: nothing needs a person."


def slowdown_phrases(found: Findings) -> list[str]:
    nouns = grouped(found.slowdowns, lambda move: "slowdown" if move["kind"] == "slower" else "less accurate model")
    return [counted(wording.count_slowdowns(own), str(noun)) for noun, own in nouns.items()]


def summary(found: Findings) -> list[str]:
    """Which run this is, and its totals."""
    run, others = found.run, [at for at in found.arrival if at != found.run["run_at"]]
    ending = ("" if found.is_latest else ", as things stood then") + (f": {run['link']}" if run["link"] else ".")
    lines = [f"Feed {found.feed}, run {wording.describe_run(run)}{ending}"]
    if others:
        lines[0] += f" With the news of {counted(len(others), 'earlier run')}, from {show_time(others[0])}."
    expected = run["expected_failures"]
    tests = {"pass": run["passing_tests"], "fail": run["failing_tests"] - expected, "fail as expected": expected}
    counts = {"test": tests | {"not run": run["tests"] - sum(tests.values())}} if run["tests"] else {}
    if run["has_verdicts"] and (run["measured_configs"] or not run["tests"]):
        words = {"pass": "pass", "fail": "fail", "mixed": "mixed", "fallback": "on the host", "unknown": "unknown"}
        counts["config"] = {word: run[verdict] for verdict, word in words.items()}
        # The calls of graphs and profiles never have a verdict.
        if {"graph", "profile"} & set(run["contents"]):
            del counts["config"]["unknown"]
    for noun, own in counts.items():
        totals = ", ".join(f"{number:,} {word}" for word, number in own.items() if number)
        lines.append(f"{counted(sum(own.values()), noun)}: {totals or 'none'}.")
    if never_broke := sum(one["unexpected_now"] for one in found.never_broke):
        lines[-1] += f" No incident covers {never_broke:,} of those that fail."
    return lines


def warnings_of(found: Findings) -> list[str]:
    return [f"Run {show_time(row['run_at'])} {row['warning']}." for row in found.warnings]


def triage_command(found: Findings) -> str:
    return f"optrace triage {show_time(found.run['run_at'], 'T')} --feed {found.feed}"


def gap_entries(found: Findings, gaps: Sequence[Row]) -> list[Entry]:
    by_run = grouped(sorted(gaps, key=itemgetter("run_at"), reverse=True), itemgetter("incident_id"))
    return [wording.gap_entry(own, found.events.marks_of(own)) for own in by_run.values()]


def listings(triage: Triage) -> list[Listing]:
    """The lists of a run's page, in their order."""
    found = triage.findings
    worse = [one for one in triage.measure_incidents if one["kind"] in ("slower", "less_accurate")]
    better = [one for one in found.measure_incidents if one["kind"] in ("faster", "more_accurate")]
    failing = wording.count_subjects(found.never_broke, "unexpected_now")
    lost = _count_lost(*found.lost_coverage)
    in_incidents = {mark["mark_id"] for one in [*found.news, *found.known, *found.still_open] for mark in one["marks"]}
    marked = [one for one in triage.marks if one["state"] == "active" and one["failing"]]
    marked = [one for one in marked if one["mark_id"] not in in_incidents]
    stale = [one for one in triage.marks if one["state"] != "active"]
    known, passes = "New, but marked or doubtful", "Expected failures that now pass, so their marks can go"
    return [
        Listing("news", "News", triage.news, wording.incident_entry, 30),
        Listing("worse", "Slower or less accurate", worse, wording.moves_entry, 5),
        Listing("gaps", "Gaps", gap_entries(found, found.gaps), lambda entry: entry, 3),
        Listing("known", known, triage.known, lambda one: wording.incident_entry(one, one["expected"]), 10),
        Listing("still_open", "Still open", found.still_open, wording.earlier_entry, 8),
        Listing("recovered", "Recovered", found.recovered, wording.earlier_entry, 4),
        Listing("unexpected_passes", passes, found.unexpected_passes, _pass_entry, 5),
        Listing("better", "Better", better, lambda one: wording.moves_entry(one, 2), 2),
        Listing("never_broke", "Failing, but in no incident", found.never_broke, wording.baseline_entry, 3, failing),
        Listing("lost_coverage", "No longer measured", found.lost_coverage, _lost_entry, 3, lost),
        Listing("marked", "Other marked failures", marked, wording.mark_entry, 5),
        Listing("stale", "Marks to review", stale, wording.mark_entry, 10),
    ]


def page_of(triage: Triage) -> Document:
    """Its lists are cut, so that a usual night fits on a screen."""
    found, sections = triage.findings, list[Section]()
    for name, title, rows, word, most, size in listings(triage):
        if name == "lost_coverage":
            sections += triage.workloads.sections(brief=True)
        entries = list(map(word, rows))
        if name == "news":
            entries[_NEWS_IN_FULL:] = [replace(entry, facts=[]) for entry in entries[_NEWS_IN_FULL:]]
        section = Section(f"{title} ({size or format(len(rows), ',')})", entries)
        sections.append(section.cut(most, f"{triage_command(found)} --format json"))
    paragraphs = [*summary(found), *filter(None, [triage.workloads.headline])]
    steps = []
    for first in [*triage.news, *found.slowdowns, *found.new_gaps][:1]:
        steps.append((f"optrace show {first['incident_id']} --format markdown", "makes a ticket of an incident"))
        steps.append((f"optrace mark {first['incident_id']} --reason TEXT", "records it as known"))
    return Document(headline(found), paragraphs, sections, warnings=triage.warnings, next_steps=steps)


def as_json(triage: Triage) -> str:
    """One object, in which no list is cut."""
    found = triage.findings
    # With the names of the view `slowdowns`.
    slowdowns = [
        move
        | {"kernel_ns": round(move["value"]), "baseline_ns": round(move["value_before"])}
        | {"variant_id": move["subject"], "mark_reason": move["reason"]}
        for move in found.moves
        if (move["metric"], move["kind"]) == ("kernel_ns", "slower")
    ]
    document = {
        "headline": headline(found),
        "needs_a_person": found.needs_a_person,
        **{name: found.run[name] for name in ("feed", "run_at", "commit", "previous_run_at", "status")},
        "is_baseline": found.is_baseline,
        "verdicts": {name: found.run[name] for name in VERDICTS},
        **{name: found.run[name] for name in ("tests", "passing_tests", "failing_tests")},
        **{name: getattr(triage, name) for name in ("news", "known", "measure_incidents", "in_no_incident", "marks")},
        **{name: getattr(found, name) for name in ("still_open", "recovered", "never_broke", "gaps")},
        **{name: getattr(found, name) for name in ("unexpected_passes", "lost_coverage")},
        "slowdowns": slowdowns,
        **{name: rows for name, rows in vars(triage.workloads).items() if name != "model_changes"},
        "warnings": triage.warnings,
    }
    return to_json(document)


def to_json(document: Row) -> str:
    return json.dumps(
        document, indent=2, default=lambda one: one.as_json() if hasattr(one, "as_json") else one.isoformat()
    )


def _pass_entry(row: Row) -> Entry:
    return Entry(Code(wording.on_targets(row["test"] or f"{row['config_id']}  {row['op']}", *row["targets"])))


def _lost_entry(lost: Row) -> Entry:
    notes = ["its page is missing"] if lost["is_page_missing"] else []
    notes += [f"{lost['fell_back']:,} fell back to the host"] if lost["fell_back"] else []
    notes += [f"{lost['were_failing']:,} had been failing"] if lost["were_failing"] else []
    return Entry(f"{lost['op']}: {_count_lost(lost)}" + (f" ({', '.join(notes)})" if notes else ""))


def _count_lost(*rows: Row) -> str:
    totals = {noun: sum(row[f"{noun}s"] for row in rows) for noun in ("config", "test")}
    return " and ".join(counted(number, noun) for noun, number in totals.items() if number)
