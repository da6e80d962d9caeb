-- One row per run, with its place in its feed, from 0. Only the newest runs have their numbers and their details.
create or replace temp table places as
with sizes as (
    select feed, run_at, 1 as numbers, 0 as details from stored.measures where metric <> 'pcc' and better is not null
    union all select feed, run_at, 1, 0 from stored.steps where verdict_before = verdict_after
    union all select feed, run_at, 0, traces + tests from stored.runs
    -- To open an op's file takes as long as to read 500 traces.
    union all select feed, run_at, 0, 500 from stored.ops
)

select
    feed, run_at, (run_number - 1)::integer as run, run_number = last_run_number as is_latest,
    is_latest or sum(sum(numbers)) over newer <= {0} / count(distinct feed) over () as has_numbers,
    sum(if(is_latest, 0, sum(details))) over newer <= {1} / count(distinct feed) over () as has_details
from stored.numbered_runs
join sizes using (feed, run_at)
group by feed, run_at, run_number, last_run_number
window newer as (partition by feed order by run_at desc)
