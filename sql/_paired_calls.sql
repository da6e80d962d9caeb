-- The `stored.counted_calls` of two runs, for the models that both have in full.
create or replace macro stored.paired_calls(of_feed, base_at, head_at) as table
with both_runs as (
    select *, false as is_after from stored.calls_in(of_feed, base_at)
    union all
    select *, true from stored.calls_in(of_feed, head_at)
)

select
    both_runs.* replace (kept.model as model),
    if(is_after, 0, calls) as calls_before,
    if(is_after, calls, 0) as calls_after
from both_runs
join model_changes(of_feed, base_at, head_at) as kept
    on kept.change = 'kept'
    and kept.dialect = both_runs.dialect
    and both_runs.model is not distinct from if(is_after, kept.model_after, kept.model_before);
