"""Which of a profile's times count: iterations, hosts, ops on the host and impossible times."""

import pytest

from tests.made_up_ci import kernel, profile


def rows_of(plan):
    """`[name]` is a signpost. A word is an op, with `@trace.replay`, `?` if it has no time and `*` if it counts."""
    for word in plan.replace("] ", "]|").replace(" [", "|[").split("|"):
        if word.startswith("["):
            yield kernel(word[1:-1], kind="signpost", inputs=[], outputs=[]), None
            continue
        for one in word.split():
            name, _, replay = one.strip("*?").partition("@")
            session = dict(zip(("METAL TRACE ID", "METAL TRACE REPLAY SESSION ID"), replay.split("."), strict=False))
            yield kernel(name, "" if "?" in one else 5) | session, "*" in one


@pytest.mark.parametrize(
    "plan",
    [
        "a* b* a* b*",
        "prepare a b [start] a* b* [stop] read",
        "a b [start] a b a b a* b* [stop]",
        "[start] a b [stop] [start] a* b* [stop]",
        "[warm-up] prepare a b [measured] a* b* c*",
        "[warmup start] a [warmup done] b* c*",
        "[iteration 0] a b [iteration 1] a* c* [end]",
        "[iteration 0] a* b* [iteration 1] a b?",
        "prepare a b [go] a* b*",
        "[encoder] a [decoder] b c d [encoder] a* [decoder] b* c* d*",
        "a* b* [end]",
        "[encoder] a* b* [decoder] c* d* [head] a*",
        "embed* [layer 0] a* b* [layer 1] a* b*",
        "[start] a* [stop] [start] b* [stop]",
        "a b a@0.1 b@0.1 a@0.2* b@0.2* read*",
        "a@0.1* b@0.1* a@0.2 b@0.2?",
        "a b a@0.1* b@1.1 b@1.2*",
    ],
)
def test_one_iteration_is_measured(read, plan):
    rows, counts = zip(*rows_of(plan), strict=True)
    traces = read(profile(*rows), "ops_perf_results.csv")
    assert [not trace["is_repeat"] for trace in traces] == [one for one in counts if one is not None]


def test_an_op_on_the_host_has_that_time_alone(read):
    on_host = kernel("softmax (torch)", "", kind="python_fallback", device="") | {"HOST DURATION [ns]": 40}
    rows = [kernel(ns=5) | {"HOST DURATION [ns]": 9}, on_host | {"INPUT_0_LAYOUT": "torch.strided"}]
    traces = read(profile(*rows), "ops_perf_results.csv")
    assert [(row["op"], row["kernel_ns"], row["host_ns"], row["device"]) for row in traces] == [
        ("Matmul", 5, None, "0"),
        ("softmax (torch)", None, 40, None),
    ]


@pytest.mark.parametrize(
    ("ns", "gap", "kept"),
    [
        (5_200_000_000, -5_199_980_000, None),
        (10**9, "(999999000)", None),
        (-5, 0, None),
        (2**64 - 9, 0, None),
        (10**9, 7, 10**9),
        (9, -(10**8), 9),
    ],
)
def test_an_impossible_time_is_set_aside(read, ns, gap, kept):
    (row,) = read(profile(kernel(ns=ns) | {"OP TO OP LATENCY [ns]": gap}), "ops_perf_results.csv")
    assert (row["kernel_ns"], dict(row["extra"]).get("DEVICE KERNEL DURATION [ns]")) == (
        kept,
        None if kept else str(ns),
    )


def test_hosts_have_their_own_devices_and_pages_say_what_was_left_out(ingest, sql):
    chip = {"DEVICE ARCH": "Blackhole"}
    repeated = [row | chip for row, _ in rows_of("Matmul [start] Matmul")]
    pages = {
        "bert/rank0/ops_perf_results.csv": profile(*repeated),
        "bert/rank1/ops_perf_results.csv": profile(kernel(ns=-1) | chip),
    }
    ingest("2026-01-01", pages)
    assert sql("select distinct models, target, device from stored.traces order by all") == [
        (["bert"], "blackhole", "rank0:0"),
        (["bert"], "blackhole", "rank1:0"),
    ]
    assert sql("select distinct kind, model, target from stored.graphs") == [("profile", "bert", "blackhole")]
    first, second = (note for (note,) in sql("select note from stored.pages order by page"))
    assert "'start'" in first
    assert "line 2" in second
