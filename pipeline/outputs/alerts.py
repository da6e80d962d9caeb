"""What a feed's webhook is told of a run's news and of a failed job. It is told after the data is safe."""

from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256

from pipeline.core.escaping import for_slack, shortened
from pipeline.core.times import is_far_ahead, now
from pipeline.outputs.triage import slack
from pipeline.outputs.triage.gather import Triage, triage_of
from pipeline.outputs.webhook import NO_WEBHOOK, queue_and_send, send_queued
from pipeline.query import ask
from pipeline.query.slowdowns import slowdowns_between
from pipeline.query.snapshot import Snapshot
from pipeline.store import Store
from pipeline.store.alert_log import AlertLog
from pipeline.store.layout import time_key

# An older run is history being filled in, not news.
NEWS_FOR = timedelta(days=3)
_NO_NEWS = "No alert: the run has no news."
# A time within 5% of its baseline is back to normal.
_STILL_SLOW = 1.05
_FAILING = "select config_id from stored.results where feed = {} and run_at = {} and verdict = 'fail'"
_TIMES = "select variant_id, kernel_ns from stored.timings where feed = {} and run_at = {} and kernel_ns > 0"


def alert_on_news(store: Store, feed: str, run_at: datetime, only_latest: bool = True) -> str:
    """Returns what happened, for a log. Raises `OptraceError` if the message could not be delivered.

    A replaced run is announced again only for a break or a slowdown that has not been announced.
    """
    if not store.settings.feed(feed).webhook_env:
        return NO_WEBHOOK
    # A run with a mistyped year must not silence the feed.
    times = [run.run_at for run in store.runs(feed) if run.run_at <= run_at or not is_far_ahead(run.run_at)]
    if now() - run_at > NEWS_FOR or (only_latest and run_at not in times[-2:]):
        return "No alert: the run is not the feed's latest, or is more than three days old."
    triage = ask(store, lambda snapshot: triage_of(snapshot, feed, run_at), feed)
    # Each subject of the message, by the name under which it is recorded.
    subjects, key = {subject: subject for subject in slack.subjects_of(triage)}, time_key(run_at)
    if subjects and only_latest and run_at != times[-1]:
        # When two runs are stored at nearly the same time, a break in both is news only in the earlier one. So that
        # one announces what still holds. It does so under the later run's key, so that they never both announce it.
        untold = subjects.keys() - AlertLog(store.storage, feed).announced_or_queued(key)
        lasting = ask(store, lambda snapshot: _lasting(snapshot, triage, times[-1]), feed)
        subjects, key = {name: subject for name, subject in lasting.items() if subject in untold}, time_key(times[-1])
    if not subjects:
        # With no daemon, nothing else would send what an earlier run has left waiting.
        earlier = send_queued(store, feed)
        return f"The run has no news, but an earlier alert was waiting. {earlier}" if earlier else _NO_NEWS

    def compose(names: list[str]) -> str:
        return slack.message(triage, [subjects[name] for name in names])

    return queue_and_send(store, feed, key, list(subjects), compose, run_at + NEWS_FOR)


def _lasting(snapshot: Snapshot, triage: Triage, later: datetime) -> dict[str, str]:
    """What fails in the later run, and the slowdowns that last until then, by the names that it would give them."""
    feed = triage.feed
    lasting = {row["config_id"]: row["config_id"] for row in snapshot.rows(_FAILING, feed, later)}
    if triage.slowdowns:
        times = {row["variant_id"]: row["kernel_ns"] for row in snapshot.rows(_TIMES, feed, later)}
        slower_again = {one.variant_id for one in slowdowns_between(snapshot, feed, triage.run["run_at"], later)}
        for slowdown in triage.slowdowns:
            if times.get(slowdown.variant_id, 0) > _STILL_SLOW * slowdown.baseline_ns:
                # A further step is the later run's own news, and needs that name itself.
                named = slowdown if slowdown.variant_id in slower_again else replace(slowdown, run_at=later)
                lasting[named.key] = slowdown.key
    return lasting


def alert_on_failure(store: Store, feed: str, partition: str, cause: str) -> str:
    text = f"*optrace*: the job of feed `{feed}` failed for `{for_slack(partition)}`."
    text += f"\n`{for_slack(shortened(cause, 600))}`"
    key = f"failed-{sha256(partition.encode()).hexdigest()[:16]}"
    return queue_and_send(store, feed, key, [partition], lambda _: text, now() + NEWS_FOR)
