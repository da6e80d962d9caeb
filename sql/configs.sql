-- Which configs has a feed ever had, and how did each do last?
-- One row per config of a feed.
create or replace view configs as
with lives as (
    select
        feed, op, config_id,
        min(run_at) as first_seen,
        arg_max({'verdict': verdict_after, 'left_with': verdict_before, 'left_after': previous_run_at}, run_at) as last
    from stored.steps
    group by all
),

feeds as (
    select feed, max(run_at) as latest_run_at from stored.runs group by all
)

select
    feed, op, config_id, signature, first_seen,
    case when last.verdict is null then last.left_after else latest_run_at end as last_seen,
    coalesce(last.verdict, last.left_with) as latest_verdict
from lives
join feeds using (feed)
left join stored.signatures using (feed, config_id);
