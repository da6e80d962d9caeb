"""The tags on Dagster's runs that optrace sets or reads. `dagster.yaml` limits runs by some of them."""

import dagster as dg

FEED = "optrace/feed"
COMMIT = "optrace/commit"
# On a run that fills in a feed's past. Its value is the feed.
CATCH_UP = "optrace/catch_up"
# Runs with the same value, which is their feed, go one at a time.
IN_TURN = "optrace/in_turn"
# What an alert says that the job failed for. Runs with the same subject share one alert.
SUBJECT = "optrace/subject"
# On a job that goes on with the work of one that was killed.
ARRIVAL = "optrace/arrival"

BACKFILL = "dagster/backfill"
MAX_RETRIES = "dagster/max_retries"
PARTITION = "dagster/partition"
WILL_RETRY = "dagster/will_retry"

# Tonight's run goes to the front of the queue.
URGENT = {"dagster/priority": "1"}


def absent(feed: str) -> str:
    """On a run that found a past day absent from the feed's source. One run of a backfill may be of several feeds."""
    return f"optrace/absent.{feed}"


def unannounced(feed: str) -> str:
    """On the job of a repository: the time of the latest run that it has stored, until that is announced."""
    return f"optrace/unannounced.{feed}"


def arrival_of(run: dg.DagsterRun) -> str:
    """What the runs that one job stores have in common, however often the job is repeated."""
    return run.tags.get(ARRIVAL) or run.root_run_id or run.run_id
