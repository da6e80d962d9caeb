-- One row per config of either run. With `step_over`, a config that neither passes nor fails in the base
-- run is judged by its latest earlier pass or fail, as in `regressions`.
create or replace macro stored.compared(base_feed, base_at, head_feed, head_at, step_over) as table
with base as (
    from stored.results where feed = base_feed and run_at = base_at::timestamp
),

head as (
    from stored.results where feed = head_feed and run_at = head_at::timestamp
),

decided as (
    select
        config_id,
        arg_max({'run_at': previous_run_at, 'verdict': verdict_before, 'pcc': pcc_before}, run_at) as earlier
    from stored.steps
    where step_over and feed = base_feed and run_at <= base_at::timestamp and verdict_before in ('pass', 'fail')
    group by all
),

paired as (
    select
        coalesce(head.op, base.op) as op, config_id, head.verdict as verdict_after, head.worst_pcc as pcc_after,
        base.verdict as verdict_in_base,
        case
            when head.verdict in ('pass', 'fail') and earlier is not null
                and coalesce(base.verdict, '') not in ('pass', 'fail') then earlier
            else {'run_at': base.run_at, 'verdict': base.verdict, 'pcc': base.worst_pcc}
        end as before
    from base
    full join head using (config_id)
    left join decided using (config_id)
),

whole_pages as (
    select op from stored.ops where feed = head_feed and run_at = head_at::timestamp and whole
),

unknown_runs as (
    select concat('Feed ', feed, ' has no run', ' at ' || run_at, '. The view runs lists them.') as complaint
    from (
        select base_feed as feed, base_at::timestamp as run_at
        union all
        select head_feed, head_at::timestamp
    )
    anti join stored.runs using (feed, run_at)
),

named as (
    select config_id, any_value(signature) as signature
    from stored.configs
    where feed in (base_feed, head_feed)
    group by all
)

select
    case
        when before.verdict = 'pass' and verdict_after = 'fail' then 'regressed'
        when before.verdict = 'fail' and verdict_after = 'pass' then 'fixed'
        when verdict_after is null and op in (from whole_pages) then 'lost'
        when verdict_after is null then 'page missing'
        when verdict_in_base is null then 'new'
        when verdict_in_base <> verdict_after then 'changed'
        else 'same'
    end as change,
    op, config_id, signature,
    before.verdict as verdict_before, verdict_after,
    before.pcc as pcc_before, pcc_after,
    before.run_at as run_at_before
from paired
left join named using (config_id)
-- A mistyped run must not read as "nothing differs".
union all by name
select error(complaint) as change
from unknown_runs
where error(complaint) is null;
