"""A feed's job, its four assets and what they show. A feed with a `source` has daily partitions and a schedule."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any

import dagster as dg

from assets import tags
from assets.failures import log_alert, retried
from assets.sensors import is_one_of_many, launch_sensor, report_sensor
from assets.watch import feed_checks, health_sensor, of_check
from assets.wiring import Result, Wiring
from pipeline.core.errors import OptraceError
from pipeline.core.page import FetchRecord
from pipeline.core.schema import TABLES, Column, columns, sql_type
from pipeline.operations.follow import Follower, Outcome, check_outcomes, run_time
from pipeline.operations.ingest import Stored
from pipeline.outputs import health
from pipeline.outputs.alerts import alert_on_news
from pipeline.outputs.diff import Diff
from pipeline.outputs.document import markdown_lines, render
from pipeline.outputs.report import render_report
from pipeline.outputs.triage import page_of, triage_of
from pipeline.query import ask
from pipeline.query.snapshot import Row, Snapshot
from pipeline.sources import Notice, SourceNotFoundError
from pipeline.store import Store
from pipeline.store.records import Manifest

_PREVIEW_ROWS = 10


def feed_definitions(wiring: Wiring) -> dg.Definitions:
    assets, is_daily = _assets(wiring), bool(wiring.feed.source)
    selection: dg.AssetSelection = dg.AssetSelection.groups(f"feed_{wiring.identifier}")
    if is_daily:
        # Freshness is about the present, and a partition may be any day. The feed's health sensor checks it.
        selection -= dg.AssetSelection.checks(dg.AssetCheckKey(wiring.key("traces"), health.FRESHNESS))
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
        default_status=dg.DefaultScheduleStatus[wiring.status],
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

    @wiring.asset("pages", None, "git" if feed.git else "github" if feed.github else "python", days)
    def pages(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """The pages, kept in raw/ before their source overwrites them. A repository's runs are stored as they come."""
        try:
            with retried(context, wiring.retries) as is_last:
                if days:
                    return _of_pages(_keep_day(context, follower(context, store), name, is_last))
                _backfill(context, follower(context, store), wiring, is_last)
                kept = _latest(store, name).pages
        except dg.Failure:
            _announce(context, store, name)
            raise
        _announce(context, store, name)
        return _of_pages(kept)

    @wiring.asset("traces", "pages", "parquet", days)
    def traces(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """Every row, typed, as Parquet partitioned by op and date."""
        with retried(context, wiring.retries):
            if days:
                _log(context, stored := follower(context, store).store_day(_day(context)))
            run = stored.manifest if days else _latest(store, name)
            return ask(store, lambda snapshot: _of_traces(snapshot, wiring, run.run_at), name)

    @wiring.asset("history", "traces", "duckdb", days)
    def history(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """What is new in the run, what regressed and what was fixed."""
        run_at = run_time(feed, _day(context)) if days else None
        with retried(context, wiring.retries):
            result = ask(store, lambda snapshot: _of_history(snapshot, wiring, run_at), name)
        if run_at and tags.BACKFILL not in context.run.tags:
            log_alert(context.log, alert_on_news, store, name, run_at)
        return result

    @wiring.asset("report", "history", "html", days)
    def report(context: dg.AssetExecutionContext, store: dg.ResourceParam[Store]) -> Result:
        """The feed's report as of its latest run: one HTML file, in the store."""
        if is_one_of_many(context.run):
            # Not skipped, since Dagster's backfills assume that a run which succeeds has materialized its partitions.
            return dg.MaterializeResult(metadata={"deferred": "Drawn once, when the other days have been stored too."})
        with retried(context, wiring.retries):
            path, size = store.put_report(name, lambda: render_report(store, name))
        link = _link(store, name, run_time(feed, _day(context)) if days else None)
        return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(path), "bytes": size, **link})

    return [pages, traces, history, report]


def _keep_day(context: dg.AssetExecutionContext, follower: Follower, name: str, is_last: bool) -> Sequence[FetchRecord]:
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


def _of_pages(pages: Sequence[FetchRecord]) -> Result:
    rows = [
        {"page": page.name, "page_bytes": page.size, "sha256": page.sha256, "reason": page.problem} for page in pages
    ]
    rows.sort(key=lambda row: (not row["reason"], -int(row["page_bytes"] or 0)))
    return dg.MaterializeResult(metadata=_table(len(pages), columns("page page_bytes sha256 reason"), rows))


def _of_traces(snapshot: Snapshot, wiring: Wiring, run_at: datetime) -> Result:
    (run,) = snapshot.rows("from runs where feed = {} and run_at = {}", wiring.name, run_at)
    with snapshot.narrowed_to([run_at]):
        preview = snapshot.rows(
            "select op, config_id, [t.shape for t in inputs] as shapes, pcc, verdict, page, line from traces limit {}",
            _PREVIEW_ROWS,
        )
    counts = {name: run[name] for name in ("pages", "configs", "rejects", "missing_pages")}
    shown = _table(run["traces"], TABLES["traces"], preview) | counts | {"run_at": run_at.isoformat()}
    return _result(wiring.key("traces"), shown, health.check_traces(snapshot, wiring.name, run_at))


def _of_history(snapshot: Snapshot, wiring: Wiring, run_at: datetime | None) -> Result:
    """Of the latest run, unless one is named."""
    triage = triage_of(snapshot, wiring.name, run_at)
    found = triage.findings
    comparison = Diff(snapshot, found.run_before, found.run) if found.run_before else None
    shown = columns("op config_id signature test target verdict_before verdict_after pcc_before pcc_after")
    flips = [*comparison.that("regressed"), *comparison.that("fixed")] if comparison else []
    counts = {change: comparison.counts[change] if comparison else 0 for change in ("regressed", "fixed", "lost")}
    rows = [{column.name: row[column.name] for column in shown} for row in flips]
    page = {"triage": dg.MetadataValue.md(render(page_of(triage), "markdown"))}
    page |= _link(snapshot.store, wiring.name, found.run["run_at"])
    table = _table(len(flips), shown, rows)
    return _result(wiring.key("history"), table | counts | page, health.check_history(found, comparison))


def _link(store: Store, name: str, run_at: datetime | None) -> dict[str, Any]:
    link = store.settings.report_link(name, run_at)
    return {"report": dg.MetadataValue.url(link)} if link else {}


def _result(asset: dg.AssetKey, metadata: dict[str, Any], findings: Iterable[health.Finding]) -> Result:
    checks = [dg.AssetCheckResult(**of_check(asset, finding)) for finding in findings]
    return dg.MaterializeResult(asset_key=asset, metadata=metadata, check_results=checks)


def _table(count: int, schema: Sequence[Column], rows: Sequence[Row]) -> dict[str, Any]:
    described = [dg.TableColumn(column.name, sql_type(column.type), column.description) for column in schema]
    preview = (
        markdown_lines(list(rows[0]), [list(row.values()) for row in rows[:_PREVIEW_ROWS]]) if rows else ["No rows."]
    )
    return {
        "dagster/row_count": count,
        "dagster/column_schema": dg.TableSchema(described),
        "preview": dg.MetadataValue.md("\n".join(preview)),
    }
