import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tests.made_up import call, pages_of, write
from tests.store import victim
from tests.support import STORED, VIEWS, answers


def counts(connection):
    return {view: connection.execute(f"select count(*) from {view}").fetchone()[0] for view in STORED}


def test_the_stock_shell_runs_the_printed_views_from_any_folder(optrace, ingest):
    ingest("2025-01-01", [call(1)], "--store", "it's [a] store")
    ingest("2025-01-02", [call(1, 0.5)], "--store", "it's [a] store")
    script = (
        optrace("views", "--store", "it's [a] store").out
        + "select pcc_after, (select count(*) from tensors) as n from regressions;"
    )
    shell = [Path(sys.executable).with_name("duckdb"), "-json", "-bail"]
    done = subprocess.run(shell, input=script, capture_output=True, text=True, cwd="/", check=True)
    assert json.loads(done.stdout) == [{"pcc_after": 0.5, "n": 6}]


def test_a_database_file_follows_the_store_and_never_sees_half_a_run(optrace, ingest, store):
    optrace("views", "--database", "views.duckdb")
    with duckdb.connect("views.duckdb", read_only=True) as database:
        assert set(counts(database).values()) == {0}
        ingest("2025-01-01", [call(1), call(2, "good")], status=3)
        ingest("2025-01-02", [call(1, 0.5)])
        replace = ["ingest", write("new", pages_of([call(3), call(4)])), "--date", "2025-01-02"]
        steps = victim.command(*replace).steps
        ingest("2025-01-02", [call(1, 0.5)])
        manifest_written = next(
            at for at, step in enumerate(steps) if step.startswith("os.rename") and "/runs/default" in step
        )
        victim.command(*replace, harm="kill", at_step=manifest_written + 3)
        assert counts(database) == {view: len(rows) for view, rows in answers(store, STORED).items()}
        assert database.execute("select count(*) from regressions").fetchall() == [(1,)]
        # The guards in the exported tables are volatile, which DuckDB does not allow everywhere.
        assert all(database.sql(f"from {view}").columns for view in VIEWS)


def test_exported_views_do_not_answer_while_files_are_missing_or_history_is_behind(optrace, ingest, store):
    ingest("2025-01-01", [call(1)])
    ingest("2025-01-01", [call(1)], "--store", "elsewhere", "--feed", "other")
    optrace("views", "--database", "views.duckdb")
    for gone, view in [("history", "regressions"), ("traces", "traces"), ("runs", "pages"), ("", "runs")]:
        away = (store / gone).rename("away")
        with duckdb.connect("views.duckdb") as database, pytest.raises(duckdb.Error, match="optrace v"):
            database.execute(f"select count(*) from {view} where feed = 'default'").fetchall()
        away.rename(store / gone)
    for name in ("raw", "runs"):
        shutil.copytree(f"elsewhere/{name}", store / name, dirs_exist_ok=True)
    with duckdb.connect("views.duckdb") as database:
        with pytest.raises(duckdb.Error, match="history is behind"):
            database.execute("from traces").fetchall()
        optrace("rebuild")
        assert database.execute("select count(*) from traces").fetchall() == [(2,)]
