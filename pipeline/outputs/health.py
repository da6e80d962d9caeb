"""Whether a run looks as a night should, and whether its feed is still alive. Dagster shows these as asset checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from pipeline.core.settings import Feed
from pipeline.core.text import counted, first_few
from pipeline.core.times import is_far_ahead, now, parse_duration, show_time
from pipeline.outputs.diff import Diff
from pipeline.outputs.findings import Findings
from pipeline.outputs.wording import describe_gaps, name_of, noun_of
from pipeline.query import ask
from pipeline.query.runs import runs_of_feed
from pipeline.query.snapshot import Row, Snapshot
from pipeline.store import Store

RUN_CHECKS = {
    "traces": {
        "rejected_rows": "Every row of every page was read.",
        "missing_pages": "Every page was fetched, and no op of the run before is absent.",
    },
    "history": {
        "row_count": "The run has between half and twice the rows of the run before.",
        "source_changes": "The run is no copy of the run before.",
        "new_regressions": "No config or test that passed fails in this run, unless it is marked.",
        "new_incidents": "The run has no news and no new gap, and so passes `optrace triage --fail-on-new`.",
    },
}
FRESHNESS = "freshness"
MEASURED = "measured_configs"
# How long a source whose rhythm is unknown may stay as it is. A weekly one passes.
QUIET_FOR = timedelta(days=8)
# A feed is one of graphs or profiles once this many runs in a row have had no page of verdicts.
_RUNS_WITHOUT_VERDICTS = 7
_ROW_COUNT_FACTOR = 2
_REJECTED = "select page, reason, rejects from pages where feed = {} and run_at = {} and rejects > 0"
_MISSING = """
    with failed as (select op, page, reason from pages where feed = {0} and run_at = {1} and status = 'missing')
    select page || ': ' || reason as what from failed
    union all
    select op || ': not in the source' from coverage anti join failed using (op)
    where feed = {0} and run_at = {1} and page_missing"""


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    count: int
    detail: str = ""


def check_traces(snapshot: Snapshot, feed: str, run_at: datetime) -> Iterator[Finding]:
    rejected, missing = snapshot.rows(_REJECTED, feed, run_at), snapshot.rows(_MISSING, feed, run_at)
    count, reasons = sum(page["rejects"] for page in rejected), [f"{one['page']}, {one['reason']}" for one in rejected]
    yield Finding("rejected_rows", not count, count, "; ".join(reasons[:5]))
    yield Finding("missing_pages", not missing, len(missing), "; ".join(row["what"] for row in missing[:5]))


def check_history(found: Findings, diff: Diff | None) -> Iterator[Finding]:
    news = [f"{one['incident_id']} ({name_of(one)}, {counted(one['subjects'], noun_of(one))})" for one in found.news]
    news += describe_gaps(found.new_gaps)
    yield Finding("new_incidents", not news, len(news), first_few(news))
    if diff is None:
        for check in ("row_count", "source_changes", "new_regressions"):
            yield Finding(check, True, 0, "There is no earlier run.")
        return
    # Against each of three runs, so that the day after one with more jobs than usual passes.
    *earlier, after = (run["traces"] + run["tests"] for run in found.runs[: found.run["run_number"]][-4:])
    is_near = any(before / _ROW_COUNT_FACTOR <= after <= before * _ROW_COUNT_FACTOR for before in earlier)
    yield Finding("row_count", is_near, after, f"{after:,} rows, after {earlier[-1]:,}.")
    is_copy = found.run["is_copy"]
    yield Finding("source_changes", not is_copy, int(is_copy), "The rows are those of the run before." * is_copy)
    marked = sum(row["is_marked"] for row in diff.that("regressed"))
    unmarked, note = diff.counts["regressed"] - marked, [f"Marks cover {counted(marked, 'regression')}."] * bool(marked)
    yield Finding("new_regressions", not unmarked, unmarked, " ".join([diff.headline, *note, *diff.warnings]))


def read_runs(store: Store, feed: str, up_to: datetime = datetime.min) -> list[Row]:
    """Later ones than `up_to` are left out if their year is mistyped, which would hide that the feed has stopped."""
    runs = ask(store, lambda snapshot: runs_of_feed(snapshot, feed), feed) if feed in store.feeds() else []
    return [run for run in runs if run["run_at"] <= up_to or not is_far_ahead(run["run_at"])]


def check_freshness(runs: list[Row], feed: Feed, overdue_at: Callable[[datetime], datetime]) -> Finding:
    """`overdue_at` gives the time by which a run must have been followed by another."""
    if not runs:
        return Finding(FRESHNESS, False, 0, "No run has arrived.")
    latest = runs[-1]["run_at"]
    if now() > overdue_at(latest):
        return Finding(FRESHNESS, False, len(runs), f"No run has arrived since that of {show_time(latest)}.")
    # A site that is no longer updated still gives a run every day: a copy of its last.
    if feed.source and not feed.is_dated:
        fresh = (run for run in runs if not run["is_copy"] and (run["has_verdicts"] or not run["unchanged"]))
        changed = max(run["run_at"] for run in fresh)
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
