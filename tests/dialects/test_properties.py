from dataclasses import replace

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.made_up import DEVICE, HEADER, Trace, as_json, layout, markdown, mdbook, pipe_table, scraped, tensor
from tests.support import sized
from tests.tables.test_saved_forms import meaning, spreadsheet

sizes = st.integers(0, 10**9)
shapes = st.tuples(st.lists(sizes, max_size=7), st.sampled_from(["bf16", "f32", "si32", "u32", "bfp_bf8"]))
layouts = st.builds(
    layout,
    sizes,
    sizes,
    st.sampled_from(["bf16", "tile<32x32, f32>", "tile<16x32, bfp_bf8>"]),
    st.sampled_from(["dram", "l1", "system_memory"]),
    st.sampled_from(["(d0, d1)", "(0, d0)", "(d0 * 64 + d1, d2)", "((d0 + d1) floordiv 2, d1 mod 2)"]),
)
values = st.one_of(
    st.integers(-(2**31), 2**31).map("{} : si32".format),
    st.lists(sizes, min_size=1, max_size=4).map(lambda items: f"[{', '.join(f'{item} : i32' for item in items)}]"),
    st.floats(width=32, allow_nan=False, allow_infinity=False).map(lambda value: f"{value + 0.0:.9e} : f32"),
    st.sampled_from(["True", "False", "#ttnn.layout<tile>", "#ttnn.layout<row_major>"]),
)
# What is computed: inputs, attributes and the output.
calls = st.tuples(
    st.lists(shapes, max_size=4),
    st.dictionaries(st.sampled_from(["dim", "dim0", "keep_dim", "min", "step"]), values, max_size=3),
    shapes,
)


@st.composite
def traces(draw, computed=calls):
    inputs, attributes, output = draw(computed)
    return Trace(
        "ttnn.made_up",
        [tensor(*dims, dtype=dtype) for dims, dtype in inputs] + draw(st.sampled_from([[], [DEVICE]])),
        [draw(layouts) for _ in inputs],
        dict(draw(st.permutations(list(attributes.items())))),
        [tensor(*output[0], dtype=output[1])],
        [draw(layouts)],
        draw(st.one_of(st.just("nan"), st.floats(-1, 1))),
        draw(st.floats(0, 1e30)),
    )


@settings(max_examples=sized(8, 40))
@given(st.lists(traces(), min_size=1, max_size=5))
def test_every_form_reads_back_the_same(read, made):
    rows = read(markdown(made))
    for row, trace in zip(rows, made, strict=True):
        assert [tensor(*one["shape"], dtype=one["dtype"]) for one in row["inputs"]] == [
            s for s in trace.input_shapes if s != DEVICE
        ]
        assert [one["memory_rows"] for one in row["inputs"]] == [one["memory_config"][0] for one in trace.input_layouts]
        assert {name: value["text"] for name, value in row["attributes"]} == trace.attributes
        assert row["pcc"] == (None if trace.pcc == "nan" else trace.pcc)
    for page in (
        as_json(made),
        mdbook(made),
        mdbook(made, False),
        scraped(made),
        spreadsheet(";", [one.cells() for one in made]),
    ):
        assert meaning(read(page)) == meaning(rows)


@settings(max_examples=sized(16, 80))
@given(
    st.lists(
        st.tuples(traces(), st.integers(0, 12), st.text("tensor<[1,]>:| ab\\", max_size=12)), min_size=1, max_size=6
    )
)
def test_every_row_is_a_trace_or_a_reject(read, spoiled):
    rows = [[junk if place == at else cell for place, cell in enumerate(trace.cells())] for trace, at, junk in spoiled]
    rejects = []
    read_rows = read("# ttnn.add\n" + pipe_table(HEADER, rows), rejects=rejects)
    assert sorted([row["line"] for row in read_rows] + [one.line for one in rejects]) == list(range(4, 4 + len(rows)))


@settings(max_examples=sized(10, 50))
@given(st.data(), calls)
def test_a_config_id_ignores_layouts_devices_order_results_and_the_destination(read, data, computed):
    one, other = data.draw(traces(st.just(computed))), data.draw(traces(st.just(computed)))
    with_destination = replace(
        one,
        input_shapes=[*one.input_shapes, *one.output_shapes],
        input_layouts=[*one.input_layouts, data.draw(layouts)],
        attributes=one.attributes | {"operandSegmentSizes": "array<i32: 2, 1>", "dtype": "#tt.supportedDataTypes<f32>"},
    )
    first, second, third = read(markdown([one, other, with_destination]))
    assert first["config_id"] == second["config_id"] == third["config_id"]
    assert first["variant_id"] == third["variant_id"]
    same_layouts = (one.input_layouts, one.output_layouts) == (other.input_layouts, other.output_layouts)
    assert (first["variant_id"] == second["variant_id"]) == same_layouts


@settings(max_examples=sized(16, 80))
@given(st.data(), calls, calls, st.integers(0, 2))
def test_a_config_id_ignores_nothing_else(read, data, computed, donor, part):
    def by_value(one):
        inputs, attributes, output = one
        numbers = {name: float(text.split()[0]) if text.endswith("32") else text for name, text in attributes.items()}
        return inputs, numbers, output

    changed = (*computed[:part], donor[part], *computed[part + 1 :])
    assume(by_value(changed) != by_value(computed))
    one, other = read(markdown([data.draw(traces(st.just(each))) for each in (computed, changed)]))
    assert one["config_id"] != other["config_id"]
