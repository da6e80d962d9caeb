"""The sensors that launch a feed's job: for what it lacks, again after a failure, and for a deferred report.

After an outage Dagster's scheduler launches only the last tick that it missed, and it never repeats a failed run.
"""

from datetime import date, datetime
from typing import Any

import dagster as dg
import msgspec

from assets import tags
from assets.failures import RUN_WAITS, has_failed, is_retry_due, subject_of
from assets.watch import tick_on
from assets.wiring import Wiring
from pipeline.core.errors import OptraceError
from pipeline.core.times import now
from pipeline.operations.follow import Follower, today

_UNREACHABLE = "unreachable"
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]


class _Cursor(msgspec.Struct):
    first_day: date
    looked_at: datetime


def launch_sensor(wiring: Wiring, job: Any) -> dg.SensorDefinition:
    feed = wiring.feed
    suffix, seconds = ("catch_up", 30) if feed.source else ("new_commits" if feed.git else "new_runs", 300)

    @wiring.sensor(suffix, seconds, job=job)
    def launch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Starts the feed's job for what the store lacks, and again if it failed."""
        requests, cursor = (_missed_days if feed.source else _news)(context, wiring)
        return dg.SensorResult(requests, None if requests else "Nothing needs to be fetched now.", cursor)

    return launch


def _missed_days(context: dg.SensorEvaluationContext, wiring: Wiring) -> tuple[list[dg.RunRequest], str]:
    """The latest day goes first, so that its alert has all that broke during an outage. The others take turns."""
    instance, feed, tonight = context.instance, wiring.feed, today(wiring.feed)
    last_look = msgspec.json.decode(context.cursor, type=_Cursor) if context.cursor else _Cursor(tonight, now())
    cursor = msgspec.json.encode(_Cursor(last_look.first_day, now())).decode()
    if _is_schedule_stopped(instance, wiring) or _is_tonight_about_to_be_stored(instance, wiring):
        return [], cursor
    due, absent = {}, tags.absent(wiring.name)
    for day in reversed(Follower(wiring.store, wiring.name, feed).days_lacking(last_look.first_day)):
        # A tick since the last look is left until the next one, so that the scheduler has its turn first.
        if (tick := tick_on(feed, day)) and tick <= last_look.looked_at:
            attempts = _attempts_at(instance, wiring, day)
            if not attempts or (is_retry_due(attempts) and absent not in attempts[0].dagster_run.tags):
                due[day] = attempts
    # Days that fail for the first time share one alert.
    run_tags = {tags.CATCH_UP: wiring.name, tags.IN_TURN: wiring.name}
    run_tags[tags.SUBJECT] = f"missed days up to {max(due, default=tonight)}"
    if tonight in due:
        due, run_tags = {tonight: due[tonight]}, tags.URGENT
    return [_request(wiring, f"{day}/{len(own)}", own, run_tags, str(day)) for day, own in due.items()], cursor


def _news(context: dg.SensorEvaluationContext, wiring: Wiring) -> tuple[list[dg.RunRequest], str | None]:
    try:
        state = Follower(wiring.store, wiring.name, wiring.feed).state()
    except OptraceError as error:
        # A failed tick tells nobody. The job meets the same error, retries it, and alerts if it lasts.
        context.log.warning(str(error))
        state = _UNREACHABLE
    try:
        attempts = list(context.instance.get_run_records(dg.RunsFilter(job_name=wiring.job_name), len(RUN_WAITS)))
    except dg.DagsterInvariantViolationError:  # A tick can be evaluated without an instance, and so without a past.
        attempts = []
    is_new = state not in (None, context.cursor)
    if not is_new and not is_retry_due(attempts):
        return [], context.cursor
    commit = state if wiring.feed.git and state != _UNREACHABLE else None
    run_tags = {
        tags.IN_TURN: wiring.name,
        tags.SUBJECT: commit or f"{now():%Y-%m-%d %H:%M:%S}",
        **({tags.COMMIT: commit} if commit else {}),
        # The first job stores the whole past, so it must not take the place of another feed's night.
        **(tags.URGENT if context.cursor else {tags.CATCH_UP: wiring.name}),
    }
    return [_request(wiring, commit if is_new else None, attempts, run_tags)], state


def _request(
    wiring: Wiring, key: str | None, attempts: list[dg.RunRecord], run_tags: dict[str, str], day: str | None = None
) -> dg.RunRequest:
    """`attempts` are the earlier runs at this work, newest first."""
    if attempts and has_failed(last := attempts[0].dagster_run) and tags.BACKFILL not in last.tags:
        # Failures in a row share one alert.
        run_tags = run_tags | {tags.SUBJECT: subject_of(last)}
        # A job that was killed has announced nothing, so this one takes over what it stored.
        if stored := last.tags.get(tags.unannounced(wiring.name)):
            run_tags |= {tags.ARRIVAL: tags.arrival_of(last), tags.unannounced(wiring.name): stored}
    return dg.RunRequest(key, partition_key=day, tags=run_tags)


def _attempts_at(instance: dg.DagsterInstance, wiring: Wiring, day: date) -> list[dg.RunRecord]:
    """The runs that were to store the day, newest first. One that only draws its report, say, is not among them."""
    of_day = instance.get_run_records(dg.RunsFilter(tags={tags.PARTITION: str(day)}))
    owned = [record for record in of_day if wiring.owns(record.dagster_run)]
    traces = wiring.key("traces")
    return [record for record in owned if traces in (record.dagster_run.asset_selection or [traces])]


def _is_tonight_about_to_be_stored(instance: dg.DagsterInstance, wiring: Wiring) -> bool:
    """Whether a run of today is starting, or has its pages. One that is waiting for its source holds nothing up."""
    day = today(wiring.feed)
    runs = [attempt.dagster_run for attempt in _attempts_at(instance, wiring, day)]
    statuses = {run.status for run in runs if not run.is_finished and tags.BACKFILL not in run.tags}
    return any(status != dg.DagsterRunStatus.STARTED or wiring.store.fetched(wiring.name, day) for status in statuses)


def _is_schedule_stopped(instance: dg.DagsterInstance, wiring: Wiring) -> bool:
    states = instance.all_instigator_state() if instance.schedule_storage else []
    return any(state.name == wiring.schedule_name and not state.is_running for state in states)


def report_sensor(wiring: Wiring) -> dg.SensorDefinition:
    # It runs for the made-up nights too, since they can be backfilled.
    options = {"asset_selection": [wiring.key("report")], "default_status": dg.DefaultSensorStatus.RUNNING}

    @wiring.sensor("report_after_backfill", 15, **options)
    def report_after_backfill(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Draws the report when a backfill or a catch-up has ended, even if its last day failed."""
        instance = context.instance
        latest = instance.get_latest_materialization_event(wiring.key("report"))
        run = instance.get_run_by_id(latest.run_id) if latest else None
        if not (run and is_one_of_many(run)):
            return dg.SkipReason("The report is up to date.")
        tag = tags.BACKFILL if tags.BACKFILL in run.tags else tags.CATCH_UP
        backfill = instance.get_backfill(run.tags[tag]) if tag == tags.BACKFILL else None
        others = dg.RunsFilter(statuses=_UNFINISHED, tags={tag: run.tags[tag]})
        # Dagster launches the runs of a backfill in waves, and there may be none between two waves.
        if (backfill and backfill.status.name == "REQUESTED") or instance.get_runs_count(others):
            return dg.SkipReason("More days are being stored.")
        return dg.RunRequest(run_key=run.run_id, partition_key=run.tags[tags.PARTITION])

    return report_after_backfill


def is_one_of_many(run: dg.DagsterRun) -> bool:
    return tags.PARTITION in run.tags and (tags.BACKFILL in run.tags or tags.CATCH_UP in run.tags)
