-- Did fewer things fail, or did fewer things run?
-- One row per op that a run or the run before it has. Configs count as lost only on a page read in full.
create or replace view coverage as
with earlier as (
    select run.feed, run.run_at, op, trend.configs, trend.measured, trend.fail
    from runs as run
    join op_trend as trend on (trend.feed, trend.run_at) = (run.feed, run.previous_run_at)
),

moves as (
    select
        feed, run_at, op,
        count(*) filter (verdict_before is null) as came,
        count(*) filter (verdict_after is null) as went
    from stored.steps
    where test is null
    group by all
)

select
    feed, run_at, run_at::date as date, op,
    trend.configs is null and in_full.op is null as page_missing,
    coalesce(not ops.whole and ops.traces > 0, false) as page_partial,
    coalesce(trend.configs, 0) as configs,
    coalesce(came, 0) as new,
    coalesce(trend.configs - coalesce(came, 0), 0) as kept,
    case when in_full.op is not null then coalesce(went, 0) else 0 end as lost,
    coalesce(trend.measured, 0) as measured,
    coalesce(earlier.measured, 0) as measured_before,
    coalesce(trend.fail, 0) as fail,
    coalesce(earlier.fail, 0) as fail_before
from stored.ops as ops
full join earlier using (feed, run_at, op)
left join op_trend as trend using (feed, run_at, op)
left join stored.ops_read_in_full as in_full using (feed, run_at, op)
left join moves using (feed, run_at, op);
