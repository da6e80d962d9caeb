"""Everything that the page shows, as tables. Each is read once, for all feeds and runs."""

from dataclasses import asdict

from pipeline.outputs.report.config_rows import config_rows
from pipeline.outputs.report.incident_rows import incident_rows
from pipeline.outputs.report.mark_rows import mark_rows
from pipeline.outputs.report.queries import Tables, newest, read_table, reading_only
from pipeline.outputs.report.run_rows import run_rows
from pipeline.outputs.report.workload_rows import compare_runs, workload_tables
from pipeline.outputs.triage.incidents import read_incidents
from pipeline.query.slowdowns import slowdowns_between
from pipeline.query.snapshot import Snapshot

_OF_ALL_RUNS = ("ops", "configs", "less_accurate", "failures", "lost", "commits", "timings")
# These take long to plan, and have no rows unless a config has failed.
_OF_FAILURES = ("flips", "flaky", "episodes")
_OF_THE_LATEST_RUN = ("suspects", "padding")
_SLOWDOWN_COLUMNS = (
    *("feed", "run_at", "run_at_before", "op", "config_id", "variant_id"),
    *("kernel_ns", "baseline_ns", "mark_reason"),
)


def gather(snapshot: Snapshot) -> Tables:
    runs = read_table(snapshot, "runs")
    if not runs:
        return {"runs": []}
    for temporary in ("_run_numbers", "_stretches"):
        read_table(snapshot, temporary)
    tables = {name: read_table(snapshot, name) for name in _OF_ALL_RUNS}
    has_failures = any(run["fail"] for run in runs)
    tables |= {name: read_table(snapshot, name) if has_failures else [] for name in _OF_FAILURES}
    incidents = read_incidents(snapshot, None) if has_failures else []
    slowdowns = slowdowns_between(snapshot, None, None, None)
    warnings = snapshot.rows("from run_warnings order by kind")
    with reading_only(snapshot, newest(runs, 0)):
        tables |= {name: read_table(snapshot, name) for name in _OF_THE_LATEST_RUN}
    comparisons = compare_runs(snapshot, runs)
    return tables | {
        **workload_tables(snapshot, runs, comparisons),
        "configs": config_rows(snapshot, runs, tables),
        "runs": run_rows(runs, comparisons, incidents, slowdowns, tables["lost"], warnings),
        "incidents": incident_rows(snapshot, runs, incidents, tables),
        "marks": mark_rows(snapshot, runs, incidents),
        "slowdowns": [{name: row[name] for name in _SLOWDOWN_COLUMNS} for row in map(asdict, slowdowns)],
    }
