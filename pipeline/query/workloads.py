"""Two runs' graphs and profiles compared: what `diff`, `triage`, the alerts and the report all say of them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime

from pipeline.core.errors import OptraceError
from pipeline.core.escaping import quoted
from pipeline.core.phrases import first_few
from pipeline.core.times import show_time
from pipeline.query.failing_calls import calls_failing_elsewhere
from pipeline.query.slowdowns import Slowdown, slowdowns_between
from pipeline.query.snapshot import Row, Snapshot

UNNAMED = "(unnamed)"
_NOUNS = {"mlir": "graph", "profile": "profile"}


@dataclass(frozen=True)
class WorkloadChanges:
    slowdowns: list[Slowdown] = field(default_factory=list)
    # Rows of the macros of the same names.
    graph_changes: list[Row] = field(default_factory=list)
    time_changes: list[Row] = field(default_factory=list)
    # How many models were compared, by dialect.
    compared: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    # One of the runs has a graph or a profile.
    applies: bool = True
    # By section, a query that lists all of it.
    queries: dict[str, str] = field(default_factory=dict)
    # Rows of the macro, for the profiles that the earlier run has none of.
    model_times: list[Row] = field(default_factory=list)
    # See `calls_failing_elsewhere`.
    failing_calls: list[Row] = field(default_factory=list)
    # By the `config_id` of a slowdown, the models that make the call in the later run.
    callers: dict[str, list[str]] = field(default_factory=dict)

    @property
    def new_slowdowns(self) -> list[Slowdown]:
        return [slowdown for slowdown in self.slowdowns if slowdown.is_news]

    @property
    def models_compared(self) -> int:
        return max(self.compared.values(), default=0)


def compare_workloads(
    snapshot: Snapshot, feed: str, base_at: datetime | None, head_at: datetime, with_other_feeds: bool = True
) -> WorkloadChanges:
    """`base_at` is None for a feed's first run."""
    runs = snapshot.rows(
        "select run_at, contents from stored.runs where feed = {} and run_at in {} and list_has_any(contents, {})",
        feed,
        [base_at or head_at, head_at],
        list(_NOUNS.values()),
    )
    if not runs:
        return WorkloadChanges(applies=False)
    with snapshot.narrowed_to([base_at or head_at, head_at]):
        changes = _compare(snapshot, feed, base_at, head_at) if base_at else _first_run(snapshot, feed, head_at)
    if not (with_other_feeds and any(run["run_at"] == head_at and "graph" in run["contents"] for run in runs)):
        return changes
    try:
        return replace(changes, failing_calls=calls_failing_elsewhere(snapshot.store, feed, head_at))
    except OptraceError as error:
        # A feed that needs a rebuild must not stop the others' triage.
        return replace(changes, warnings=[*changes.warnings, f"No call was looked up in other feeds. {error}"])


def _first_run(snapshot: Snapshot, feed: str, run_at: datetime) -> WorkloadChanges:
    query = f"from model_times({quoted(feed)}, {quoted(show_time(run_at))})"
    return WorkloadChanges(model_times=snapshot.rows(query), queries={"model_times": query})


def _compare(snapshot: Snapshot, feed: str, base_at: datetime, head_at: datetime) -> WorkloadChanges:
    name, base, head = map(quoted, (feed, show_time(base_at), show_time(head_at)))
    runs = f"{name}, {base}, {head}"
    models = snapshot.rows(f"from model_changes({runs})")
    warnings = _renamed(models)
    compared = Counter(model["dialect"] for model in models if model["change"] == "kept")
    queries = {
        "slowdowns": f"from slowdowns where feed = {name} and run_at > {base} and run_at <= {head}",
        "graph_changes": f"from graph_changes({runs}, with_attributes := true) where dialect = 'mlir'",
        "time_changes": f"from time_changes({runs})",
        "model_times": f"from model_times({name}, {head})",
    }
    graphs = snapshot.rows(queries["graph_changes"]) if "mlir" in compared else []
    times = snapshot.rows(queries["time_changes"]) if "profile" in compared else []
    if untimed := sorted({row["op"] for row in times if row["untimed_calls"]}):
        warnings.append(f"Some calls of {first_few(untimed)} have no kernel time, and count as none.")
    slowdowns = slowdowns_between(snapshot, feed, base_at, head_at)
    new = {one["model"] for one in models if (one["dialect"], one["change"]) == ("profile", "new")}
    return WorkloadChanges(
        slowdowns,
        graphs,
        times,
        compared,
        warnings + _left_out(models),
        queries=queries,
        model_times=[row for row in snapshot.rows(queries["model_times"]) if row["model"] in new] if new else [],
        callers=_callers(snapshot, feed, head_at, slowdowns),
    )


def _callers(snapshot: Snapshot, feed: str, run_at: datetime, slowdowns: list[Slowdown]) -> dict[str, list[str]]:
    if not slowdowns:
        return {}
    rows = snapshot.rows(
        """
        select config_id, list(distinct model order by model) as models from stored.calls_in({}, {})
        where config_id in {} and model is not null group by all""",
        feed,
        run_at,
        [slowdown.config_id for slowdown in slowdowns],
    )
    return {row["config_id"]: row["models"] for row in rows}


def _renamed(models: list[Row]) -> list[str]:
    return [
        f"The models {one['model_before'] or UNNAMED} and {one['model_after'] or UNNAMED} are much alike, and were "
        "compared as one. Give --model to `optrace ingest`, so that a model keeps its name from run to run."
        for one in models
        if one["change"] == "kept" and one["model_before"] != one["model_after"]
    ]


def _left_out(models: list[Row]) -> list[str]:
    reasons = {
        "absent": "only the earlier run has a {} of",
        "new": "only the later run has a {} of",
        "incomplete": "one of the runs lacks a part of the {} of",
    }
    warnings = []
    for dialect, noun in _NOUNS.items():
        for change, reason in reasons.items():
            names = [one["model"] or UNNAMED for one in models if (one["dialect"], one["change"]) == (dialect, change)]
            if names:
                warnings.append(f"Not compared: {reason.format(noun)} {first_few(names)}.")
    if {model["change"] for model in models} == {"absent", "new"}:
        warnings.append("If these are the same model, ingest both runs with one --model.")
    return warnings
