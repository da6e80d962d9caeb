import os
import pty
import random
from datetime import date
from pathlib import Path

import pytest

from pipeline.core.times import parse_when
from pipeline.operations.ingest import Run, fetch_for
from pipeline.operations.ingest import ingest as ingest_run
from pipeline.operations.upkeep import Drop
from pipeline.store import open_store
from pipeline.store.records import Commit
from tests.made_up import call, pages_of, write
from tests.support import STORED, answers, files_of, rows_in_plain_glob

DAYS = ["2024-12-30", "2024-12-31", "2025-01-01", "2025-01-02", "2025-04-01"]


def night(day):
    draw = random.Random(day)
    return [*(call(size, draw.choice([1.0, 0.5])) for size in range(6) if draw.random() < 0.8), call(1, op="ttnn.exp")]


def raw_pages(store):
    return open_store(store).storage.list("raw/")


@pytest.mark.parametrize(
    ("choice", "kept", "medium"),
    [
        (["--run", "2024-12-31"], [0, 2, 3, 4], "s3"),
        (["--run", "2025-04-01"], [0, 1, 2, 3], "folder"),
        (["--before", "2025-01-02"], [3, 4], "folder"),
        (["--all"], [], "folder"),
    ],
)
def test_the_store_answers_as_if_the_runs_had_never_been_stored(request, ingest, optrace, choice, kept, medium):
    store = request.getfixturevalue("s3") if medium == "s3" else "store"
    for place in (store, "never"):
        ingest("2025-01-01", [call(1, op="ttnn.exp")], "--feed", "other", "--store", place)
        for day in DAYS if place == store else [DAYS[number] for number in kept]:
            ingest(day, night(day), "--store", place)
    assert f"Dropped {len(DAYS) - len(kept)} run" in optrace("drop", "--feed", "default", *choice, "--yes").out
    assert answers(store, STORED) == answers("never", STORED)
    assert raw_pages(store) == raw_pages("never")
    optrace("verify")
    if medium == "folder":
        assert rows_in_plain_glob(store) == rows_in_plain_glob("never")
    optrace("rebuild")
    assert answers(store, ["runs"]) == answers("never", ["runs"])


def test_it_says_what_would_go_and_does_nothing_unasked(ingest, optrace, store, sql, monkeypatch):
    ingest("2025-01-01", [call(1)])
    ingest("2052-01-01", [call(2), call(3)], "--commit", "abcd1234")
    before = files_of(store)
    result = optrace("drop", "--feed", "default", "--run", "abcd", status=2)
    assert all(
        text in result.out for text in ("1 run of feed default", "2052-01-01 (abcd1234)  2 traces", "1 raw page")
    )
    assert "--yes" in result.err
    for answer, status in ((b"n\n", 2), (b"y\n", 0)):
        assert files_of(store) == before
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        with os.fdopen(terminal) as typed:
            monkeypatch.setattr("sys.stdin", typed)
            optrace("drop", "--feed", "default", "--run", "2052-01-01", status=status)
        os.close(keyboard)
    assert sql("select year(date) from runs") == [(2025,)]


def test_a_replaced_page_is_freed_but_not_one_that_was_only_fetched_so_far(ingest, optrace, store):
    for size in (1, 2):
        ingest("2025-01-01", [call(size)])
    opened = open_store()
    with opened.staging() as staging:
        pages = fetch_for(opened, "default", [str(write("tonight", pages_of([call(3)])))], staging)
        opened.keep_fetch("default", date(2025, 1, 2), pages, staging)
    out = optrace("drop", "--feed", "default", "--before", "2020-01-01", "--yes").out
    assert "Dropped 0 runs and deleted 1 raw page" in out
    assert b"tensor<[3,3" in opened.open_page(pages[0].sha256).read()
    optrace("verify")
    optrace("drop", "--feed", "default", "--all", "--yes")
    assert [path for path in files_of(store) if path.startswith(("raw", "traces", "history", "fetches"))] == []


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{")])
def test_no_page_is_deleted_while_a_manifest_that_may_need_it_is_damaged(ingest, optrace, store, damage):
    ingest("2025-01-01", [call(1)])
    ingest("2025-01-01", [call(2)], "--feed", "other")
    damage(next(store.glob("runs/other/*.json")))
    assert "No raw page was deleted" in optrace("drop", "--feed", "default", "--all", "--yes").err
    assert len(raw_pages(store)) == 2


def test_a_page_that_another_writer_stores_during_the_drop_stays(ingest, optrace):
    ingest("2025-01-01", [call(1)])
    drop = Drop(open_store(), "default")
    assert len(drop.raw_pages) == 1
    ingest("2025-01-01", [call(1)], "--feed", "other")
    drop.carry_out()
    assert drop.raw_pages == []
    optrace("verify")


def test_the_commits_of_a_dropped_run_pass_to_the_next_unless_they_were_rewritten(optrace, sql):
    source, store = str(write("pages", pages_of([call(1)]))), open_store()
    runs = [("a", None, ""), ("c", "a", "bc"), ("e", "c", "de"), ("y", "c", "xy")]
    for day, (commit, since, commits) in enumerate(runs, 1):
        listed = [Commit(one, f"Made up {one}") for one in commits]
        ingest_run(store, Run("default", parse_when(f"2025-01-0{day}"), commit, None, since, listed), [source])
    query = "select day(run_at), string_agg(commit, '' order by sequence) from commits group by all order by all"
    optrace("drop", "--feed", "default", "--run", "2025-01-02", "--yes")
    assert sql(query)[0] == (3, "bcde")
    optrace("drop", "--feed", "default", "--run", "2025-01-03", "--yes")
    assert sql(query) == [(4, "bcxy")]
    optrace("rebuild")
    assert sql(query) == [(4, "bcxy")]


def test_a_dropped_run_can_be_ingested_again(ingest, optrace, sql):
    ingest("2025-01-01", [call(1)])
    optrace("drop", "--feed", "default", "--all", "--yes")
    assert len(open_store().dropped("default")) == 1
    ingest("2025-01-01", [call(1)])
    optrace("rebuild")
    assert (open_store().dropped("default"), sql("select traces from runs")) == ([], [(1,)])
