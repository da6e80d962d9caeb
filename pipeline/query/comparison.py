"""Two runs of a feed, compared config by config."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from pipeline.core.errors import OptraceError
from pipeline.core.times import show_time
from pipeline.query.runs import find_run, run_before, runs_of_feed
from pipeline.query.snapshot import Row, Snapshot

MEASURED = ("pass", "mixed", "fail")
# The changes that the macro `diff_runs` names too.
DIFF_RUNS_CHANGES = ("regressed", "fixed", "lost")

_PAIR = """
    create or replace temp table pair as
    select
        *,
        case
            when change in {4} then change
            -- A config that failed when it was last measured is not failing anew, unless it was on the host since.
            when verdict_after = 'fail'
                and (verdict_in_base = 'fallback' or coalesce(verdict_before, 'unknown') = 'unknown')
                then 'newly failing'
            when verdict_in_base in {3} and verdict_after = 'fallback' then 'fell back'
            when verdict_in_base in {3} and verdict_after = 'unknown' then 'no longer measured'
            when config_id in (select config_id from less_accurate({0}, {1}, {2})) then 'less accurate'
        end as listed_as
    from stored.compared({0}, {1}, {0}, {2}, true)
    left join (
        select config_id, min(error) as error, bool_or(has_raised) as has_raised
        from stored.failures where feed = {0} and run_at = {2} group by all
    ) using (config_id)"""

_COUNTS = """
    select change, count(*) as configs, list(distinct op order by op) as ops,
        count(*) filter (stored.is_pass_or_fail(verdict_before) and stored.is_pass_or_fail(verdict_after)) as compared
    from pair group by all"""

_DIFFERENCES = """
    select pair.* exclude (listed_as) replace (listed_as as change), run.commit as commit_before,
        listed_as in ('regressed', 'fixed')
            and config_id in (select config_id from stored.flaky_as_of({1}) where feed = {0}) as is_flaky
    from pair
    left join stored.runs as run on run.feed = {0} and run.run_at = run_at_before
    where listed_as is not null
    order by op, pcc_after nulls first, signature"""

_WARNINGS = """
    from run_warnings
    where feed = {0} and run_at in ({1}, {2})
        -- These two compare a run with the one before it, which need not be the base.
        and (kind not in ('copy', 'coverage_shrank') or run_at = {2})
    order by run_at desc, kind"""


@dataclass(frozen=True)
class Comparison:
    feed: str
    # Rows of `runs_of_feed`.
    base: Row
    head: Row
    # Rows as in `diff_runs`, with `verdict_in_base`, `commit_before`, `is_flaky`, `error` and `has_raised`. `change` is
    # `regressed`, `fixed`, `lost`, `newly failing`, `fell back`, `no longer measured` or `less accurate`.
    differences: list[Row]
    # The number of configs for each `change` of `diff_runs`.
    counts: Counter[str]
    # The number of configs that pass or fail on both sides.
    compared: int
    # The ops whose pages the head run lacks, in whole or in part.
    missing_pages: list[str]
    # The rows of the view `run_warnings` that bear on this comparison.
    run_warnings: list[Row]

    @property
    def has_verdicts(self) -> bool:
        return bool(self.base["has_verdicts"] or self.head["has_verdicts"])

    def that(self, change: str) -> list[Row]:
        return [row for row in self.differences if row["change"] == change]


def compare_named(snapshot: Snapshot, base_name: str | None, head_name: str | None) -> Comparison:
    """Two runs of the only feed, as a person names them. By default the latest, and the one before the head."""
    feed = snapshot.only_feed()
    runs = runs_of_feed(snapshot, feed)
    base = None if base_name is None else find_run(runs, base_name)
    head = find_run(runs, head_name)
    base = base or run_before(runs, head)
    if base is None:
        cause = "has one run" if len(runs) == 1 else f"has no run before {show_time(head['run_at'])}"
        raise OptraceError(f"Feed '{feed}' {cause}, so nothing was compared.")
    if base["run_at"] > head["run_at"]:
        raise OptraceError(f"BASE must be the earlier run, and {show_time(base['run_at'])} is the later.")
    return compare(snapshot, base, head)


def compare_with_previous(snapshot: Snapshot, feed: str, run_at: datetime | None = None) -> Comparison | None:
    """A run, by default the latest, with the one before it. None if there is none before it."""
    runs = [run for run in runs_of_feed(snapshot, feed) if run_at is None or run["run_at"] <= run_at]
    return compare(snapshot, runs[-2], runs[-1]) if len(runs) > 1 else None


def compare(snapshot: Snapshot, base: Row, head: Row) -> Comparison:
    feed, times = head["feed"], [base["run_at"], head["run_at"]]
    with snapshot.narrowed_to(times):
        snapshot.rows(_PAIR, feed, *times, list(MEASURED), list(DIFF_RUNS_CHANGES))
    groups = snapshot.rows(_COUNTS)
    return Comparison(
        feed,
        base,
        head,
        differences=snapshot.rows(_DIFFERENCES, feed, head["run_at"]),
        counts=Counter({group["change"]: group["configs"] for group in groups}),
        compared=sum(group["compared"] for group in groups),
        missing_pages=[op for group in groups if group["change"] == "page missing" for op in group["ops"]],
        run_warnings=snapshot.rows(_WARNINGS, feed, *times),
    )
