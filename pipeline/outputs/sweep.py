"""An op's configs as parameters for tt-metal's sweep framework.

The framework takes the cross product of a suite's lists. A suite therefore has one list, `input_specs`,
whose items are whole calls as plain data: only combinations that really occurred are tested.
"""

import json
import math
from dataclasses import dataclass
from datetime import datetime
from string import Template
from typing import Any

from pipeline.core.errors import OptraceError
from pipeline.core.settings import chosen_feed
from pipeline.core.text import counted
from pipeline.core.times import show_time
from pipeline.outputs.repro import plan_of
from pipeline.outputs.repro.plan import COMPARE, OPEN_DEVICE, InexpressibleError, block, check_published, shape_of
from pipeline.outputs.repro.ttnn.call import check_interleaved, name_in_ttnn
from pipeline.query.runs import find_run, runs_of_feed
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.targets import find_target

VECTORS_PER_SUITE = 10_000
# The framework passes each string through `ast.literal_eval`, which reads the id 765729904e667268 as a number.
SAFE_ID_PREFIX = "id_"
# The number of each function of the module, by its lines.
Cases = dict[tuple[str, ...], int]

# Each variant once, with its config's verdict in the last of the runs that has the config: its worst on any target.
_CALLS = """
    with variants as (
        select config_id, arg_min(
            {{'dialect': dialect, 'inputs': inputs, 'outputs': outputs, 'attributes': attributes}}, (run_at, page, line)
        ) as call
        from traces where feed = {0} and op = {1} group by config_id, variant_id
    ),
    verdicts as (
        select config_id, op, signature, bool_or(verdict = 'fail') as has_failed,
            arg_max(verdict, (run_at, verdict = 'fail', verdict = 'mixed', verdict = 'pass', verdict)) as verdict
        from results where feed = {0} and op = {1} group by all
    )
    select config_id, op, signature, verdict, call.*
    from variants join verdicts using (config_id)
    where has_failed or not {2}
    order by signature, call::varchar"""
_RUNS_WITH_OP = """
    select feed, run_at, trend.configs, run.pcc_threshold, warned.kind is not null as is_failures_only
    from op_trend as trend
    join runs as run using (feed, run_at)
    left join (from run_warnings where kind = 'failures_only') as warned using (feed, run_at)
    where feed = {0} and op = {1} and trend.traces > 0
    order by run_at"""


@dataclass(frozen=True)
class Sweep:
    # The JSON form, and the variables of the module.
    data: Row
    # Oldest first.
    runs: list[datetime]
    pcc_threshold: float
    vectors: list[Row]
    cases: Cases

    def as_json(self) -> str:
        return json.dumps(self.data, indent=1, allow_nan=False) + "\n"

    def as_python(self) -> str:
        data = "".join(f"{name} = {_spelt(value)}\n" for name, value in self.data.items())
        text = _MODULE.format(data=data, open_device=OPEN_DEVICE, compare=COMPARE.format(threshold=self.pcc_threshold))
        cases = (f"\n\ndef case_{number}(values, device):\n{block(lines, 1)}" for lines, number in self.cases.items())
        return text + "".join(cases)


def sweep_of(snapshot: Snapshot, op: str, failing: bool, run: str | None = None, all_runs: bool = False) -> Sweep:
    """Of the named run, of all runs, or else of the latest run that has the op."""
    runs, warnings = _choose_runs(snapshot, op, run, all_runs)
    feed, times = runs[-1]["feed"], [one["run_at"] for one in runs]
    with snapshot.narrowed_to(times):
        calls = snapshot.rows(_CALLS, feed, op, failing)
    cases: Cases = {}
    vectors: dict[str, Row] = {}
    skipped: dict[str, Row] = {}
    for call in calls:
        try:
            vector = _vector(call, cases)
        except InexpressibleError as why:
            skipped[call["config_id"]] = {**{key: call[key] for key in ("config_id", "signature")}, "reason": str(why)}
        else:
            # Variants that differ only in what a sweep cannot set, such as a mapping, are one vector.
            settable = [vector[part] for part in ("config_id", "inputs", "outputs", "run")]
            vectors.setdefault(json.dumps([*settable, vector["attributes"].get("memory_config")]), vector)
    listed, name = list(vectors.values()), "failing" if failing else "traced"
    parameters = {
        f"{name}_{number}": {"input_specs": listed[start : start + VECTORS_PER_SUITE]}
        for number, start in enumerate(range(0, len(listed), VECTORS_PER_SUITE), 1)
    }
    data = {"op": op, "feed": feed, "run_at": times[-1].isoformat(), "parameters": parameters}
    data |= {"skipped": [*skipped.values()], "warnings": warnings}
    return Sweep(data, times, runs[-1]["pcc_threshold"], listed, cases)


def _choose_runs(snapshot: Snapshot, op: str, name: str | None, all_runs: bool) -> tuple[list[Row], list[str]]:
    """Runs of one feed that have the op, oldest first, and warnings about that choice."""
    feed = chosen_feed(find_target(snapshot, op, ["op"]).feeds)
    found = snapshot.rows(_RUNS_WITH_OP, feed, op)
    chosen = found if all_runs else found[-1:]
    if name:
        run_at = find_run(runs_of_feed(snapshot, feed), name)["run_at"]
        chosen = [run for run in found if run["run_at"] == run_at]
    if not chosen:
        raise OptraceError(f"No run{f' at {show_time(run_at)}' if name else ''} of feed '{feed}' has the op '{op}'.")
    if not all(run["is_failures_only"] for run in chosen):
        return chosen, []
    warning = (
        f"Run {show_time(chosen[-1]['run_at'])} lists failures only, so its {counted(chosen[-1]['configs'], 'config')} "
        f"of {op} may be few of those in use."
    )
    if full := [run for run in found if not run["is_failures_only"]]:
        warning += f" Run {show_time(full[-1]['run_at'])} has {full[-1]['configs']:,}."
        warning += " Choose a run with --run, or take every run with --all-runs."
    return chosen, [warning]


def _vector(call: Row, cases: Cases) -> Row:
    """Raises InexpressibleError."""
    # It only counts the operands, the destination among them.
    attributes = {name: value for name, value in call["attributes"].items() if name != "operandSegmentSizes"}
    return {
        "config_id": call["config_id"],
        "verdict": call["verdict"],
        "inputs": [_tensor(tensor) for tensor in call["inputs"] if not tensor["is_destination"]],
        "outputs": [_tensor(tensor) for tensor in call["outputs"]],
        "attributes": {name: _plain(name, value) for name, value in attributes.items()},
        "safe_config_id": SAFE_ID_PREFIX + call["config_id"],
        "run": _case(call, cases),
    }


def _case(call: Row, cases: Cases) -> Row:
    """The values are numbers, booleans and None, so the framework's reading of strings cannot change them."""
    try:
        own = plan_of(call)
    except InexpressibleError as reason:
        return {"case": None, "reason": f"It cannot be run: {reason}."}
    lines = [*(f"import {module}" for module in sorted({"time", "torch", *own.imports})), ""]
    if "torch_ttnn" in own.imports:
        lines += ["# After a few compilations of a function, torch would run it on the CPU.", "torch.compiler.reset()"]
    lines += ["torch.manual_seed(0)", *own.on_cpu, "started = time.perf_counter_ns()", *own.on_device]
    lines += ["return expected, actual, time.perf_counter_ns() - started"]
    used = Template("\n".join(lines)).get_identifiers()
    values = {name: own.values[name] for name in used if _is_data(own.values[name])}
    code = own.filled(lines, {name: f'values["{name}"]' for name in values})
    return {"case": cases.setdefault(tuple(code), len(cases)), "values": values}


def _is_data(value: Any) -> bool:
    """Whether it is the same after a trip through JSON and `ast.literal_eval`."""
    if isinstance(value, list):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _tensor(tensor: Row) -> Row:
    """What the page does not publish is None."""
    check_interleaved(tensor["memory_layout"])
    return ({"name": tensor["name"]} if tensor["name"] else {}) | {
        "shape": shape_of(tensor),
        "dtype": name_in_ttnn(tensor, "dtype"),
        "layout": name_in_ttnn(tensor, "layout"),
        "memory_config": name_in_ttnn(tensor, "memory_space"),
    }


def _plain(name: str, value: Row) -> Any:
    if name == "memory_config":
        return value["words"]
    check_published(name, value)
    if value["text"] in ("None", "?"):
        return None
    kinds = ("bool", "int", "float", "ints", "floats", "word", "words")
    return _finite(next((value[kind] for kind in kinds if value[kind] is not None), value["text"]))


def _finite(value: Any) -> Any:
    """Neither JSON nor a Python literal can spell an infinity or NaN. `float` reads these strings back."""
    if isinstance(value, list):
        return ["nan" if item is None else _finite(item) for item in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value


_MODULE = '''\
"""A sweep exported by optrace. Each item of input_specs is one traced call, and skipped has those it cannot express.

The functions import torch and ttnn themselves, so that the parameters can be read without them.
"""

{data}

def invalidate_vector(test_vector):
    how = test_vector["input_specs"]["run"]
    return how["case"] is None, how.get("reason")


def mesh_device_fixture():
    import ttnn

    {open_device}
    try:
        yield device, ttnn.get_arch_name()
    finally:
        ttnn.close_device(device)


def run(input_specs, *, device, **ignored):
    """Whether the device agrees with the CPU, with a message, and the nanoseconds of the call and its transfers."""
    how = input_specs["run"]
    if how["case"] is None:
        return [(False, how["reason"]), 0]
    expected, actual, elapsed = globals()[f"case_{{how['case']}}"](how["values"], device)
    return [compare(expected, actual), elapsed]


{compare}'''


def _spelt(value: Any) -> str:
    """As Python, with a line for each item of a list. Page text appears only in literals that `ascii` has written."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!a}: {_spelt(one)}" for name, one in value.items()) + "}"
    return "[\n" + "".join(f"    {item!a},\n" for item in value) + "]" if isinstance(value, list) else ascii(value)
