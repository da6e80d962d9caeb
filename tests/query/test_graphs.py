"""The macros about models' graphs and profiles, on made-up ones."""

import duckdb
import pytest

from tests.made_up import Trace, as_json, tensor
from tests.made_up_ci import MATRIX, function, graph, kernel, op, profile, typed

RUNS = "'default', '2025-01-01', '2025-01-02'"
SHARDED, WIDE, F32 = typed(64, 128, layout="#sharded"), typed(64, 256), typed(64, 128, dtype="f32")


def unary(name, given=MATRIX, made=None, **more):
    return op(name, [given], [made or given], **more)


def facts(sql, arguments=RUNS):
    """By model and op, the columns that are neither zero nor empty."""
    rows = sql(f"select changed from graph_changes({arguments}) as changed")
    return {
        (row["model"], row["op"]): {
            name: value for name, value in row.items() if value and name not in ("model", "op", "dialect", "target")
        }
        for (row,) in rows
    }


def changed(before, after, **more):
    return {"change": "changed", "calls_before": before, "calls_after": after, **more}


def test_each_kind_of_change(ingest, sql):
    before = [unary("sort"), op(), op(), unary("exp"), unary("neg"), unary("relu", SHARDED), unary("relu", SHARDED)]
    before += [unary("abs"), unary("softmax", attributes="dimension = 1 : si32"), unary("sin"), unary("sin", WIDE)]
    after = [unary("topk"), op(), unary("exp", WIDE), unary("neg", F32), unary("relu", SHARDED), unary("relu")]
    after += [unary("abs", made=SHARDED), unary("softmax", attributes="dimension = 0 : si32")]
    after += [unary("sin", WIDE), unary("sin")]
    ingest("2025-01-01", {"toy.mlir": graph(*before)})
    ingest("2025-01-02", {"toy.mlir": graph(*after)})
    usual = "bf16[64,128] -> bf16[64,128]"
    was = {"shapes_before": [usual]}
    expected = {
        "sort": {"change": "gone", "calls_before": 1, **was},
        "topk": {"change": "new", "calls_after": 1, "shapes_after": [usual]},
        "add": changed(2, 1, shapes_before=[f"bf16[64,128], {usual}"]),
        "exp": changed(1, 1, other_shapes=1, **was, shapes_after=[usual.replace("128", "256")]),
        "neg": changed(1, 1, other_dtypes=1, **was, shapes_after=[usual.replace("bf16", "f32")]),
        "relu": changed(2, 2, other_placement=1, left_l1=2, no_longer_sharded=2),
        "abs": changed(1, 1, other_placement=1, entered_l1=1, newly_sharded=1),
    }
    assert facts(sql) == {("toy", f"ttnn.{name}"): own for name, own in expected.items()}
    softmax = facts(sql, f"{RUNS}, with_attributes := true")["toy", "ttnn.softmax"]
    assert softmax == changed(1, 1, other_attributes=1, attribute_names=["dimension"])
    assert facts(sql, "'default', '2025-01-02', '2025-01-02'") == {}


def test_a_tensor_left_l1_only_if_its_call_is_still_there(ingest, sql):
    before = [unary("exp", SHARDED), unary("exp"), unary("neg", SHARDED)]
    before += [unary("abs", SHARDED), unary("abs", WIDE)]
    after = [unary("exp"), unary("neg", WIDE)]
    after += [unary("abs"), unary("abs", typed(64, 256, layout="#sharded"))]
    ingest("2025-01-01", {"toy.mlir": graph(*before)})
    ingest("2025-01-02", {"toy.mlir": graph(*after)})
    assert sql(f"select op, left_l1, entered_l1 from graph_changes({RUNS})") == [
        ("ttnn.abs", 2, 2),
        ("ttnn.exp", 0, 0),
        ("ttnn.neg", 2, 0),
    ]


def test_a_model_that_one_run_lacks_in_whole_or_in_part_is_not_compared(ingest, sql):
    one, two = graph(op()), graph(op(), unary("exp"))
    earlier = dict.fromkeys(["absent.mlir", "cut.mlir", "kept.mlir", "ttnn_split_g0.mlir"], two)
    earlier["ttnn_split_g1.mlir"] = one
    later = {"new.mlir": two, "cut.mlir": two[: two.index('"ttnn.exp"') + 20], "kept.mlir": one}
    ingest("2025-01-01", earlier)
    ingest("2025-01-02", later | {"ttnn_split_g0.mlir": two, "ttnn_split_g1.mlir": ""}, status=3)
    assert dict(sql(f"select model, change from model_changes({RUNS})")) == {
        "absent": "absent",
        "cut": "incomplete",
        "kept": "kept",
        "new": "new",
        "split": "incomplete",
    }
    assert list(facts(sql)) == [("kept", "ttnn.exp")]
    assert list(facts(sql, "'default', '2025-01-02', '2025-01-01'")) == [("kept", "ttnn.exp")]


def test_each_chip_of_a_model_is_compared_with_itself(ingest, sql):
    # A job that fails early uploads no artifact, so the run has no missing page.
    one, other = graph(op()), graph(op()).replace("blackhole", "wormhole_b0")
    ingest("2025-01-01", {"p150/ttnn_toy.mlir": one, "n150/ttnn_toy.mlir": other})
    ingest("2025-01-02", {"p150/ttnn_toy.mlir": one})
    assert sql(f"select target, change from model_changes({RUNS})") == [
        ("wormhole_b0", "absent"),
        ("blackhole", "kept"),
    ]


def test_the_only_model_of_each_run_is_one_model_under_two_names_if_its_calls_are_alike(ingest, sql):
    ingest("2025-01-01", {"working.mlir": graph(op(), unary("sort"))})
    ingest("2025-01-02", {"failing.mlir": graph(op(), unary("topk"))})
    ingest("2025-01-03", {"other.mlir": graph(unary("exp"), unary("topk", WIDE))})
    assert sql(f"from model_changes({RUNS})") == [("failing", "mlir", "kept", "working", "failing", "blackhole")]
    assert list(facts(sql)) == [("failing", "ttnn.sort"), ("failing", "ttnn.topk")]
    assert sql("select change from model_changes('default', '2025-01-02', '2025-01-03')") == [("absent",), ("new",)]


def test_which_models_call_it_and_which_calls_fail_elsewhere(ingest, sql):
    prepare = function([unary("exp")], "main_const_eval_0", 'tt.function_type = "const_eval"')
    ingest("2025-01-01", {"a.mlir": graph(op())})
    ingest("2025-01-02", {"a.mlir": graph(unary("exp"), unary("exp", WIDE), functions=prepare), "b.mlir": graph(op())})
    shape = [tensor(64, 128)]
    tested = [Trace("ttnn.exp", shape, output_shapes=shape, pcc=0.5), Trace("ttnn.add", shape * 2, output_shapes=shape)]
    ingest("2025-01-01", {"ttnn.exp.json": as_json(tested[:1]), "ttnn.add.json": as_json(tested[1:])}, "--feed", "ops")

    calls = "select model, calls, const_eval_calls, configs from model_calls('default', {})"
    assert sql(calls.format("'ttnn.exp'")) == [("a", 3, 1, 2)]
    assert sql(calls.format("'ttnn.add', at_run := '2025-01-01'")) == [("a", 1, 0, 1)]
    ((config, *rest),) = sql("select config_id, model, op, calls, worst_pcc from failing_calls('default', 'ops')")
    assert rest == ["a", "ttnn.exp", 2, 0.5]
    assert sql(calls.format(f"'{config}'")) == [("a", 2, 1, 1)]


def test_a_call_on_many_devices_counts_once_and_a_profile_needs_no_model(ingest, sql):
    def profiled(matmul_ns, *more):
        matmuls = [kernel("Matmul", matmul_ns + device, device=device) for _ in range(2) for device in range(4)]
        return {"ops_perf_results_2025_01_01_00_00_00.csv": profile(*matmuls, *more)}

    ingest("2025-01-01", profiled(997, kernel("Tilize", 2000)))
    ingest("2025-01-02", profiled(1497, kernel("Softmax", 1000), kernel("Softmax", "")))
    assert sql("select model, op, calls, kernel_ns, share, untimed_calls, devices from model_times('default')") == [
        (None, "Matmul", 2, 3000, 0.75, 0, 4),
        (None, "Softmax", 2, 1000, 0.25, 1, 1),
    ]
    assert sql("select signature[:6], kernel_ns from model_times('default', '2025-01-01', by_config := true)") == [
        ("Matmul", 2000),
        ("Tilize", 2000),
    ]
    assert sql(f"select columns(lambda name: name not similar to 'host.*|target') from time_changes({RUNS})") == [
        (None, "Tilize", 1, 0, 2000, 0, -2000, 0),
        (None, "Matmul", 2, 2, 2000, 3000, 1000, 0),
        (None, "Softmax", 0, 2, 0, 1000, 1000, 1),
    ]
    assert sql(f"select op, change from graph_changes({RUNS})") == [("Tilize", "gone"), ("Softmax", "new")]


def test_a_mistyped_name_is_an_error_and_no_other_run_is_read(ingest, sql, store):
    for day in (1, 2, 3):
        ingest(f"2025-01-0{day}", {"toy.mlir": graph(*[op()] * day), "toy.csv": profile(kernel(ns=day))})
    mistakes = {
        "graph_changes('default', '2024-01-01', '2025-01-02')": "The nearest is 2025-01-01",
        "time_changes('default', '2025-01-01', '2026-01-02')": "The nearest is 2025-01-03",
        "model_changes('defualt', '2025-01-01', '2025-01-02')": "Feed defualt has no runs",
        "model_times('defualt')": "Feed defualt has no runs",
        "model_calls('default', 'ttnn.ad')": "most similar are: ttnn.add",
        "model_calls('default', '0123456789abcdef')": "No config has the id",
        "failing_calls('default', 'other')": "Feed other has no runs",
        "failing_calls('default', 'default', at_run := '2024-01-01')": "has no run at 2024-01-01",
    }
    for macro, complaint in mistakes.items():
        with pytest.raises(duckdb.Error, match=complaint):
            sql(f"from {macro}")

    for path in store.glob("traces/*/date=2025-01-02/*.parquet"):
        path.write_bytes(b"Not Parquet, so that opening it is an error.")
    outer = "'default', '2025-01-01', '2025-01-03'"
    assert sql(f"select calls_after from graph_changes({outer})") == [(3,)]
    assert sql(f"select change_ns from time_changes({outer})") == [(2,)]
    assert sql("select kernel_ns from model_times('default', '2025-01-03')") == [(3,)]
    assert sql("select calls from model_calls('default', 'ttnn.add', '2025-01-03')") == [(3,)]
