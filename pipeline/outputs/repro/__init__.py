"""What to run to see a failure again: a script for one config, or pytest's command for a test.

A trace becomes a `Plan` by the table of its dialect (`ttnn/ops.py` or `aten.py`), and `plan.py` lays it out.
`python -m scripts.repro_coverage STORE` counts the configs that have one.
"""

import json
import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter

from pipeline.core.times import show_run
from pipeline.core.work import grouped
from pipeline.outputs.repro import aten, ttnn
from pipeline.outputs.repro.plan import InexpressibleError, Plan, require, script_of
from pipeline.outputs.wording import show_pcc
from pipeline.query.snapshot import Row, Snapshot

_PLANNERS = {"ttnn": ttnn.plan_of, "mlir": ttnn.plan_of, "aten": aten.plan_of}
# The PCC of fewer elements depends on the inputs that were drawn, and so may one that is nearer to the threshold.
_ENOUGH_ELEMENTS, _CLEAR_MARGIN = 32, 0.05

_RUNS = """
    select config_id, op, run_at, signature, result.verdict in ('fail', 'mixed') as has_failed, commit, pcc_threshold
    from results as result join runs using (feed, run_at)
    where feed = {0} and config_id in (select unnest({1})) and run_at <= coalesce({2}, run_at)
    qualify row_number() over (partition by config_id order by has_failed desc, run_at desc) = 1"""
# Python decodes JSON several times faster than DuckDB converts structs.
_VARIANTS = """
    select feed, config_id, target, dialect, verdict, pcc, error,
        to_json(struct_pack(inputs, outputs, attributes)) as call
    from stored.traces
    join (select unnest({2}) config_id, unnest({3}) run_at, unnest({4}) has_failed) using (config_id, run_at)
    where feed = {0} and op in {1} and (verdict = 'fail' or not has_failed)
    qualify row_number() over (partition by config_id, variant_id, target order by pcc nulls first, page, line) = 1
    order by pcc nulls first, page, line"""
_TESTS = """
    select test, config_id, target, seconds, extra['nodeid'] as nodeid from stored.tests
    where feed = {0} and (test in (select unnest({1})) or config_id in (select unnest({2})))
        and run_at = coalesce({3}, run_at)
    qualify row_number() over (partition by test, config_id, target order by verdict = 'fail' desc, run_at desc) = 1
    order by verdict = 'fail' desc, run_at desc, seconds, test, target"""
_HISTORY = """
    select {name} as name, target, run_at, verdict = 'fail' as fails from stored.{table}
    where feed = {{0}} and run_at >= {{1}} and {name} in (select unnest({{2}})) and verdict in ('pass', 'mixed', 'fail')
    order by run_at"""


@dataclass(frozen=True)
class Reproducer:
    """It has either a script, or the reason why there is none. The script of a `test` is a shell's command."""

    script: str | None = None
    config_id: str | None = None
    test: str | None = None
    target: str | None = None
    reason: str | None = None


def plan_of(trace: Row) -> Plan:
    """The code for a row of `traces` with its `signature`. Raises InexpressibleError."""
    require(trace["dialect"] in _PLANNERS, f"a trace of the dialect '{trace['dialect']}' does not give the whole call")
    return _PLANNERS[trace["dialect"]](trace)


def reproducers_of(snapshot: Snapshot, feed: str, ids: list[str], cpu_only: bool = False) -> dict[str, Reproducer]:
    """Each config's script, or else the command of a test that it is a case of."""
    found = {name: first_script(own, cpu_only) for name, own in variants_of(snapshot, feed, ids).items()}
    lacking = [name for name, one in found.items() if not one.script]
    tests = grouped(snapshot.rows(_TESTS, feed, [], lacking, None) if lacking else (), itemgetter("config_id"))
    return found | {name: _command(own) for name, own in tests.items()}


def reproducer_of_test(snapshot: Snapshot, feed: str, test: str) -> Reproducer:
    return _command(snapshot.rows(_TESTS, feed, [test], [], None))


def reproducer_of_incident(
    snapshot: Snapshot, feed: str, run_at: datetime, op: str | None, breaks: Sequence[Row]
) -> Reproducer:
    """The script of a small config of `op` that fails clearly and every time, or else the command of such a test."""
    found = Reproducer(reason="its error says nothing of an op, so no single call is likely to show it")
    if own := [row for row in breaks if op and row["config_id"] and row["op"] == op]:
        found = first_script(_best_first(snapshot, feed, run_at, own))
    if found.script:
        return found
    names, ids = ([row[key] for row in breaks if row[key]] for key in ("test", "config_id"))
    broken = {(row["test"] or row["config_id"], row["target"]) for row in breaks}
    with snapshot.narrowed_to([run_at]):
        tests = snapshot.rows(_TESTS, feed, names, ids, run_at)
    if not (tests := [row for row in tests if broken & {(row[key], row["target"]) for key in ("test", "config_id")}]):
        return found
    unsteady = _unsteadiness(snapshot, feed, run_at, tests, "test", "tests")
    return _command(sorted(tests, key=lambda row: unsteady[row["test"], row["target"]]))


def _best_first(snapshot: Snapshot, feed: str, run_at: datetime, breaks: list[Row]) -> list[Row]:
    variants = variants_of(snapshot, feed, {row["config_id"] for row in breaks}, run_at)
    unsteady = _unsteadiness(snapshot, feed, run_at, breaks, "config_id", "results")

    def rank(pair: tuple[Row, Row]) -> tuple[object, ...]:
        row, trace = pair
        by_pcc = row["pcc_after"] is not None and not row["has_raised"]
        return (
            trace["target"] != row["target"],
            row["is_doubtful"],
            unsteady[row["config_id"], row["target"]],
            by_pcc and max(_sizes(trace["outputs"] or trace["inputs"]), default=0) < _ENOUGH_ELEMENTS,
            by_pcc and row["pcc_after"] > trace["pcc_threshold"] - _CLEAR_MARGIN,
            sum(_sizes(trace["inputs"] + trace["outputs"])),
            row["config_id"],
        )

    pairs = [(row, trace) for row in breaks for trace in variants[row["config_id"]]]
    return [trace for _, trace in sorted(pairs, key=rank)]


def variants_of(
    snapshot: Snapshot, feed: str, config_ids: Collection[str], run_at: datetime | None = None
) -> dict[str, list[Row]]:
    """Each config's failing variants in the latest run that has one, up to `run_at`; else any of its latest run."""
    runs = {row["config_id"]: row for row in snapshot.rows(_RUNS, feed, list(config_ids), run_at)}
    variants = defaultdict(list)
    ops, times, failed = ([run[key] for run in runs.values()] for key in ("op", "run_at", "has_failed"))
    with snapshot.narrowed_to(set(times)):
        for row in snapshot.rows(_VARIANTS, feed, sorted(set(ops)), list(runs), times, failed):
            variants[row["config_id"]].append(json.loads(row.pop("call")) | row | runs[row["config_id"]])
    return variants


def first_script(variants: list[Row], cpu_only: bool = False) -> Reproducer:
    """Of the first that can be expressed; or the reason why the first of all cannot."""
    reasons = []
    for trace in variants:
        try:
            script = script_of(plan_of(trace), _facts(trace), trace["pcc_threshold"], cpu_only)
            return Reproducer(script, trace["config_id"], target=trace["target"])
        except InexpressibleError as reason:
            reasons.append(str(reason))
    return Reproducer(config_id=variants[0]["config_id"], reason=reasons[0])


def _facts(trace: Row) -> list[str]:
    pcc = "" if trace["pcc"] is None else f", PCC {show_pcc(trace['pcc'])}"
    on = f" on {trace['target']}" if trace["target"] else ""
    facts = [
        f"Config {trace['config_id']}: {trace['signature']}",
        f"Run {show_run(trace['run_at'], trace['commit'])} of feed {trace['feed']}: {trace['verdict']}{on}{pcc}.",
    ]
    if trace["error"]:
        facts.append(f"Error: {trace['error']}")
    if trace["dialect"] == "ttnn" and trace["verdict"] == "fail":
        facts.append("That result is of the whole graph that the call was part of. Alone, the call may pass.")
    return facts


def _command(tests: list[Row]) -> Reproducer:
    """For the first that pytest can run. It has no comment, which some shells run when it is pasted."""
    row = next((one for one in tests if pytest_command(one["nodeid"])), tests[0])
    about = {key: row[key] for key in ("config_id", "test", "target")}
    if command := pytest_command(row["nodeid"]):
        return Reproducer(f"{command}\n", **about)
    return Reproducer(**about, reason="its report names no test that pytest can run")


def pytest_command(nodeid: str | None) -> str | None:
    if not nodeid or not nodeid.isprintable():
        return None
    # pytest would take it for an option, or for a file of options.
    return f"pytest {shlex.quote(('./' if nodeid.startswith(('-', '@')) else '') + nodeid)}"


def _sizes(tensors: list[Row]) -> list[float]:
    shapes = [tensor["shape"] for tensor in tensors if not tensor["is_destination"]]
    return [math.inf if shape is None or None in shape else math.prod(shape) for shape in shapes]


def _unsteadiness(
    snapshot: Snapshot, feed: str, since: datetime, rows: Sequence[Row], name: str, table: str
) -> dict[tuple[str, str | None], tuple[bool, bool]]:
    """Of each name and target: whether it has passed in a run in which most of the others failed, and passes now."""
    found = {(row[name], row["target"]): (False, False) for row in rows}
    history = snapshot.rows(_HISTORY.format(name=name, table=table), feed, since, [case[0] for case in found])
    history = [row for row in history if (row["name"], row["target"]) in found]
    counts = Counter((row["run_at"], row["fails"]) for row in history)
    for row in history:
        case, passes = (row["name"], row["target"]), not row["fails"]
        is_live = counts[row["run_at"], True] >= counts[row["run_at"], False]
        found[case] = found[case][0] or (passes and is_live), passes
    return found
