"""Which days are fetched after an outage, and when their report is drawn."""

import time
from datetime import timedelta
from types import SimpleNamespace

import dagster as dg
import pytest

from pipeline.core.times import now
from tests.assets.support import DATED, HOOKED, day, only, tell_failure_sensor, unavailable
from tests.loopback import book
from tests.made_up import call, markdown, pages_of, write

NO_HISTORY = only("pages", "traces")
MIDNIGHT = '\nschedule = "0 0 * * *"'


@pytest.fixture
def missed(tick):
    """The requests of the next tick, by how many days ago their day was."""

    def requests(definitions):
        backs = {str(day(back)): back for back in range(999)}
        return {backs[one.partition_key]: one for one in tick(definitions, "night_catch_up").run_requests}

    return requests


@pytest.fixture
def stored(ingest):
    def store_days(*backs):
        for back in backs:
            ingest(day(back), [call(1)], "--feed", "night")

    return store_days


def test_a_first_start_fetches_no_past_and_a_long_outage_a_month(declare, missed, stored):
    definitions = declare(DATED + MIDNIGHT)
    assert list(missed(definitions)) == [0]
    stored(200, 0)
    assert list(missed(definitions)) == list(range(1, 31))


def test_what_broke_early_in_an_outage_is_announced_once(declare, run_job, missed, stored, posts, sql):
    definitions = declare(DATED + MIDNIGHT + HOOKED)
    stored(5)
    for back in (4, 0):
        write(f"pages/{day(back)}", pages_of([call(1, 0.5)]))
    for expected in ([0], [1, 2, 3, 4]):
        requests = missed(definitions)
        assert list(requests) == expected
        run_job(definitions, day(expected[-1]), tags=requests[expected[-1]].tags)
    assert sql("select run_at::date from incidents") == [(day(4),)]
    assert ["1 new incident" in message for message in posts] == [True]


def test_missed_days_wait_for_tonights_run_unless_its_source_keeps_it_waiting(
    declare, run_job, missed, stored, instance
):
    definitions = declare(DATED + MIDNIGHT)
    stored(2)
    tonight = instance.add_run(dg.DagsterRun("night_job", tags={"dagster/partition": str(day(0))}))
    assert list(missed(definitions)) == []
    instance.report_dagster_event(dg.DagsterEvent(dg.DagsterEventType.RUN_START.value, "night_job"), tonight.run_id)
    assert list(missed(definitions)) == [1]
    write(f"pages/{day(0)}", pages_of([call(1)]))
    run_job(definitions, day(0), **only("pages"))
    assert list(missed(definitions)) == []


def test_a_day_is_still_missed_after_a_run_that_only_kept_its_pages(declare, run_job, missed, stored):
    definitions = declare(DATED + MIDNIGHT)
    stored(2, 0)
    write(f"pages/{day(1)}", pages_of([call(1)]))
    run_job(definitions, day(1), **only("pages"))
    assert list(missed(definitions)) == [1]


def test_only_scheduled_days_are_missed(declare, missed, stored):
    stored(10)
    assert list(missed(declare(f'{DATED}\nschedule = "0 0 * * {day(2).isoweekday() % 7}"'))) == [2, 9]


def test_a_tick_since_the_last_look_is_left_to_the_scheduler(declare, missed, stored, monkeypatch):
    definitions = declare(DATED + MIDNIGHT)
    stored(2)
    with monkeypatch.context() as yesterday:
        yesterday.setattr("assets.sensors.now", lambda: now() - timedelta(1))
        missed(definitions)
    assert [list(missed(definitions)) for _ in range(2)] == [[1], [0]]


def test_a_dropped_day_does_not_come_back(declare, missed, stored, optrace):
    stored(8, 6, 4, 2, 0)
    optrace("drop", "--feed", "night", "--before", day(5), "--yes")
    optrace("drop", "--feed", "night", "--run", day(2), "--yes")
    assert list(missed(declare(DATED + MIDNIGHT))) == [1, 3]


def test_a_404_is_final_and_a_503_is_tried_again_later(
    declare, run_job, missed, stored, site, instance, posts, sql, monkeypatch
):
    definitions = declare(f'[feeds.night]\nsource = "{site.url}{{date}}/ttnn.add.md"{MIDNIGHT}{HOOKED}')
    stored(3, 0)
    site.publish({f"{day(1)}/ttnn.add.md": markdown([call(1)])})
    site.faults[f"/book/{day(1)}/ttnn.add.md"] = [unavailable] * 2
    for expected in ([1, 2], [1], []):
        requests = missed(definitions)
        assert list(requests) == expected
        for back, request in requests.items():
            tell_failure_sensor(definitions, instance, run_job(definitions, day(back), False, tags=request.tags))
    assert len(posts) == 1
    monkeypatch.setattr("assets.failures.time", SimpleNamespace(time=lambda: time.time() + 16 * 60))
    run_job(definitions, day(1), tags=missed(definitions)[1].tags, **NO_HISTORY)
    assert (missed(definitions), sql("select count(*) from runs")) == ({}, [(3,)])


def test_a_live_sites_night_is_stored_late_from_the_pages_that_were_kept(
    declare, run_job, missed, stored, site, sql, monkeypatch
):
    definitions = declare(f'[feeds.night]\nsource = "{site.url}"{MIDNIGHT}')
    stored(3)
    site.publish(book([call(1), call(2)]))
    with monkeypatch.context() as yesterday:
        yesterday.setattr("pipeline.operations.follow.today", lambda feed: day(1))
        yesterday.setattr("pipeline.operations.follow.store_run", lambda *_: 1 / 0)
        run_job(definitions, day(1), succeeds=False)
    site.publish(book([call(9)]))
    run_job(definitions, day(0), **NO_HISTORY)
    assert list(missed(definitions)) == [1]
    run_job(definitions, day(1), **NO_HISTORY)
    assert sql("select date, traces from runs order by date") == [(day(3), 1), (day(1), 2), (day(0), 1)]


@pytest.mark.parametrize("tag", ["dagster/backfill", "optrace/catch_up"])
def test_many_days_draw_the_report_once_even_if_the_last_fails(declare, run_job, tick, instance, store, tag):
    definitions, tags = declare(DATED), {tag: "made-up"}
    last = instance.create_run_for_job(definitions.resolve_job_def("night_job"), tags=tags)
    for back in (3, 2):
        write(f"pages/{day(back)}", pages_of([call(back)]))
        run_job(definitions, day(back), tags=tags, **only("pages", "traces", "report"))
        assert not tick(definitions, "night_report_after_backfill").run_requests
    instance.report_run_failed(last)
    assert not (store / "reports").exists()
    (request,) = tick(definitions, "night_report_after_backfill").run_requests
    run_job(definitions, request.partition_key, **only("report"), tags=request.tags)
    assert str(day(2)) in (store / "reports/night.html").read_text()
    assert not tick(definitions, "night_report_after_backfill").run_requests
