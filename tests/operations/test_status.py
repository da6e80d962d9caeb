import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from pipeline.core.times import now
from pipeline.operations import upkeep
from tests.made_up import call
from tests.support import files_of


def ago(days):
    return (now() - timedelta(days, hours=3)).isoformat(timespec="seconds")


def test_a_line_per_feed_with_its_age_gaps_warnings_and_size(ingest, optrace, store):
    for days in (5, 4, 3, 1):
        ingest(ago(days), [call(1), call(2 + days, "good" if days == 1 else 1.0)], status=None)
    ingest(ago(9), [call(1)], "--feed", "stopped")
    first, second = optrace("status").out.splitlines()
    assert all(text in first for text in ("default: 4 runs", "27 hours old", "1 gap", "KiB", "is partial"))
    assert all(text in second for text in ("stopped: 1 run", "9 days old", "no gaps"))
    optrace("status", "--max-age", "10d")
    feeds = json.loads(optrace("status", "--max-age", "36h", "--format", "json", status=1).out)
    assert [feed["is_too_old"] for feed in feeds] == [False, True]
    assert [gap["after"][:13] for gap in feeds[0]["gaps"]] == [ago(3)[:13]]
    on_disk = sum(len(content) for path, content in files_of(store).items() if path.startswith(("raw", "runs", "tra")))
    assert on_disk < sum(feed["size_bytes"] for feed in feeds) < sum(map(len, files_of(store).values()))


def test_a_run_in_the_future_does_not_hide_a_feed_that_has_stopped(s3, ingest, optrace):
    ingest(ago(9), [call(1)])
    ingest("2099-01-01", [call(2)])
    out = optrace("status", "--max-age", "2d", status=1).out
    assert ("9 days old (too old)" in out, "Run 2099-01-01 is dated in the future" in out) == (True, True)


def test_feeds_that_cannot_answer_or_have_no_run_are_listed(ingest, optrace):
    ingest(ago(0), [call(1)])
    Path("optrace.toml").write_text('pcc_threshold = 0.9\n[feeds.new]\nsource = "pages"')
    first, second = optrace("status", "--max-age", "1w", status=1).out.splitlines()
    assert ("optrace rebuild" in first, second) == (True, "new: no runs.")


def test_it_says_when_a_rebuild_would_bring_a_readers_correction(ingest, optrace, monkeypatch):
    ingest(ago(0), [call(1)])
    assert "older reader" not in optrace("status").out
    monkeypatch.setattr(upkeep, "DIALECTS", [replace(one, version=one.version + 1) for one in upkeep.DIALECTS])
    assert "An older reader read 1 run" in optrace("status").out


def test_a_gap_is_seen_in_a_feed_of_only_three_runs(ingest, optrace):
    for day in (1, 2, 5):
        ingest(f"2025-01-0{day}", [call(day)])
    assert "1 gap, from 2025-01-02 to 2025-01-05" in optrace("status").out
