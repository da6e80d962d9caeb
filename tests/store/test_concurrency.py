import time

import duckdb
import pytest

import pipeline
from pipeline.store import open_store
from tests.made_up import call, pages_of, write
from tests.store import victim

AGREE = """
    select (select count(*) from traces), (select coalesce(sum(traces), 0) from stored.runs),
        (select coalesce(sum(traces), 0) from stored.results), (select coalesce(sum(traces), 0) from stored.pages)"""


@pytest.fixture(params=["folder", "s3"], autouse=True)
def _each_kind_of_store(request):
    if request.param == "s3":
        request.getfixturevalue("s3")


def run_together(commands, sql):
    # The lock holds the writers back until all have started, so that they really meet.
    with open_store().storage.lock():
        writers = [victim.Started(*command) for command in commands]
    while any(writer.process.is_alive() for writer in writers):
        assert len(set(sql(AGREE)[0])) == 1
        time.sleep(0.3)
    ends = [writer.ended() for writer in writers]
    assert [end.status for end in ends] == [0] * len(writers), [end.errors for end in ends]


@pytest.mark.slow
def test_writers_that_replace_one_run_leave_one_of_them(sql, optrace):
    sources = [write(f"source-{size}", pages_of([call(size)] * size)) for size in range(1, 4)]
    run_together([["ingest", source, "--date", "2025-01-01"] for source in sources], sql)
    ((size, count),) = sql("select inputs[1].shape[1], count(*) from traces group by all")
    assert size == count
    optrace("verify")


@pytest.mark.slow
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
