-- Which of the models' calls fail in another feed?
-- One row per model and config that fails there. By default, the latest run of each feed is used.
--   worst_pcc: The config's lowest PCC in the other feed.
--   error: One of its errors in the other feed.
--   failed_at: The run of the other feed.
create or replace macro failing_calls(of_feed, other_feed, at_run := null, other_at := null) as table
with other as materialized (
    select stored.run_named(other_feed, coalesce(other_at::timestamp, latest_run(other_feed))) as failed_at
),

failing as (
    select config_id, min(worst_pcc) as worst_pcc, min(error) as error, failed_at
    from stored.results
    join other on run_at = failed_at
    left join (from stored.failures join other on run_at = failed_at) using (feed, run_at, config_id, failed_at)
    where feed = other_feed and verdict = 'fail'
    group by all
)

select run_at, model, op, config_id, signature, sum(calls)::bigint as calls, worst_pcc, error, failed_at, target
from stored.calls_in(of_feed, at_run)
join failing using (config_id)
left join (from stored.signatures where feed = of_feed) using (config_id)
group by all
-- A mistyped feed or run must not read as "nothing fails".
union all by name
select null as op from other where failed_at is null
union all by name
select null as op where stored.run_named(of_feed, coalesce(at_run::timestamp, latest_run(of_feed))) is null
order by model, calls desc, config_id;
