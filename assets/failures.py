"""What follows a failure: the step is repeated minutes later, the run hours or days later, and the webhook is told why.

A backfill has one alert, at its end, in place of one for each day.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import dagster as dg

from assets import tags
from assets.wiring import Wiring
from pipeline.core.errors import OptraceError, SourceError, StoreError
from pipeline.core.text import counted
from pipeline.outputs.alerts import alert_on_failure

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext

# The delay doubles with each retry: 1, 2 and 4 minutes. Dagster's own backoff would make that 1, 3 and 7.
STEP_RETRIES = dg.RetryPolicy(max_retries=3, delay=60)
# How long to wait after the first failed run in a row, the second, and so on. The last wait repeats.
RUN_WAITS = [timedelta(minutes=minutes) for minutes in (0, 15, 60, 4 * 60, 12 * 60, 24 * 60)]


@contextmanager
def retried(context: StepContext, policy: dg.RetryPolicy | None) -> Iterator[bool]:
    """Repeats the step after an error that may pass, and otherwise fails it. Yields whether this attempt is the last.

    The policy is not given to Dagster, which would also repeat a step that it has just interrupted for hanging,
    and would put "Exceeded max_retries" in place of the cause.
    """
    is_last = policy is None or context.retry_number >= policy.max_retries
    try:
        yield is_last
    except OptraceError as error:
        if policy and isinstance(error, SourceError | StoreError) and not is_last:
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


def log_alert(log: logging.Logger, send: Callable[..., str], *arguments: object) -> None:
    """A webhook that is down costs a warning, and never fails a step."""
    try:
        if outcome := send(*arguments):
            log.info(outcome)
    except OptraceError as error:
        log.warning(str(error))


def subject_of(run: dg.DagsterRun) -> str:
    named = (run.tags.get(tag) for tag in (tags.SUBJECT, tags.PARTITION, tags.COMMIT))
    return next(filter(None, named), run.root_run_id or run.run_id)


def failure_sensor(wirings: Sequence[Wiring]) -> dg.SensorDefinition:
    @dg.run_failure_sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=10)
    def failed_jobs(context: dg.RunFailureSensorContext) -> None:
        """Tells a feed's webhook that its job has failed, and why. A backfill has one alert, at its end."""
        run = context.dagster_run
        if tags.BACKFILL in run.tags or run.tags.get(tags.WILL_RETRY) == "true":
            return
        for wiring in wirings:
            if wiring.owns(run) and (cause := _cause_for(wiring, context.instance, run)):
                log_alert(context.log, alert_on_failure, wiring.store, wiring.name, subject_of(run), cause)

    return failed_jobs


def _cause_for(wiring: Wiring, instance: dg.DagsterInstance, run: dg.DagsterRun) -> str | None:
    """A run may be of several feeds, and only those whose step failed are told."""

    def events(kind: dg.DagsterEventType) -> list[dg.DagsterEvent]:
        return [entry.get_dagster_event() for entry in instance.all_logs(run.run_id, kind)]

    # Dagster cancels a run that takes too long, and only that event says so.
    cancelled = events(dg.DagsterEventType.RUN_CANCELING)
    failed_steps = events(dg.DagsterEventType.STEP_FAILURE)
    if cancelled or not failed_steps:
        cause = next((event.message for event in cancelled or events(dg.DagsterEventType.RUN_FAILURE)), None)
        return cause or "It gave no cause."
    return next((cause_of_step(event) for event in failed_steps if wiring.owns_step(event.step_key or "")), None)


def cause_of_step(event: dg.DagsterEvent) -> str:
    failure = event.step_failure_data
    explained = failure.user_failure_data and failure.user_failure_data.description
    # Dagster wraps an unexpected error in one of its own, which names only the step.
    error = failure.error and (failure.error.cause or failure.error)
    return explained or (error.message.strip() if error else "It gave no cause.")


def alert_on_backfills(context: dg.SensorEvaluationContext, wiring: Wiring, ended_after: datetime) -> None:
    instance, since = context.instance, ended_after.replace(tzinfo=UTC).timestamp()
    for backfill in instance.get_backfills(limit=100):
        # Whoever cancels a backfill has seen its page.
        if backfill.status.name in ("COMPLETED_FAILED", "FAILED") and (backfill.backfill_end_timestamp or 0) > since:
            runs = instance.get_runs(dg.RunsFilter(tags={tags.BACKFILL: backfill.backfill_id}), ascending=True)
            # The last attempt at each day.
            days = {subject_of(run): run for run in runs if wiring.owns(run)}
            failed = [run for run in days.values() if run.is_failure and tags.absent(wiring.name) not in run.tags]
            if causes := [f"{subject_of(run)}: {why}" for run in failed if (why := _cause_for(wiring, instance, run))]:
                subject = f"{len(causes):,} of {counted(len(days), 'day')} of backfill {backfill.backfill_id}"
                log_alert(context.log, alert_on_failure, wiring.store, wiring.name, subject, min(causes))
