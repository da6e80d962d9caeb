"""What `diff`, `triage` and `show` say of feeds of graphs and profiles."""

import json
import re

from tests.corpus_stores import unpacked
from tests.made_up import Trace, as_json, tensor
from tests.made_up_ci import MATRIX, graph, kernel, op, profile, typed

SHARDED = typed(64, 128, layout="#sharded")


def cells(out):
    """The cells of each line of the tables."""
    return [re.split(r"  +", line.strip()) for line in out.splitlines() if line.startswith("  ")]


def test_the_real_segformer_profiles_show_where_the_time_went(corpus, optrace):
    paths = [path for path in unpacked(corpus / "tracy.tar.gz").iterdir() if re.search("SEG|2025_02_16", path.name)]
    optrace("ingest", *paths, "--model", "segformer")
    result = optrace("diff")
    assert result.out.splitlines()[1] == "Kernel time: 127.59 ms → 5.18 ms (-95.9%)."
    by_op = cells(result.out.partition("Kernel time of segformer")[2])
    assert by_op[1] == ["TilizeWithValPadding", "-104.63 ms", "104.63 ms → 0 ns", "27 → 0"]
    assert result.err == ""
    assert cells(optrace("triage", "2024-10-04").out)[1] == ["TilizeWithValPadding", "104.63 ms", "82.0%", "27"]


def test_a_graph_that_shrank_has_changes_and_no_warning(ingest, optrace):
    wide = typed(64, 256)
    before = [op("relu", [SHARDED], [SHARDED]), op(), op("exp", [MATRIX]), op("neg", [MATRIX])]
    ingest("2025-01-01", {"toy.mlir": graph(*before)})
    ingest("2025-01-02", {"toy.mlir": graph(op("relu", [SHARDED]), op(inputs=[MATRIX, wide]))})
    result = optrace("diff", "--fail-on-regression")
    assert result.err == ""
    assert [row[0] for row in cells(result.out)[::2]] == [
        "ttnn.exp went",
        "ttnn.neg went",
        "ttnn.add: input 2 [64,128] → [64,256]",
        "ttnn.relu: output l1 block_sharded → dram interleaved",
    ]
    assert "- ttnn.exp went" in optrace("diff", "--format", "markdown").out
    assert "only with --all" in optrace("diff", "--format", "json").err
    rows = json.loads(optrace("diff", "--format", "json", "--all").out)
    assert [row["model"] for row in rows if row["change"] == "graph changed"] == ["toy"] * 4


def test_models_that_went_are_warned_of_and_a_long_list_names_its_query(ingest, optrace, sql):
    many = graph(op(), *(op(f"made_up_{number}") for number in range(25)))
    ingest("2025-01-01", {"toy.mlir": many, "gone.mlir": graph(op())})
    ingest("2025-01-02", {"toy.mlir": graph(op())})
    result = optrace("diff")
    assert "only the earlier run has a graph of gone" in result.err
    assert "it shrank from 2 to 1 pages" in result.err
    assert len(sql(result.out.split('5 more: optrace sql "')[1].rstrip('"\n'))) == 25


def test_triage_shows_the_most_telling_graphs_and_names_the_others(ingest, optrace):
    def softmaxes(dimension):
        return [op(name, [MATRIX], attributes=f"dimension = {dimension} : si32") for name in ("softmax", "log_softmax")]

    ingest("2025-01-01", {"a.mlir": graph(*softmaxes(0)), "b.mlir": graph(op()), "c.mlir": graph(op())})
    after = {
        "a.mlir": graph(*softmaxes(1)),
        "b.mlir": graph(op(), op("reshape")),
        "c.mlir": graph(op(), op("exp", [MATRIX])),
    }
    ingest("2025-01-02", after)
    assert re.findall(r"(?:Graph of|Likewise for) (\w+)", optrace("triage").out) == ["c", "a", "b"]


def test_calls_that_fail_in_another_feed_are_listed_but_for_plumbing(ingest, optrace):
    shape = [tensor(64, 128)]
    tested = {name: [Trace(f"ttnn.{name}", shape, output_shapes=shape, pcc=0.5)] for name in ("exp", "from_device")}
    ingest("2025-01-01", {f"{name}.json": as_json(traces) for name, traces in tested.items()}, "--feed", "ops")
    ingest("2025-01-02", {"toy.mlir": graph(op(), *(op(name, [MATRIX]) for name in ("exp", "exp", "from_device")))})
    out = optrace("triage").out
    assert "Calls that fail in run 2025-01-01 of feed ops" in out
    assert [(row[0], row[1], row[3], row[4][:9]) for row in cells(out)[1:]] == [
        ("toy on blackhole", "2", "PCC 0.5000", "ttnn.exp(")
    ]
    ingest("2025-01-03", {"toy.mlir": graph(op(), *(op(name, [MATRIX]) for name in ("exp", "exp", "from_device")))})
    unchanged = json.loads(optrace("triage", "--format", "json").out)
    assert (len(unchanged["failing_calls"]), unchanged["headline"]) == (1, "Nothing new: nothing needs a person.")


def test_a_slowdown_is_in_diff_and_show_and_fails_only_its_own_gate(ingest, optrace, sql):
    for day, time in enumerate([1000] * 5 + [2000, 2000], 1):
        ingest(f"2025-01-0{day}", {"toy.csv": profile(kernel(ns=time), kernel("Tilize"))}, "--commit", f"c0ffee{day}")
    ((config,),) = sql("select config_id from slowdowns")
    out = optrace("diff", "2025-01-02", "2025-01-07", "--fail-on-regression").out
    assert cells(out)[2][:5] == [
        config,
        "time of a call",
        "1.00 µs → 2.00 µs (+100.0%)",
        "2025-01-05 (c0ffee5) → 2025-01-06 (c0ffee6)",
        "toy",
    ]
    optrace("diff", "2025-01-06", "--fail-on-slowdown", status=1)
    optrace("diff", "--fail-on-slowdown")
    drawn = [line.split()[2:] for line in optrace("show", config).out.splitlines() if line.startswith("2025")]
    assert drawn[4:6] == [["1.00", "µs", "█" * 10 + "░" * 10], ["2.00", "µs", "█" * 20]]
    optrace("mark", config, "--reason", "Made up")
    assert "1 slowdown (1 marked)" in optrace("diff", "2025-01-06", "--fail-on-slowdown").out
