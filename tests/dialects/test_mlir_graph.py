"""A module as a graph: its name, its dataflow, its digest and its ops' places in the model."""

import io
import random

import pytest

from pipeline.core.page import Page
from pipeline.dialects.reading import Reading
from tests.made_up_ci import ALIASES, MATRIX, graph, op

DEVICE = "!ttnn.device"


def step(results, name, *operands, attributes=""):
    types = ", ".join(DEVICE if operand == "%device" else MATRIX for operand in operands)
    made = f"({MATRIX}, {MATRIX})" if "," in results or ":" in results else MATRIX
    return f'{results} = "ttnn.{name}"({", ".join(operands)}){attributes} : ({types}) -> {made}'


def function(name, arguments, *lines, attributes="private"):
    listed = ", ".join(f"{argument}: {MATRIX}" for argument in arguments.split())
    return (
        f"  func.func @{name}({listed}) attributes {{{attributes}}} {{\n"
        + "".join(f"    {x}\n" for x in lines)
        + "  }\n"
    )


def module(*functions):
    return f"{ALIASES}module {{\n{''.join(functions)}}}\n"


def digest(text):
    reading = Reading(Page(name="ttnn.mlir", source=""), lambda: io.BytesIO(text.encode()))
    list(reading.rows())
    (graphs,) = reading.tables["graphs"]
    return graphs["digest"][0].as_py()


@pytest.fixture
def feeders(read):
    def by_op(text):
        rows = read(text, "ttnn.mlir")
        names = {row["line"]: row["op"].removeprefix("ttnn.") for row in rows}
        return {names[row["line"]]: [names[line] if line else None for line in row["fed_by"]] for row in rows}

    return by_op


def test_values_are_followed_through_several_results_and_past_the_device(feeders):
    lines = [
        step("%0", "to_device", "%a", "%device"),
        step("%values, %indices", "sort", "%0"),
        step("%1:2", "topk", "%indices"),
        step("%2", "where", "%1#1", "%a", "%values"),
    ]
    assert feeders(module(function("main", "%a", *lines))) == {
        "to_device": [None],
        "sort": ["to_device"],
        "topk": ["sort"],
        "where": ["topk", None, "sort"],
    }


def test_values_are_followed_into_functions_and_out_again(feeders):
    capture = " <{capture_callee = @capture}>"
    text = module(
        function("prepare", "%w", step("%0", "typecast", "%w"), "return %0", attributes="const_eval"),
        function("traced", "%x %w", step("%0", "matmul", "%x", "%w"), "return %0"),
        function("capture", "%x %w", *(f"%{n} = call @traced(%x, %w) : () -> ()" for n in "01"), "return %x, %1"),
        function(
            "main",
            "%x %w",
            "%0 = ttcore.load_cached(@prepare, [%w]) : () -> ()",
            step("%1", "relu", "%x"),
            step("%2", "capture_or_execute_trace", "%device", "%1", "%0", attributes=capture),
            step("%3", "exp", "%2"),
        ),
    )
    found = feeders(text)
    assert (found["matmul"], found["exp"]) == (["relu", "typecast"], ["matmul"])


def test_an_argument_with_two_makers_has_none_and_recursion_ends(feeders):
    shared = function("shared", "%x", step("%0", "abs", "%x"), "%1 = call @shared(%0) : () -> ()", "return %0")
    lines = [step("%0", "relu", "%x"), "%1 = func.call @shared(%0) : () -> ()", step("%2", "exp", "%1")]
    assert feeders(module(function("main", "%x", *lines), shared)) == {"relu": [None], "exp": ["abs"], "abs": [None]}


@pytest.mark.parametrize("seed", range(5))
def test_a_digest_ignores_names_and_order_and_sees_any_edit(seed):
    chance = random.Random(seed)
    ops = {}
    for number in range(2, 30):
        ops[number] = (chance.choice(["subtract", "matmul"]), *chance.sample(range(number), 2))

    def printed(ops):
        names, done, lines = chance.sample(range(100), 30), {0, 1}, []
        while ready := [number for number in ops if number not in done and done.issuperset(ops[number][1:])]:
            done.add(number := chance.choice(ready))
            lines.append(step(f"%{names[number]}", ops[number][0], *(f"%{names[one]}" for one in ops[number][1:])))
        return module(function(f"f{names[0]}", f"%{names[0]} %{names[1]}", *lines)).replace("#tiled", f"#l{names[1]}x")

    name, left, right = ops[20]
    edits = [("divide", left, right), (name, right, left), (name, left, left)]
    digests = [digest(printed(ops | {20: edit})) for edit in edits]
    digests.append(digest(printed(ops).replace("private", "const_eval")))
    assert digest(printed(ops)) == digest(printed(ops)) not in digests


def test_a_digest_sees_which_of_two_equal_ops_feeds_a_third():
    twins = [step("%0", "relu", "%a"), step("%1", "relu", "%b")]
    one, both = (module(function("main", "%a %b", *twins, step("%2", "add", "%0", last))) for last in ("%0", "%1"))
    assert digest(one) != digest(both)
    # Stored digests are compared with those of later versions of Python.
    assert digest(both) == "3e221a7863bdd9ab"


def test_graphs_have_a_target_and_a_name_that_lasts(ingest, sql):
    one, other = graph(op("relu")), graph(op("exp"), op())
    pages = {
        "ttnn_bert_run1a2b_g3_1780925485577.mlir": one.replace("blackhole", "wormhole_b0"),
        "opt/irs/ttir_1780925485000.mlir": "module {\n}\n",
        "opt/irs/ttnn_1780925485577.mlir": one,
        "opt/irs/ttnn_1780925489999.mlir": other,
        "phi.log": one + other,
    }
    ingest("2026-01-01", pages)
    expected = [
        ("bert", "wormhole_b0", "g3", 1),
        ("opt", "blackhole", "g0", 1),
        ("opt", "blackhole", "g1", 2),
        ("phi", "blackhole", "g0", 1),
        ("phi", "blackhole", "g0.1", 2),
    ]
    assert sql("select model, target, graph, traces from stored.graphs order by all") == expected
    assert sql("select models[1], target, graph, count(*) from stored.traces group by all order by all") == expected


@pytest.mark.parametrize(
    ("location", "layer"),
    [
        ("#loc1", "layers[1].mlp toy.py:82"),
        ('"view_workaround"(#loc1)', "layers[1].mlp toy.py:82"),
        ('"jit(f)/add"("/src/toy.py":7:3)', "toy.py:7"),
        ('"add.1"', None),
    ],
)
def test_an_op_s_layer_and_source_line(read, location, layer):
    named = '#loc1 = loc("7|Block[layers[1]]|Mlp[layers[1].mlp]|/src/toy.py:81|forward|82|aten__view")\n'
    (row,) = read(graph(op(location=location), locations=named), "ttnn.mlir")
    assert dict(row["extra"]).get("layer") == layer
