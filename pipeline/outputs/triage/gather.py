"""Everything that the triage of one run says, as data."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from pipeline.core.times import show_time
from pipeline.outputs.triage.details import Details, details_of
from pipeline.outputs.triage.incidents import Incident, read_incidents
from pipeline.outputs.triage.marks import MarkState, mark_states
from pipeline.query.runs import find_run, run_before, runs_of_feed
from pipeline.query.slowdowns import Slowdown
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.workloads import WorkloadChanges, compare_workloads

_LEAST_SHARE_MEASURED = 0.8
_FAILING_OPS = "select op, fail from stored.ops where feed = {} and run_at = {} and fail > 0 order by op"
_LOST_COVERAGE = """
    select * exclude (feed, run_at) from stored.lost_coverage
    where feed = {} and run_at = {} order by configs desc, op"""


@dataclass(frozen=True)
class LostCoverage:
    """An op's configs that the run before measured, and this one does not."""

    op: str
    configs: int
    fell_back: int
    were_failing: int
    is_page_missing: bool


@dataclass(frozen=True)
class Triage:
    # A row of the view `runs`, with `has_verdicts`.
    run: Row
    run_before: Row | None
    is_latest: bool
    is_baseline: bool
    # Of this run and all before it, as they stood at this run. The oldest come first.
    incidents: list[Incident]
    # By `incident_id`, for this run's incidents.
    details: dict[str, Details]
    # By op, the failing configs that never broke, such as those of the baseline. The op with most comes first.
    in_no_incident: dict[str, int]
    workloads: WorkloadChanges
    lost_coverage: list[LostCoverage]
    marks: list[MarkState]
    # The run's rows of the view `run_warnings`, by kind.
    run_warnings: dict[str, str]

    @property
    def feed(self) -> str:
        return str(self.run["feed"])

    @property
    def news(self) -> list[Incident]:
        return [one for one in self.incidents if one.run_at == self.run["run_at"] and one.is_news]

    @property
    def known(self) -> list[Incident]:
        """This run's other incidents, whose breaks are all doubtful or marked."""
        return [one for one in self.incidents if one.run_at == self.run["run_at"] and not one.is_news]

    @property
    def still_open(self) -> list[Incident]:
        """Those that have just relapsed come first, then the latest."""
        earlier = [one for one in self.incidents if one.status == "open" and one.run_at < self.run["run_at"]]
        return sorted(earlier, key=lambda one: (one.relapsed > 0, one.run_at), reverse=True)

    @property
    def recovered(self) -> list[Incident]:
        """Those that no longer fail, but may yet relapse. Those that have just recovered come first."""
        recovering = [one for one in self.incidents if one.status == "recovering"]
        return sorted(recovering, key=lambda one: (one.recovered > 0, one.run_at), reverse=True)

    @property
    def slowdowns(self) -> list[Slowdown]:
        """Those that no mark covers."""
        return self.workloads.new_slowdowns

    @property
    def ops_without_page(self) -> list[str]:
        return [lost.op for lost in self.lost_coverage if lost.is_page_missing]

    @property
    def blind_spot(self) -> str | None:
        """Why the run may hide a break: a kind of `run_warnings`, or one of the three named here."""
        for kind in ("nothing_measured", "partial", "copy"):
            if kind in self.run_warnings:
                return kind
        # What a list of failures leaves out has presumably passed.
        if "failures_only" in self.run_warnings:
            return None
        if self.ops_without_page:
            return "pages_gone"
        if "coverage_shrank" in self.run_warnings:
            return "coverage_shrank"
        # When a device dies half-way, the configs are still listed, without a verdict.
        if self.run_before and measured_configs(self.run) < _LEAST_SHARE_MEASURED * measured_configs(self.run_before):
            return "fewer_measured"
        if self.workloads.warnings and not (self.workloads.models_compared or self.run["has_verdicts"]):
            return "nothing_compared"
        return None

    @property
    def lost_much_coverage(self) -> bool:
        """True also where as many other configs took their place, as when another shard of the tests ran."""
        if not self.run_before or "failures_only" in self.run_warnings:
            return False
        before = measured_configs(self.run_before)
        return before - sum(lost.configs for lost in self.lost_coverage) < _LEAST_SHARE_MEASURED * before

    @property
    def needs_a_person(self) -> bool:
        return bool(self.news or self.slowdowns or self.blind_spot)

    @property
    def warnings(self) -> list[str]:
        run = f"Run {show_time(self.run['run_at'])}"
        return [*(f"{run} {warning}." for warning in self.run_warnings.values()), *self.workloads.warnings]


def triage_of(snapshot: Snapshot, feed: str, run_at: datetime | str | None = None) -> Triage:
    """The run is given by its time, or as a person names it. By default it is the latest."""
    runs = runs_of_feed(snapshot, feed)
    run = find_run(runs, run_at.isoformat() if isinstance(run_at, datetime) else run_at)
    at, is_latest = run["run_at"], run is runs[-1]
    # Planning that query takes longer than all the others, and a feed of graphs or profiles never needs it.
    incidents = read_incidents(snapshot, feed, at) if any(one["fail"] for one in runs) else []
    news_first = sorted((one for one in incidents if one.run_at == at), key=lambda one: not one.is_news)
    warnings = snapshot.rows("from run_warnings where feed = {} and run_at = {} order by kind", feed, at)
    return Triage(
        run,
        run_before(runs, run),
        is_latest,
        run is next((one for one in runs if one["pass"] or one["fail"]), None),
        incidents,
        details_of(snapshot, news_first),
        _in_no_incident(snapshot, run, incidents),
        compare_workloads(snapshot, feed, run["previous_run_at"], at),
        [LostCoverage(**row) for row in snapshot.rows(_LOST_COVERAGE, feed, at)],
        mark_states(snapshot, run, is_latest, incidents),
        {row["kind"]: row["warning"] for row in warnings},
    )


def _in_no_incident(snapshot: Snapshot, run: Row, incidents: list[Incident]) -> dict[str, int]:
    rows = snapshot.rows(_FAILING_OPS, run["feed"], run["run_at"]) if run["fail"] else []
    failing = Counter({row["op"]: row["fail"] for row in rows})
    return dict((failing - Counter(op for one in incidents for op in one.failing_ops)).most_common())


def measured_configs(run: Row) -> int:
    return int(run["pass"] + run["mixed"] + run["fail"])
