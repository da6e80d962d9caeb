"""What a feed knows about one config: its result and kernel time in each run, and where its latest row is."""

from dataclasses import dataclass

from pipeline.query.snapshot import Row, Snapshot

_RUNS = """
    select run.run_at, run.commit, stored.has_verdicts(run.contents) as has_verdicts,
        coalesce(result.verdict, if(in_full.op is null, 'page missing', 'absent')) as verdict,
        result.worst_pcc as pcc, coalesce(result.traces, 0) as traces,
        stored.flip(flip.decided.verdict, flip.verdict_after) as flip,
        failure.error, failure.has_raised
    from stored.runs as run
    left join (from stored.results where config_id = {1}) as result using (feed, run_at)
    left join (from stored.ops_read_in_full where op = {2}) as in_full using (feed, run_at)
    left join (from stored.flips where config_id = {1}) as flip using (feed, run_at)
    left join (
        select feed, run_at, min(error) as error, bool_or(has_raised) as has_raised
        from stored.failures where config_id = {1} group by all
    ) as failure using (feed, run_at)
    where run.feed = {0} and run.run_at >= {3}
    order by run.run_at"""

_TIMINGS = """
    select variant_id, run_at, commit, kernel_ns
    from stored.timings join stored.runs using (feed, run_at)
    where feed = {} and config_id = {}
    order by variant_id, run_at"""

# Of several traces, the one that fails worst says most.
_SOURCE = """
    with numbered as (
        select feed, run_at, op, config_id, verdict, pcc, models, extra, dialect, page, line,
            row_number() over () as number
        from stored.traces where feed = {0} and op = {2} and date = {3}::date and run_at = {3}
    ), placed as (
        select *, row_number() over (partition by page, line order by number) as place,
            count(*) over (partition by page, line) as traces_on_line
        from numbered
    )
    select run_at, placed.op, placed.dialect, extra, page, line, place, traces_on_line, origin, sha256,
        count(*) over () as traces,
        list_sort(list_distinct(flatten(list(models) over ()))) as models
    from placed join stored.pages using (feed, run_at, page)
    where config_id = {1}
    order by verdict <> 'fail', pcc nulls first, page, line, place limit 1"""


@dataclass(frozen=True)
class ConfigHistory:
    # Its row of the view `configs`.
    config: Row
    # Every run since the first that had it.
    runs: list[Row]
    timings: list[Row]
    # The page and line of one of its traces, in the last run that had it.
    source: Row


def history_of(snapshot: Snapshot, feed: str, config_id: str) -> ConfigHistory:
    (config,) = snapshot.rows("from configs where feed = {} and config_id = {}", feed, config_id)
    runs = snapshot.rows(_RUNS, feed, config_id, config["op"], config["first_seen"])
    timings = snapshot.rows(_TIMINGS, feed, config_id)
    with snapshot.narrowed_to([config["last_seen"]]):
        source = snapshot.rows(_SOURCE, feed, config_id, config["op"], config["last_seen"])[0]
    return ConfigHistory(config, runs, timings, source)
