"""The sensor that fetches the days which a scheduled feed has missed.

After an outage Dagster's scheduler launches only the last tick that it missed, and it never repeats a failed run.
"""

from datetime import date, datetime
from typing import Any

import dagster as dg
import msgspec

from assets import tags, timetable
from assets.failures import subject_of
from assets.retries import is_retry_due
from assets.wiring import Wiring
from pipeline.core.times import now
from pipeline.operations import nightly
from pipeline.store import Store

_SECONDS_BETWEEN_LOOKS = 30


class _Cursor(msgspec.Struct):
    first_day: date
    looked_at: datetime


def catch_up_sensor(store: Store, wiring: Wiring, job: Any) -> dg.SensorDefinition:
    @wiring.sensor("catch_up", _SECONDS_BETWEEN_LOOKS, job=job)
    def catch_up(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Fetches the recent days that the schedule missed, or whose run failed."""
        first_look = _Cursor(nightly.today(wiring.feed), now())
        last_look = msgspec.json.decode(context.cursor, type=_Cursor) if context.cursor else first_look
        cursor = msgspec.json.encode(_Cursor(last_look.first_day, now())).decode()
        if _is_schedule_stopped(context.instance, wiring):
            return dg.SensorResult(skip_reason="The feed's schedule is stopped.", cursor=cursor)
        if _is_tonight_about_to_be_stored(context.instance, store, wiring):
            return dg.SensorResult(skip_reason="Tonight's run goes first.", cursor=cursor)
        requests = _requests(context.instance, wiring, _missed_days(store, wiring, last_look))
        return dg.SensorResult(requests, None if requests else "No day needs to be fetched now.", cursor)

    return catch_up


def _missed_days(store: Store, wiring: Wiring, last_look: _Cursor) -> list[date]:
    """A tick since the last look is left until the next one, so that the scheduler has its turn first."""
    lacking = nightly.days_lacking(store, wiring.name, wiring.feed, last_look.first_day)
    return [day for day in lacking if (tick := timetable.tick_on(wiring.feed, day)) and tick <= last_look.looked_at]


def _requests(instance: dg.DagsterInstance, wiring: Wiring, days: list[date]) -> list[dg.RunRequest]:
    """The latest day goes first, and the others follow one at a time.

    Only a feed's latest run alerts, so this is the order in which all that broke during an outage is announced.
    """
    attempts = {day: _attempts_at(instance, wiring, day) for day in days}
    due = sorted((day for day in days if _is_due(wiring, attempts[day])), reverse=True)
    if (today := nightly.today(wiring.feed)) in due:
        return [_request(today, attempts[today], tags.URGENT)]
    run_tags = {tags.CATCH_UP: wiring.name, tags.IN_TURN: wiring.name}
    # Days that fail for the first time share one alert.
    return [_request(day, attempts[day], run_tags | {tags.SUBJECT: f"missed days up to {due[0]}"}) for day in due]


def _attempts_at(instance: dg.DagsterInstance, wiring: Wiring, day: date) -> list[dg.RunRecord]:
    """The runs that were to store the day, newest first. One that only draws its report, say, is not among them."""
    of_day = instance.get_run_records(dg.RunsFilter(tags={tags.PARTITION: str(day)}))
    owned = [record for record in of_day if wiring.owns(record.dagster_run)]
    traces = wiring.key("traces")
    return [record for record in owned if traces in (record.dagster_run.asset_selection or [traces])]


def _is_due(wiring: Wiring, attempts: list[dg.RunRecord]) -> bool:
    return not attempts or (tags.absent(wiring.name) not in attempts[0].dagster_run.tags and is_retry_due(attempts))


def _request(day: date, attempts: list[dg.RunRecord], run_tags: dict[str, str]) -> dg.RunRequest:
    # A failure that has been announced keeps its subject, and so is not announced again.
    if attempts and tags.BACKFILL not in attempts[0].dagster_run.tags:
        run_tags = run_tags | {tags.SUBJECT: subject_of(attempts[0].dagster_run)}
    return dg.RunRequest(f"{day}/{len(attempts)}", partition_key=str(day), tags=run_tags)


def _is_tonight_about_to_be_stored(instance: dg.DagsterInstance, store: Store, wiring: Wiring) -> bool:
    """Whether a run of today is starting, or has its pages. One that is waiting for its source holds nothing up."""
    today = nightly.today(wiring.feed)
    runs = [attempt.dagster_run for attempt in _attempts_at(instance, wiring, today)]
    statuses = {run.status for run in runs if not run.is_finished and tags.BACKFILL not in run.tags}
    return any(status != dg.DagsterRunStatus.STARTED or store.fetched(wiring.name, today) for status in statuses)


def _is_schedule_stopped(instance: dg.DagsterInstance, wiring: Wiring) -> bool:
    states = instance.all_instigator_state() if instance.schedule_storage else []
    return any(state.name == wiring.schedule_name and not state.is_running for state in states)
