"""For runs of graphs and profiles: each model's calls and time by op, and what changed since the run before."""

from pipeline.outputs import wording
from pipeline.outputs.findings import Findings
from pipeline.outputs.report.queries import Tables, newest, read_table, reading_only
from pipeline.outputs.wording import UNNAMED
from pipeline.outputs.workloads import Workloads, workloads_of
from pipeline.query.snapshot import Row, Snapshot

# Beside each feed's latest. A comparison takes several queries of its own, and a run's totals do not.
MOST_RUNS_COMPARED = 30
_RUNS_TOTALLED = 400


def workload_tables(snapshot: Snapshot, runs: list[Row], findings: list[Findings]) -> Tables:
    tables: Tables = {"model_ops": [], "comparisons": [], "graph_changes": [], "time_changes": []}
    if with_workloads := [run for run in runs if run["has_workloads"]]:
        with reading_only(snapshot, newest(with_workloads, _RUNS_TOTALLED)):
            model_ops = read_table(snapshot, "model_ops")
        tables["model_ops"] = [row | {"model": row["model"] or UNNAMED} for row in model_ops]
    changed = [one.run | {"found": one} for one in findings if one.graph_events or "profile" in one.run["contents"]]
    for run in newest([run for run in changed if run["previous_run_at"]], MOST_RUNS_COMPARED):
        for name, rows in _rows_of(workloads_of(snapshot, run["found"])).items():
            tables[name] += [{"feed": run["feed"], "run_at": run["run_at"], **row} for row in rows]
    return tables


def _rows_of(changes: Workloads) -> Tables:
    graph_changes = [
        {
            "model": row["model"] or UNNAMED,
            "op": ", ".join(row["ops_after"] or row["ops_before"]),
            "is_gone": not row["ops_after"],
            "calls": str(row["times"]),
            "change": row["change"],
            "example": wording.place_of(row),
        }
        for row in changes.edits
    ]
    time_changes = [
        {"model": row["model"] or UNNAMED} | {name: row[name] for name in ("op", "kernel_ns_before", "change_ns")}
        for row in changes.time_changes
    ]
    comparison = {
        "headline": changes.headline,
        "graph_query": next((row["query"] for row in changes.edits), None),
    }
    return {"comparisons": [comparison], "graph_changes": graph_changes, "time_changes": time_changes}
