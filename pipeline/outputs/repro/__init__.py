"""A script that runs one stored config on a device and compares it with the CPU.

A trace becomes a `Plan` by the table of its dialect (`ttnn/ops.py` or `aten.py`), and `script.py` lays it out.
"""

from dataclasses import dataclass
from datetime import datetime

from pipeline.core.times import show_run
from pipeline.outputs.repro import aten, ttnn
from pipeline.outputs.repro.plan import InexpressibleError, Plan
from pipeline.outputs.repro.script import script_of
from pipeline.outputs.wording import show_pcc
from pipeline.query.snapshot import Row, Snapshot

_PLANNERS = {"ttnn": ttnn.plan_of, "mlir": ttnn.plan_of, "aten": aten.plan_of}

_REASONS = {
    "junit": "a test report does not give the whole call, so run the test that its `extra['test']` names",
    "profile": "a profile names a kernel and its inner settings, and does not give the call that started it",
}

_RUN = """
    select run_at, op, signature, result.verdict, run.commit, run.pcc_threshold
    from results as result join runs as run using (feed, run_at)
    where feed = {0} and config_id = {1} and run_at <= coalesce({2}, run_at)
    order by result.verdict in ('fail', 'mixed') desc, run_at desc limit 1"""
_VARIANTS = """
    from traces where feed = {0} and op = {1} and config_id = {2} and (verdict = 'fail' or not {3})
    qualify row_number() over (partition by variant_id order by pcc nulls first, page, line) = 1
    order by pcc nulls first, page, line"""


@dataclass(frozen=True)
class Reproducer:
    """It has either a script, or the reason why there is none."""

    config_id: str
    script: str | None
    reason: str | None


def plan_of(trace: Row) -> Plan:
    """The code for a row of `traces` with its `signature`. Raises InexpressibleError."""
    if trace["dialect"] not in _PLANNERS:
        usual = f"a trace of the dialect '{trace['dialect']}' does not give the whole call"
        raise InexpressibleError(_REASONS.get(trace["dialect"], usual))
    return _PLANNERS[trace["dialect"]](trace)


def reproducer_of(
    snapshot: Snapshot, feed: str, config_id: str, run_at: datetime | None = None, cpu_only: bool = False
) -> Reproducer:
    """For a failing variant of the latest run that has one, up to `run_at`. Failing that, for any of the latest."""
    (run,) = snapshot.rows(_RUN, feed, config_id, run_at)
    with snapshot.narrowed_to([run["run_at"]]):
        variants = snapshot.rows(_VARIANTS, feed, run["op"], config_id, run["verdict"] in ("fail", "mixed"))
    reasons = []
    for variant in variants:
        try:
            plan = plan_of(variant | {"signature": run["signature"]})
        except InexpressibleError as reason:
            reasons.append(str(reason))
        else:
            script = script_of(plan, _facts(run, variant), run["pcc_threshold"], cpu_only)
            return Reproducer(config_id, script, None)
    return Reproducer(config_id, None, reasons[0])


def _facts(run: Row, trace: Row) -> list[str]:
    pcc = "" if trace["pcc"] is None else f", PCC {show_pcc(trace['pcc'])}"
    facts = [
        f"Config {trace['config_id']}: {run['signature']}",
        f"Run {show_run(run['run_at'], run['commit'])} of feed {trace['feed']}: {trace['verdict']}{pcc}.",
    ]
    if trace["error"]:
        facts.append(f"Error: {trace['error']}")
    if trace["dialect"] == "ttnn" and trace["verdict"] == "fail":
        facts.append("That result is of the whole graph that the call was part of. Alone, the call may pass.")
    return facts
