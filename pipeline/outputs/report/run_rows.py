"""Each run with the headline and the warnings that `optrace triage` gives it."""

from dataclasses import replace

from pipeline.core.schema import VERDICTS
from pipeline.core.times import show_time
from pipeline.outputs.report.queries import RunKey
from pipeline.outputs.triage.gather import LostCoverage, Triage
from pipeline.outputs.triage.incidents import Incident
from pipeline.outputs.triage.wording import headline
from pipeline.query.slowdowns import Slowdown
from pipeline.query.snapshot import Row
from pipeline.query.workloads import WorkloadChanges

_COLUMNS = (
    *("feed", "run_at", "commit", "link", "has_verdicts", "has_workloads", "unchanged", "pcc_threshold"),
    *("traces", "configs", *VERDICTS, "regressed", "fixed"),
)


def run_rows(
    runs: list[Row],
    comparisons: dict[RunKey, WorkloadChanges | None],
    incidents: list[Incident],
    slowdowns: list[Slowdown],
    lost: list[Row],
    warnings: list[Row],
) -> list[Row]:
    triages = _empty_triages(runs, comparisons)
    for incident in incidents:
        triages[incident.feed, incident.run_at].incidents.append(incident)
    for slowdown in slowdowns:
        triages[slowdown.feed, slowdown.run_at].workloads.slowdowns.append(slowdown)
    for row in lost:
        counts = {name: value for name, value in row.items() if name not in ("feed", "run_at")}
        triages[row["feed"], row["run_at"]].lost_coverage.append(LostCoverage(**counts))
    for row in warnings:
        triages[row["feed"], row["run_at"]].run_warnings[row["kind"]] = row["warning"]
    uncompared = {key for key, changes in comparisons.items() if changes is None}
    return [_run_row(triage, key in uncompared) for key, triage in triages.items()]


def _run_row(triage: Triage, is_uncompared: bool) -> Row:
    # Without the comparison, "nothing new" would claim more than is known.
    is_unsure = is_uncompared and not triage.needs_a_person
    return {name: triage.run[name] for name in _COLUMNS} | {
        "time": show_time(triage.run["run_at"]),
        "headline": "No new incident or slowdown." if is_unsure else headline(triage),
        "needs_a_person": triage.needs_a_person,
        "is_uncompared": is_uncompared,
        "warnings": triage.warnings,
        "warning_kinds": list(triage.run_warnings),
    }


def _empty_triages(runs: list[Row], comparisons: dict[RunKey, WorkloadChanges | None]) -> dict[RunKey, Triage]:
    """A headline depends only on what is new in its run, so these get no earlier incidents, details or marks."""
    baselines = {run["feed"]: run for run in reversed(runs) if run["pass"] or run["fail"]}
    latest = {run["feed"]: run for run in runs}
    by_time = {(run["feed"], run["run_at"]): run for run in runs}
    return {
        key: Triage(
            run,
            run_before=by_time.get((run["feed"], run["previous_run_at"])),
            is_latest=run is latest[run["feed"]],
            is_baseline=run is baselines.get(run["feed"]),
            incidents=[],
            details={},
            in_no_incident={},
            workloads=replace(comparisons.get(key) or WorkloadChanges(), slowdowns=[]),
            lost_coverage=[],
            marks=[],
            run_warnings={},
        )
        for key, run in by_time.items()
    }
