"""Graph edits in `diff`, `triage` and tickets."""

import json

import pytest

from pipeline.core.workers import Workers
from pipeline.outputs import edits
from tests.corpus_stores import unpacked
from tests.made_up_ci import benchmark, case, report, result, wired

_REAL_PAIRS = {
    ("pair-working", "pair-failing"): ["ttnn.sort, ttnn.slice_static became ttnn.topk", ":1706", "slice_static went"],
    ("falcon3-7b-bf16", "falcon3-7b-bfp8"): [
        "ttnn.matmul: input 2 bf16 → bfp_bf8 (112 times)",
        "bfp_bf8[6528,4,32,256] (56 times)",
        "attention_decode (28 times)",
        "2 of const-eval",
    ],
    ("zimage-prefix-opt0", "zimage-prefix-opt1"): [
        "ttnn.to_layout went before ttnn.conv2d (28 times)",
        "ttnn.slice_static (3), ttnn.reshape (3) became ttnn.reshape, ttnn.split_query_key_value_and_split_heads",
    ],
}


@pytest.mark.parametrize("pair", _REAL_PAIRS)
def test_the_real_pairs_are_told_within_a_screen(pair, corpus, optrace):
    files = [next((unpacked(corpus / "mlir.tar.gz") / name).glob("*.mlir")) for name in pair]
    screen = "\n".join(optrace("diff", *files).out.splitlines()[:16])
    assert [phrase for phrase in _REAL_PAIRS[pair] if phrase not in screen] == []
    if "const-eval" in screen:
        assert "(in const-eval" in optrace("diff", *files, "--all").out


def _night(outcome, is_edited):
    """Twelve models of different sizes. All get a `neg`, and the first five also a `topk` and that outcome."""
    files, cases = {}, []
    for number in range(12):
        model, is_hit = f"net{chr(97 + number)}", is_edited and number < 5
        ops = [("ones", []), ("topk" if is_hit else "sort", [0]), *(("exp", [1 + step]) for step in range(number + 1))]
        files[f"ttnn_{model}_g0_1784008145090.mlir"] = wired(ops + [("neg", [len(ops) - 1])] * is_edited)
        failure = result("failure", "RuntimeError: made up") if is_hit and outcome == "broke" else ""
        cases.append(case(f"test_model[{model}]", failure, tags={"model_name": model, "arch": "p150"}))
        time = ("total_time", 1.0 if is_hit and outcome == "slowed" else 0.5)
        files[f"{model}.json"] = benchmark((("total_samples", 64), time), model=model, config={"display_name": model})
    return files | {"tests.xml": report(*cases, card="p150")}


@pytest.mark.parametrize(("outcome", "field"), [("broke", "news"), ("slowed", "measure_incidents")])
def test_the_edit_that_only_the_failing_models_got_is_the_lead(outcome, field, once, ingest, optrace):
    once(lambda: ingest("2026-03-01", _night(None, False)))
    ingest("2026-03-02", _night(outcome, True))
    triage = json.loads(optrace("triage", "--format", "json").out)
    (incident,) = triage[field]
    counts = ("change", "is_lead", "failing_with", "failing", "healthy_with", "healthy")
    assert [[edit[name] for name in counts] for edit in incident["edits"]] == [
        ["ttnn.sort became ttnn.topk", True, 5, 5, 0, 7],
        ["ttnn.neg came after ttnn.exp", False, 5, 5, 7, 7],
    ]
    assert {row["op"] for row in triage["graph_changes"]} == {"ttnn.sort", "ttnn.topk", "ttnn.neg"}
    assert "5 of its 5 models, and 0 of 7 healthy ones" in optrace("show", incident["incident_id"]).out
    page = optrace("triage").out
    assert page.count("ttnn.neg came") == 2
    assert "Models:   neta on blackhole, netb on blackhole" in page


@pytest.mark.parametrize("command", [("triage", "--format", "json"), ("diff", "--all", "--format", "json")])
def test_other_processes_find_the_same_edits_and_end_with_the_command(command, ingest, optrace, monkeypatch):
    for day, name in enumerate(("sort", "topk"), 1):
        ingest(f"2026-03-0{day}", {"ttnn_net_g0_1784008145090.mlir": wired([("ones", []), (name, [0])])})
    alone, started, start = optrace(*command).out, [], Workers._start
    monkeypatch.setattr(Workers, "_start", lambda self: started.append(new := start(self)) or new)
    monkeypatch.setattr(edits, "_MANY_TRACES", 0)
    assert optrace(*command).out == alone
    assert "ttnn.sort became ttnn.topk" in alone
    assert [process.returncode is not None for process, _ in started] == [True]


def test_a_graph_that_is_back_is_compared_though_another_had_its_number(ingest, optrace):
    steady, decode = wired([("zeros", [])]), wired([("ones", []), ("neg", [0])])
    before, after = (wired([("full", []), ("exp", [0]), (name, [1])]) for name in ("sort", "topk"))
    for day, graphs in enumerate(([steady, before, decode], [steady, decode], [steady, after, decode]), 1):
        ingest(f"2026-03-0{day}", {f"ttnn_net_g{at}_1784008145090.mlir": text for at, text in enumerate(graphs)})
    assert "ttnn.sort became ttnn.topk" in optrace("triage").out
