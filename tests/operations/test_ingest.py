import gzip
import hashlib
import shutil
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest

from pipeline.store import open_store
from tests.made_up import HEADER, as_json, aten, call, markdown, op_by_op, pipe_table, write
from tests.support import STORED, VIEWS, answers, files_of

ADD, EXP = call(1), call(1, op="ttnn.exp")


def test_traces_are_plain_hive_parquet_of_one_schema(ingest, store):
    import polars

    files = {
        "a.md": markdown([ADD]),
        "b.md": aten("aten.abs.default", [("Tensor<[s0]> self = ?", "Done", 1)]),
        "c.json": op_by_op({}),
    }
    ingest("2025-02-14T23:30-05:00", files)
    paths = sorted((store / "traces").rglob("*.parquet"))
    ops = ["aten.abs.default", "stablehlo.add", "ttnn.add"]
    assert [path.parts[-3:-1] for path in paths] == [(f"op={op}", "date=2025-02-15") for op in ops]
    assert len({pyarrow.parquet.read_schema(path).to_string() for path in paths}) == 1
    assert pyarrow.dataset.dataset(store / "traces", partitioning="hive").to_table()["op"].to_pylist() == ops
    assert polars.read_parquet(store / "traces", hive_partitioning=True)["op"].to_list() == ops


def test_every_page_is_kept_under_its_hash(ingest, store, sql):
    page = markdown([ADD]).encode()
    ingest("2025-01-01", {"ttnn.add.md.gz": gzip.compress(page)})
    digest = hashlib.sha256(page).hexdigest()
    assert sql("select sha256 from pages") == [(digest,)]
    assert pa.input_stream(next((store / "raw").rglob(f"{digest}.zst"))).read() == page


def test_ingesting_a_run_again_changes_no_answer(ingest, store):
    ingest("2025-01-01", [ADD, EXP], "--commit", "aaaa")
    ingest("2025-01-02", [call(1, 0.5), EXP])
    before = answers(store, STORED)
    assert "Replaced" in ingest("2025-01-01", [ADD, EXP]).out
    assert answers(store, STORED) == before


def test_a_replacement_that_drops_pages_needs_a_flag(ingest, store, sql):
    ingest("2025-01-01", [ADD, EXP], "--commit", "aaaa")
    before = files_of(store)
    assert "drop 1 of its pages: ttnn.exp" in ingest("2025-01-01", [ADD], status=2).err
    ingest("2025-01-01", {"ttnn.add.md": markdown([ADD, ADD])[:-9], "ttnn.exp.md": markdown([EXP])}, status=2)
    assert files_of(store) == before
    ingest("2025-01-01", [call(2), call(1, op="ttnn.neg")], "--append")
    assert sql("select op, inputs[1].shape[1] from traces order by op") == [
        ("ttnn.add", 2),
        ("ttnn.exp", 1),
        ("ttnn.neg", 1),
    ]
    assert sql("select commit from runs") == [("aaaa",)]


def test_one_shard_does_not_silently_replace_another(ingest):
    ingest("2025-01-01", {"job-1.json": op_by_op({})})
    assert "--append" in ingest("2025-01-01", {"job-2.json": op_by_op({"success": "False"})}, status=2).err


def test_rejects_and_missing_pages_are_stored_and_reported(ingest, sql):
    page = markdown([ADD, call(2, "good")])
    result = ingest("2025-01-01", {"ttnn.add.md": page, "ttnn.exp.md": "Not found"}, status=3)
    assert "ttnn.add.md, line 6: 'good' is not a PCC" in result.err
    assert sql("select page, line, text from rejects") == [("ttnn.add.md", 6, page.splitlines()[5])]
    assert sql("select status, pages, missing_pages, traces, rejects from runs") == [("partial", 1, 1, 1, 1)]


def test_a_page_with_no_rows_is_a_page_and_an_unknown_column_is_named(ingest, sql):
    ingest("2025-01-01", [ADD])
    assert "PCC score" in ingest("2025-01-02", {"ttnn.add.md": pipe_table([*HEADER[:6], "PCC score"], [])}).err
    assert sql("select page_missing, lost from coverage where day(date) = 2") == [(False, 1)]


def test_the_views_work_on_an_empty_store(store):
    assert answers(store) == {view: [] for view in VIEWS}
    assert not store.exists()


@pytest.mark.parametrize("place", ["it's [moved] *", "op=other/date=1999-01-01/feed=x/store", "caf\u00e9 %41"])
def test_a_store_can_be_moved_anywhere(ingest, store, place):
    ingest("2025-01-01", [ADD, EXP])
    before = answers(store, STORED)
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(store, place)
    assert answers(place, STORED) == before


def test_the_flag_comes_before_the_environment_and_that_before_the_file(ingest, monkeypatch):
    Path("optrace.toml").write_text('store = "from-file"')
    ingest("2025-01-01", [ADD])
    monkeypatch.setenv("OPTRACE_STORE", "from-environment")
    ingest("2025-01-02", [ADD])
    ingest("2025-01-03", [ADD], "--store", "from-flag")
    assert [answers(f"from-{name}", ["runs"])["runs"][0][1].day for name in ("file", "environment", "flag")] == [
        1,
        2,
        3,
    ]


def test_appending_never_loses_a_shard_of_the_same_file_name(optrace, sql):
    for model in ("a", "b", "b"):
        optrace(
            "ingest",
            write(".", {"report.json": op_by_op({"model_name": model})}) / "report.json",
            "--date",
            "2025-01-01",
            "--append",
        )
    assert sql("select models from traces order by all") == [(["a"],), (["b"],)]


def test_an_appended_page_keeps_its_richer_twin_and_replaces_any_other_page_of_its_op(ingest, sql):
    failing = call(1, "N/A", compile_error="Made up")
    ingest("2025-01-01", {"ttnn.add.json": as_json([failing])})
    ingest("2025-01-01", [failing], "--append")
    assert sql("select error from traces") == [("Made up",)]
    ingest("2025-01-01", {"export.txt": markdown([call(2)])}, "--append")
    assert sql("select page from pages") == [("export.txt",)]


def test_the_runs_of_one_command_share_an_arrival_and_keep_it(optrace, ingest, store):
    def arrivals():
        return [open_store(store).manifest("default", datetime(2025, 1, day)).arrival for day in (1, 2, 3)]

    optrace("ingest", *(write(f"2025-01-0{day}", {"ttnn.add.md": markdown([ADD])}) for day in (1, 2)))
    ingest("2025-01-03", [ADD])
    first, second, third = before = arrivals()
    assert first == second != third
    ingest("2025-01-01", [EXP], "--append")
    ingest("2025-01-02", [EXP], "--replace")
    assert arrivals() == before
