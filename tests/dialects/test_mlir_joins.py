"""A call has one config_id, whether it is read from a graph or from a page of tt-torch."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.made_up import DEVICE, Trace, markdown, tensor
from tests.made_up_ci import graph, op, typed
from tests.support import sized

X, ROW = ((2, 3), "bf16"), ((1, 3), "bf16")
IMAGE, WEIGHTS, BIAS, FEATURES = (
    ((*sizes,), "bf16") for sizes in ((1, 1, 49, 96), (24, 96, 1, 1), (1, 1, 1, 24), (1, 1, 49, 24))
)
HALVES = {"kernel_height": "1 : i32", "kernel_width": "3 : i32", "stride_height": "2 : i32", "stride_width": "2 : i32"}
PAIRS = {"kernel_size": "array<i32: 1, 3>", "stride": "array<i32: 2, 2>"}


def as_page(name, inputs, attributes, output):
    shapes = [DEVICE if one is None else tensor(*one[0], dtype=one[1]) for one in (*inputs, output)]
    spelled = {key: text.capitalize() if text in ("true", "false") else text for key, text in attributes.items()}
    return markdown([Trace(f"ttnn.{name}", shapes[:-1], None, spelled, shapes[-1:])])


def as_graph(name, inputs, attributes, output):
    types = ["!ttnn.device" if one is None else typed(*one[0], dtype=one[1]) for one in (*inputs, output)]
    return graph(op(name, types[:-1], types[-1:], ", ".join(f"{key} = {text}" for key, text in attributes.items())))


def identity(rows):
    return [(row["signature"], row["config_id"], [one["is_destination"] for one in row["inputs"]]) for row in rows]


shapes = st.tuples(
    st.lists(st.sampled_from([1, 2, 4]), max_size=2), st.sampled_from(["bf16", "bf16", "i32", "ui32", "si32"])
)
ATTRIBUTES = {
    "dim": ["0 : si32", "-1 : si32"],
    "keep_dim": ["true", "false"],
    "transpose_a": ["true", "false"],
    "epsilon": ["9.99999974E-6 : f32", "0xFF800000 : f32"],
    "shape": ["[1 : i32, 64 : i32]", "#ttnn.shape<1x64>"],
    "permutation": ["array<i64: 0, 2, 1>"],
    "layout": ["#ttnn.layout<tile>"],
    "dtype": ["#tt.supportedDataTypes<u32>"],
    "mesh_offset": ["#ttnn<mesh_offset 0x0>", "#ttnn<mesh_offset 0x1>"],
    "value": ["dense<[[1.5e+00], [2.0e+00]]> : tensor<2x1xf32>"],
    "mode": ['"nearest"'],
    "memory_config": ["#ttnn.memory_config<#dram, <<1x11>>, <interleaved>>"],
    "operandSegmentSizes": ["array<i32: 2, 1>", "array<i32: 1, 1, 0>"],
    "kernel_height": ["3 : i32"],
    "kernel_width": ["1 : i32"],
}


@settings(max_examples=sized(24, 120))
@given(
    st.sampled_from(["add", "relu", "where", "concat", "conv2d", "matmul", "linear", "layer_norm", "made_up"]),
    st.lists(st.one_of(shapes, st.just(X), st.none()), max_size=4),
    st.fixed_dictionaries({}, optional={name: st.sampled_from(texts) for name, texts in ATTRIBUTES.items()}),
    st.one_of(shapes, st.just(X)),
)
def test_the_same_call_written_both_ways(read, name, inputs, attributes, output):
    call = (name, inputs, {"dim": "0 : si32"} | attributes if name == "concat" else attributes, output)
    assert identity(read(as_graph(*call), "ttnn.mlir")) == identity(read(as_page(*call)))


@pytest.mark.parametrize(
    ("on_page", "in_graph"),
    [
        (
            ("add", [X, ROW, X], {"operandSegmentSizes": "array<i32: 2, 1>"}, X),
            ("add", [X, ROW], {"dtype": "#ttcore.supportedDataTypes<bf16>"}, X),
        ),
        (("add", [X, ROW], {}, X), ("add", [X, ROW], {"activations": "[]", "input_tensor_a_activations": "[]"}, X)),
        (("to_layout", [X], {"layout": "#ttnn.layout<tile>"}, X), ("to_layout", [X], {}, X)),
        (
            ("concat", [ROW, ROW], {"dim": "0 : si32"}, X),
            ("concat", [ROW, ROW, X], {"dim": "0 : si32"}, X),
        ),
        (
            ("matmul", [X, X, X], {}, X),
            ("matmul", [X, X], {"transpose_a": "false", "compute_config": "#ttnn.made_up<fidelity = hifi4>"}, X),
        ),
        (
            ("conv2d", [IMAGE, WEIGHTS, BIAS, FEATURES, None], HALVES, FEATURES),
            ("conv2d", [IMAGE, WEIGHTS, BIAS, None], PAIRS | {"conv2d_config": "#ttnn.made_up<a = 1>"}, FEATURES),
        ),
        (
            ("max_pool2d", [IMAGE], PAIRS, IMAGE),
            ("max_pool2d", [IMAGE], PAIRS | {"in_place_halo": "false"}, IMAGE),
        ),
    ],
)
def test_an_old_page_joins_a_graph_of_another_era(read, on_page, in_graph):
    assert read(as_graph(*in_graph), "ttnn.mlir")[0]["config_id"] == read(as_page(*on_page))[0]["config_id"]
