"""Feeds without verdicts."""

from datetime import timedelta

from pipeline.core.times import now
from tests.corpus_stores import unpacked
from tests.made_up_ci import graph, kernel, op, profile

ABOUT_VERDICTS = ("measured", "incident", "News", "Still open", "Recovered", "unknown")


def test_a_feed_of_graphs_says_what_changed_and_nothing_of_verdicts(ingest, optrace, triage):
    nights = [("toy", "sort"), ("toy", "sort"), ("toy", "topk")]
    for day, (model, name) in enumerate(nights, 1):
        ingest(f"2025-01-0{day}", {"ttnn.mlir": graph(op(), op(name))}, "--model", model)
    pages = [optrace("triage", f"2025-01-0{day}", "--fail-on-new", "--fail-on-slowdown").out for day in (1, 2, 3)]
    assert [page.partition("\n")[0] for page in pages] == [
        "Nothing needs a person: this is the feed's first run.",
        "Nothing new: nothing needs a person.",
        "Nothing needs a person, but a graph has changed.",
    ]
    pages.append(optrace("triage", "--format", "markdown").out)
    assert all("ttnn.sort became ttnn.topk" in page for page in pages[2:])
    assert not [word for word in (*ABOUT_VERDICTS, "Warning") if word in "".join(pages)]
    assert sorted(row["op"] for row in triage()["graph_changes"]) == ["ttnn.sort", "ttnn.topk"]


def test_a_graph_that_changed_while_its_job_was_dead_is_told_when_it_is_back(ingest, triage):
    first, second = graph(op()), graph(op("sort"))
    for day, graphs in enumerate([(first, second), (first,), (first, graph(op("topk")))], 1):
        ingest(f"2025-01-0{day}", {f"ttnn_toy_g{number}.mlir": text for number, text in enumerate(graphs)})
    died, back = triage("2025-01-02", "--fail-on-new", status=1), triage("--fail-on-new")
    assert ([(gap["model"], gap["graph"]) for gap in died["gaps"]], died["graph_changes"]) == ([("toy", "g1")], [])
    assert (back["gaps"], sorted(row["op"] for row in back["graph_changes"])) == ([], ["ttnn.sort", "ttnn.topk"])


def test_a_slowdown_is_announced_once_fails_only_its_own_gate_and_can_be_marked(ingest, optrace, triage, webhook):
    def store(back, matmul, softmax):
        page = profile(kernel("Matmul", matmul), kernel("Softmax", softmax))
        ingest(now().date() - timedelta(back), {"ops.csv": page}, "--model", "toy", "--commit", f"c0ffee{back}")

    for back in range(7, 2, -1):
        store(back, 1000 + back, 5000)
    store(2, 2000, 5000)
    shown = optrace("triage", "--fail-on-new").out
    assert shown.startswith("Needs a person: 1 slowdown.\n")
    (slowdown,) = triage("--fail-on-slowdown", status=1)["slowdowns"]
    assert f"optrace mark {slowdown['incident_id']} --reason" in shown
    (message,) = webhook
    assert all(text in message for text in ("toy", "Matmul", "→ 2.00 µs", "c0ffee3", "c0ffee2"))
    assert "Matmul" in optrace("show", slowdown["incident_id"]).out

    optrace("mark", slowdown["config_id"], "--reason", "Traded for accuracy")
    assert "Traded for accuracy" in optrace("triage", "--fail-on-slowdown").out
    store(1, 2001, 5001)
    assert len(webhook) == 1
    store(0, 4000, 5002)
    assert "→ 4.00 µs" in webhook[1]


def test_the_real_segformer_profiles_fail_the_gate_when_the_faster_is_first(corpus, optrace):
    folder = unpacked(corpus / "tracy.tar.gz")
    for day, pattern in enumerate(("*2025_02_16*", "*SEG*"), 1):
        optrace("ingest", *folder.glob(pattern), "--date", f"2025-01-0{day}")
    shown = optrace("triage", "--fail-on-slowdown", status=1).out
    assert all(text in shown for text in ("5.18 ms → 127.59 ms", "TilizeWithValPadding"))
