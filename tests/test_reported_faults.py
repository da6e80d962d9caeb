"""Faults that people who do this job have reported, each named by its report."""

import subprocess

import pytest

import pipeline
from tests.made_up import as_json, call, markdown, pages_of, write
from tests.support import OPTRACE, rows_in_plain_glob


def test_duckdb_25521_an_unmeasured_pcc_matches_no_filter(ingest, sql):
    ingest("2025-01-01", [call(1, 0.5), call(2, "nan"), call(3, "")])
    assert sql("select count(*) from traces where pcc < 0.99") == [(1,)]
    assert sql("select count(*) from traces where pcc >= 0.99") == [(0,)]
    assert sql("select pcc, pcc_text from traces order by line") == [(0.5, "0.5"), (None, "nan"), (None, "")]


def test_tt_metal_54027_unmeasured_configs_do_not_lower_the_pass_rate(ingest, sql):
    ingest("2025-01-01", [call(size) for size in range(10)])
    ingest("2025-01-02", [call(size, 1.0 if size < 8 else "nan") for size in range(10)])
    assert sql("select pass_rate, measured from op_trend order by run_at") == [(1, 10), (1, 8)]
    assert sql("from regressions") == []


def test_tt_metal_37864_a_page_and_its_twin_ingested_twice_give_each_row_once(ingest, sql, store):
    traces = [call(1), call(2), call(2)]
    for _ in range(2):
        ingest("2025-01-01", {"ttnn.add.md": markdown(traces), "ttnn.add.json": as_json(traces)})
    assert sql("select page, twin, traces from pages") == [("ttnn.add.json", "ttnn.add.md", 3)]
    assert sql("select count(*) from traces") == [(rows_in_plain_glob(store),)] == [(3,)]


def test_tt_torch_178_prose_and_header_repeated_after_600_rows(ingest, sql):
    ingest(
        "2025-01-01",
        {
            "ttnn.add.md": markdown([call(size) for size in range(600)])
            + "This table is a trace.\n"
            + markdown([call(600)])
        },
    )
    assert sql("select traces, rejects from runs") == [(601, 0)]


def test_tt_torch_674_a_run_that_lists_only_failures_fixes_nothing(ingest, optrace, sql):
    ingest("2025-01-01", [call(size, 0.5 if size < 3 else 1.0) for size in range(10)])
    ingest("2025-01-02", [call(0, 0.5)])
    warnings = optrace("diff", "--fail-on-regression").err
    assert "lists failures only" in warnings
    assert "shrank from 10 to 1" in warnings
    assert sql("from fixes") == []


@pytest.mark.slow
def test_dagster_19068_four_runs_ingested_at_once_under_a_reader(ingest, sql, store):
    ingest("2025-01-01", [call(1)])
    reader = pipeline.connect(store)
    folders = [write(f"2025-01-0{day}", pages_of([call(1, day % 2)])) for day in range(2, 6)]
    writers = [subprocess.Popen([*OPTRACE, "ingest", folder], stderr=subprocess.PIPE) for folder in folders]
    while any(writer.poll() is None for writer in writers):
        assert reader.execute("select count(*) from traces join runs using (run_at)").fetchall() == [(1,)]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [(b"", 0)] * 4
    assert sql("select count(*), (select flips from flaky) from runs") == [(5, 4)]


def test_arrow_37760_a_replaced_run_loses_the_op_that_it_no_longer_has(ingest, sql, store):
    ingest("2025-01-01", [call(1), call(1, op="ttnn.multiply")])
    ingest("2025-01-01", [call(1)], "--replace")
    assert sql("select op from traces") == sql("select op from configs") == [("ttnn.add",)]
    assert rows_in_plain_glob(store) == 1
