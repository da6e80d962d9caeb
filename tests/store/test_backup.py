"""A backup that only ever gains files holds every manifest that a run has had, and the marks that were removed."""

import shutil
from datetime import datetime
from pathlib import Path

from pipeline.store import open_store, records
from tests.made_up import call
from tests.support import STORED, answers


def back_up(store, patterns=("runs/**/*", "raw/**/*")):
    for path in [path for pattern in patterns for path in store.glob(pattern)]:
        copy = Path("backup", path.relative_to(store))
        if path.is_file() and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def test_it_restores_to_the_same_answers_even_if_the_clock_stood_still(ingest, optrace, store, sql, monkeypatch):
    monkeypatch.setattr(records, "now", lambda: datetime(2025, 1, 1))

    def then_back_up(*_):
        back_up(store)

    for day in range(1, 6):
        then_back_up(ingest(f"2025-01-0{day}", [call(1, 0.985), call(day + 1)]))
    then_back_up(ingest("2025-01-01", [call(1)], "--feed", "atne"))
    then_back_up(ingest("2025-01-02", [call(1, 0.5), call(9)]))
    for target in ("ttnn.add", "ttnn.exp"):
        then_back_up(open_store().put_mark("default", target, "op", "Made up", None, None))
    then_back_up(open_store().remove_marks("default", "ttnn.exp"))
    Path("optrace.toml").write_text("pcc_threshold = 0.98")
    then_back_up(optrace("rebuild"))
    Path("optrace.toml").unlink()
    for feed, choice in (("default", "--run=2025-01-03"), ("default", "--run=2025-01-04"), ("atne", "--all")):
        then_back_up(optrace("drop", "--feed", feed, choice, "--yes"))
    then_back_up(ingest("2025-01-04", [call(7)]))

    arrivals = "select arrival from stored.runs where arrival is not null order by run_at"
    assert len(before := sql(arrivals)) == 4
    optrace("rebuild", "--store", "backup")
    optrace("verify", "--store", "backup")
    assert answers("backup", STORED) == answers(store, STORED)
    assert sql(arrivals, "backup") == before
    assert sql("select feed, pcc_threshold, count(*) from runs group by all", "backup") == [("default", 0.98, 4)]
    assert sql("select target from marks", "backup") == [("ttnn.add",)]
    assert [run.run_at.day for run in open_store("backup").dropped("default")] == [3]


def test_a_damaged_mark_stops_a_rebuild_until_it_is_given_up(ingest, optrace, store, sql):
    ingest("2025-01-01", [call(1)])
    (store / open_store().put_mark("default", "ttnn.add", "op", "Made up", None, None).path).write_text("{}")
    assert "marks/" in optrace("verify", status=1).out
    assert "A mark of feed 'default'" in optrace("rebuild", status=2).err
    optrace("rebuild", "--skip-damaged", status=3)
    optrace("verify")
    assert sql("from marks") == []


def test_a_backup_of_the_whole_folder_restores_although_its_catalog_is_the_oldest(ingest, optrace, store):
    for day in (1, 2):
        ingest(f"2025-01-0{day}", [call(day)])
    optrace("drop", "--feed", "default", "--run", "2025-01-02", "--yes")
    back_up(store, ["**/*"])
    ingest("2025-01-03", [call(2)])
    back_up(store, ["**/*"])
    optrace("rebuild", "--store", "backup")
    optrace("verify", "--store", "backup")
    assert answers("backup", STORED) == answers(store, STORED)
