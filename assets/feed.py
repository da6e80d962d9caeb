"""A feed's four assets and its job. A feed with a `source` has a partition for each day, and a schedule."""

from datetime import date, datetime
from typing import Any

import dagster as dg

from assets import metadata, tags
from assets.failures import is_last_attempt, log_alert, retried
from assets.sensors import is_one_of_many, launch_sensor, report_sensor
from assets.watch import feed_checks, health_sensor
from assets.wiring import Result, Wiring
from pipeline.core.errors import OptraceError
from pipeline.core.page import Page
from pipeline.operations.follow import Follower, Outcome, check_outcomes
from pipeline.operations.ingest import Stored
from pipeline.outputs.alerts import alert_on_news
from pipeline.outputs.feed_health import FRESHNESS
from pipeline.outputs.report import store_report
from pipeline.query import ask
from pipeline.sources import Notice, SourceNotFoundError, dated
from pipeline.store import Store
from pipeline.store.records import Manifest


def feed_definitions(wiring: Wiring) -> dg.Definitions:
    assets, is_daily = _assets(wiring), bool(wiring.feed.source)
    selection: dg.AssetSelection = dg.AssetSelection.groups(f"feed_{wiring.identifier}")
    if is_daily:
        # Freshness is about the present, and a partition may be any day. The feed's health sensor checks it.
        selection -= dg.AssetSelection.checks(dg.AssetCheckKey(wiring.key("traces"), FRESHNESS))
    description = f"Stores feed {wiring.name}, compares it with its past, and reports."
    job = dg.define_asset_job(wiring.job_name, selection, description=description, run_tags={tags.FEED: wiring.name})
    sensors = [launch_sensor(wiring, job), health_sensor(wiring), *([report_sensor(wiring)] if is_daily else [])]
    schedules = [_schedule(wiring, job)] if is_daily else []
    return dg.Definitions(assets, schedules, sensors, [job], asset_checks=feed_checks(wiring))


def _schedule(wiring: Wiring, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=wiring.schedule_name,
        job=job,
        cron_schedule=wiring.feed.schedule,
        execution_timezone=wiring.feed.timezone,
        default_status=dg.DefaultScheduleStatus["RUNNING" if wiring.starts_by_itself else "STOPPED"],
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(partition_key=context.scheduled_execution_time.date().isoformat(), tags=tags.URGENT)

    return schedule


def _assets(wiring: Wiring) -> list[dg.AssetsDefinition]:
    name, feed, days = wiring.name, wiring.feed, None
    if feed.source:
        # Without the offset, today would have no partition until tomorrow.
        days = dg.DailyPartitionsDefinition(start_date=feed.start.isoformat(), timezone=feed.timezone, end_offset=1)

    def follower(context: dg.AssetExecutionContext, store: Store) -> Follower:
        return Follower(store, name, feed, tags.arrival_of(context.run))

    @wiring.asset("pages", None, "git" if feed.git else "github" if feed.github else "python", partitions_def=days)
    def pages(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """The pages, kept in raw/ before their source overwrites them. A repository's runs are stored as they come."""
        is_last = is_last_attempt(context, wiring.retries)
        try:
            with retried(context, wiring.retries):
                if days:
                    return metadata.of_pages(_keep_day(context, follower(context, store), name, is_last))
                _backfill(context, follower(context, store), wiring, is_last)
                kept = _latest(store, name).pages
        except dg.Failure:
            _announce(context, store, name)
            raise
        _announce(context, store, name)
        return metadata.of_pages(kept)

    @wiring.asset("traces", "pages", "parquet", partitions_def=days)
    def traces(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """Every row, typed, as Parquet partitioned by op and date."""
        with retried(context, wiring.retries):
            if days:
                _log(context, stored := follower(context, store).store_day(_day(context)))
            run = stored.manifest if days else _latest(store, name)
            return ask(store, lambda snapshot: metadata.of_traces(snapshot, wiring, run.run_at), name)

    @wiring.asset("history", "traces", "duckdb", partitions_def=days)
    def history(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """What is new in the run, what regressed and what was fixed."""
        run_at = dated.run_time(feed, _day(context)) if days else None
        with retried(context, wiring.retries):
            result = ask(store, lambda snapshot: metadata.of_history(snapshot, wiring, run_at), name)
        if run_at and tags.BACKFILL not in context.run.tags:
            log_alert(context.log, alert_on_news, store, name, run_at)
        return result

    @wiring.asset("report", "history", "html", partitions_def=days)
    def report(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """The feed's report as of its latest run: one HTML file, in the store."""
        if is_one_of_many(context.run):
            # Not skipped, since Dagster's backfills assume that a run which succeeds has materialized its partitions.
            return dg.MaterializeResult(metadata={"deferred": "Drawn once, when the other days have been stored too."})
        with retried(context, wiring.retries):
            path, size = store_report(store, name)
        link = metadata.of_report(
            store.settings.report_link(name, dated.run_time(feed, _day(context)) if days else None)
        )
        return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(path), "bytes": size, **link})

    return [pages, traces, history, report]


def _keep_day(context: dg.AssetExecutionContext, follower: Follower, name: str, is_last: bool) -> list[Page]:
    try:
        return follower.keep_day(_day(context), is_last)
    except SourceNotFoundError:
        context.instance.add_run_tags(context.run.run_id, {tags.absent(name): "true"})
        raise


def _backfill(context: dg.AssetExecutionContext, follower: Follower, wiring: Wiring, is_last: bool) -> None:
    outcomes = []
    for outcome in follower.backfill(follower.resume_time() if wiring.feed.github else None):
        _log(context, outcome)
        outcomes.append(outcome)
        if isinstance(outcome, Stored):
            # A tag outlives this attempt and this process.
            latest = max(outcome.manifest.run_at, _unannounced(context, wiring.name) or datetime.min)
            context.instance.add_run_tags(context.run.run_id, {tags.unannounced(wiring.name): latest.isoformat()})
    check_outcomes(outcomes, is_last)


def _unannounced(context: dg.AssetExecutionContext, name: str) -> datetime | None:
    run = context.instance.get_run_by_id(context.run.run_id)
    latest = run.tags.get(tags.unannounced(name)) if run else None
    return datetime.fromisoformat(latest) if latest else None


def _announce(context: dg.AssetExecutionContext, store: Store, name: str) -> None:
    """A repository's runs, even if the step then failed: the next job will not find them new."""
    if run_at := _unannounced(context, name):
        log_alert(context.log, alert_on_news, store, name, run_at)
        context.instance.add_run_tags(context.run.run_id, {tags.unannounced(name): ""})


def _log(context: dg.AssetExecutionContext, outcome: Outcome) -> None:
    for warning in [outcome.text] if isinstance(outcome, Notice) else outcome.warnings:
        context.log.warning(warning)


def _latest(store: Store, name: str) -> Manifest:
    if manifest := store.manifest(name):
        return manifest
    raise OptraceError(f"No run of feed '{name}' has a page that can be read.")


def _day(context: dg.AssetExecutionContext) -> date:
    return date.fromisoformat(context.partition_key)
