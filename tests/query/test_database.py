"""A question gets the database of the one before it, and nothing else of it."""

import shutil

import duckdb
import pytest

import pipeline
from pipeline.core.errors import DamagedStoreError
from pipeline.query import ask
from pipeline.query.binder import definitions, needed_for, script
from pipeline.store import open_store
from tests.made_up import call


def test_the_next_question_sees_no_table_and_no_variable_of_the_last(ingest, sql):
    ingest("2025-01-01", [call(1)])
    sql("create temp table kept as from traces")

    def left(snapshot):
        query = """
            select table_name from duckdb_tables() union all select name from duckdb_variables()
            union all select view_name from duckdb_views() where contains(sql, 'read_parquet') and not internal"""
        assert snapshot.connection.execute("from duckdb_views() where view_name = 'traces'").fetchall()
        return snapshot.connection.execute(query).fetchall()

    assert ask(open_store(None), left) == []
    assert sql("from traces", "another-store") == []


def test_no_file_is_remembered(ingest, sql, tmp_path):
    # DuckDB cannot spell this name, so it reads the store as it does one on S3, and caches the files.
    store = tmp_path / "back\\slash"
    ingest("2025-01-01", [call(1)], "--store", store)
    assert sql("select op, pcc from traces", store) == [("ttnn.add", 1.0)]
    shutil.rmtree(store / "traces")
    with pytest.raises(DamagedStoreError):
        sql("select op, pcc from traces", store)


def test_a_connection_that_was_handed_out_is_not_used_again(ingest, sql):
    ingest("2025-01-01", [call(1)])
    connection = pipeline.connect()
    connection.execute("create or replace view runs as select 'mine' as feed")
    assert sql("select feed from runs") == [("default",)]
    assert sql("from traces", "another-store") == []
    assert connection.execute("select feed, (select count(*) from traces) from runs").fetchall() == [("mine", 1)]


def test_each_view_and_macro_is_created_with_all_that_it_uses():
    """Other tests would not notice, since an earlier question has mostly created the rest."""
    connection = duckdb.connect()
    for name in definitions():
        wanted, tables = needed_for(name)
        connection.execute(f"begin; {script(wanted, dict.fromkeys(tables))} rollback")
