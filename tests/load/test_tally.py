"""The sums of a run, on given traces."""

import pyarrow as pa
import pytest

from pipeline.core.schema import PARSED
from pipeline.core.vectors import arrow_schema
from pipeline.load.tally import Tally

_SCHEMA = arrow_schema(PARSED).append(pa.field("page", pa.string()))
_USUAL = {
    "op": "add",
    "dialect": "junit",
    "verdict": "unknown",
    "models": ["bert"],
    "page": "a",
    "signature": "made up",
}


def trace(config=1, **more):
    ids = {"config_id": f"{config:016x}", "variant_id": f"{config:016x}"}
    return _USUAL | {"inputs": [], "outputs": []} | ids | more


def kernel(ns, config=1, device="0", **more):
    return trace(config, dialect="profile", kernel_ns=ns, device=device, **more)


def tallied(traces):
    tally = Tally()
    for start in range(0, len(traces), 3):
        tally.add(pa.RecordBatch.from_pylist(traces[start : start + 3], _SCHEMA), 0.99)
    return tally


def rows(table, names):
    return [tuple(row.values()) for row in table.select(names.split()).to_pylist()]


def times(*traces):
    """Each metric's value and `calls`. A variant's time is under its number."""
    _, measures = tallied(traces).calls.tables()
    values = {int(row.get("config_id", "0"), 16) or row["metric"]: (row["value"], row.get("calls")) for row in measures}
    # With nothing on the host the two are alike.
    if values.get("total_ns") == values.get("model_ns"):
        values.pop("total_ns", None)
    return values


@pytest.mark.parametrize("rows_before_summing", [1, 1000])
def test_a_config_is_summed_up_across_batches(monkeypatch, rows_before_summing):
    monkeypatch.setattr("pipeline.load.tally._ROWS_BEFORE_SUMMING", rows_before_summing)
    given = [
        (3, "pass", 1),
        (1, "fail", 0.5),
        (2, "fallback", 1),
        (1, "pass", 1),
        (4, "fail", 0.25),
        (3, "pass", 0.995),
    ]
    traces = [trace(one, verdict=verdict, pcc=pcc, signature=str(one), dialect="ttnn") for one, verdict, pcc in given]
    assert rows(tallied(traces * 2).results(), "signature verdict traces worst_pcc best_pcc page") == [
        ("3", "pass", 4, 0.995, 1.0, None),
        ("1", "mixed", 4, 0.5, 1.0, None),
        ("2", "fallback", 2, None, None, None),
        ("4", "fail", 2, 0.25, 0.25, None),
    ]


def test_a_failing_row_that_ran_alone_fails_its_config():
    traces = [trace(verdict=verdict, dialect="op_by_op") for verdict in ("pass", "fail")]
    assert rows(tallied(traces).results(), "verdict") == [("fail",)]


def test_targets_are_kept_apart_and_one_hard_failure_is_not_expected():
    tally = tallied(
        [
            trace(target="n150", verdict="fail", is_expected=True),
            trace(target="n150", verdict="fail", page="b"),
            trace(target="p150", verdict="fail", is_expected=True),
            trace(target="p150", page="b"),
            trace(verdict="pass", page="b"),
        ]
    )
    assert rows(tally.results(), "target verdict is_expected page") == [
        ("n150", "fail", False, None),
        ("p150", "fail", True, "a"),
        (None, "pass", False, "b"),
    ]
    assert sorted(rows(tally.failures(), "target")) == [("n150",), ("p150",)]


def test_a_call_on_several_devices_takes_as_long_as_on_the_slowest():
    traces = [kernel(10), kernel(40), kernel(30, device="1", page="b"), kernel(20, device="1", page="b")]
    assert times(*traces) == {1: (35, 2), "model_ns": (70, 0)}
    assert rows(tallied(traces).calls.tables()[0], "kind calls kernel_ns devices") == [("profile", 2, 70, 2)]


def test_uneven_shards_of_one_call_count_once():
    assert times(kernel(10), kernel(8, 2, device="1")) == {1: (10, 1), 2: (8, 1), "model_ns": (10, 0)}


def test_neither_a_warm_up_nor_a_second_profile_adds_to_the_time():
    repeats = [kernel(ns, page=str(ns)) for ns in (10, 10, 90, 90, 12, 12)]
    assert times(kernel(500, is_repeat=True, page="10"), *repeats) == {1: (12, 6), "model_ns": (24, 0)}
    assert times(kernel(10), kernel(10), kernel(30, page="cut"))["model_ns"] == (20, 0)


def test_a_repeat_lends_nothing_to_the_profile_that_counts():
    on_host = kernel(None, 2, device=None, host_ns=5)
    assert times(*[kernel(10)] * 3, kernel(10, page="b"), on_host | {"page": "b"})["model_ns"] == (30, 0)
    other_host = [kernel(10, device="rank1/0", page="b"), on_host | {"page": "b", "host_ns": 7}]
    assert times(kernel(10), on_host, *other_host)["total_ns"] == (17, 0)


def test_time_on_the_host_counts_and_is_no_untimed_call():
    on_host = kernel(None, 2, device=None, host_ns=5)
    assert times(kernel(10), on_host, on_host) == {1: (10, 1), "model_ns": (10, 2), "total_ns": (20, 0)}


def test_missing_times_make_a_lower_bound_or_no_measure():
    assert times(kernel(10), kernel(None, 2)) == {1: (10, 1), "model_ns": (10, 1)}
    assert times(kernel(10), kernel(None, device="1")) == {"model_ns": (10, 1)}
    assert times(kernel(None), kernel(None, 2, host_ns=5)) == {}


def test_a_model_s_graphs_are_counted_together_and_measured_without_const_eval():
    inputs = [{"shape": [1, 32]}, {"shape": [None], "symbolic_shape": ["s0"]}, {"shape": [9], "is_destination": True}]
    in_l1 = trace(dialect="mlir", inputs=inputs, outputs=[{"memory_space": "l1"}] * 2)
    conversion = trace(2, dialect="mlir", op="ttnn.to_layout", outputs=[{"memory_space": "dram"}])
    traces = [in_l1, conversion, conversion | {"is_const_eval": True}, in_l1 | {"page": "b"}]
    assert set(rows(tallied(traces).calls.tables()[0], "op is_const_eval calls shapes")) == {
        ("add", False, 2, "[1,32], [s0]"),
        ("ttnn.to_layout", False, 1, None),
        ("ttnn.to_layout", True, 1, None),
    }
    counts = {metric: value for metric, (value, _) in times(*traces).items()}
    held = {"l1_tensors": 4, "dram_tensors": 1, "l1_bytes": 0, "dram_bytes": 0}
    assert counts == {"inference_ops": 3, "layout_conversions": 1} | held
