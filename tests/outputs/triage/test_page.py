import pytest

from tests.made_up import as_json, aten, call, markdown, op_by_op, pages_of, write
from tests.made_up_ci import described, report, result, tagged_case

OP = "aten.sub.Tensor"


def sub(*rows):
    return {f"{OP}.md": aten(OP, [(f"Tensor<[{size}]> self = ?", *outcome) for size, *outcome in rows])}


def failing(size, op, error, models="1:toy"):
    return call(size, "N/A", op, compile_error=error, model_names=models)


def first_line(result):
    return result.out.partition("\n")[0]


def test_a_first_night_is_the_baseline_and_no_error(nights, optrace):
    nights([call(1), call(2, 0.5)])
    shown = optrace("triage", "--fail-on-new")
    assert "baseline" in first_line(shown)
    assert "No incident covers 1 of those that fail" in shown.out


def test_failures_in_no_incident_are_listed_by_op(nights, optrace, triage):
    def night(pcc):
        return [call(1), call(2, 0.5), call(3, pcc), call(1, pcc, "ttnn.abs"), call(1, 0.5, "ttnn.exp")]

    nights(night(1), night(0.5))
    assert triage()["in_no_incident"] == triage("2025-01-01")["in_no_incident"] == {"ttnn.add": 1, "ttnn.exp": 1}
    assert "in no incident (2 configs)\n  ttnn.add: 1 config\n  ttnn.exp: 1 config" in optrace("triage").out


def test_an_incident_is_news_once_then_open_then_recovered_and_only_its_first_relapse_is_news(nights, optrace, triage):
    nights(*([call(1), call(2, pcc), call(3, pcc)] for pcc in (1, 0.5, 0.6, 1, 0.999, 0.5, 1, 0.5)))
    shown = optrace("triage", "2025-01-02", "--fail-on-new", status=1)
    assert first_line(shown) == "Needs a person: 1 new incident of 2 configs."
    assert "ttnn.add: 2 configs regressed" in shown.out
    assert "PCC 1.0000 → 0.5000" in shown.out
    days = [triage(f"2025-01-0{day}") for day in (3, 4, 5, 6, 8)]
    lists = [[name for name in ("news", "still_open", "recovered") if day[name]] for day in days]
    assert lists == [["still_open"], ["recovered"], ["recovered"], ["news"], ["still_open"]]
    assert [day["recovered"][0]["recovered"] for day in days[1:3]] == [2, 0]
    assert [day["needs_a_person"] for day in days] == [False, False, False, True, False]
    assert "2 of 2 configs failing, 2 just relapsed" in optrace("triage", "--fail-on-new").out


def test_runs_that_arrive_together_are_triaged_together_but_for_a_feeds_first(optrace, triage):
    def store(**nights):
        folders = [write(f"2025-01-{day[1:]}", pages_of(traces)) for day, traces in nights.items()]
        optrace("ingest", *folders)

    def night(add, exp, log, other):
        return [call(1, add), call(1, exp, "ttnn.exp"), call(1, log, "ttnn.log"), call(2, other)]

    store(d01=night(1, 1, 1, 1), d02=night(0.5, 1, 1, 1), d03=night(0.5, 1, 1, 0.999))
    assert triage("--fail-on-new")["news"] == []
    store(d04=night(0.5, 0.5, 0.5, 1), d05=night(0.5, 0.5, 1, 1))
    assert [one["op"] for one in triage("--fail-on-new", status=1)["news"]] == ["ttnn.exp"]
    assert [one["op"] for one in triage("2025-01-04")["news"]] == ["ttnn.exp", "ttnn.log"]
    store(d06=night(0.5, 0.5, 1, 0.999))
    assert triage("--fail-on-new")["news"] == []


def test_a_coin_toss_is_listed_but_is_no_news_and_a_call_that_raised_is(nights, optrace):
    nights(
        sub((1, "Done", 1), ("1, 1", "Done", 1), (2, "Done", 1)),
        sub((1, "Done", 0), ("1, 1", "Done", 1), (2, "Done", 1)),
    )
    assert "coin toss" in optrace("triage", "--fail-on-new").out
    nights(sub((1, "Done", 0), ("1, 1", "Failed", "N/A"), (2, "Done", 1)))
    shown = optrace("triage", "--fail-on-new", status=1).out
    assert ("the call raised" in shown, "→ none" in shown) == (True, False)


@pytest.mark.parametrize(
    ("run", "status", "words"),
    [
        ([call(1, "nan"), call(1, "nan", "ttnn.exp")], 0, "nothing was measured"),
        (pages_of([call(1, op="ttnn.exp")]) | {"ttnn.add.md": markdown([call(1), call(2)])[:-40]}, 3, "partial"),
        ([call(1), call(1, op="ttnn.abs")], 0, "no page for ttnn.exp"),
        ([call(1), call(1, op="ttnn.exp")], 0, "a copy"),
        ([call(1), call(1, "nan", "ttnn.exp")], 0, "measured far fewer"),
    ],
)
def test_a_run_that_could_hide_a_break_is_never_called_quiet(once, ingest, optrace, triage, run, status, words):
    once(lambda: ingest("2025-01-01", [call(1), call(1, op="ttnn.exp")]))
    ingest("2025-01-02", run, status=status)
    found = triage("--fail-on-new", status=1)
    assert found["headline"].startswith("Needs a person")
    assert words in found["headline"]
    optrace("mark", found["gaps"][0]["incident_id"], "--reason", "Known")
    assert not triage("--fail-on-new")["needs_a_person"]


def test_a_run_that_measures_other_configs_instead_is_not_called_nothing_new(nights, triage):
    nights([call(1), call(2)], [call(1), call(3)])
    assert triage()["headline"] == "Nothing needs a person, but many configs of the run before were not measured again."


def test_an_op_that_leaves_a_report_of_many_is_a_gap_only_if_a_report_is_gone(nights, triage):
    ops = [{"op_name": f"stablehlo.op{number}"} for number in range(10)]
    for first, second in ((ops[:9], ops[9:]), (ops[1:9], ops[9:])):
        nights({"first.json": op_by_op(*first), "second.json": op_by_op(*second)})
    quiet = triage()
    assert quiet["headline"] == "Nothing new: nothing needs a person."
    assert [(lost["op"], lost["is_page_missing"]) for lost in quiet["lost_coverage"]] == [("stablehlo.op0", False)]
    nights({"first.json": op_by_op(*ops[1:9])})
    assert [(gap["kind"], gap["lacking"], gap["is_news"]) for gap in triage()["gaps"]] == [("shard", 1, True)]
    nights({"first.json": op_by_op(*ops[1:9], ops[1])})
    assert triage("--fail-on-new")["headline"].startswith(
        "Nothing new, but a gap is still open: at least one shard is missing"
    )


def test_a_failure_that_falls_back_is_lost_coverage_and_no_recovery(nights, optrace, sql):
    nights(*(sub((2, *outcome), (3, "Done", 1)) for outcome in (("Done", 1), ("Done", 0.5), ("Fallback", "N/A"))))
    shown = optrace("triage").out
    assert f"{OP}: 1 config (1 fell back to the host, 1 had been failing)" in shown
    assert ("Recovered" in shown, sql("select status from incidents")) == (False, [("unmeasured",)])


def test_an_error_of_a_graph_is_one_incident_that_names_its_likeliest_op(nights, optrace, sql):
    ops = ["ttnn.reshape", "ttnn.reshape", "ttnn.permute", "ttnn.add", "ttnn.add", "ttnn.conv2d"]
    graph = [failing(size, op, f"Out of memory: {size} B") for size, op in enumerate(ops, 1)]
    twice = [failing(9, "ttnn.exp", "Out of memory: 9 B", "1:other"), failing(9, "ttnn.exp", "Timed out")]
    nights([call(9)], pages_of([*graph, *twice], as_json, "json"))
    incidents = sql("select op, cause, configs, incident_id from incidents order by op")
    assert [row[:3] for row in incidents] == [("ttnn.conv2d", "Out of memory: <n> B", 6), ("ttnn.exp", "Timed out", 1)]
    assert sql("select models from incidents where op = 'ttnn.exp'") == [(["toy"],)]
    shown = optrace("triage").out
    assert "ttnn.conv2d (likeliest of 4 ops)" in shown
    assert "ttnn.conv2d (1), ttnn.add (2), ttnn.reshape (2), ttnn.permute (1)" in shown
    optrace("rebuild")
    assert sql("select op, cause, configs, incident_id from incidents order by op") == incidents


def test_an_op_without_a_namespace_is_judged_by_its_name_and_an_error_is_shown_without_folders(nights, optrace):
    error = result("failure", "TT_THROW @ /made/up/tree/allocator.cpp:9: Out of memory")
    ops = ["Reshape", "Reshape", "Add", "Add", "Conv2d"]
    cases = [tagged_case(f"test[{n}]", error, op_name=op, inputs=[described(n)]) for n, op in enumerate(ops, 2)]
    nights({"report.xml": report(tagged_case())}, {"report.xml": report(tagged_case(), *cases)})
    shown = optrace("triage").out
    assert "Conv2d (likeliest of 3 ops) on n150: 5 configs" in shown
    assert "TT_THROW @ allocator.cpp:9: Out of memory" in shown


def test_a_long_night_is_cut_but_its_json_is_whole(nights, optrace, triage):
    ops = [f"ttnn.op{number}" for number in range(40)]
    nights(*([call(1, pcc, op) for op in ops] + [call(day)] for day, pcc in ((1, 1), (2, 0.5), (3, 0.5))))
    news = triage("2025-01-02")["news"]
    assert (len(news), sum(incident["why"] is not None for incident in news)) == (40, 25)
    shown = optrace("triage").out
    assert len(shown.splitlines()) <= 24
    assert "… and 32 more: optrace triage 2025-01-03 --feed default --format json" in shown
    assert len(triage()["still_open"]) == 40


def test_text_from_a_page_stays_text(nights, optrace, sql):
    error = "\x1b[31m<img src=x> [a](http://made.up) ```\n# @all"
    nights([call(1)], pages_of([failing(1, "ttnn.add", error, "1:<b>toy")], as_json, "json"))
    ((incident_id,),) = sql("select incident_id from incidents")
    assert "\x1b" not in optrace("triage").out + optrace("show", incident_id).out
    shown = optrace("triage", "--format", "markdown").out
    assert not [text for text in ("<img", "<b>", "[a](", "```", "@all") if text in shown]
    ticket = optrace("show", incident_id, "--format", "markdown").out
    assert "````\n\\x1b[31m<img src=x> [a](http://made.up) ```\n# @all\n````" in ticket
    assert "<b>" not in ticket
