import json
import shutil
from pathlib import Path

import pytest

import pipeline
from pipeline.store.layout import FORMAT
from tests.made_up import call, pages_of, write
from tests.support import STORED, answers, files_of

DAMAGE = {
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "altered": lambda path: path.write_bytes(path.read_bytes()[:40] + b"\1" + path.read_bytes()[41:]),
}


@pytest.fixture
def before(once, ingest, store):
    """The answers of a store of two runs."""

    def make():
        ingest("2025-01-01", [call(1, 0.95), call(2)], "--commit", "aaaa")
        ingest("2025-01-02", [call(1, 0.5), call(2, "good"), call(1, op="ttnn.exp")], status=3)
        return answers(store, STORED)

    return once(make)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        ("traces/*/date=2025-01-02/*", "Run 2025-01-02"),
        ("history/*/results/20250101*", "Run 2025-01-01"),
        ("history/*/configs/*", "Feed 'default'"),
        ("catalog.json", "catalog.json"),
    ],
)
def test_damage_to_what_is_derived_is_found_and_rebuilt(before, store, optrace, damage, pattern, named):
    for path in store.glob(pattern):
        DAMAGE[damage](path)
    found = optrace("verify", status=1).out
    assert all(word in found for word in (named, damage, "optrace rebuild"))
    optrace("rebuild")
    optrace("verify")
    assert answers(store, STORED) == before


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("record", ["page", "manifest"])
def test_damage_to_the_record_stops_a_rebuild_until_the_run_is_ingested_again(
    before, store, optrace, ingest, sql, damage, record
):
    ((digest,),) = sql("select sha256 from pages where day(date) = 1")
    DAMAGE[damage](next(store.glob(f"raw/*/{digest}*" if record == "page" else "runs/default/20250101*")))
    (problem, _) = optrace("verify", status=1).out.splitlines()
    assert problem.startswith("Run 2025-01-01")
    assert "--skip-damaged" in optrace("rebuild", status=2).err
    ingest("2025-01-01", [call(1, 0.95), call(2)], "--commit", "aaaa", "--replace")
    optrace("verify")
    assert answers(store, STORED) == before


def test_a_rebuild_can_give_up_a_lost_page(before, store, optrace, sql):
    ((digest,),) = sql("select sha256 from pages where op = 'ttnn.exp'")
    next(store.glob(f"raw/*/{digest}*")).unlink()
    optrace("rebuild", "--skip-damaged", status=3)
    assert sql("select status from pages where op = 'ttnn.exp'") == [("missing",)]
    optrace("verify")


def test_raw_pages_and_manifests_are_enough(before, store, optrace):
    for name in ("traces", "history"):
        shutil.rmtree(store / name)
    with pytest.raises(pipeline.OptraceError, match="optrace rebuild"):
        pipeline.connect(store)
    (store / "catalog.json").unlink()
    assert "optrace rebuild" in optrace("sql", "from runs", status=2).err
    optrace("rebuild")
    assert answers(store, STORED) == before


def test_a_night_is_stored_even_if_the_history_is_gone(before, store, ingest, sql):
    shutil.rmtree(store / "history")
    assert "was rebuilt" in ingest("2025-01-03", [call(1)]).err
    assert sql("select day(date) from fixes") == [(3,)]


@pytest.mark.parametrize("feed", ["default", "other"])
def test_history_that_is_behind_the_manifests_does_not_answer(before, store, ingest, optrace, sql, feed):
    ingest("2025-01-03", [call(1)], "--store", "elsewhere", "--feed", feed)
    for name in ("raw", "runs"):
        shutil.copytree(f"elsewhere/{name}", store / name, dirs_exist_ok=True)
    assert "optrace rebuild" in optrace("sql", "from regressions", status=2).err
    assert f"Run 2025-01-03 of feed '{feed}': history is behind" in optrace("verify", status=1).out
    optrace("rebuild")
    assert sql("select count(*) from runs") == [(3,)]


def test_a_query_on_a_damaged_file_points_to_verify(before, store, optrace):
    DAMAGE["truncated"](next(store.glob("traces/*/*/*")))
    assert "optrace verify" in optrace("sql", "from traces", status=2).err


def test_a_stray_file_of_optraces_is_swept_and_any_other_is_left_alone(before, store, optrace):
    original = next(store.glob("traces/*/*/*"))
    stray, copy = (shutil.copy(original, original.with_name(f"{name}.parquet")) for name in ("0" * 16 + "-0", "copy"))
    mine = {"traces/mine.parquet", "history/default/notes.txt", "history/default/runs/all.parquet", "raw/ab/mine.zst"}
    mine |= {"runs/default/notes.json", "runs/default/marks/mine.json", "fetches/default/notes.json"}
    write(store, dict.fromkeys(mine, "mine"))
    found = optrace("verify", status=1).out
    assert f"{stray.name} belongs to no run. Run `optrace rebuild`" in found
    assert "copy.parquet belongs to no run, and optrace did not write it. Move it" in found
    optrace("rebuild")
    assert (stray.exists(), copy.exists(), answers(store, STORED)) == (False, True, before)
    optrace("drop", "--feed", "default", "--all", "--yes")
    assert (copy.exists(), mine - files_of(store).keys()) == (True, set())


def test_a_folder_with_another_catalog_is_never_taken_for_a_damaged_store(optrace, ingest, store):
    write(store, {"catalog.json": '{"books": []}'})
    assert "no store" in optrace("rebuild", status=2).err
    ingest("2025-01-01", [call(1)], status=2)
    assert files_of(store) == {"catalog.json": b'{"books": []}'}


@pytest.mark.parametrize("catch_up", ["rebuild", "ingest"])
def test_a_new_threshold_never_leaves_old_verdicts_answering(before, optrace, ingest, sql, catch_up):
    ingest("2025-01-01", [call(1, 0.95)], "--feed", "other")
    Path("optrace.toml").write_text("[feeds.default]\npcc_threshold = 0.9")
    assert "threshold of 0.99, not 0.9" in optrace("diff", status=2).err
    optrace("verify", status=1)
    optrace("rebuild") if catch_up == "rebuild" else ingest("2025-01-03", [call(7)])
    assert sql("select feed, verdict from traces where pcc = 0.95 order by feed") == [
        ("default", "pass"),
        ("other", "fail"),
    ]
    assert sql("select pcc_before from regressions") == [(0.95,)]


@pytest.mark.parametrize(
    "command", [["sql", "from runs"], ["verify"], ["rebuild"], ["diff"], ["ingest", "pages", "--date", "2025-02-01"]]
)
def test_a_store_of_a_newer_format_is_refused_untouched(before, store, optrace, command):
    write("pages", pages_of([call(1)]))
    catalog = store / "catalog.json"
    catalog.write_text(json.dumps(json.loads(catalog.read_text()) | {"format": FORMAT + 1}))
    (store / ".lock").unlink()
    files = files_of(store)
    assert "Upgrade optrace" in optrace(*command, status=2).err
    assert files_of(store) == files
