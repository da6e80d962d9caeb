"""A feed that has stopped arriving, or in which nothing is measured any more."""

from datetime import datetime, timedelta

import pytest

from assets.watch import overdue_at
from pipeline.core.settings import Feed
from pipeline.core.times import now
from tests.assets.support import DATED, HOOKED, day, failed_checks
from tests.made_up import call, pages_of, write
from tests.made_up_ci import graph, op

FRIDAY = datetime(2025, 1, 3)


@pytest.fixture
def reported(tick):
    """Whether each check that the next tick reports has passed."""
    return lambda definitions: {one.check_name: one.passed for one in tick(definitions, "night_health").asset_events}


@pytest.mark.parametrize(
    ("feed", "overdue"),
    [
        (Feed(source="site"), "2025-01-04 18:00"),
        (Feed(source="site", schedule="0 6 * * 1-5"), "2025-01-06 18:00"),
        (Feed(source="site", schedule="0 * * * *"), "2025-01-04 12:00"),
        (Feed(source="site", schedule="0 23 * * *", timezone="America/Toronto"), "2025-01-05 16:00"),
        (Feed(source="site", schedule="0 23 * * *", max_age="30h"), "2025-01-05 05:00"),
        (Feed(git="repository"), "2025-01-11 00:00"),
        (Feed(git="repository", max_age="2w"), "2025-01-17 00:00"),
    ],
)
def test_when_a_run_is_overdue(feed, overdue):
    assert overdue_at(feed, FRIDAY) == datetime.fromisoformat(overdue)


def test_a_feed_that_stopped_alerts_once_with_no_job_and_again_after_a_recovery(
    declare, reported, ingest, posts, monkeypatch
):
    definitions = declare(DATED + HOOKED)
    ingest(day(5), [call(1)], "--feed", "night")
    # At the daemon's first start, the feed may be about to catch up.
    assert (reported(definitions), posts) == ({"freshness": False, "measured_configs": True}, [])
    assert [reported(definitions) for _ in range(2)] == [{}, {}]
    (message,) = posts
    assert f"No run has arrived since that of {day(5)}" in message
    ingest(day(0), [call(1)], "--feed", "night")
    assert (reported(definitions), len(posts)) == ({"freshness": True}, 1)
    monkeypatch.setattr("pipeline.outputs.health.now", lambda: now() + timedelta(2))
    assert (reported(definitions), len(posts)) == ({"freshness": False}, 2)


def test_a_run_that_is_dated_in_the_future_does_not_hide_a_feed_that_stopped(declare, reported, ingest):
    for back in (5, -9999):
        ingest(day(back), [call(1)], "--feed", "night")
    assert not reported(declare(DATED))["freshness"]


def test_a_new_feed_gets_time_for_its_first_run(declare, reported, posts, monkeypatch):
    definitions = declare(DATED + HOOKED)
    assert (reported(definitions), posts) == ({}, [])
    monkeypatch.setattr("assets.watch.now", lambda: now() + timedelta(2))
    # The daemon has been away for those two days, so the feed gets until the next look to catch up.
    assert (reported(definitions)["freshness"], posts) == (False, [])
    assert (reported(definitions), len(posts)) == ({}, 1)


def test_a_past_that_is_still_being_stored_is_not_announced(declare, reported, ingest, posts):
    definitions = declare(DATED + HOOKED)
    reported(definitions)
    for back in (9, 8):
        ingest(day(back), [call(1)], "--feed", "night")
        assert (reported(definitions)["freshness"], posts) == (False, [])
    reported(definitions)
    assert len(posts) == 1


def test_a_live_site_that_only_repeats_itself_has_stopped(declare, reported, ingest, posts):
    for back in (9, 0):
        ingest(day(back), [call(1)], "--feed", "night")
    assert reported(declare(DATED + HOOKED))["freshness"]
    assert not reported(declare(f'[feeds.night]\nsource = "site"{HOOKED}'))["freshness"]
    assert f"Every run since {day(9)} is a copy" in posts[0]


def test_a_feed_in_which_nothing_is_measured_any_more_alerts_once(declare, run_job, reported, ingest, posts):
    definitions = declare(DATED + HOOKED)
    ingest(day(2), [call(1)], "--feed", "night")
    for back in (1, 0):
        write(f"pages/{day(back)}", pages_of([call(1, "N/A"), call(2 + back, "N/A")]))
        assert failed_checks(run_job(definitions, day(back))) - {"new_incidents"} == {"measured_configs"}
    assert reported(definitions) == {"freshness": True, "measured_configs": False}
    (message,) = posts
    assert f"Nothing has been measured since the run of {day(2)}" in message


def test_a_feed_of_graphs_may_measure_nothing_and_stay_the_same(declare, run_job, posts):
    definitions = declare(DATED + HOOKED)
    for back in (1, 0):
        write(f"pages/{day(back)}", {"ttnn.mlir": graph(op())})
        assert (failed_checks(run_job(definitions, day(back))), posts) == (set(), [])
