-- Which configs has a feed ever had, and how did each do last?
-- One row per config of a feed.
--   latest_verdict: Its verdict in `last_seen`. Of several targets, the worst.
create or replace view configs as
with lives as (
    select
        feed, op, config_id, target, min(run_at) as first_seen,
        arg_max_null(if(verdict_after is null, previous_run_at, null), run_at) as left_after,
        arg_max(coalesce(verdict_after, verdict_before), run_at) as verdict
    from stored.steps
    where test is null
    group by all
)

select
    feed, op, config_id, any_value(signature) as signature, min(first_seen) as first_seen,
    max(coalesce(left_after, latest_run_at)) as last_seen,
    arg_max(verdict, (
        coalesce(left_after, latest_run_at), list_position(['unknown', 'fallback', 'pass', 'mixed', 'fail'], verdict)
    )) as latest_verdict
from lives
join (select feed, max(run_at) as latest_run_at from stored.runs group by all) using (feed)
left join stored.signatures using (feed, config_id)
group by feed, op, config_id;
