"""Whole MLIR files: what surrounds the ops, how files are saved and damaged, and which ones a run stores."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import OptraceError
from pipeline.core import limits
from tests.made_up_ci import ALIASES, MATRIX, graph, op, typed
from tests.support import sized

OPS = [op(location="#loc1"), op("softmax", [MATRIX], attributes="dimension = -1 : si32", location="#loc2")]
CLEAN = graph(*OPS, locations='#loc1 = loc("add.1")\n#loc2 = loc("softmax.2")\n')
TTIR = """\
#loc1 = loc("p0.1")
module @Made.Up {
  func.func @main(%arg0: tensor<4xf32> loc(#loc1)) -> tensor<4xf32> {
    %0 = "ttir.abs"(%arg0) : (tensor<4xf32>) -> tensor<4xf32> loc(#loc2)
  }
}
#loc2 = loc("abs.9")
"""
SAVED = {
    "in a log": f"12:00 | MLIR Module ttnn: {{\n{CLEAN}--- END ---\nDEBUG | Executing operation: {OPS[0]}\n",
    "in the log of a job": "".join(f"2026-04-06T14:05:36.6640000Z {line}\n" for line in CLEAN.splitlines()),
    "after other stages": f"// START TTIR\n{TTIR}// START TTNN\n{CLEAN}// END\n",
    "far down a log": "DEBUG | nothing yet\n" * 5000 + CLEAN,
    "after raw bytecode": b"ML\xefR\x01StableHLO\0\x03\xff{\x81\n" + CLEAN.encode(),
    "with wrapped aliases": CLEAN.replace(", memref<", ",  // a shard (\n    memref<")
    .replace("[{arch", "[{\n  arch")
    .replace("#l1 = ", "#l1 =\n  ")
    .replace('loc("add.1")', 'loc(\n  "add.1")'),
    "before other stages": CLEAN + TTIR,
    "with comments": CLEAN.replace("    return", f"    // CHECK: {OPS[0]} {{\n    return"),
    "annotated": CLEAN.replace("loc(#loc2)", "loc(#loc2)  // <-- fails here (why?)"),
    "wrapped": CLEAN.replace(" : (", "\n  : (").replace("<{", "<{\n    ").replace("}>", "\n  }>"),
    "on Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "by PowerShell": CLEAN.encode("utf-16"),
    "without its last newline": CLEAN.rstrip(),
    "with its resources": CLEAN + '{-#\n  dialect_resources: {\n    builtin: {\n      a: "0x04"\n    }\n  }\n#-}\n',
}


def meaning(rows):
    return [(row["variant_id"], dict(row["extra"]), row["is_const_eval"]) for row in rows]


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("name", ["bert.mlir", "bert.txt"])
def test_a_saved_form_reads_as_the_clean_file(read, form, name):
    assert meaning(read(SAVED[form], name)) == meaning(read(CLEAN, name))


def test_a_log_that_starts_with_bytecode_is_stored(ingest, sql):
    ingest("2026-01-01", {"bert.log": SAVED["after raw bytecode"]})
    assert sql("select model, target, graph, traces from stored.graphs") == [("bert", "blackhole", "g0", 2)]


def test_each_module_has_its_own_aliases(read):
    other = CLEAN.replace("#dram>", "#l1>").replace("add.1", "add.9").replace("2x4, chip", ", chip")
    rows = read(CLEAN + other, "two.mlir")
    assert meaning(rows) == meaning(read(CLEAN, "one.mlir") + read(other, "one.mlir"))
    assert rows[0]["variant_id"] != rows[2]["variant_id"]


def test_a_file_cut_anywhere_is_noticed_or_has_lost_no_op(read):
    whole = [row["variant_id"] for row in read(CLEAN, "ttnn.mlir")]
    for end in range(1, len(CLEAN), 7):
        rejects = []
        try:
            rows = [row["variant_id"] for row in read(CLEAN[:end], "ttnn.mlir", rejects)]
        except OptraceError as error:
            pytest.fail(f"cut at {end}: {error}")
        assert rows == whole[: len(rows)]
        assert rows == whole or rejects[-1].cut_off, end


def test_a_cut_among_the_locations_and_a_cut_module_before_a_whole_one(read):
    for page in (CLEAN[: CLEAN.rindex("#loc2")], CLEAN[: CLEAN.index("    return")] + CLEAN):
        rejects = []
        read(page, "ttnn.mlir", rejects)
        assert [one.cut_off for one in rejects] == [True]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (op(inputs=[typed(4, layout="#missing")]), "'#missing' is not defined above the op"),
        (op(inputs=[typed(4, dtype="")]), "is not an element type"),
        (op(inputs=[typed(4, layout="#ttnn.ttnn_layout<<1x1>>")]), "a layout with a memref"),
        (op(attributes="dim = [1, 2"), "with all brackets closed"),
        (op(attributes="dim = 1, dim = 2"), "a name of its own"),
        (op(attributes=f"dim = {'[' * 40}{']' * 40}"), "with all brackets closed"),
        (op().partition(" -> ")[0], "(types) -> types"),
        (op().replace('"ttnn.add"', "ttnn.add"), "not one op in the form"),
        (op("deallocate", outputs=[]) + " " + op(), "is not"),
        (op("x" * 100), "longer than the limit of 80 bytes"),
        ('%1 = "ttnn.while"(%arg0) ({\n    }) : (tensor<f32>) -> tensor<f32>', "with a region"),
    ],
)
def test_an_op_that_cannot_be_read_is_a_reject_with_its_line(read, line, reason):
    rejects = []
    assert len(read(graph(op(), line, op()), "ttnn.mlir", rejects)) == 2
    assert [(one.line, reason in one.reason) for one in rejects] == [(11, True)], rejects


def test_the_ops_in_a_loop_and_in_its_branches_are_traces_and_nothing_is_rejected(read):
    block, leave = f"^bb0(%x: {MATRIX}):", f"ttnn.yield %1 : {MATRIX} loc(#loc)"
    cases = [f"%3 = ttnn.case index(%x : {MATRIX}) branches {{", block, op("exp"), leave, "}, {", "ttnn.yield", "}"]
    loop = [f"%2 = ttnn.while inits(%arg0 : {MATRIX}) {{trip_count = 4 : i64}} cond {{", block, op("lt"), leave]
    loop += ["} do {", block, *cases, leave, f"}} -> ({MATRIX}) loc(#loc)"]
    assert [row["op"] for row in read(graph(*loop, op()), "ttnn.mlir")] == ["ttnn.lt", "ttnn.exp", "ttnn.add"]


@settings(max_examples=sized(12, 60))
@given(st.lists(st.tuples(st.integers(16, 140), st.integers(0, 9), st.text('<>(){}[]",#x1: ', max_size=4)), max_size=5))
def test_every_op_is_a_trace_or_a_reject(read, damages):
    lines = [op(), *(OPS[1][:start] + junk + OPS[1][start + length :] for start, length, junk in damages)]
    rejects = []
    rows = read(graph(*lines), "ttnn.mlir", rejects)
    assert sorted([row["line"] for row in rows] + [one.line for one in rejects]) == list(range(10, 10 + len(lines)))


def test_aliases_that_double_at_every_step_are_refused(read):
    doubling = "#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60))
    rejects = []
    assert len(read(graph(op(), op(attributes="a = #a60"), aliases=doubling), "ttnn.mlir", rejects)) == 1
    assert len(rejects) == 1


def test_a_line_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "MLIR_LINE_CHARS", limits.MIB)
    with pytest.raises(OptraceError, match="line 7 is longer than the limit of 1 MiB"):
        read(ALIASES + "x" * 5 * limits.MIB, "ttnn.mlir")


def test_ops_behind_a_prefix_are_not_passed_over(read):
    with pytest.raises(OptraceError, match="line 10 has a TTNN op, but other text stands before it"):
        read(re.sub("(?m)^", "[rank0] ", CLEAN), "ttnn.mlir")


def test_what_a_run_stores_and_skips(ingest, sql):
    ingest(
        "2026-01-01",
        {
            "irs/ttnn_bert_run1a2b_g0_1780925485577.mlir": CLEAN,
            "irs/ttnn_runtime_bert_run1a2b_g0_1780925486400.mlir": CLEAN + "\n",
            "irs/ttnn_runtime_bert_run1a2b_g1_1780925487400.mlir": graph(op("relu")),
            "irs/ttir_bert_run1a2b_g0_1780925485561.mlir": TTIR,
            "irs/shlo_bert_run1a2b_g0_1780925485533.mlir": TTIR[:90],
            "opt/ttnn.mlir": CLEAN,
            "phi/ttnn.mlir": CLEAN,
            "README.md": f"An example:\n```\n{CLEAN}```\n",
        },
    )
    assert sql("select models[1], count(*) from traces group by all order by all") == [
        ("bert", 3),
        ("opt", 2),
        ("phi", 2),
    ]
    assert sql("select reason from pages where status = 'skipped' and page like 'irs/%' order by page") == [
        ("it is MLIR with no TTNN op",),
        ("it is MLIR with no TTNN op",),
        ("it is the runtime's copy of ttnn_bert_run1a2b_g0_1780925485577.mlir",),
    ]


def test_equal_graphs_are_twins_only_if_they_have_one_model_and_one_number(ingest, sql):
    dumps = ["ttnn_bert_g0_1780925485577.mlir", "ttnn_bert_g1_1780925485999.mlir", "ttnn_opt_g0_1780925485577.mlir"]
    folders = ["phi/graph_0/irs/ttnn_1780925485577.mlir", "phi/graph_1/irs/ttnn_1780925485999.mlir"]
    ingest("2026-01-01", dict.fromkeys([*dumps, *folders, f"copy/{dumps[0]}"], CLEAN))
    assert dict(sql("select models[1], count(distinct page) from traces group by all")) == {
        "bert": 2,
        "opt": 1,
        "phi": 2,
    }


def test_a_file_of_several_chunks_and_batches_reads_as_a_small_one(read, monkeypatch):
    text = CLEAN * 3
    expected = read(text, "ttnn.mlir")
    monkeypatch.setattr("pipeline.tables.text.CHUNK_CHARS", 100)
    monkeypatch.setattr("pipeline.dialects.mlir.graph.TRACES_PER_BATCH", 4)
    assert read(text, "ttnn.mlir") == expected
