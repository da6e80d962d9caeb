"""Generated code, run with the real torch and ttnn. No device is opened: see stand_in.py.

`scripts/ttnn_environment.sh .tools/ttnn` installs them.
"""

import json
import subprocess

import pytest

from pipeline.outputs.repro import aten, plan_of, ttnn
from pipeline.outputs.repro.plan import script_of
from tests import made_up
from tests.corpus_stores import unpacked
from tests.outputs.repro import samples
from tests.outputs.repro.libraries import PYTHON, job_runner
from tests.support import need


@pytest.fixture(autouse=True, scope="module")
def _libraries():
    need(PYTHON.exists(), "ttnn and torch: run `scripts/ttnn_environment.sh .tools/ttnn`")


@pytest.fixture(scope="module")
def run_jobs(tmp_path_factory):
    with job_runner(tmp_path_factory.mktemp("jobs")) as run:
        yield run


def planned(pages):
    return [(trace, plan_of(trace)) for trace in samples.of_pages(made_up.write("pages", pages).iterdir())]


def script(plan, cpu_only=False):
    return script_of(plan, [], 0.99, cpu_only)


def faults(calls, results, is_right):
    pairs = zip(calls, results, strict=True)
    return {
        trace["signature"]: result
        for (trace, _), result in pairs
        if result["status"] != 0 or result["has_nan"] or not is_right(trace, result["out"])
    }


def test_each_ttnn_op_gives_the_traced_shape_and_agrees_with_the_reference_of_ttnn(corpus, tt_torch_store, run_jobs):
    graphs = [path for path in unpacked(corpus / "mlir.tar.gz").rglob("*.mlir") if path.parent.name in samples.GRAPHS]
    calls = [
        *samples.of_store(tt_torch_store),
        *samples.few_of_each_op(samples.of_pages(path for path in graphs if b'"ttnn.' in path.read_bytes())),
        *planned({f"{number}.md": made_up.markdown([one]) for number, one in enumerate(samples.MADE_UP_TTNN)}),
    ]
    assert set(ttnn.OPS) - {trace["op"].removeprefix("ttnn.") for trace, _ in calls} == set()
    results = run_jobs([(script(plan), mode) for _, plan in calls for mode in ("cpu", "device")])
    assert faults(calls, results[::2], lambda trace, out: json.loads(out) == trace["outputs"][0]["shape"]) == {}
    assert faults(calls, results[1::2], lambda _, out: out.startswith("PASS")) == {}


def test_each_aten_op_runs_and_gives_no_nan(aten_store_in_order, run_jobs):
    calls = [*samples.of_store(aten_store_in_order), *planned(samples.MADE_UP_ATEN)]
    assert set(aten.OPS) - {trace["op"].removeprefix("aten.") for trace, _ in calls} == set()
    # Compiling is slow, so only one call of each form goes through the backend.
    forms = {(plan.has_several_outputs, min(len(trace["inputs"]), 3)): (trace, plan) for trace, plan in calls}
    jobs = [(script(plan, cpu_only=True), "cpu") for _, plan in calls]
    results = run_jobs(jobs + [(script(plan), "device") for _, plan in forms.values()])
    assert faults(calls, results[: len(calls)], lambda _, out: out.startswith("[")) == {}
    assert faults(forms.values(), results[len(calls) :], lambda _, out: out.startswith("PASS")) == {}


def test_a_wrong_result_name_or_keyword_fails_and_a_sweep_runs(ingest, optrace, run_jobs):
    softmax = made_up.Trace("ttnn.softmax", [made_up.tensor(5, 40)], None, {"dimension": 1}, [made_up.tensor(5, 40)])
    right = script(planned(made_up.pages_of([softmax]))[0][1])
    read_back = "ttnn.to_torch(result)"
    constant = right.replace("expected = torch.softmax", "expected = 0 * torch.softmax")
    wrong = {
        right.replace("ttnn.softmax(a, dim=1", "ttnn.softmax(a, dim=0"): "FAIL PCC",
        right.replace(read_back, f"{read_back}.T"): "FAIL shape [40, 5], expected [5, 40]",
        right.replace(read_back, f"{read_back} * 0"): "FAIL PCC nan",
        right.replace("expected = torch.softmax", "expected = torch.inf * torch.softmax"): "FAIL an infinity",
        constant: "expected [0.0, 0.0, 0.0, 0.0]",
        right.replace("ttnn.softmax(a, dim=", "ttnn.softmax(a, dimension="): "No signature of softmax",
        right.replace("TILE_LAYOUT", "TILED"): "has no attribute 'TILED'",
    }
    split = [(f"Tensor<[{size}, 4]> self = ?,<br>int split_size = 2", "Done", 1) for size in (4, 5)]
    adds = [made_up.call(2), made_up.call(7), made_up.Trace(output_shapes=[made_up.tensor(9)])]
    ingest("2025-01-01", made_up.pages_of(adds) | {"split.md": made_up.aten("aten.split.Tensor", split)})
    sweeps = [
        optrace("export", "sweep", "--op", op, "--format", "python").out for op in ("ttnn.add", "aten.split.Tensor")
    ]

    results = run_jobs([(source, "device") for source in wrong] + [(source, "sweep") for source in sweeps])
    for message, result in zip(wrong.values(), results, strict=False):
        assert result["status"] != 0
        assert message in (result["error"] or result["out"])
    for result in results[len(wrong) :]:
        assert [line.split()[0] for line in result["out"].splitlines()] == ["PASS", "PASS"], result


def test_a_printed_script_runs_as_a_program(ingest, optrace, sql, tmp_path):
    ingest("2025-01-01", [made_up.call(7)])
    (tmp_path / "repro.py").write_text(optrace("export", "repro", sql("select config_id from configs")[0][0]).out)
    assert subprocess.check_output([PYTHON, "-I", "repro.py", "--cpu"], text=True) == "[7, 3]\n"
