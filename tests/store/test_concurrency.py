import subprocess

import duckdb
import pytest

import pipeline
from tests.made_up import call, pages_of, write
from tests.support import OPTRACE

AGREE = """
    select (select count(*) from traces), (select coalesce(sum(traces), 0) from runs),
        (select coalesce(sum(traces), 0) from results), (select coalesce(sum(traces), 0) from pages)"""


@pytest.fixture(params=["folder", "s3"], autouse=True)
def _each_kind_of_store(request):
    if request.param == "s3":
        request.getfixturevalue("s3")


def run_together(commands, sql):
    writers = [subprocess.Popen([*OPTRACE, *command], stderr=subprocess.PIPE, text=True) for command in commands]
    while any(writer.poll() is None for writer in writers):
        assert len(set(sql(AGREE)[0])) == 1
    errors = [writer.communicate()[1] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * len(writers), errors


def test_writers_that_replace_one_run_leave_one_of_them(sql, optrace):
    sources = [write(f"source-{size}", pages_of([call(size)] * size)) for size in range(1, 5)]
    run_together([["ingest", source, "--date", "2025-01-01"] for source in sources], sql)
    ((size, count),) = sql("select inputs[1].shape[1], count(*) from traces group by all")
    assert size == count
    optrace("verify")


def test_writers_that_append_to_one_run_lose_nothing_beside_a_rebuild(sql, optrace, ingest):
    ingest("2025-01-01", [call(1)])
    sources = [write(f"source-{n}", pages_of([call(1, op=f"ttnn.op{n}")])) for n in range(4)]
    run_together([["rebuild"], *(["ingest", source, "--date", "2025-01-01", "--append"] for source in sources)], sql)
    assert sql("select pages, traces from runs") == [(5, 5)]
    optrace("verify")


def test_an_open_connection_sees_its_own_state_or_says_to_reconnect(ingest):
    ingest("2025-01-01", [call(1)])
    connection = pipeline.connect()
    ingest("2025-01-02", [call(1), call(2)])
    assert connection.execute("select count(*), sum(traces) from runs").fetchall() == [(1, 1)]
    ingest("2025-01-01", [call(3), call(4)])
    with pytest.raises(duckdb.Error, match="reconnect"):
        connection.execute(AGREE).fetchall()
    assert pipeline.connect().execute(AGREE).fetchall() == [(4, 4, 4, 4)]
