import ast
import itertools
import json
import math

import pytest

from pipeline.outputs import sweep
from tests.cli.test_sql import HOSTILE
from tests.made_up import Trace, as_json, aten, call, layout, tensor


def expand(parameters):
    """As the framework does: each suite is the cross product of its lists."""
    for suite in parameters.values():
        vectors = [dict(zip(suite, values, strict=True)) for values in itertools.product(*suite.values())]
        assert len(vectors) <= sweep.VECTORS_PER_SUITE
        yield from (vector["input_specs"] for vector in vectors)


def module_of(source):
    """Its data. This fails if the module is anything but a docstring, literals and functions."""
    statements = [one for one in ast.parse(source).body[1:] if not isinstance(one, ast.FunctionDef)]
    return {statement.targets[0].id: ast.literal_eval(statement.value) for statement in statements}


def sizes_in(result):
    specs = expand(json.loads(result.out)["parameters"])
    return [(spec["inputs"][0]["shape"][0], spec["verdict"]) for spec in specs]


def test_the_python_form_expands_to_the_configs_of_the_store(ingest, optrace, sql, monkeypatch):
    assert sweep.VECTORS_PER_SUITE == 10_000
    monkeypatch.setattr(sweep, "VECTORS_PER_SUITE", 20)
    ingest("2025-01-01", [call(size) for size in [*range(25), 1, 2]])
    ingest("2025-01-02", [call(1, op="ttnn.exp")])
    module = {}
    exec(optrace("export", "sweep", "--op", "ttnn.add", "--format", "python").out, module)
    parameters = module["parameters"]
    vectors = [(spec["config_id"], [one["shape"] for one in spec["inputs"]]) for spec in expand(parameters)]
    assert len(parameters) == 2
    assert sorted(vectors) == sql(
        "select distinct config_id, [t.shape for t in inputs] from traces where op = 'ttnn.add' order by all"
    )


def test_a_vector_is_a_call_that_occurred_without_its_destination(ingest, optrace):
    shapes = {
        "input_shapes": [tensor(4, dtype="f32")] * 2,
        "output_shapes": [tensor(4, dtype="f32")],
        "attributes": {"low": "0xFF800000 : f32"},
    }
    placed = [layout(element="f32", space="l1"), layout(element="f32", space="l1", to="(0, d0)"), layout()]
    ingest(
        "2025-01-01",
        [Trace("ttnn.exp", input_layouts=[one, layout()], pcc=0.5, **shapes) for one in placed]
        + [call(1, op="ttnn.exp")],
    )
    specs = list(expand(json.loads(optrace("export", "sweep", "--op", "ttnn.exp", "--failing").out)["parameters"]))
    assert sorted((spec["inputs"] for spec in specs), key=str) == [
        [{"shape": [4], "dtype": "float32", "layout": "ROW_MAJOR_LAYOUT", "memory_config": "L1_MEMORY_CONFIG"}],
        [{"shape": [4], "dtype": "float32", "layout": "TILE_LAYOUT", "memory_config": "DRAM_MEMORY_CONFIG"}],
    ]
    assert float(specs[0]["attributes"]["low"]) == -math.inf


def test_what_cannot_be_expressed_is_listed_with_the_reason(ingest, optrace):
    arguments = [
        "Tensor<[s0]> self = ?",
        "Tensor<[2]> self = ?,<br>List[int] size = [<s0>, 2]",
        "Tensor<[2]> self = ?,<br>Optional[int] end = None,<br>Optional[Tensor] bias = ?",
    ]
    ingest(
        "2025-01-01",
        {
            "a.md": aten("aten.view.default", [(text, "Done", 1) for text in arguments]),
            "b.json": as_json([Trace(input_shapes=[tensor(1, dtype="f8")])]),
        },
    )
    result = optrace("export", "sweep", "--op", "aten.view.default")
    exported = json.loads(result.out)
    assert [spec["attributes"] for spec in expand(exported["parameters"])] == [{"end": None, "bias": None}]
    assert ["symbolic" in one["reason"] for one in exported["skipped"]] == [True, True]
    assert "'f8' is unknown" in optrace("export", "sweep", "--op", "ttnn.add").err


def test_page_text_stays_a_string_in_the_python_form(ingest, optrace):
    op, text = '"""\'{0}\\', HOSTILE.replace("\n", " ") + '"""\\'
    ingest("2025-01-01", {"page.json": as_json([Trace(op, attributes={"note": text})])})
    module = module_of(optrace("export", "sweep", "--op", op, "--format", "python", "--run", "2025-01-01").out)
    assert (module["op"], next(expand(module["parameters"]))["attributes"]) == (op, {"note": text})


def test_an_id_that_reads_as_a_number_has_a_safe_twin_that_repro_takes(ingest, optrace):
    ingest("2025-01-01", [call(size) for size in range(1, 1500)])
    specs = expand(json.loads(optrace("export", "sweep", "--op", "ttnn.add").out)["parameters"])
    spec = next(spec for spec in specs if spec["config_id"].replace("e", "0", 1).isdigit() and "e" in spec["config_id"])
    assert isinstance(ast.literal_eval(spec["config_id"]), float)
    with pytest.raises(ValueError, match="malformed"):
        ast.literal_eval(spec["safe_config_id"])
    assert spec["config_id"] in optrace("export", "repro", spec["safe_config_id"]).out


def test_a_run_of_failures_only_is_not_a_silent_default(ingest, optrace):
    ingest("2025-01-01", [call(1), call(2, 0.5), call(3)])
    ingest("2025-01-02", [call(3, 0.5)])
    latest = optrace("export", "sweep", "--op", "ttnn.add")
    assert sizes_in(latest) == [(3, "fail")]
    (warning,) = json.loads(latest.out)["warnings"]
    assert "Run 2025-01-02 lists failures only" in warning
    assert "Run 2025-01-01 has 3." in warning
    assert warning in latest.err

    earlier = optrace("export", "sweep", "--op", "ttnn.add", "--run", "2025-01-01")
    every = optrace("export", "sweep", "--op", "ttnn.add", "--all-runs")
    assert sizes_in(earlier) == [(1, "pass"), (2, "fail"), (3, "pass")]
    assert sizes_in(every) == [(1, "pass"), (2, "fail"), (3, "fail")]
    assert "warning" not in earlier.err + every.err
    assert sizes_in(optrace("export", "sweep", "--op", "ttnn.add", "--all-runs", "--failing")) == sizes_in(every)[1:]
    assert (
        "not both" in optrace("export", "sweep", "--op", "ttnn.add", "--all-runs", "--run", "2025-01-01", status=2).err
    )


def test_calls_share_their_code_and_one_that_cannot_run_is_marked_invalid(ingest, optrace):
    ingest("2025-01-01", [call(2), call(3), Trace(output_shapes=[tensor(9)])])
    result = optrace("export", "sweep", "--op", "ttnn.add", "--format", "python")
    module = {}
    exec(result.out, module)
    specs = list(expand(module["parameters"]))
    invalid = [spec for spec in specs if module["invalidate_vector"]({"input_specs": spec})[0]]
    assert [spec["outputs"][0]["shape"] for spec in invalid] == [[9]]
    assert [name for name in module if name.startswith("case_")] == ["case_0"]
    (passed, message), _ = module["run"](input_specs=invalid[0], device=None)
    assert not passed
    assert "but the trace says [9]" in message
    assert message in result.err
