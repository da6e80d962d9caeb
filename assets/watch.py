"""When a feed is overdue, the checks on it as a whole, and the sensor that runs them even when no job does."""

from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg
import msgspec

from assets import tags
from assets.failures import alert_on_backfills, log_alert, retried
from assets.wiring import Wiring
from pipeline.core.settings import Feed
from pipeline.core.text import for_markdown, shortened
from pipeline.core.times import as_utc, now, parse_duration
from pipeline.outputs import health
from pipeline.outputs.alerts import alert_on_finding
from pipeline.outputs.webhook import Webhook
from pipeline.store import Store

_SECONDS_BETWEEN_LOOKS = 300
# A longer gap between two looks means that the daemon was down.
_OUTAGE = timedelta(hours=1)
# Leaves time for the retries of a run that failed.
_GRACE = timedelta(hours=12)
_TICK_FORMAT = "%Y-%m-%d %H:%M%z"


class _Cursor(msgspec.Struct):
    watched_since: datetime
    looked_at: datetime
    latest_run_at: datetime | None
    # Dagster is told a check's result only when it changes.
    reported: list[health.Finding]


def feed_checks(wiring: Wiring) -> list[dg.AssetChecksDefinition]:
    key, deadline = wiring.key("traces"), partial(overdue_at, wiring.feed)

    @dg.asset_check(asset=key, name=health.FRESHNESS)
    def freshness(context: dg.AssetCheckExecutionContext, store: dg.ResourceParam[Store]) -> dg.AssetCheckResult:
        """The feed's runs are still arriving."""
        with retried(context, wiring.retries):
            finding = health.check_freshness(health.read_runs(store, wiring.name), wiring.feed, deadline)
        return dg.AssetCheckResult(**of_check(key, finding))

    @dg.asset_check(asset=key, name=health.MEASURED)
    def measured(context: dg.AssetCheckExecutionContext, store: dg.ResourceParam[Store]) -> dg.AssetCheckResult:
        """Some config passes or fails in the feed's latest run, unless the feed has only graphs or profiles."""
        with retried(context, wiring.retries):
            finding = health.check_measured(health.read_runs(store, wiring.name))
        if not finding.passed and {tags.BACKFILL, tags.CATCH_UP}.isdisjoint(context.run.tags):
            log_alert(context.log, alert_on_finding, store, wiring.name, finding)
        return dg.AssetCheckResult(**of_check(key, finding))

    return [freshness, measured]


def health_sensor(wiring: Wiring) -> dg.SensorDefinition:
    store, key, deadline = wiring.store, wiring.key("traces"), partial(overdue_at, wiring.feed)

    @wiring.sensor("health", _SECONDS_BETWEEN_LOOKS)
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Fails a check, and alerts once, when the feed stops arriving or nothing in it is measured.

        It also sends the alerts that are waiting for a webhook which was down, and that of a backfill which failed.
        """
        log_alert(context.log, Webhook(store, wiring.name).send_queued)
        runs = health.read_runs(store, wiring.name)
        latest_run_at = runs[-1]["run_at"] if runs else None
        first_look = _Cursor(now(), now(), latest_run_at, [])
        last_look = msgspec.json.decode(context.cursor, type=_Cursor) if context.cursor else first_look
        if wiring.feed.webhook_env:
            # It reaches back further than the last look, during which a backfill may have ended unseen.
            since = max(last_look.watched_since, last_look.looked_at - timedelta(seconds=_SECONDS_BETWEEN_LOOKS))
            alert_on_backfills(context, wiring, since)
        findings = []
        if runs or now() > deadline(last_look.watched_since):
            findings = [health.check_freshness(runs, wiring.feed, deadline), health.check_measured(runs)]
        # The feed may be catching up if a run has just come or the daemon has just started, so an alert then waits.
        if context.cursor and latest_run_at == last_look.latest_run_at and now() - last_look.looked_at < _OUTAGE:
            for finding in findings:
                if not finding.passed:
                    log_alert(context.log, alert_on_finding, store, wiring.name, finding)
        changed = [finding for finding in findings if finding not in last_look.reported]
        return dg.SensorResult(
            asset_events=[dg.AssetCheckEvaluation(**of_check(key, finding)) for finding in changed],
            cursor=msgspec.json.encode(_Cursor(last_look.watched_since, now(), latest_run_at, findings)).decode(),
        )

    return watch


def of_check(asset: dg.AssetKey, finding: health.Finding) -> dict[str, Any]:
    """The fields of a step's `AssetCheckResult`, and of a sensor's `AssetCheckEvaluation`."""
    return {
        "asset_key": asset,
        "check_name": finding.check,
        "passed": finding.passed,
        "severity": dg.AssetCheckSeverity.WARN,
        "description": for_markdown(shortened(finding.detail, 1000)) or None,
        "metadata": {"count": dg.MetadataValue.int(finding.count)},
    }


def tick_on(feed: Feed, day: date) -> datetime | None:
    """When the schedule first fires on that day of the feed's time zone. The time is in UTC."""
    tick = _first_tick_from(feed, day)
    return as_utc(tick) if tick.date() == day else None


def overdue_at(feed: Feed, run_at: datetime) -> datetime:
    """When the feed has stopped arriving, if no run follows the one at `run_at`."""
    max_age = parse_duration(feed.max_age) if feed.max_age else None
    if not feed.source:
        return run_at + (max_age or health.QUIET_FOR)
    if max_age:
        # A day's run is stored at midnight, however late in the day its schedule fetches it.
        return max(run_at, tick_on(feed, run_at.date()) or run_at) + max_age
    return as_utc(_first_tick_from(feed, run_at.date() + timedelta(1))) + _GRACE


def _first_tick_from(feed: Feed, day: date) -> datetime:
    """Partitions are Dagster's public way to list the ticks of a cron schedule."""
    midnight = datetime.combine(day, time(), ZoneInfo(feed.timezone))
    ticks = dg.TimeWindowPartitionsDefinition(
        start=midnight, cron_schedule=feed.schedule, timezone=feed.timezone, fmt=_TICK_FORMAT, end_offset=1
    )
    return datetime.strptime(ticks.get_partition_keys(current_time=midnight)[0], _TICK_FORMAT)
