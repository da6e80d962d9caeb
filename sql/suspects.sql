-- Which op of a failing graph should I look at first?
-- One row per config in a run that fails and has no passing trace. Ops that compute come before plumbing;
-- then those that their error names, those that block more models, and those in more failing traces.
create or replace view suspects as
with blamed as (
    select
        feed, run_at, config_id, target,
        list_sort(coalesce(list(distinct model) filter (model is not null), [])) as models,
        list_sort(coalesce(list(distinct cause) filter (cause is not null), [])) as causes,
        coalesce(bool_or(stored.names_op(error, op)), false) as named_in_error
    from stored.causes
    group by all
)

select
    feed, run_at, date, op, config_id, signature, worst_pcc, traces, models, causes, named_in_error,
    stored.is_plumbing(op) as is_plumbing,
    row_number() over (
        partition by feed, run_at, date
        order by is_plumbing, named_in_error desc, len(models) desc, traces desc, worst_pcc, config_id
    ) as rank,
    results.target
from results
left join blamed using (feed, run_at, config_id)
where verdict = 'fail' and results.target is not distinct from blamed.target;
