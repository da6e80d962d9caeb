"""Whether a run looks as a night should. Dagster shows these as asset checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from pipeline.core.text import counted, first_few
from pipeline.outputs.diff import Diff
from pipeline.outputs.findings import Findings
from pipeline.outputs.wording import describe_gaps, name_of, noun_of
from pipeline.query.snapshot import Snapshot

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
_ROW_COUNT_FACTOR = 2


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    count: int
    detail: str = ""


def check_traces(snapshot: Snapshot, feed: str, run_at: datetime) -> Iterator[Finding]:
    rejected = snapshot.rows(
        "select page, reason, rejects from pages where feed = {} and run_at = {} and rejects > 0", feed, run_at
    )
    count = sum(page["rejects"] for page in rejected)
    yield Finding(
        "rejected_rows", not count, count, "; ".join(f"{page['page']}, {page['reason']}" for page in rejected[:5])
    )
    missing = snapshot.rows(
        """
        with failed as (select op, page, reason from pages where feed = {0} and run_at = {1} and status = 'missing')
        select page || ': ' || reason as what from failed
        union all
        select op || ': not in the source' from coverage anti join failed using (op)
        where feed = {0} and run_at = {1} and page_missing""",
        feed,
        run_at,
    )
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
