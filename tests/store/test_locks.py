"""The store's lock is held only to commit. Each test writes from within another's work, and would hang if it were."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from pipeline.operations.rebuild import rebuild
from pipeline.outputs.webhook import Webhook
from pipeline.store import open_store
from pipeline.store.s3 import Bucket
from pipeline.store.storage import Folder, Storage
from tests.loopback import reply
from tests.made_up import call, pages_of, write
from tests.store import victim
from tests.support import STORED, answers


@pytest.fixture(params=["folder", "s3"], autouse=True)
def _each_kind_of_store(request):
    if request.param == "s3":
        request.getfixturevalue("s3")


def another_writer(*arguments):
    done = victim.command(*arguments)
    assert (done.status, done.errors) == (0, ""), done


def another_ingest(day, size, *flags):
    another_writer("ingest", write(f"pages-{size}", pages_of([call(size)])), "--date", day, *flags)


def test_a_rebuild_keeps_what_others_write_drop_and_mark_meanwhile(ingest, optrace, sql, monkeypatch):
    for day in (1, 2, 3):
        ingest(f"2025-01-0{day}", [call(1, day % 2)])
    while_reading, while_writing = [], []

    def progress(stage, done, total):
        if done == 2 and not while_reading:
            while_reading.append(stage)
            another_ingest("2025-01-01", 5)
            another_writer("drop", "--feed", "default", "--run", "2025-01-03", "--yes")
            open_store().put_mark("default", "ttnn.add", "op", "Made up", None, None)

    for kind in (Folder, Bucket):

        def put(storage, files, real=kind.put):
            real(storage, files)
            if any(path.startswith("traces/") for path in files) and not while_writing:
                while_writing.append(files)
                another_ingest("2025-01-04", 1)

        monkeypatch.setattr(kind, "put", put)
    assert rebuild(open_store(), progress=progress).runs == 3
    assert sql("select day(date), inputs[1].shape[1] from traces order by all") == [(1, 5), (2, 1), (4, 1)]
    assert sql("select (select count(*) from marks), (select count(*) from fixes)") == [(1, 1)]
    assert len(open_store().storage.list("traces/")) == 3
    optrace("verify")
    before = answers(None, STORED)
    optrace("rebuild")
    assert answers(None, STORED) == before


def test_a_run_is_stored_while_a_report_is_drawn_and_a_webhook_answers(ingest, sql, site, monkeypatch):
    ingest("2025-01-01", [call(1)])
    Path("optrace.toml").write_text('[feeds.hooked]\nwebhook_env = "HOOK"')
    monkeypatch.setenv("HOOK", f"{site.origin}/hook")
    site.faults["/hook"] = [lambda request: (another_ingest("2025-01-02", 2), reply(request, 200))]
    store = open_store()

    def draw():
        return Webhook(store, "hooked").send("key", ["one"], lambda _: "Made up", None).encode()

    store.put_report("default", draw)
    assert sql("select count(*) from runs") == [(2,)]
    assert (store.storage.read("reports/default.html"), draw()[:8]) == (b"The alert was sent.", b"No alert")


def test_a_writer_that_waits_says_for_what(ingest, monkeypatch, caplog):
    with ExitStack() as other_writer:
        other_writer.enter_context(open_store().storage.lock("a made-up chore"))
        say = Storage.say_waiting
        monkeypatch.setattr(Storage, "patience_seconds", 0.01)
        monkeypatch.setattr(Storage, "say_waiting", lambda *told: (say(*told), other_writer.close()))
        result = ingest("2025-01-01", [call(1)])
    assert ("Waiting for another writer" in caplog.text, "a made-up chore" in caplog.text) == (True, True)
    assert "Stored run" in result.out
