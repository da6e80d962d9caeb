import duckdb
import pytest

import pipeline
from tests.made_up import Trace, aten, call, tensor

PASS, FAIL, UNKNOWN, MIXED, ABSENT = [call(1)], [call(1, 0.5)], [call(1, "nan")], [call(1), call(1, 0.4)], [call(2)]


@pytest.fixture
def nights(ingest):
    def store_nights(*runs, feed="default"):
        for day, traces in enumerate(runs, 1):
            ingest(f"2025-01-{day:02}", traces, "--commit", f"commit-{day}", "--feed", feed, status=None)

    return store_nights


def test_a_regression_steps_over_runs_that_do_not_decide(nights, sql):
    nights(PASS, [call(1, 0.995)], UNKNOWN, ABSENT, MIXED, FAIL, FAIL)
    assert sql(
        "select day(run_at_before), day(run_at), commit_before, commit_after, pcc_before, pcc_after, "
        "still_holds from regressions"
    ) == [(2, 6, "commit-2", "commit-6", 0.995, 0.5, True)]
    assert sql("select verdict_before, verdict_after from changes order by run_at") == [
        ("pass", "unknown"),
        ("unknown", "mixed"),
        ("mixed", "fail"),
    ]
    assert sql("select worst_pcc, best_pcc from results where verdict = 'mixed'") == [(0.4, 1)]


def test_three_flips_make_a_config_flaky(nights, ingest, sql):
    nights(FAIL, PASS, FAIL)
    assert (sql("from flaky"), sql("select still_holds from fixes")) == ([], [(False,)])
    ingest("2025-06-01", PASS)
    assert sql("select flips from flaky") == [(3,)]


def test_feeds_are_never_compared_unless_asked(nights, sql):
    nights(PASS + ABSENT, feed="chip-a")
    nights(FAIL, FAIL + ABSENT, feed="chip-b")
    assert sql("from regressions") == []
    assert sql("select change, pcc_before, pcc_after from diff_feeds('chip-a', 'chip-b')") == [("regressed", 1, 0.5)]
    assert sql("select change from diff_feeds('chip-a', 'chip-b', head_at := '2025-01-01') order by all") == [
        ("lost",),
        ("regressed",),
    ]


def test_a_pcc_drop_is_more_than_a_hundredth_since_last_measured(nights, sql):
    nights(PASS, [call(1, 0.99)], UNKNOWN, [call(1, 0.97)], [call(1, 0.965)], [call(1, 0.956)])
    assert sql("select day(run_at), pcc_before, pcc_after from pcc_drops") == [(4, 0.99, 0.97)]


def test_a_pcc_from_the_host_is_no_measurement(nights, sql):
    nights(
        *(
            {"p.md": aten("aten.abs.default", [("Tensor<[1]> self = ?", *row)])}
            for row in [("Done", 1), ("Fallback", 0.1), ("Done", 1)]
        )
    )
    assert sql("from pcc_drops") == sql("from regressions") == []
    assert sql("select pass_rate from op_trend order by run_at") == [(1,), (None,), (1,)]


def test_coverage_is_lost_only_on_a_page_that_both_runs_have_in_full(nights, sql):
    ops = ("ttnn.add", "ttnn.exp", "ttnn.neg")
    nights(
        [call(size, op=op) for op in ops for size in (1, 2)],
        [call(2), call(3), call(1, op="ttnn.neg"), call(2, "good", op="ttnn.neg")],
    )
    assert sql(
        "select op, new, kept, lost, page_missing, page_partial from coverage where day(date) = 2 order by op"
    ) == [("ttnn.add", 1, 1, 1, False, False), ("ttnn.exp", 0, 0, 0, True, False), ("ttnn.neg", 0, 1, 0, False, True)]


def test_configs_know_when_they_were_seen(nights, sql):
    nights(PASS, FAIL + ABSENT, ABSENT)
    assert sql("select day(first_seen), day(last_seen), latest_verdict from configs order by all") == [
        (1, 2, "fail"),
        (2, 3, "pass"),
    ]


@pytest.mark.parametrize(
    "query",
    [
        "from diff_runs('default', '2025-01-01', '2025-01-09')",
        "select count(*) from diff_feeds('default', 'x') where change = 'fixed'",
    ],
)
def test_a_mistyped_run_is_an_error_and_not_no_difference(nights, sql, query):
    nights(PASS)
    with pytest.raises(duckdb.Error, match="has no run"):
        sql(query)


@pytest.fixture
def mornings(ingest):
    ingest("2025-01-01T03:00", [call(1), call(2), call(3), call(1, op="ttnn.exp")])
    ingest("2025-01-02T03:00", [call(1, 0.5)])
    ingest("2025-01-02T09:30:15", [call(2, 0.5)])


def test_macros_take_a_date_where_a_day_has_one_run(mornings, sql):
    regressed = "select count(*) from {} where change = 'regressed'"
    assert sql(regressed.format("diff_runs('default', '2025-01-01', '2025-01-02 09:30')")) == [(1,)]
    assert sql(regressed.format("diff_feeds('default', 'default', base_at := date '2025-01-01')")) == [(1,)]
    assert sql("select distinct hour(run_at) from padding_waste_in('default', '2025-01-01')") == [(3,)]


def test_a_run_or_op_that_does_not_exist_is_an_error_that_suggests_one(mornings):
    connection = pipeline.connect()
    for macro, message in [
        ("diff_runs('default', '2025-01-01', '2025-01-02')", "fits 2 runs.*03:00:00, 2025-01-02 09:30:15"),
        ("less_accurate('default', '2024-12-30', '2025-01-01')", "nearest is 2025-01-01 03:00:00"),
        ("diff_runs('x', '2025-01-01', '2025-01-01') where change = 'fixed'", "x has no runs"),
        ("less_accurate('x', '2025-01-01', '2025-01-01')", "x has no runs"),
        ("padding_waste_in('default', '2025-03-01')", "nearest is 2025-01-02 09:30:15"),
        ("padding_waste_in('defualt', latest_run('defualt'))", "defualt has no runs.*: default"),
        ("op_usage('ttnn.ad')", "most similar are: ttnn.add"),
        ("op_usage('exp', of_feed := 'default')", "most similar are: ttnn.exp"),
        ("op_usage('ttnn.add', of_feed := 'x')", "x has no runs"),
        ("op_usage('ttnn.add', at_run := '2025-01-05')", "nearest is 2025-01-02 09:30:15"),
        ("op_usage('ttnn.exp', at_run := '2025-01-02 03:00')", "nearest run that has it is 2025-01-01 03:00:00"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            connection.execute(f"select count(*) from {macro}").fetchall()


def test_op_usage_says_when_its_run_lists_failures_only_and_takes_another(mornings, ingest, sql):
    ingest("2025-02-01", [call(7)], "--feed", "other")
    usage = "select feed, count(*), sum(traces), max(warning) like '%failures only%' from op_usage('ttnn.add'{})"
    usage += " group by feed order by feed"
    assert sql(usage.format("")) == [("default", 1, 1, True), ("other", 1, 1, None)]
    assert sql(usage.format(", at_run := '2025-01-01'")) == [("default", 3, 3, None)]
    assert sql(usage.format(", of_feed := 'default', all_runs := true")) == [("default", 3, 5, None)]


def test_less_accurate_is_an_error_that_tripled_and_grew_by_a_thousandth(nights, sql):
    pccs = [(0.999, 0.997), (0.999, 0.9971), (0.9999, 0.999), (1, 0.999), (0.9, 0.6), (0.9, 0.8), (1, "nan")]
    nights(*([call(size, pair[side]) for size, pair in enumerate(pccs, 1)] for side in (0, 1)))
    found = sql("select pcc_before, pcc_after from less_accurate('default', '2025-01-01', '2025-01-02') order by all")
    assert found == [(0.9, 0.6), (0.999, 0.997), (1, 0.999)]


def test_todays_padding_rule_pads_the_last_two_dimensions_whatever_the_page_says(nights, sql):
    shapes = {(4, 7, 33): 8, (40,): 2, (2, 3, 32, 64): 12, (33, 1): 2}
    ops = {f"ttnn.op{number}": shape for number, shape in enumerate(shapes)}
    nights([Trace(op, [tensor(*shape)], output_shapes=[tensor(*shape)]) for op, shape in ops.items()])
    for view in ("padding_waste", "padding_waste_in('default', '2025-01-01')"):
        found = {(op, allocated, row[-1]) for op, allocated, *row in sql(f"select op, allocated_bytes, * from {view}")}
        assert found == {(op, 2048, shapes[shape] * 2048) for op, shape in ops.items()}
