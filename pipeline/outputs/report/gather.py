"""Everything that the page shows, as tables. Each is read once, for all feeds and runs."""

from pipeline.core.schema import VERDICTS
from pipeline.core.times import show_time
from pipeline.outputs import wording
from pipeline.outputs.findings import Findings, findings_of_all, mark_states, with_details
from pipeline.outputs.report.config_rows import config_rows
from pipeline.outputs.report.queries import Tables, newest, read_table, reading_only
from pipeline.outputs.report.workload_rows import workload_tables
from pipeline.outputs.triage import headline, warnings_of
from pipeline.query.snapshot import Row, Snapshot

_OF_ALL_RUNS = ("ops", "configs", "less_accurate", "failures", "commits", "timings", "flips", "flaky", "episodes")
_OF_THE_LATEST_RUN = ("suspects", "padding")
_RUN_COLUMNS = (
    *("feed", "run_at", "commit", "link", "has_verdicts", "has_workloads", "unchanged", "pcc_threshold"),
    *("traces", "configs", *VERDICTS, "regressed", "fixed"),
)
_INCIDENT_COLUMNS = (
    *("feed", "incident_id", "run_at", "run_at_before", "op", "ops", "error", "models"),
    *("status", "fixed_in", "is_news", "configs", "failing", "doubtful", "marked"),
)
# A search for a rule reads the op's traces of that run, and a year can have thousands of incidents.
_MOST_SEARCHES = 200


def gather(snapshot: Snapshot) -> Tables:
    findings = findings_of_all(snapshot)
    if not findings:
        return {"runs": []}
    runs = read_table(snapshot, "runs")
    for temporary in ("_run_numbers", "_stretches"):
        read_table(snapshot, temporary)
    tables = {name: read_table(snapshot, name) for name in _OF_ALL_RUNS}
    with reading_only(snapshot, newest(runs, 0)):
        tables |= {name: read_table(snapshot, name) for name in _OF_THE_LATEST_RUN}
    latest = [found for found in findings if found.is_latest]
    kernels = (move for found in findings for move in found.moves if move["config_id"] and move["kind"] == "slower")
    return tables | {
        **workload_tables(snapshot, runs, findings),
        "lost": [row for found in findings for row in found.lost_coverage],
        "configs": config_rows(snapshot, runs, tables),
        "runs": list(map(_run_row, runs, findings)),
        "incidents": _incident_rows(snapshot, latest),
        "marks": [_mark_row(mark) for found in latest for mark in mark_states(snapshot, found)],
        "slowdowns": [
            {name: move[name] for name in ("feed", "run_at", "run_at_before", "op", "config_id")}
            | {"variant_id": move["subject"], "mark_reason": move["reason"]}
            | {"kernel_ns": move["value"], "baseline_ns": move["value_before"]}
            for move in kernels
        ],
    }


def _run_row(run: Row, found: Findings) -> Row:
    return {name: run[name] for name in _RUN_COLUMNS} | {
        "time": show_time(run["run_at"]),
        "headline": headline(found),
        "needs_a_person": found.needs_a_person,
        "warnings": warnings_of(found),
        "warning_kinds": [row["kind"] for row in found.warnings],
    }


def _incident_rows(snapshot: Snapshot, latest: list[Findings]) -> list[Row]:
    incidents = [
        found.incident(one["incident_id"]) | {"news_at": one["run_at"]}
        for found in latest
        for one in found.events.incidents.values()
        if one["feed"] == found.feed and not one["is_baseline"] and one["configs"]
    ]
    return [
        {name: one[name] for name in _INCIDENT_COLUMNS}
        | {
            "title": wording.what_broke(one),
            "rule": one["why"] and wording.describe_rule(one),
            "is_lead": bool(one["why"] and one["why"].rule),
            "marks": list(map(_mark_row, one["marks"])),
            "commits_naming_op": [commit["commit"] for commit in one["commits"] if "names " in commit["reason"]],
        }
        for one in with_details(snapshot, incidents[::-1], _MOST_SEARCHES)[::-1]
    ]


def _mark_row(mark: Row) -> Row:
    shown = ("feed", "target", "target_kind", "reason", "ticket", "state", "failing")
    return {name: mark.get(name) for name in shown} | {"until": mark["until"] and str(mark["until"])}
