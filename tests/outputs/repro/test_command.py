"""What `export repro` chooses and refuses. test_with_libraries.py runs what it prints."""

import ast
import re
import shlex
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from pipeline.outputs.repro import plan_of, reproducer_of_incident, reproducer_of_test, reproducers_of
from pipeline.outputs.repro.plan import InexpressibleError
from pipeline.query import ask
from pipeline.store import open_store
from tests.made_up import Trace, as_json, aten, call, layout, op_by_op, pages_of, tensor
from tests.made_up_ci import MATRIX, builder_case, case, graph, kernel, op, profile, report, result, typed

COMPUTE = "compute_config = #ttnn.device_compute_kernel_config"


@pytest.fixture
def repro(optrace, sql):
    """The command's result for the store's only config."""

    def export(*flags, status=0):
        ((config_id,),) = sql("select distinct config_id from configs")
        return optrace("export", "repro", config_id[:10], *flags, status=status)

    return export


def placed(space, pcc):
    return Trace(input_layouts=[layout(space=space), layout()], pcc=pcc)


def test_it_takes_a_failing_variant_of_the_latest_run_that_has_one(ingest, repro):
    ingest("2025-01-01", [placed("dram", 0.1)])
    ingest("2025-01-02", [placed("dram", 1.0), placed("l1", 0.5)])
    ingest("2025-01-03", [placed("dram", 1.0)])
    script = repro().out
    assert "# Run 2025-01-02 of feed default: fail, PCC 0.5000." in script
    assert script.count("L1_MEMORY_CONFIG") == 1


def test_a_config_that_never_failed_comes_from_the_latest_run_of_its_feed(ingest, repro):
    ingest("2025-01-01", [placed("l1", 1.0)], "--feed", "one")
    ingest("2025-01-02", [placed("dram", 1.0)], "--feed", "one")
    assert "Run 2025-01-02 of feed one: pass" in repro().out
    ingest("2025-01-03", [placed("l1", 1.0)], "--feed", "two")
    assert "--feed: one, two" in repro(status=2).err
    assert "L1_MEMORY_CONFIG" in repro("--feed", "two").out


def test_the_cpu_flag_prints_a_script_that_imports_only_torch(ingest, repro):
    ingest("2025-01-01", [call(2)])
    imports = [node for node in ast.walk(ast.parse(repro("--cpu").out)) if isinstance(node, ast.Import)]
    assert [node.names[0].name for node in imports] == ["torch"]


def test_page_text_stays_a_comment(ingest, repro):
    error = 'coding: utf-7\rraise SystemExit\n"""\x0c```\u2028\x1b[2J\x00 é $a {b} \\'
    ingest("2025-01-01", {"add.json": as_json([Trace(pcc=0.5)])})
    plain = repro().out
    ingest("2025-01-02", {"add.json": as_json([Trace(pcc=0.5, more={"compile_error": error})])})
    script = repro().out
    assert "raise SystemExit" in script
    assert ast.dump(ast.parse(script.encode())) == ast.dump(ast.parse(plain))
    assert script.replace("\n", "").isprintable()
    assert script.isascii()
    assert "`" not in script


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "code"),
    [
        ("softmax", 1, "dimension = 1 : si32, numericStable = true", "numeric_stable=True"),
        ("softmax", 1, "dimension = 1 : si32", "numeric_stable=False"),
        (
            "softmax",
            1,
            f"dimension = 1 : si32, {COMPUTE}<math_fidelity = hifi4>",
            "(math_fidelity=ttnn.MathFidelity.HiFi4)",
        ),
        (
            "softmax",
            1,
            f"dimension = 1 : si32, {COMPUTE}<packer_l1_acc = true>",
            "MathFidelity.LoFi, packer_l1_acc=True",
        ),
        (
            "add",
            2,
            "activations = [], input_tensor_a_activations = [], input_tensor_b_activations = []",
            "ttnn.add(a, b",
        ),
    ],
)
def test_a_setting_is_the_graphs_or_else_the_runtimes(read, name, inputs, attributes, code):
    (trace,) = read(graph(op(name, [MATRIX] * inputs, attributes=attributes)), "toy.mlir")
    plan = plan_of(trace | {"attributes": dict(trace["attributes"])})
    assert code in "".join(plan.filled(plan.on_device))


def unary(name, output=(2, 3), dtype="bf16", **attributes):
    return [Trace(name, [tensor(2, 3, dtype=dtype)], None, attributes, [tensor(*output, dtype=dtype)])]


def aten_call(name, arguments):
    return {"page.md": aten(name, [(arguments, "Done", 0.5)])}


@pytest.mark.parametrize(
    ("pages", "reason"),
    [
        (unary("ttnn.made_up"), "ttnn.made_up is not among the ops"),
        (unary("ttnn.exp", output=(3, 2)), "output of shape [2, 3], but the trace says [3, 2]"),
        (unary("ttnn.exp", dtype="f8"), "'f8' is unknown to ttnn"),
        (unary("ttnn.exp", dtype="si32"), "does not say how it is rounded"),
        (unary("ttnn.exp", scale="2 : i32"), "the attribute scale = 2 : i32 has no known translation"),
        (unary("ttnn.add"), "takes 2 tensors, and the trace has 1"),
        (unary("ttnn.softmax"), "lacks the attribute dimension"),
        (unary("ttnn.softmax", dimension="2 : si32"), "has no dimension 2"),
        (unary("ttnn.softmax", dimension="exit()"), "dimension = exit() has no known translation"),
        (
            unary("ttnn.softmax", dimension="1", compute_config="#ttnn.device_compute_kernel_config<new = true>"),
            "compute_config = #ttnn",
        ),
        ([Trace(input_shapes=[tensor(2, 3), tensor(2)])], "do not broadcast"),
        (aten_call("aten.relu.default", "Tensor<[s0, 2]> self = ?"), "symbolic dimension"),
        (aten_call("aten.relu.default", "Tensor self = ?"), "shape of 'self' is not published"),
        (aten_call("aten.select.int", "Tensor<[2]> self = ?,<br>int dim = ?"), "value of 'dim' is not published"),
        (aten_call("aten.select.int", "Tensor<[2]> self = ?,<br>int dim = exit()"), "no known translation"),
        (aten_call("aten.select.int", "Tensor<[2]> self = ?,<br>int lambda = 1"), "not those of a call in Python"),
        (aten_call("aten.bernoulli.p", "Tensor<[2]> self = ?,<br>float p = 0.5"), "its result is random"),
        (
            aten_call(
                "aten.as_strided.default", "Tensor<[2]> self = ?,<br>List[int] size = [2],<br>List[int] stride = [2]"
            ),
            "reads beyond its input",
        ),
        ({"report.json": op_by_op({})}, "does not give the whole call"),
        ({"report.xml": report(builder_case(frontend="ttnn"))}, "does not give the whole call"),
        ({"toy.csv": profile(kernel())}, "does not give the whole call"),
        (
            {
                "toy.mlir": graph(
                    op("add", [MATRIX] * 2, attributes="activations = [#ttnn.unary_with_param<op_type = relu>]")
                )
            },
            "the attribute activations",
        ),
        ({"toy.mlir": graph(op("all_gather", [MATRIX]))}, "across a mesh of devices"),
        ({"toy.mlir": graph(op("exp", [typed(64, 128, layout="#sharded")]))}, "a tensor is block sharded"),
    ],
)
def test_a_config_that_cannot_be_expressed_gets_a_reason_and_no_code(read, pages, reason):
    ((name, content),) = (pages if isinstance(pages, dict) else pages_of(pages)).items()
    (trace,) = read(content, name)
    with pytest.raises(InexpressibleError, match=re.escape(reason)):
        plan_of(trace | {"attributes": dict(trace["attributes"])})


def test_a_refusal_exits_with_2_and_prints_no_code(ingest, repro):
    ingest("2025-01-01", unary("ttnn.made_up"))
    result = repro(status=2)
    assert result.out == ""
    assert "has no reproducer: ttnn.made_up is not among the ops" in result.err


def asked(function, *arguments):
    return ask(open_store(None), lambda snapshot: function(snapshot, "default", *arguments))


def of_incident(day, op, where="true", store=None):
    """Its breaks are the failures of that run."""
    query = f"""select config_id, null as test, target, op, false as is_doubtful, worst_pcc as pcc_after,
        false as has_raised, run_at from stored.results where run_at::date = '{day}' and verdict = 'fail' and {where}"""

    def choose(snapshot):
        breaks = snapshot.rows(query)
        return reproducer_of_incident(snapshot, "default", breaks[0]["run_at"], op, breaks)

    return ask(open_store(store), choose)


def test_an_incident_gets_its_smallest_config_that_fails_clearly_and_every_time(ingest):
    def add(size, pcc):
        return Trace(input_shapes=[tensor(size, 3)] * 2, output_shapes=[tensor(size, 3)], pcc=pcc)

    tiny, near, unsteady, best, large = add(2, 0.1), add(20, 0.98), 21, 30, add(40, 0.0)
    inexpressible = Trace(input_shapes=[tensor(22, 3)], output_shapes=[tensor(22, 3)], pcc=0.1)
    for day, pcc in [(1, 0.1), (2, 1.0), (3, 0.1)]:
        ingest(f"2025-01-0{day}", [tiny, near, add(unsteady, pcc), inexpressible, add(best, 0.5), large])
    found = of_incident("2025-01-01", "ttnn.add")
    assert f"torch.randn([{best}, 3]" in found.script
    assert of_incident("2025-01-01", None).script is None


def test_the_real_subtraction_gets_a_config_that_never_passed(aten_store_in_order, sql):
    found = of_incident("2024-12-16", "aten.sub.Tensor", "op = 'aten.sub.Tensor'", aten_store_in_order)
    query = f"select max(best_pcc) from results where config_id = '{found.config_id}' and run_at >= '2024-12-16'"
    assert sql(query, aten_store_in_order)[0][0] < 0.9


def test_the_command_of_a_test_runs_that_test_alone(ingest):
    name = "it's $(touch x) a::b"
    method = f"@pytest.mark.parametrize('x', [{name!r}, 'b'])\n def test_x(self, x): assert x == 'b'"
    Path("test_made_up.py").write_text(f"import pytest\nclass TestA:\n {method}")
    plain = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": str(Path(sys.executable).parent)}
    subprocess.run("pytest --junitxml=r.xml", shell=True, env=plain, capture_output=True, check=False)
    ingest("2025-01-01", {"r.xml": Path("r.xml").read_text()})
    found = asked(reproducer_of_test, f"test_made_up.TestA::test_x[{name}]")
    done = subprocess.run(found.script, shell=True, env=plain, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert " 1 failed in " in done.stdout


def test_a_junit_config_gets_the_command_of_a_test_in_which_it_fails(ingest, optrace, sql):
    failure = result("failure", "wrong")
    lit = report(builder_case(op_name="exp"), case("a.mlir", failure)).replace('name="pytest"', 'name="lit"')
    pages = {"a.xml": report(builder_case("test_a"), builder_case("test_b[x y]", failure)), "lit.xml": lit}
    ingest("2025-01-01", pages | pages_of([call(2), *unary("ttnn.made_up")]))
    ids = dict(sql("select op, config_id from configs"))
    command = optrace("export", "repro", ids["ttir.add"]).out
    assert shlex.split(command) == ["pytest", "made/up.py::test_b[x y]"]
    assert optrace("export", "repro", ids["ttir.add"], "--cpu", status=2).out == ""
    assert optrace("export", "repro", ids["ttir.exp"], status=2).out == ""
    found = asked(reproducers_of, list(ids.values()))
    assert {name for name, one in found.items() if one.script} == {ids["ttir.add"], ids["ttnn.add"]}
    assert of_incident("2025-01-01", "ttir.add").script == command
    breaks = [{"config_id": None, "test": f"made.up::{name}", "target": "n150"} for name in ("a.mlir", "test_b[x y]")]
    assert asked(reproducer_of_incident, datetime(2025, 1, 1), None, breaks).script == command
    assert asked(reproducer_of_incident, datetime(2025, 1, 1), None, breaks[:1]).script is None
