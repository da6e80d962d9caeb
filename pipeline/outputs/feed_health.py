"""Whether a feed is still alive: its runs arrive, and something in them is measured."""

from collections.abc import Callable
from datetime import datetime, timedelta

from pipeline.core.settings import Feed
from pipeline.core.times import now, parse_duration, show_time
from pipeline.outputs.health import Finding
from pipeline.outputs.webhook import Webhook
from pipeline.query import ask
from pipeline.query.runs import runs_of_feed
from pipeline.query.snapshot import Row
from pipeline.store import Store

FRESHNESS = "freshness"
MEASURED = "measured_configs"
# How long a source whose rhythm is unknown may stay as it is. A weekly one passes.
QUIET_FOR = timedelta(days=8)
# A feed is one of graphs or profiles once this many runs in a row have had no page of verdicts.
_RUNS_WITHOUT_VERDICTS = 7


def read_runs(store: Store, feed: str) -> list[Row]:
    return ask(store, lambda snapshot: runs_of_feed(snapshot, feed), feed) if feed in store.feeds() else []


def check_freshness(runs: list[Row], feed: Feed, overdue_at: Callable[[datetime], datetime]) -> Finding:
    """`overdue_at` gives the time by which a run must have been followed by another."""
    if not runs:
        return Finding(FRESHNESS, False, 0, "No run has arrived.")
    latest = runs[-1]["run_at"]
    if now() > overdue_at(latest):
        return Finding(FRESHNESS, False, len(runs), f"No run has arrived since that of {show_time(latest)}.")
    # A site that is no longer updated still gives a run every day: a copy of its last.
    if feed.source and not feed.is_dated:
        changed = next(
            run["run_at"]
            for run in reversed(runs)
            if not run["is_copy"] and (run["has_verdicts"] or not run["unchanged"])
        )
        if latest - changed > (parse_duration(feed.max_age) if feed.max_age else QUIET_FOR):
            return Finding(FRESHNESS, False, len(runs), f"Every run since {show_time(changed)} is a copy of that one.")
    return Finding(FRESHNESS, True, len(runs), f"The latest run is that of {show_time(latest)}.")


def check_measured(runs: list[Row]) -> Finding:
    has_verdicts = any(run["has_verdicts"] for run in runs[-_RUNS_WITHOUT_VERDICTS:])

    def measured(run: Row) -> int:
        return 0 if run["is_blank"] else run["decided"] + run["mixed"] if has_verdicts else run["pages"]

    if not runs or measured(runs[-1]):
        return Finding(MEASURED, True, runs[-1]["measured_configs"] if runs else 0)
    last = next(filter(measured, reversed(runs)), None)
    since = f"since the run of {show_time(last['run_at'])}" if last else "in any run"
    return Finding(MEASURED, False, 0, f"Nothing has been measured {since}.")


def alert_on_finding(store: Store, feed: str, finding: Finding) -> str:
    """A finding's text names the last good run, so it is announced once, and again only after a recovery.

    It does not wait for a webhook that is down, since the next look finds it again if it is still true.
    """
    text = f"*optrace*: feed `{feed}` fails its check `{finding.check}`. {finding.detail}"
    return Webhook(store, feed).send(finding.check, [finding.detail], lambda _: text, until=None)
