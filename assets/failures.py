"""What follows a failure: the step is repeated minutes later, the run hours or days later, and the webhook is told why.

A backfill has one alert, at its end, in place of one for each day.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import dagster as dg

from assets import tags
from assets.stages import log_alert
from assets.wiring import Wiring
from pipeline.core.errors import OptraceError, SourceError, StoreError
from pipeline.core.phrases import counted
from pipeline.outputs.alerts import alert_on_failure
from pipeline.store import Store

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext

# The delay doubles with each retry: 1, 2 and 4 minutes. Dagster's own backoff would make that 1, 3 and 7.
STEP_RETRIES = dg.RetryPolicy(max_retries=3, delay=60)
# How long to wait after the first failed run in a row, the second, and so on. The last wait repeats.
RUN_WAITS = [timedelta(minutes=minutes) for minutes in (0, 15, 60, 4 * 60, 12 * 60, 24 * 60)]


def is_last_attempt(context: StepContext, policy: dg.RetryPolicy | None) -> bool:
    return policy is None or context.retry_number >= policy.max_retries


@contextmanager
def retried(context: StepContext, policy: dg.RetryPolicy | None) -> Iterator[None]:
    """Repeats the step after an error that may pass, and otherwise fails it with the error's message.

    The policy is not given to Dagster, which would also repeat a step that it has just interrupted for hanging,
    and would put "Exceeded max_retries" in place of the cause.
    """
    try:
        yield
    except OptraceError as error:
        if policy and isinstance(error, SourceError | StoreError) and not is_last_attempt(context, policy):
            wait = (policy.delay or 0) * 2**context.retry_number
            raise dg.RetryRequested(policy.max_retries, wait) from error
        # Dagster's `run_retries` would repeat the whole run at once, with the same result.
        context.instance.add_run_tags(context.run.run_id, {tags.MAX_RETRIES: "0"})
        raise dg.Failure(str(error), allow_retries=False) from None


def has_failed(run: dg.DagsterRun) -> bool:
    """Whether it failed, and Dagster is not about to repeat it."""
    return run.status == dg.DagsterRunStatus.FAILURE and run.tags.get(tags.WILL_RETRY) != "true"


def is_retry_due(attempts: Sequence[dg.RunRecord]) -> bool:
    """`attempts` are the runs at one piece of work, newest first. A run that somebody cancelled is left alone."""
    if not attempts or not has_failed(attempts[0].dagster_run):
        return False
    failures = list(takewhile(lambda attempt: attempt.dagster_run.is_failure, attempts[: len(RUN_WAITS)]))
    return time.time() >= (attempts[0].end_time or 0) + RUN_WAITS[len(failures) - 1].total_seconds()


_SECONDS_BETWEEN_LOOKS = 10


def subject_of(run: dg.DagsterRun) -> str:
    named = (run.tags.get(tag) for tag in (tags.SUBJECT, tags.PARTITION, tags.COMMIT))
    return next(filter(None, named), run.root_run_id or run.run_id)


def failure_sensor(store: Store, wirings: Sequence[Wiring]) -> dg.SensorDefinition:
    @dg.run_failure_sensor(
        default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=_SECONDS_BETWEEN_LOOKS
    )
    def failed_jobs(context: dg.RunFailureSensorContext) -> None:
        """Tells a feed's webhook that its job has failed, and why. A backfill has one alert, at its end."""
        run = context.dagster_run
        if tags.BACKFILL in run.tags or run.tags.get(tags.WILL_RETRY) == "true":
            return
        for feed, cause in causes_of(context.instance, run, wirings).items():
            log_alert(context.log, alert_on_failure, store, feed, subject_of(run), cause)

    return failed_jobs


def causes_of(instance: dg.DagsterInstance, run: dg.DagsterRun, wirings: Sequence[Wiring]) -> dict[str, str]:
    """By feed. A run may be of several feeds, and only those whose step failed are told."""

    def events(kind: dg.DagsterEventType) -> list[dg.DagsterEvent]:
        return [entry.get_dagster_event() for entry in instance.all_logs(run.run_id, kind)]

    wirings = [wiring for wiring in wirings if wiring.owns(run)]
    # Dagster cancels a run that takes too long, and only that event says so.
    cancelled = events(dg.DagsterEventType.RUN_CANCELING)
    failed_steps = events(dg.DagsterEventType.STEP_FAILURE)
    if cancelled or not failed_steps:
        cause = next((event.message for event in cancelled or events(dg.DagsterEventType.RUN_FAILURE)), None)
        return {wiring.name: cause or "It gave no cause." for wiring in wirings}
    causes: dict[str, str] = {}
    for event in failed_steps:
        # A step's name starts with its feed's. Of the feeds `chip` and `chip_2`, the longer name is the better match.
        matches = [wiring for wiring in wirings if (event.step_key or "").startswith(f"{wiring.identifier}_")]
        if matches:
            causes.setdefault(max(matches, key=lambda wiring: len(wiring.identifier)).name, cause_of_step(event))
    return causes


def cause_of_step(event: dg.DagsterEvent) -> str:
    failure = event.step_failure_data
    explained = failure.user_failure_data and failure.user_failure_data.description
    # Dagster wraps an unexpected error in one of its own, which names only the step.
    error = failure.error and (failure.error.cause or failure.error)
    return explained or (error.message.strip() if error else "It gave no cause.")


_LATEST_BACKFILLS = 100
# Whoever cancels a backfill has seen its page.
_FAILED = ("COMPLETED_FAILED", "FAILED")


def alert_on_backfills(
    context: dg.SensorEvaluationContext, store: Store, wiring: Wiring, wirings: Sequence[Wiring], ended_after: datetime
) -> None:
    since = ended_after.replace(tzinfo=UTC).timestamp()
    for backfill in context.instance.get_backfills(limit=_LATEST_BACKFILLS):
        if backfill.status.name in _FAILED and (backfill.backfill_end_timestamp or 0) > since:
            runs = _last_runs(context.instance, wiring, backfill.backfill_id)
            failed = [run for run in runs if run.is_failure and tags.absent(wiring.name) not in run.tags]
            causes = [(run, causes_of(context.instance, run, wirings).get(wiring.name)) for run in failed]
            if days := [f"{subject_of(run)}: {cause}" for run, cause in causes if cause]:
                subject = f"{len(days):,} of {counted(len(runs), 'day')} of backfill {backfill.backfill_id}"
                log_alert(context.log, alert_on_failure, store, wiring.name, subject, days[0])


def _last_runs(instance: dg.DagsterInstance, wiring: Wiring, backfill_id: str) -> list[dg.DagsterRun]:
    """The last attempt at each of the feed's days, the earliest day first."""
    runs = instance.get_runs(dg.RunsFilter(tags={tags.BACKFILL: backfill_id}), ascending=True)
    by_day = {subject_of(run): run for run in runs if wiring.owns(run)}
    return [by_day[day] for day in sorted(by_day)]
