"""Trying again: a step within its run, minutes later, and a failed run, hours or days later."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import takewhile

import dagster as dg

from assets import tags
from pipeline.core.errors import OptraceError, SourceError, StoreError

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
