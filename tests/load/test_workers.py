"""Worker processes give what threads give, and none is left behind."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest

from pipeline.core.errors import StoreError
from pipeline.core.work import in_parallel
from pipeline.core.workers import Workers
from pipeline.load import reading
from tests.load.test_assemble import DAY, PAGES, tables_of
from tests.made_up import op_by_op, write


@pytest.fixture
def started(monkeypatch):
    """Makes any two pages worth two workers. Gives the processes."""
    processes, start = [], Workers._start
    monkeypatch.setattr(Workers, "_start", lambda self: processes.append(new := start(self)) or new)
    monkeypatch.setattr(reading.pa, "cpu_count", lambda: 2)
    for name in ("_BYTES_PER_TASK", "_BYTES_PER_WORKER", "_BYTES_IN_MEMORY"):
        monkeypatch.setattr(reading, name, 1)
    return lambda: [process for process, _ in processes]


def die_if_worker(parent):
    if os.getpid() != parent:
        signal.raise_signal(signal.SIGKILL)
    time.sleep(0.05)
    return []


def test_workers_store_what_threads_store(optrace, request, store):
    optrace("ingest", write("night", PAGES), "--date", DAY, "--store", "threads", status=3)
    started = request.getfixturevalue("started")
    optrace("ingest", "night", "--date", DAY, status=3)
    assert tables_of(store) == tables_of("threads")
    assert [process.returncode for process in started()] == [-signal.SIGKILL]


def test_a_shard_finds_its_manifest_in_the_store(optrace, sql, started):
    manifest = json.dumps({"manifest": [{"op_dir": "op_1_add", "origin_models": ["bert"]}]})
    optrace("ingest", write("first", {"0.json": op_by_op({}), "unique_ops_manifest.json": manifest}), "--date", DAY)
    shards = {f"{n}.json": op_by_op(*[{"model_name": "op_1_add"}] * n) for n in (1, 2)}
    optrace("ingest", write("more", shards), "--date", DAY, "--append")
    assert sql("select count(*) from traces where models = ['bert']") == [(3,)]


def test_a_worker_that_dies_fails_the_ingest_and_nothing_is_stored(optrace, store, started, monkeypatch):
    call = Workers.call
    monkeypatch.setattr(Workers, "call", lambda self, *_: call(self, die_if_worker, os.getpid()))
    assert "died (signal 9)" in optrace("ingest", write("night", PAGES), "--date", DAY, status=2).err
    assert not store.exists()
    assert None not in [process.returncode for process in started()]


def test_an_error_is_raised_as_itself_and_its_worker_goes_on():
    with closing(Workers()) as workers:
        with pytest.raises(OSError, match="No space left"):
            workers.call(Path("/dev/full").write_text, "rows")
        assert workers.call(abs, -1) == 1
        with pytest.raises(StoreError, match="status 3"):
            workers.call(os._exit, 3)


def test_ctrl_c_ends_workers_in_the_middle_of_their_work(started):
    def interrupt(*_):
        raise KeyboardInterrupt

    workers = Workers()
    with pytest.raises(KeyboardInterrupt):
        in_parallel(partial(workers.call, time.sleep), [0, 600], 2, interrupt, stop=workers.close)
    assert {process.returncode for process in started()} == {-signal.SIGKILL}


def test_a_daemon_without_a_main_guard_can_have_workers_and_they_end_with_it():
    Path("script.py").write_text(
        "import multiprocessing, os\n"
        "from pipeline.core.workers import Workers\n"
        "multiprocessing.current_process().daemon = True\n"
        "workers = Workers()\n"
        "print(workers.call(abs, -1), flush=True)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    # This waits for the worker too, which shares the pipes.
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=60, check=False)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_arrow_works_in_a_worker_which_does_without_pandas():
    rows = pa.record_batch({"line": [1, 2]})
    with closing(Workers()) as workers:
        assert workers.call(pa.table, rows).to_batches() == [rows]
