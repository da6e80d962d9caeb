"""One alert for a backfill that has ended with failed days, in place of one for each day."""

from collections.abc import Sequence
from datetime import UTC, datetime

import dagster as dg

from assets import tags
from assets.failures import causes_of, subject_of
from assets.stages import log_alert
from assets.wiring import Wiring
from pipeline.core.phrases import counted
from pipeline.outputs.alerts import alert_on_failure
from pipeline.store import Store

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
