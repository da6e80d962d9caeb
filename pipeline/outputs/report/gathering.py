"""Everything that the page shows, as tables. Each is read once, for all feeds and runs.

A row that holds for several runs stands once, with its first run as `since` and the run after its last as `until`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

from pipeline.core.schema import VERDICTS
from pipeline.core.text import shortened
from pipeline.core.times import show_time
from pipeline.core.work import grouped
from pipeline.outputs import wording
from pipeline.outputs.document import Code, Entry
from pipeline.outputs.edits import folded
from pipeline.outputs.findings import STANDING_ORDER, Findings, findings_of_all, mark_states, with_details
from pipeline.outputs.repro import pytest_command, reproducers_of
from pipeline.outputs.triage import Triage, headline, listings, summary
from pipeline.outputs.workloads import Workloads, workloads_of
from pipeline.query.snapshot import Row, Snapshot

Tables = dict[str, list[Row]]
# Each table as its columns, which compress far better than its rows.
Feed = dict[str, dict[str, list[Any]]]

# The feeds share these. They keep a year under 10 MB, and quick to draw.
MOST_CONFIGS, MOST_NUMBERS, MOST_TRACES = 60_000, 1_200_000, 200_000
_MOST_REPRODUCERS, _LONGEST_ERROR = 300, 3000
# To compare graphs, search for a rule or rank commits takes time. A run, an incident and a graph each count as one.
MOST_EFFORT = 100
_EDITS_DRAWN, _COMMITS_RANKED = 10, 10
_RUN = f"feed run_at commit link has_verdicts pcc_threshold traces configs {' '.join(VERDICTS)}"
_INCIDENT = "incident_id kind ops models is_news is_baseline run_at_before status standing life likely ranges"
_EVENT = "subject model target op kind incident_id is_news run_at_before text"
_TIME_CHANGE = "model target op change_ns"
_RUNS = ("run_at", "run_at_before")
# Within a stretch of runs that have the same row, the run's number and the row's number rise together.
_STRETCHES = """
    with numbered as (select own.* exclude (run_at), run from ({}) as own join places using (feed, run_at))
    select * exclude (run, stretch), min(run) as since, max(run) + 1 as until
    from (
        select *, run - row_number() over (partition by hash(*columns(* exclude (run))) order by run) as stretch
        from numbered
    )
    group by all order by all"""


def gather(snapshot: Snapshot) -> dict[str, Feed]:
    """The feed that ran last comes first."""
    if not (findings := findings_of_all(snapshot)):
        return {}
    tables = _told(snapshot, findings)
    snapshot.keep("stored.spans", "stored.marked_spans")
    snapshot.rows(_query("places"), MOST_NUMBERS, MOST_TRACES)
    snapshot.rows(_query("subjects"), MOST_CONFIGS)
    places = snapshot.rows("from places order by feed, run")
    tables["runs"] = [run | place for run, place in zip(tables["runs"], places, strict=True)]
    tables["subjects"] = snapshot.rows("select * exclude (identity) from subjects order by signature, subject, target")
    for name in ("events", "failures", "models", "flaky", "commits"):
        tables[name] += snapshot.rows(_query(name))
    measures = snapshot.rows(_query("measures"))
    tables["measures"] = [row | {"title": wording.METRICS.get(row["metric"], "").capitalize()} for row in measures]
    for name in ("ops", "causes", "blocked"):
        tables[name] = snapshot.rows(_STRETCHES.format(_query(name)))
    with snapshot.narrowed_to({run["run_at"] for run in places if run["has_details"]}):
        for name in ("uses", "calls", "times"):
            tables[name] = snapshot.rows(_STRETCHES.format(_query(name)))
        cases = snapshot.rows(_query("cases"))
    tables["cases"] = [row | {"command": pytest_command(row["command"])} for row in cases]
    with snapshot.narrowed_to({run["run_at"] for run in places if run["is_latest"]}):
        tables["suspects"] = snapshot.rows(_query("suspects"))
        if any("layout=tile" in row["tags"] for row in tables["uses"]):
            tables["padding"] = snapshot.rows(_query("padding"))
        for feed, own in grouped(tables["suspects"], itemgetter("feed")).items():
            found = reproducers_of(snapshot, feed, [row["subject"] for row in own[:_MOST_REPRODUCERS]])
            tables["reproducers"] += [{"feed": feed, "config_id": name} for name in sorted(found) if found[name].script]
    by_feed: dict[str, Tables] = defaultdict(dict)
    for name, rows in tables.items():
        for feed, own in grouped(rows, itemgetter("feed")).items():
            by_feed[feed][name] = own
    names = sorted(by_feed, key=lambda name: by_feed[name]["runs"][-1]["run_at"], reverse=True)
    return {name: _as_columns(_with_errors(by_feed[name])) for name in names}


def _query(name: str) -> str:
    return (Path(__file__).with_name("tables") / f"{name}.sql").read_text(encoding="utf-8")


def _with_errors(tables: Tables) -> Tables:
    """Each error stands once. It keeps more than its gist only if one of the newest runs has it."""
    newest = next(run["run"] for run in tables["runs"] if run["has_details"])
    errors: dict[tuple[str, str | None], int] = {}
    for row in tables.get("failures", ()):
        if error := row["error"]:
            text = error if row["until"] > newest else wording.gist_of(error)
            row["error"] = errors.setdefault((text, row["cause"]), len(errors))
        del row["cause"]
    rows = [
        {"words": (shortened(wording.gist_of(text), 300), shortened(text.strip(), _LONGEST_ERROR), cause)}
        for text, cause in errors
    ]
    return tables | {"errors": rows} if rows else tables


def _as_columns(tables: Tables) -> Feed:
    """A run's time becomes its place among the runs, and a config or test its place among the subjects."""
    runs = {run["run_at"]: run["run"] for run in tables["runs"]}
    listed = enumerate(tables.get("subjects", ()))
    subjects = {(name, row["target"]): place for place, row in listed for name in (row["subject"], *row["names"])}
    feed: Feed = {}
    for table, rows in tables.items():
        columns = feed[table] = {name: list(map(itemgetter(name), rows)) for name in rows[0] if name != "feed"}
        columns |= {name: list(map(runs.get, columns[name])) for name in _RUNS if name in columns}
        if "subject" in columns and table != "subjects":
            columns["subject"] = list(map(subjects.get, zip(columns["subject"], columns["target"], strict=True)))
    return feed


def _told(snapshot: Snapshot, findings: list[Findings]) -> Tables:
    """What the triage says of every run, in its own lists and words."""
    tables: Tables = defaultdict(list)
    latest = {found.feed: found for found in findings if found.is_latest}
    places = {(found.feed, found.run["run_at"]): found.run["run_number"] - 1 for found in findings}
    # By feed and incident, the entry that stands until the incident is next looked at.
    standing: dict[tuple[str, str], Row] = {}
    standings = []
    for triage, in_full in _triages(snapshot, list(_narrowed(findings))):
        found = triage.findings
        run, place = _only(found.run, "feed run_at"), found.run["run_number"] - 1
        tables["runs"].append(_run_row(triage) | {"in_full": in_full})
        tables["marks"] += [run | _as_row(wording.mark_entry(one)) | {"covers": one["target"]} for one in triage.marks]
        for incident_id in found.events.incidents:
            standing.pop((found.feed, incident_id), {})["until"] = place
        for name, title, rows, word, most, _ in listings(triage):
            tables["lists"] += [run | {"name": name, "title": title, "most": most}] * found.is_latest
            for one in rows:
                row = {"feed": found.feed, "list": name, "since": place, "until": place + 1}
                row |= _as_row(word(one), one.get("incident_id") if isinstance(one, dict) else None)
                if name in STANDING_ORDER:
                    standing[found.feed, one["incident_id"]] = row
                    standings.append((name, STANDING_ORDER[name](one), _in_order(one), row))
                else:
                    tables["entries"].append(row)
        for one in _incidents(triage, latest[found.feed]):
            life = [(places[found.feed, step["run_at"]], step["status"]) for step in one.get("standings", ())]
            likely = [(commit["commit"][:12], commit["reason"]) for commit in one.get("commits", [])[:_COMMITS_RANKED]]
            tables["incidents"].append(run | _only(one | {"life": life, "likely": likely}, _INCIDENT))
        tables["events"] += [run | _only(row, _EVENT) for row in _events(found) if row["run_at"] == run["run_at"]]
        tables["edits"] += [run | row for row in _edits(triage.workloads.edits)]
        tables["time_changes"] += [run | _only(row, _TIME_CHANGE) for row in triage.workloads.time_changes]
    tables["entries"] += [row for *_, row in sorted(standings, key=itemgetter(0, 1, 2))]
    # An incident's entries repeat its words, and so take little room side by side.
    ranked = (row | {"rank": rank} for rank, row in enumerate(tables["entries"]))
    tables["entries"] = sorted(ranked, key=lambda row: row["incident_id"] or "")
    return tables


def _narrowed(findings: list[Findings]) -> Iterator[Findings]:
    """Each with only the incidents of which it may say something else than the run before. Thousands can be open."""
    events, before = findings[0].events, list[Row]()
    for found in findings:
        now = events.by_run.get(("standings", found.feed, found.run["run_at"]), [])
        own = (events.incidents[row["incident_id"]] for row in before + now if row["feed"] == found.feed)
        incidents = {one["incident_id"]: one for one in sorted(own, key=_in_order)}
        yield found if found.is_latest else replace(found, events=replace(events, incidents=incidents))
        before = now


def _in_order(incident: Row) -> tuple[datetime, int, str, str]:
    return incident["run_at"], -incident["subjects"], incident["op"] or "~", incident["incident_id"]


def _triages(snapshot: Snapshot, findings: list[Findings]) -> Iterator[tuple[Triage, bool]]:
    """Each with whether it is told in full. The newest of each feed are, for its share of the effort."""
    share = MOST_EFFORT / len({found.feed for found in findings})
    lists = [(found.news, found.known, found.measure_incidents) for found in findings]
    spent, in_full, batches = Counter[str](), {}, defaultdict(list)
    for at, found in reversed(list(enumerate(findings))):
        incidents = [one for own in lists[at] for one in own]
        effort = len(incidents) + len(found.graph_events) + 3 * ("profile" in found.run["contents"])
        spent[found.feed] += 0 if found.is_latest else effort
        in_full[at] = spent[found.feed] <= share or not effort
        # An incident can be news in its own run, in that of its relapse, and in the latest. A batch has it once.
        for one in incidents:
            is_own = found.is_latest or one["run_at"] == found.run["run_at"]
            batches[in_full[at], found.is_latest, is_own].append((at, one))
    details: dict[tuple[int, str], Row] = {}
    for (is_full, *_), batch in batches.items():
        incidents = [one for _, one in batch]
        detailed = with_details(snapshot, incidents) if is_full else with_details(snapshot, incidents, searches=0)
        details.update(zip([(at, one["incident_id"]) for at, one in batch], detailed, strict=True))
    for at, found in enumerate(findings):
        news, known, moved = ([details[at, one["incident_id"]] for one in own] for own in lists[at])
        has_changes = in_full[at] and found.run_before and (found.graph_events or "profile" in found.run["contents"])
        changes = workloads_of(snapshot, found) if has_changes else Workloads()
        marks = mark_states(snapshot, found) if found.is_latest else []
        yield Triage(found, news, known, moved, changes, marks, {}), in_full[at]


def _only(row: Row, names: str) -> Row:
    return {name: row.get(name) for name in names.split()}


def _run_row(triage: Triage) -> Row:
    found = triage.findings
    words = {"headline": headline(found), "about": summary(found)[0], "workloads": triage.workloads.headline}
    row = {"time": show_time(found.run["run_at"]), "needs_a_person": found.needs_a_person, "warnings": triage.warnings}
    row["earlier_news"] = len(found.arrival) > 1
    return _only(found.run, f"{_RUN} tests passing_tests failing_tests expected_failures") | words | row


def _as_row(entry: Entry, incident_id: str | None = None) -> Row:
    first, _, rest = entry.title.partition("  ")
    incident_id = incident_id or (first if re.fullmatch("[0-9a-f]{12}", first) else None)
    facts = [(label, str(text), isinstance(text, Code)) for label, text in entry.facts]
    return {"incident_id": incident_id, "words": (rest if first == incident_id else str(entry.title), facts)}


def _incidents(triage: Triage, latest: Findings) -> Iterator[Row]:
    """Those that began with the run, of breaks, of measures and of gaps, as they stand in the latest run."""
    found, at = triage.findings, triage.findings.run["run_at"]
    detailed = {one["incident_id"]: one for one in triage.news + triage.known}
    for name, one in found.events.incidents.items():
        if (one["feed"], one["run_at"]) == (found.feed, at):
            now = latest.incident(name)
            yield one | detailed.get(name, {}) | {"status": now["status"], "standing": wording.standing(now)}
    for one in (one for one in triage.measure_incidents if one["run_at"] == at):
        yield one | {"ops": sorted({move["op"] for move in one["moves"]} - {None})}
    if gaps := [gap for gap in found.gaps if gap["run_at"] == at]:
        status = "closed" if all(gap["ended_at"] for gap in gaps) else "open"
        yield gaps[0] | {"ops": [], "models": sorted({gap["model"] for gap in gaps} - {None}), "status": status}


def _events(found: Findings) -> Iterator[Row]:
    for move in found.moves:
        subject = move["subject"] if move["metric"] == "pcc" else move["config_id"]
        yield move | {"subject": subject, "text": wording.describe_measure(move)}
    yield from (gap | {"kind": "gap", "subject": None} for gap in found.gaps if gap["model"])
    yield from (row | {"kind": "graph_changed"} for row in found.graph_events)


def _edits(edits: list[Row]) -> Iterator[Row]:
    """Those of all models together for the run's page, and each model's own. The first few of each are drawn."""
    by_model = grouped(edits, wording.model_of)
    for owner, own in [(None, edits), *by_model.items()]:
        most = _EDITS_DRAWN if not owner or len(by_model) <= MOST_EFFORT else 2
        for place, edit in enumerate(folded(own)):
            drawing = _only(edit, "before after makers readers differences") if place < most else None
            whose = _only(edit if owner else {}, "model target")
            yield whose | _as_row(wording.edit_entry(edit, not owner)) | {"is_shared": not owner, "drawing": drawing}
