-- What differs between two feeds, such as two chips or two branches?
-- One row per config that differs between their latest runs, or between the runs given.
create or replace macro diff_feeds(base_feed, head_feed, base_at := null, head_at := null) as table
with chosen as materialized (
    select base_feed as feed, stored.run_named(base_feed, coalesce(base_at::timestamp, latest_run(base_feed))) as run_at,
        false as is_head
    union all
    select head_feed, stored.run_named(head_feed, coalesce(head_at::timestamp, latest_run(head_feed))), true
),

-- Two feeds of one target each are compared whatever their targets are. Otherwise each target is compared with itself.
sides as materialized (
    select *, if(max(targets) over () > 1, coalesce(target, ''), '') as slot
    from (
        select *, count(distinct target) over (partition by is_head) as targets
        from stored.results join chosen using (feed, run_at)
        where feed in (base_feed, head_feed)
    )
)

select
    stored.difference(base.verdict, base.verdict, head.verdict, base.op in (
        select op from stored.ops_read_in_full semi join (from chosen where is_head) using (feed, run_at)
    )) as change,
    coalesce(head.op, base.op) as op, config_id, signature, base.verdict as verdict_before, head.verdict as verdict_after,
    base.worst_pcc as pcc_before, head.worst_pcc as pcc_after, base.run_at as run_at_before,
    coalesce(head.target, base.target) as target
from (from sides where not is_head) as base
full join (from sides where is_head) as head using (config_id, slot)
left join (select config_id, any_value(signature) as signature from stored.configs group by all) using (config_id)
where change <> 'same'
union all by name
select null as change from chosen where run_at is null;
