"""A feed that is fetched on a schedule: one partition a day."""

from datetime import date

import dagster as dg

from assets import metadata, tags
from assets.catch_up import catch_up_sensor
from assets.reports import report_asset, report_sensor
from assets.retries import is_last_attempt, retried
from assets.stages import history_result, log_alert, traces_result
from assets.wiring import Result, Wiring
from pipeline.operations import nightly
from pipeline.outputs.alerts import alert_on_news
from pipeline.outputs.feed_health import FRESHNESS
from pipeline.sources import SourceNotFoundError
from pipeline.store import Store


def daily_definitions(store: Store, wiring: Wiring) -> dg.Definitions:
    # Freshness is about the present, and this job may be storing any day. The feed's health sensor checks it.
    job = wiring.job(without_checks=[FRESHNESS])

    @dg.schedule(
        name=wiring.schedule_name,
        job=job,
        cron_schedule=wiring.feed.schedule,
        execution_timezone=wiring.feed.timezone,
        default_status=dg.DefaultScheduleStatus["RUNNING" if wiring.starts_by_itself else "STOPPED"],
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(partition_key=context.scheduled_execution_time.date().isoformat(), tags=tags.URGENT)

    sensors = [catch_up_sensor(store, wiring, job), report_sensor(wiring)]
    return dg.Definitions(assets=_assets(wiring), jobs=[job], schedules=[schedule], sensors=sensors)


def _assets(wiring: Wiring) -> list[dg.AssetsDefinition]:
    name, feed = wiring.name, wiring.feed
    # Without the offset, today would have no partition until tomorrow.
    days = dg.DailyPartitionsDefinition(start_date=feed.start.isoformat(), timezone=feed.timezone, end_offset=1)

    @wiring.asset("pages", None, "python", partitions_def=days)
    def pages(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """The night's pages, kept in raw/ before the source overwrites them."""
        with retried(context, wiring.retries):
            try:
                kept = nightly.keep_pages(store, name, feed, _day(context), is_last_attempt(context, wiring.retries))
            except SourceNotFoundError:
                context.instance.add_run_tags(context.run.run_id, {tags.absent(name): "true"})
                raise
        return dg.MaterializeResult(metadata=metadata.of_pages(kept))

    @wiring.asset("traces", "pages", "parquet", partitions_def=days)
    def traces(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """Every row, typed, as Parquet partitioned by op and date."""
        with retried(context, wiring.retries):
            stored = nightly.store_kept_pages(store, name, feed, _day(context))
            for warning in stored.warnings:
                context.log.warning(warning)
            return traces_result(store, wiring, stored.manifest.run_at)

    @wiring.asset("history", "traces", "duckdb", partitions_def=days)
    def history(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """What is new in this run, what regressed and what was fixed."""
        run_at = nightly.run_time(feed, _day(context))
        with retried(context, wiring.retries):
            result = history_result(store, wiring, run_at)
        if tags.BACKFILL not in context.run.tags:
            log_alert(context.log, alert_on_news, store, name, run_at)
        return result

    return [pages, traces, history, report_asset(wiring, days)]


def _day(context: dg.AssetExecutionContext) -> date:
    return date.fromisoformat(context.partition_key)
