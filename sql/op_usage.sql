-- Which shapes, dtypes and layouts is this op really called with, and which of them fail?
-- One row per combination of inputs, in each feed's latest run that has the op.
create or replace macro op_usage(of_op) as table
with latest as (
    select feed, max(run_at) as run_at from stored.ops where op = of_op and traces > 0 group by all
),

calls as (
    select feed, run_at, config_id, verdict, [tensor for tensor in inputs if not tensor.is_destination] as given
    from stored.traces
    semi join latest using (feed, run_at)
    where op = of_op
)

select
    feed, run_at,
    [tensor.shape for tensor in given] as shapes,
    [tensor.symbolic_shape for tensor in given] as symbolic_shapes,
    [tensor.dtype for tensor in given] as dtypes,
    [tensor.layout for tensor in given] as layouts,
    [tensor.memory_space for tensor in given] as memory_spaces,
    count(*) as traces,
    count(*) filter (verdict = 'pass') as passing_traces,
    count(*) filter (verdict = 'fail') as failing_traces,
    list_sort(list(distinct config_id)) as config_ids
from calls
group by all
order by feed, failing_traces desc, traces desc, shapes;
