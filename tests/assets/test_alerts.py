from datetime import datetime, time, timedelta

import pytest

from pipeline.core.times import now
from pipeline.outputs.alerts import alert_on_failure, alert_on_news
from pipeline.store import open_store
from tests.assets.support import DATED, HOOK, HOOKED, day, only, unavailable
from tests.loopback import reply
from tests.made_up import Trace, call, pages_of, write
from tests.made_up_ci import kernel, profile

FEED = DATED + HOOKED
GIT = '[feeds.night]\ngit = "repository"' + HOOKED
# For a night that only sets the scene.
UNTOLD = only("pages", "traces")


@pytest.fixture
def night(declare, run_job, site, monkeypatch):
    monkeypatch.setenv("NIGHT_HOOK", site.origin + HOOK)
    definitions = declare(FEED)

    def run_night(back, traces, **options):
        write(f"pages/{day(back)}", pages_of(traces))
        return run_job(definitions, day(back), **options)

    return run_night


def test_one_message_has_a_paragraph_an_incident_and_page_text_is_inert(night, site):
    note = {"note": "<!channel> `@here` x"}
    night(1, [call(1, op="ttnn.exp"), call(2, op="ttnn.exp"), Trace(attributes=note)], **UNTOLD)
    for _ in range(2):
        night(0, [call(1, 0.5, "ttnn.exp"), call(2, 0.5, "ttnn.exp"), Trace(attributes=note, pcc=0.25)])
    (message,) = site.posts
    opening, exp, add, _ = message.split("\n\n")
    assert "2 new incidents of 3 configs" in opening
    assert all(text in exp for text in ("ttnn.exp: 2 configs regressed", "Why:"))
    assert all(text in add for text in ("0.2500", "&lt;!channel&gt; '@here'"))


def test_only_news_is_announced(night, ingest, optrace, site):
    def store(back, *pccs):
        traces = [call(1, pcc, op) for op, pcc in zip(("ttnn.add", "ttnn.exp", "ttnn.log"), pccs, strict=True)]
        ingest(day(back), traces, "--feed", "night")

    for back, pcc in ((9, 1), (2, 0.5), (1, 0.6)):
        store(back, pcc, 1, 1)
    optrace("mark", "ttnn.exp", "--reason", "Known")
    store(0, 0.5, 0.5, 1)
    assert len(site.posts) == 1
    store(0, 0.5, 0.5, 0.5)
    assert [op for op in ("ttnn.add", "ttnn.exp", "ttnn.log") if op in site.posts[1]] == ["ttnn.log"]


def test_a_failure_is_told_even_when_the_store_cannot_record_it(night, site, tmp_path):
    (tmp_path / "file").touch()
    assert "could not be recorded" in alert_on_failure(open_store(tmp_path / "file" / "store"), "night", "x", "No disk")
    assert len(site.posts) == 1


def test_a_backfill_and_a_late_night_are_silent(night, site):
    night(2, [call(1), call(2)], **UNTOLD)
    night(0, [call(1, 0.5)], tags={"dagster/backfill": "made-up"})
    night(1, [call(2, 0.5)])
    assert site.posts == []


def play(steps, declare, store):
    """A step stores the day so many days back, or with `!` alerts for it."""
    for step in steps.split():
        back = int(step[0])
        declare(FEED if "!" in step else DATED)
        if "!" in step:
            alert_on_news(open_store(), "night", datetime.combine(day(back), time()))
        else:
            store(back)


@pytest.mark.parametrize("steps", ["1 0 1! 0! 1!", "0 0! 1 1! 0!", "1 1! 0 1! 0!"])
def test_two_days_that_overlap_announce_a_break_once(declare, once, ingest, posts, steps):
    """ttnn.exp fails only on the earlier day."""

    def store(back):
        ingest(day(back), [call(1, 0.5), call(1, 0.5 if back else 1, "ttnn.exp")], "--feed", "night")

    once(lambda: ingest(day(2), [call(1), call(1, op="ttnn.exp")], "--feed", "night"))
    play(steps, declare, store)
    (message,) = posts
    assert ("ttnn.add" in message, "ttnn.exp" in message) == (True, steps.startswith("1 1!"))


@pytest.mark.parametrize("steps", ["1 0 1! 0! 1!", "0 0! 1 1! 0!"])
def test_two_days_that_overlap_announce_a_slowdown_once(declare, once, ingest, posts, steps):
    """Matmul stays slow, Softmax is slow only on the earlier day, and Concat slows twice."""

    def store(back):
        times = {1: (2000, 2000, 2000), 0: (2000, 1000, 4000)}.get(back, (1000, 1000, 1000))
        page = profile(*map(kernel, ("Matmul", "Softmax", "Concat"), times))
        ingest(day(back), {"ops.csv": page}, "--feed", "night", "--model", "toy")

    once(lambda: [store(back) for back in range(6, 1, -1)])
    play(steps, declare, store)
    assert [sum(op in message for message in posts) for op in ("Matmul", "Softmax", "Concat")] == [1, 0, 1]


def test_a_run_that_is_dated_in_the_future_does_not_silence_the_feed(declare, ingest, posts):
    declare(FEED)
    for back, pcc in ((1, 1), (-9999, 1), (0, 0.5)):
        ingest(day(back), [call(1, pcc)], "--feed", "night")
    assert len(posts) == 1


def test_a_webhook_that_is_down_loses_no_data_and_gets_the_message_later(night, site, sql, instance, monkeypatch):
    monkeypatch.setattr("pipeline.sources.http._BACKOFF", lambda _: 0)
    night(1, [call(1)], **UNTOLD)
    site.faults[HOOK] = [lambda request: reply(request, 503)] * 4
    log = str(instance.all_logs(night(0, [call(1, 0.5)]).run_id))
    assert ("The alert was not sent" in log, "made-up-secret" in log) == (True, False)
    assert (site.posts, sql("select count(*) from regressions")) == ([], [(1,)])
    night(0, [call(1, 0.5)])
    assert len(site.posts) == 1


def test_the_daemon_sends_what_a_webhook_missed_once_and_no_history(declare, ingest, tick, site, posts, monkeypatch):
    def store(back, add, exp):
        ingest(day(back), [call(1, add), call(1, exp, "ttnn.exp")], "--feed", "night")

    store(3, 1, 1)
    definitions = declare(FEED)
    site.faults[HOOK] = [unavailable] * 2
    store(1, 0.5, 1)
    # The break moves to a day that is silent, and the latest day has a break from before the feed had a webhook.
    declare(DATED)
    store(2, 0.5, 1)
    store(0, 0.5, 0.5)
    tick(definitions, "night_health")
    assert posts == []
    monkeypatch.setattr("pipeline.outputs.webhook.now", lambda: now() + timedelta(hours=1))
    for _ in range(2):
        tick(definitions, "night_health")
    (message,) = posts
    assert ("ttnn.add" in message, "ttnn.exp" in message, "is late" in message) == (True, False, True)


def test_with_no_daemon_the_next_ingest_sends_what_a_webhook_missed(declare, ingest, site, posts):
    declare(FEED)
    site.faults[HOOK] = [unavailable]
    for back, pcc, sent in ((2, 1, 0), (1, 0.5, 0), (0, 0.5, 1)):
        ingest(day(back), [call(1, pcc)], "--feed", "night")
        assert len(posts) == sent


@pytest.fixture
def announced(monkeypatch):
    """The time of the run that each call of `alert_on_news` names."""
    calls = []
    for module in ("assets.feed", "pipeline.outputs.alerts"):
        monkeypatch.setattr(f"{module}.alert_on_news", lambda store, feed, run_at: calls.append(run_at.hour) or "")
    return calls


def arrivals():
    tokens = [open_store().manifest("night", run.run_at).arrival for run in open_store().runs("night")]
    assert all(tokens)
    return [tokens.index(token) for token in tokens]


@pytest.mark.parametrize("by_dagster", [False, True])
def test_the_runs_that_arrive_together_are_announced_once(declare, run_job, optrace, repository, announced, by_dagster):
    definitions = declare(GIT)
    for hours in ([0, 1], [2, 3, 4], []):
        for hour in hours:
            repository.commit(f"{day(1)}T0{hour}:00:00Z", pages_of([call(hour + 1)]))
        run_job(definitions, **only("pages")) if by_dagster else optrace("backfill", "--feed", "night")
    assert (announced, arrivals()) == ([1, 4], [0, 0, 2, 2, 2])


def test_what_a_job_stored_before_it_died_is_announced_by_the_next(
    declare, run_job, tick, repository, announced, monkeypatch
):
    definitions = declare(GIT)
    repository.commit(f"{day(1)}T01:00:00Z", pages_of([call(1)]))
    with monkeypatch.context() as dying:
        dying.setattr("assets.feed.check_outcomes", lambda *_: 1 / 0)
        run_job(definitions, succeeds=False)
    repository.commit(f"{day(1)}T02:00:00Z", pages_of([call(2)]))
    (request,) = tick(definitions, "night_new_commits").run_requests
    run_job(definitions, tags=request.tags, **only("pages"))
    assert (announced, arrivals()) == ([2], [0, 0])


def test_the_alert_and_dagster_link_to_the_run_in_the_published_report(declare, run_job, site, ingest, monkeypatch):
    monkeypatch.setenv("NIGHT_HOOK", site.origin + HOOK)
    definitions = declare('report_url = "https://reports.example.invalid/{feed}.html"\n' + FEED)
    ingest(day(1), [call(1)], "--feed", "night")
    write(f"pages/{day(0)}", pages_of([call(1, 0.5)]))
    result = run_job(definitions, day(0), with_report=True)
    link = f"https://reports.example.invalid/night.html#feed=night&run={day(0)}"
    made = [event.materialization.metadata for event in result.get_asset_materialization_events()]
    assert [one["report"].value for one in made if "report" in one] == [link, link]
    assert f"<{link.replace('&', '&amp;')}|" in site.posts[0]
