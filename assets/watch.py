"""The checks on a feed as a whole, and the sensor that runs them even when no job does."""

from datetime import datetime, timedelta
from functools import partial

import dagster as dg
import msgspec

from assets import metadata, tags, timetable
from assets.failures import alert_on_backfills, log_alert, retried
from assets.wiring import Wiring
from pipeline.core.times import is_far_ahead, now
from pipeline.outputs import feed_health
from pipeline.outputs.health import Finding
from pipeline.outputs.webhook import Webhook
from pipeline.query.snapshot import Row
from pipeline.store import Store

_SECONDS_BETWEEN_LOOKS = 300
# A longer gap between two looks means that the daemon was down.
_OUTAGE = timedelta(hours=1)


class _Cursor(msgspec.Struct):
    watched_since: datetime
    looked_at: datetime
    latest_run_at: datetime | None
    # Dagster is told a check's result only when it changes.
    reported: list[Finding]


def feed_checks(wiring: Wiring) -> list[dg.AssetChecksDefinition]:
    key, overdue_at = wiring.key("traces"), partial(timetable.overdue_at, wiring.feed)

    @dg.asset_check(asset=key, name=feed_health.FRESHNESS)
    def freshness(context: dg.AssetCheckExecutionContext, store: dg.ResourceParam[Store]) -> dg.AssetCheckResult:
        """The feed's runs are still arriving."""
        with retried(context, wiring.retries):
            finding = feed_health.check_freshness(_runs_of(store, wiring), wiring.feed, overdue_at)
        return dg.AssetCheckResult(**metadata.of_check(key, finding))

    @dg.asset_check(asset=key, name=feed_health.MEASURED)
    def measured(context: dg.AssetCheckExecutionContext, store: dg.ResourceParam[Store]) -> dg.AssetCheckResult:
        """Some config passes or fails in the feed's latest run, unless the feed has only graphs or profiles."""
        with retried(context, wiring.retries):
            finding = feed_health.check_measured(_runs_of(store, wiring))
        if not finding.passed and {tags.BACKFILL, tags.CATCH_UP}.isdisjoint(context.run.tags):
            log_alert(context.log, feed_health.alert_on_finding, store, wiring.name, finding)
        return dg.AssetCheckResult(**metadata.of_check(key, finding))

    return [freshness, measured]


def health_sensor(wiring: Wiring) -> dg.SensorDefinition:
    store, key, overdue_at = wiring.store, wiring.key("traces"), partial(timetable.overdue_at, wiring.feed)

    @wiring.sensor("health", _SECONDS_BETWEEN_LOOKS)
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Fails a check, and alerts once, when the feed stops arriving or nothing in it is measured.

        It also sends the alerts that are waiting for a webhook which was down, and that of a backfill which failed.
        """
        log_alert(context.log, Webhook(store, wiring.name).send_queued)
        runs = _runs_of(store, wiring)
        latest_run_at = runs[-1]["run_at"] if runs else None
        first_look = _Cursor(now(), now(), latest_run_at, [])
        last_look = msgspec.json.decode(context.cursor, type=_Cursor) if context.cursor else first_look
        if wiring.feed.webhook_env:
            # It reaches back further than the last look, during which a backfill may have ended unseen.
            since = max(last_look.watched_since, last_look.looked_at - timedelta(seconds=_SECONDS_BETWEEN_LOOKS))
            alert_on_backfills(context, wiring, since)
        findings = []
        if runs or now() > overdue_at(last_look.watched_since):
            findings = [feed_health.check_freshness(runs, wiring.feed, overdue_at), feed_health.check_measured(runs)]
        # The feed may be catching up if a run has just come or the daemon has just started, so an alert then waits.
        if context.cursor and latest_run_at == last_look.latest_run_at and now() - last_look.looked_at < _OUTAGE:
            for finding in findings:
                if not finding.passed:
                    log_alert(context.log, feed_health.alert_on_finding, store, wiring.name, finding)
        changed = [finding for finding in findings if finding not in last_look.reported]
        return dg.SensorResult(
            asset_events=[dg.AssetCheckEvaluation(**metadata.of_check(key, finding)) for finding in changed],
            cursor=msgspec.json.encode(_Cursor(last_look.watched_since, now(), latest_run_at, findings)).decode(),
        )

    return watch


def _runs_of(store: Store, wiring: Wiring) -> list[Row]:
    """A run with a mistyped year would hide that the feed has stopped."""
    return [run for run in feed_health.read_runs(store, wiring.name) if not is_far_ahead(run["run_at"])]
