"""`format-1-every-dialect.tar.gz` is a made-up store that the first release wrote, with that release's answers.

It has every dialect, and pages in UTF-8, UTF-16, Windows-1252 and a mix of two. Never write it again.
"""

import json
import math
import shutil
import signal
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from pipeline.store import open_store
from pipeline.store import s3 as lease
from pipeline.store.store import open_storage
from tests.corpus_stores import unpacked
from tests.made_up import call
from tests.store import victim
from tests.support import VIEWS, answers, files_of, rows_in_plain_glob

# A run that is read again is another load.
OF_THE_LOAD = ("load_id", "ingested_at")
CHECKED = ["runs", "pages", "tensors", "regressions", "incidents"]


@pytest.fixture(autouse=True)
def _unpacked():
    unpacked(Path(__file__).with_name("format-1-every-dialect.tar.gz"), ".")


@pytest.fixture(params=["folder", "s3"])
def storage(request, store, monkeypatch):
    if request.param == "folder":
        return open_storage(str(store))
    # There is one writer at a time, so none need wait for the lease of one that was killed.
    monkeypatch.setattr(lease, "_age_seconds", lambda _: math.inf)
    bucket = open_storage(request.getfixturevalue("s3"))
    bucket.put({path: content for path, content in files_of(store).items() if path != ".lock"})
    return bucket


def contents(storage):
    return {path: storage.read(path) for path in storage.list("")}


def as_released(answer, released, ignored):
    """Without the fields that were added since."""
    if isinstance(released, dict):
        return {
            key: value if key in ignored else as_released(answer[key], value, ignored)
            for key, value in released.items()
        }
    if isinstance(released, list) and len(answer) == len(released):
        return [as_released(*pair, ignored) for pair in zip(answer, released, strict=True)]
    return answer


def check_the_released_answers(optrace, ignored=()):
    for asked in json.loads(Path("answers.json").read_text()):
        answer = json.loads(optrace(*asked["command"]).out)
        assert as_released(answer, asked["answer"], ignored) == asked["answer"], asked["command"]


def test_it_gives_the_released_answers_without_being_written_to(storage, optrace, sql):
    before = contents(storage)
    check_the_released_answers(optrace)
    ((config,),) = sql("select config_id from regressions where op = 'ttnn.neg'")
    assert "échec" in optrace("show", config, "--feed", "ttnn").out
    assert "ttnn.neg" in optrace("triage", "2025-01-02", "--feed", "ttnn").out
    optrace("report", "--out", "report.html")
    optrace("status")
    optrace("verify")
    assert contents(storage) == before


def test_it_gives_the_same_answers_after_its_upgrade(storage, optrace):
    derived = answers(None, ["breaks", "incidents"])
    assert len(derived["breaks"]) == 11
    assert "upgraded" in optrace("rebuild").out
    assert not open_store().needs_upgrade()
    check_the_released_answers(optrace, OF_THE_LOAD)
    assert answers(None, ["breaks", "incidents"]) == derived
    optrace("verify")


def test_exported_views_answer_and_ask_to_be_exported_again_after_the_upgrade(optrace, store):
    optrace("views", "--database", "views.duckdb")
    with duckdb.connect("views.duckdb", read_only=True) as database:
        counts = {view: database.execute(f"select count(*) from {view}").fetchone()[0] for view in VIEWS}
        assert counts == {view: len(rows) for view, rows in answers(store).items()}
        optrace("rebuild")
        with pytest.raises(duckdb.Error, match="optrace views"):
            database.execute("from regressions").fetchall()


def test_the_first_write_upgrades_every_feed_and_says_so(ingest, store, sql):
    said = ingest("2025-01-04", [call(1)], "--feed", "ttnn").err
    assert "Upgrading feed aten" in said
    assert "earlier releases can no longer open it" in said
    assert len({pq.read_schema(path).remove_metadata() for path in (store / "traces").rglob("*.parquet")}) == 1
    assert sql("select count(*) from traces") == [(rows_in_plain_glob(store),)]


def test_an_upgrade_that_meets_a_damaged_page_changes_nothing(store, optrace):
    max((store / "raw").rglob("*.zst")).write_bytes(b"damaged")
    before = answers(store, CHECKED)
    assert "--skip-damaged" in optrace("rebuild", status=2).err
    assert open_store().needs_upgrade()
    assert answers(store, CHECKED) == before


def test_a_kill_leaves_it_usable_and_upgraded_whole_or_not_at_all(storage, optrace, store):
    original, expected = contents(storage), answers(None, CHECKED)

    def restore():
        if storage.is_local:
            shutil.rmtree(store)
        else:
            storage.delete(storage.list(""))
        storage.put(original)

    restore()
    steps = victim.command("rebuild").steps
    commit = max(
        number for number, step in enumerate(steps, 1) if step.endswith("catalog.json") and "fsync" not in step
    )
    for step in victim.chosen_steps(len(steps), 2, commit, commit + 1):
        restore()
        assert victim.command("rebuild", harm="kill", at_step=step).status == -signal.SIGKILL
        assert open_store().needs_upgrade() == (step <= commit), steps[step - 1]
        assert answers(None, CHECKED) == expected
        optrace("verify")
        optrace("rebuild")
        assert len(storage.list("traces/")) == sum(path.startswith("traces/") for path in original)
