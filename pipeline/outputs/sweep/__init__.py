"""An op's configs as parameters for tt-metal's sweep framework.

The framework takes the cross product of a suite's lists. A suite therefore has one list, `input_specs`,
whose items are whole calls as plain data: only combinations that really occurred are tested.
"""

import json
from dataclasses import dataclass
from datetime import datetime

from pipeline.outputs.repro.plan import InexpressibleError
from pipeline.outputs.sweep.cases import Cases
from pipeline.outputs.sweep.module import module_of
from pipeline.outputs.sweep.runs import choose_runs
from pipeline.outputs.sweep.vectors import vector_of
from pipeline.query.snapshot import Row, Snapshot

VECTORS_PER_SUITE = 10_000

# Each variant once, with its config's verdict in the last of the runs that has the config.
_CALLS = """
    with variants as (
        select config_id, arg_min(
            {{'dialect': dialect, 'inputs': inputs, 'outputs': outputs, 'attributes': attributes}}, (run_at, page, line)
        ) as call
        from traces where feed = {0} and op = {1} group by config_id, variant_id
    ),
    verdicts as (
        select config_id, op, signature, arg_max(verdict, run_at) as verdict, bool_or(verdict = 'fail') as has_failed
        from results where feed = {0} and op = {1} group by all
    )
    select config_id, op, signature, verdict, call.*
    from variants join verdicts using (config_id)
    where has_failed or not {2}
    order by signature, call::varchar"""


@dataclass(frozen=True)
class Sweep:
    op: str
    feed: str
    # Oldest first.
    runs: list[datetime]
    pcc_threshold: float
    parameters: dict[str, dict[str, list[Row]]]
    skipped: list[Row]
    warnings: list[str]
    cases: Cases

    @property
    def vectors(self) -> list[Row]:
        return [vector for suite in self.parameters.values() for vector in suite["input_specs"]]

    def as_json(self) -> str:
        return json.dumps(self._data(), indent=1, allow_nan=False) + "\n"

    def as_python(self) -> str:
        return module_of(self._data(), self.cases, self.pcc_threshold)

    def _data(self) -> Row:
        return {
            "op": self.op,
            "feed": self.feed,
            "run_at": self.runs[-1].isoformat(),
            "parameters": self.parameters,
            "skipped": self.skipped,
            "warnings": self.warnings,
        }


def sweep_of(snapshot: Snapshot, op: str, failing: bool, run: str | None = None, all_runs: bool = False) -> Sweep:
    """Of the named run, of all runs, or else of the latest run that has the op."""
    runs, warnings = choose_runs(snapshot, op, run, all_runs)
    feed, times = runs[-1]["feed"], [one["run_at"] for one in runs]
    with snapshot.narrowed_to(times):
        calls = snapshot.rows(_CALLS, feed, op, failing)
    cases = Cases()
    vectors: dict[str, Row] = {}
    skipped: dict[str, Row] = {}
    for call in calls:
        try:
            vector = vector_of(call) | {"run": cases.add(call)}
        except InexpressibleError as reason:
            skipped[call["config_id"]] = {
                "config_id": call["config_id"],
                "signature": call["signature"],
                "reason": str(reason),
            }
        else:
            # Variants that differ only in what a sweep cannot set, such as a mapping, are one vector.
            settable = [vector[part] for part in ("config_id", "inputs", "outputs", "run")]
            vectors.setdefault(json.dumps([*settable, vector["attributes"].get("memory_config")]), vector)
    listed, name = list(vectors.values()), "failing" if failing else "traced"
    parameters = {
        f"{name}_{number}": {"input_specs": listed[start : start + VECTORS_PER_SUITE]}
        for number, start in enumerate(range(0, len(listed), VECTORS_PER_SUITE), 1)
    }
    return Sweep(op, feed, times, runs[-1]["pcc_threshold"], parameters, list(skipped.values()), warnings, cases)
