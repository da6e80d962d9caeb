"""Each archive here is a made-up store that a release wrote, and must open in every later one. Never write one again.

`ARCHIVES` have that release's answers too. `format-1-every-dialect` has pages in UTF-8, UTF-16, Windows-1252 and a
mix of two. `sample.py` shows what those named `in-use` hold, as far as their release had the commands.
"""

import io
import json
import math
import re
import shutil
import signal
from datetime import date, datetime
from pathlib import Path

import duckdb
import pytest

import pipeline
from pipeline.core.staging import Staging
from pipeline.outputs.document import write_json
from pipeline.outputs.webhook import Webhook
from pipeline.query import ask
from pipeline.store import open_storage, open_store, s3
from tests.corpus_stores import unpacked
from tests.made_up import call
from tests.store import victim
from tests.store.test_backup import back_up
from tests.support import STORED, answers, executed, files_of, rows_in_plain_glob

ARCHIVES = ["format-1-every-dialect", "format-1-in-use", "format-2-in-use"]
PLACES = [(name, place) for name in ARCHIVES for place in ("folder", "s3")]
if not victim.ALL_CRASHES:
    PLACES = [("format-1-in-use", "s3"), ("format-2-in-use", "folder")]
# A run that is read again is another load, and the digest of a JUnit report now covers its tests too.
CHANGED = {"load_id", "digest"}
NEWS = "select op from incidents where is_news and feed = 'ttnn' order by run_at, op"


def unpack(name="format-2-in-use"):
    unpacked(Path(__file__).with_name(f"{name}.tar.gz"), ".")


@pytest.fixture
def opened(request, store, monkeypatch):
    def storage_of(name, place):
        unpack(name)
        if place == "folder":
            return open_storage(store)
        # There is one writer at a time, so none need wait for the lease of one that was killed.
        monkeypatch.setattr(s3, "_age_seconds", lambda _: math.inf)
        bucket = open_storage(request.getfixturevalue("s3"))
        bucket.put({path: content for path, content in files_of(store).items() if not path.startswith(".lock")})
        return bucket

    return storage_of


def contents(storage):
    return {path: storage.read(path) for path in storage.list("")}


def copies():
    return [path.parent for path in Path(".cache/optrace").glob("*/*/catalog.json")]


def as_released(answer, released):
    """Without the fields that were added since."""
    if isinstance(released, dict) and isinstance(answer, dict):
        return {key: old if key in CHANGED else as_released(answer[key], old) for key, old in released.items()}
    if isinstance(released, list) and isinstance(answer, list) and len(answer) == len(released):
        return [as_released(*pair) for pair in zip(answer, released, strict=True)]
    return answer


@pytest.mark.parametrize("name", [*ARCHIVES, "format-3-in-use"])
def test_it_gives_its_releases_answers(name, optrace):
    def as_json(snapshot, query):
        result, out = executed(snapshot, query), io.StringIO()
        write_json([column[0] for column in result.description], result.fetchall(), out)
        return out.getvalue()

    unpack(name)
    released = json.loads(Path("answers.json").read_text())
    # The first is asked with the command, which would start a database for each of the others too.
    queries = [asked["command"][1] for asked in released if asked["command"][0] == "sql"][1:]
    printed = ask(open_store(), lambda snapshot: {query: as_json(snapshot, query) for query in queries})
    for asked in released:
        answer = json.loads(printed.get(asked["command"][1]) or optrace(*asked["command"]).out)
        if "from slowdowns" in asked["command"][1] and name == "format-2-in-use":
            # That release needed more than one earlier run, even for a kernel that takes nine times as long.
            assert ([(row["op"], row["ratio"]) for row in answer], asked["answer"]) == ([("Matmul", 9)], [])
        else:
            assert as_released(answer, asked["answer"]) == asked["answer"], asked["command"]


@pytest.mark.parametrize(("name", "place"), PLACES)
def test_queries_write_nothing_and_answer_as_they_do_after_the_upgrade(name, place, opened, optrace, sql, caplog):
    storage = opened(name, place)
    before = contents(storage)
    ((config,),) = sql("select config_id from regressions where op = 'ttnn.neg'")

    def asked():
        """Every command answers from the tables. `show` also reads a raw page, which the copy lacks."""
        return answers(None, STORED), optrace("show", config, "--feed=ttnn").out

    copied = asked()
    assert "ttnn.neg" in copied[1]
    optrace("verify")
    assert open_store().runs("ttnn")[0].traces
    assert all(feed["warnings"] for feed in json.loads(optrace("status", "--format=json").out))
    assert pipeline.connect().execute("select count(*) from traces").fetchall() == [(len(copied[0]["stored.traces"]),)]
    assert contents(storage) == before
    assert (len(copies()), caplog.text.count("optrace rebuild")) == (1, 1)

    optrace("rebuild")
    assert (open_store().needs_upgrade(), copies()) == (False, [])
    assert asked() == copied
    optrace("verify")
    kept = {path: file for path, file in before.items() if re.match(r"raw|fetches|alerts|runs.*(marks|dropped)", path)}
    assert contents(storage).items() >= kept.items()


@pytest.mark.parametrize("format", [1, 2])
def test_the_first_write_upgrades_every_feed_and_says_so(format, ingest, store, sql):
    unpack(f"format-{format}")
    traces = sql("select count(*) from traces")[0][0]
    assert traces == 8
    said = ingest("2025-01-04", [call(1)]).err
    assert "Upgrading feed default" in said
    assert "earlier releases can no longer open it" in said
    assert sql("select pcc_before from fixes") == [(0.5,)]
    assert sql("select count(*) from traces") == [(rows_in_plain_glob(store),)] == [(traces + 1,)]


@pytest.mark.parametrize("name", ARCHIVES[1:])
def test_an_old_run_takes_more_pages_and_a_fetched_day_is_still_there(name, ingest, sql, optrace):
    unpack(name)
    ingest("2025-01-04", [call(1, op="ttnn.log")], "--feed=ttnn", "--append")
    assert sql("select traces from runs where day(date) = 4") == [(7,)]
    optrace("drop", "--feed=ci", "--all", "--yes")
    (page,) = open_store().fetched("ttnn", date(2025, 1, 9))
    assert b"tensor<[9,3,bf16]>" in open_store().open_page(page.sha256).read()


def test_marks_cover_what_they_did_and_nothing_later_also_in_a_backup(store, ingest, optrace, sql):
    unpack()
    back_up(store)
    assert sql(NEWS) == [("ttnn.abs",), ("ttnn.add",)]
    marks = sql("from stored.marks order by all")
    assert sql("select distinct feed, day(as_of) from stored.marks order by all") == [("ci", 2), ("ttnn", 4)]
    optrace("rebuild")
    assert sql(NEWS) == [("ttnn.abs",), ("ttnn.add",)]
    ingest("2025-01-05", [call(1, 0.5)], "--feed=ttnn")
    back_up(store)
    for place in (store, "backup"):
        optrace("rebuild", "--store", place)
        assert sql("from stored.marks order by all", place) == marks
    optrace("mark", "ttnn.neg", "--remove")
    back_up(store)
    optrace("rebuild", "--store", "backup")
    optrace("verify", "--store", "backup")
    assert sql("from stored.marks order by all", "backup") == [mark for mark in marks if "ttnn.neg" not in mark]
    assert [run.run_at.day for run in open_store("backup").dropped("ttnn")] == [3]
    assert [alert.text for alert in Webhook(open_store(), "ttnn").queued()] == ["A made-up alert"]


def test_a_mark_is_made_as_of_the_latest_run_that_is_not_in_the_future(ingest):
    for day in ("2025-01-02", "2025-01-01", "2205-01-03"):
        ingest(day, [call(1)])
    assert open_store().put_mark("default", "ttnn.add", "op", "Made up", None, None).as_of == datetime(2025, 1, 2)


def test_every_incident_that_was_shown_can_be_marked(optrace, sql):
    unpack(ARCHIVES[0])
    shown = sql("select feed, incident_id from incidents where is_news")
    assert len(shown) > 3
    optrace("mark", shown[0][1], "--reason", "Made up")
    for feed, incident in shown[1:]:
        open_store().put_mark(feed, incident, "incident", "Made up", None, None)
    assert sql("from incidents where is_news") == []


def test_removing_a_mark_upgrades_too(optrace, sql):
    unpack()
    optrace("mark", "ttnn.neg", "--remove")
    assert (open_store().needs_upgrade(), sql("from stored.marks where target = 'ttnn.neg'")) == (False, [])


@pytest.mark.parametrize(("read_as", "is_kept"), [(b"Made-up fault", True), (b"Made-up lack of memory", False)])
def test_a_mark_follows_an_incident_whose_id_changes_or_says_that_it_cannot(
    read_as, is_kept, optrace, sql, monkeypatch
):
    def reworded(staging, sha256, real=Staging.open):
        return io.BytesIO(real(staging, sha256).read().replace(b"Made-up crash in kernel 7", read_as))

    unpack()
    monkeypatch.setattr(Staging, "open", reworded)
    query = "select is_news from breaks where op in ('stablehlo.abs', 'stablehlo.sine') order by op"
    before = sql(query.replace("is_news", "is_news, incident_id"))
    assert [is_news for is_news, _ in before] == [not is_kept, True]
    (marked,) = {target for (target,) in sql("select target from stored.marks where feed = 'ci'")} - {before[0][1]}
    assert (marked in optrace("rebuild", status=0 if is_kept else 3).err) != is_kept
    optrace("rebuild")
    optrace("verify")
    assert sql(query) == [(not is_kept,), (True,)]
    optrace("mark", marked, "--remove")
    assert sql(query) == [(True,), (True,)]


def test_exported_views_answer_and_ask_to_be_exported_again_after_the_upgrade(optrace, sql):
    unpack("format-2")
    optrace("views", "--database", "views.duckdb")
    with duckdb.connect("views.duckdb", read_only=True) as database:
        assert database.execute("select op, count(*) from traces join regressions using (op) group by op").fetchall()
        optrace("rebuild")
        with pytest.raises(duckdb.Error, match="optrace views"):
            database.execute("from regressions").fetchall()


def test_a_damaged_page_stops_the_upgrade_and_every_query_tells_of_it(store, optrace, sql, caplog):
    unpack("format-1")
    damaged = max((store / "raw").rglob("*.zst"))
    damaged.write_bytes(b"damaged")
    assert "--skip-damaged" in optrace("rebuild", status=2).err
    assert open_store().needs_upgrade()
    for _ in range(2):
        caplog.clear()
        assert sql("select count(*), bool_or(missing_pages > 0) from runs") == [(3, True)]
        assert damaged.name in caplog.text


def test_a_copy_is_made_again_when_it_is_outdated_or_damaged(store, sql):
    unpack("format-1")
    assert len(sql("from regressions")) == 1
    Path("optrace.toml").write_text("pcc_threshold = 0.4")
    assert sql("from regressions") == []
    (copy,) = copies()
    shutil.rmtree(copy / "history")
    assert len(sql("from runs")) == 3


def test_a_cache_that_cannot_be_written_is_named(optrace):
    unpack("format-1")
    Path(".cache").write_text("no folder")
    assert "XDG_CACHE_HOME" in optrace("sql", "from runs", status=2).err


@pytest.mark.slow
def test_processes_share_one_copy_and_a_kill_leaves_none_that_answers(store, sql):
    unpack("format-2")
    before, query = files_of(store), ["sql", "from traces"]
    ends = [one.ended() for one in [victim.Started(*query) for _ in range(2)]]
    assert [end.status for end in ends] == [0, 0]
    (steps,) = [end.steps for end in ends if any(step.endswith("catalog.json") for step in end.steps)]
    expected = answers(store, STORED)
    for step in victim.chosen_steps(len(steps) - 10, 1):
        shutil.rmtree(".cache")
        assert victim.command(*query, harm="kill", at_step=step).status == -signal.SIGKILL
        assert answers(store, STORED) == expected
    assert files_of(store) == before


@pytest.mark.slow
@pytest.mark.parametrize(("name", "place"), PLACES if victim.ALL_CRASHES else [("format-1", "s3"), PLACES[1]])
def test_a_kill_leaves_it_usable_and_upgraded_whole_or_not_at_all(name, place, opened, optrace, store):
    storage = opened(name, place)
    original, expected = contents(storage), answers(None, STORED)
    # The copy answers only while the record is the same, and `verify` checks the pages that it was made from.
    shutil.move(".cache", "copied")

    def restore():
        if storage.is_local:
            shutil.rmtree(store)
        else:
            storage.delete(storage.list(""))
        storage.put(original)

    restore()
    whole = victim.command("rebuild")
    steps, commit, traces = whole.steps, whole.commit, len(storage.list("traces/"))
    for step in victim.chosen_steps(len(steps), storage.is_local, commit, commit + 1):
        restore()
        assert victim.command("rebuild", harm="kill", at_step=step).status == -signal.SIGKILL
        assert open_store().needs_upgrade() == (step <= commit), steps[step - 1]
        shutil.copytree("copied", ".cache", dirs_exist_ok=True)
        assert answers(None, STORED) == expected
        optrace("verify")
        optrace("rebuild") if step <= commit else open_store().clear_leftovers()
        assert len(storage.list("traces/")) == traces
        shutil.rmtree(".cache", ignore_errors=True)
