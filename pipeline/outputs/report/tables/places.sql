-- One row per run, with its place in its feed, from 0. Only the newest runs have their numbers and their details.
create or replace temp table places as
with sized as (
    select
        feed, run_at, (run_number - 1)::integer as run, run_number = last_run_number as is_latest,
        coalesce(numbers, 0) as numbers,
        -- To open an op's file takes as long as to read 500 traces.
        if(is_latest, 0, traces + tests + 500 * coalesce(ops, 0)) as details,
        count(distinct feed) over () as feeds
    from stored.numbered_runs
    left join (select feed, run_at, count(*) as ops from stored.ops group by all) using (feed, run_at)
    left join (
        select feed, run_at, count(*) as numbers
        from (
            select feed, run_at from stored.measures where metric <> 'pcc' and better is not null
            union all
            select feed, run_at from stored.steps where verdict_before = verdict_after
        )
        group by all
    ) using (feed, run_at)
)

select
    feed, run_at, run, is_latest,
    is_latest or sum(numbers) over newer <= {0} / feeds as has_numbers,
    sum(details) over newer <= {1} / feeds as has_details
from sized
window newer as (partition by feed order by run desc)
