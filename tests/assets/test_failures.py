"""The alert for a run that failed."""

import time
from datetime import timedelta

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from pipeline.core.errors import OptraceError
from pipeline.core.times import now
from pipeline.outputs.alerts import alert_on_failure
from pipeline.outputs.webhook import Webhook
from pipeline.store import open_store
from tests.assets.support import DATED, HOOK, HOOKED, RETRIES, day, tell_failure_sensor, unavailable
from tests.loopback import reply
from tests.made_up import call, markdown, pages_of, write


def test_a_failed_day_sends_one_message_that_names_the_cause(declare, run_job, site, instance, posts):
    definitions = declare(f'[feeds.night]\nsource = "{site.url}"{HOOKED}', RETRIES)
    site.faults["/book/"] = [unavailable] * 99
    for _ in range(2):
        tell_failure_sensor(definitions, instance, run_job(definitions, day(0), succeeds=False))
    (message,) = posts
    assert (f"failed for `{day(0)}`" in message, f"{site.url}: HTTP 503" in message) == (True, True)
    assert "max_retries" not in message


def test_a_run_from_the_page_of_assets_alerts_only_the_feed_that_failed(declare, instance, posts):
    definitions = declare(f'{DATED}{HOOKED}\n[feeds.night_2]\nsource = "elsewhere/{{date}}"{HOOKED}')
    write(f"pages/{day(1)}", pages_of([call(1)]))
    result = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=instance,
        partition_key=str(day(1)),
        asset_selection=[dg.AssetKey([feed, "pages"]) for feed in ("night", "night_2")],
        raise_on_error=False,
    )
    assert "optrace/feed" not in result.dagster_run.tags
    tell_failure_sensor(definitions, instance, result)
    (message,) = posts
    assert ("`night_2`" in message, f"elsewhere/{day(1)} does not exist" in message) == (True, True)


def test_an_unexpected_error_is_named_too(declare, run_job, instance, posts):
    definitions = declare(DATED + HOOKED)
    tell_failure_sensor(definitions, instance, run_job(definitions, day(1), False, resources={"store": "no store"}))
    assert "AttributeError: 'str' object" in posts[0]


@pytest.mark.parametrize(("days_down", "sent"), [(2, 1), (4, 0)])
def test_a_failure_waits_three_days_for_the_webhook(
    declare, run_job, tick, site, instance, posts, monkeypatch, days_down, sent
):
    definitions = declare(DATED + HOOKED)
    site.faults[HOOK] = [unavailable]
    tell_failure_sensor(definitions, instance, run_job(definitions, day(1), succeeds=False))
    assert posts == []
    monkeypatch.setattr("pipeline.outputs.webhook.now", lambda: now() + timedelta(days_down))
    for _ in range(2):
        tick(definitions, "night_health")
    assert (len(posts), Webhook(open_store(), "night").queued()) == (sent, [])


def test_a_message_that_is_refused_holds_up_no_other_and_a_202_is_a_delivery(declare, tick, site, posts):
    definitions = declare(DATED + HOOKED)
    site.faults[HOOK] = [lambda request, status=status: reply(request, status) for status in (400, 400, 202)]
    for subject in ("refused", "accepted"):
        with pytest.raises(OptraceError, match="HTTP 400"):
            alert_on_failure(open_store(), "night", subject, "No disk")
    tick(definitions, "night_health")
    assert ["refused" in message for message in posts] == [True]


def test_a_failed_day_of_a_backfill_has_no_alert_of_its_own(declare, run_job, instance, posts):
    definitions = declare(DATED + HOOKED)
    tell_failure_sensor(
        definitions, instance, run_job(definitions, day(1), False, tags={"dagster/backfill": "made-up"})
    )
    assert posts == []


def test_a_backfill_alerts_once_when_it_ends_and_not_for_an_absent_day(declare, tick, site, instance, posts):
    """Both feeds lack day 4. Only `night` has the others, and fails for days 3 and 2, and at first for day 1."""
    feeds = {"night": site.url, "night_2": f"{site.origin}/elsewhere/"}
    definitions = declare(
        "".join(f'[feeds.{feed}]\nsource = "{url}{{date}}/ttnn.add.md"{HOOKED}\n' for feed, url in feeds.items())
    )
    site.publish({f"{day(1)}/ttnn.add.md": markdown([call(1)])})
    site.faults = {f"/book/{day(back)}/ttnn.add.md": [lambda request: reply(request, 403)] for back in (3, 2, 1)}
    backfill = PartitionBackfill("made-up", BulkActionStatus.REQUESTED, False, {}, time.time())
    instance.add_backfill(backfill)
    for back in (4, 2, 3, 1, 1):
        definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=instance,
            partition_key=str(day(back)),
            asset_selection=[dg.AssetKey([feed, "pages"]) for feed in feeds],
            tags={"dagster/backfill": "made-up"},
            raise_on_error=False,
        )
    for feed in feeds:
        tick(definitions, f"{feed}_health")
    assert posts == []
    instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_FAILED).with_end_timestamp(time.time()))
    for feed in [*feeds] * 2:
        tick(definitions, f"{feed}_health")
    (message,) = posts
    assert f"`night` failed for `2 of 4 days of backfill made-up`.\n`{day(3)}: " in message
    assert "HTTP 403" in message


@pytest.mark.parametrize(("is_explained", "will_retry"), [(True, "false"), (False, "true")])
def test_dagsters_run_retries_do_not_repeat_a_final_failure(declare, is_explained, will_retry):
    settings = {"telemetry": {"enabled": False}, "run_retries": {"enabled": True, "max_retries": 2}}
    with dg.DagsterInstance.ephemeral(settings=settings) as instance:
        result = (
            declare(DATED)
            .resolve_job_def("night_job")
            .execute_in_process(
                instance=instance,
                partition_key=str(day(1)),
                raise_on_error=False,
                resources={} if is_explained else {"store": "no store"},
            )
        )
        assert instance.get_run_by_id(result.run_id).tags["dagster/will_retry"] == will_retry
