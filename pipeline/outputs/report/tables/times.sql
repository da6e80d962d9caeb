-- One row per op of a model's graphs or profile in a run, as `model_times` counts them.
select
    feed, run_at, model, target, kind, op, sum(calls)::bigint as calls, sum(host_ns)::bigint as host_ns,
    sum(kernel_ns)::bigint as kernel_ns,
    sum(kernel_ns) / nullif(sum(sum(kernel_ns)) over (partition by feed, run_at, model, target, kind), 0) as share
from stored.calls
semi join (from places where has_details) using (feed, run_at)
group by feed, run_at, model, target, kind, op
