-- One row per config of a model's graphs or profile in a run.
select
    feed, run_at, model, target, config_id as subject,
    sum(calls)::bigint as calls, sum(calls - untimed_calls)::bigint as timed_calls, sum(kernel_ns)::bigint as kernel_ns
from stored.calls
semi join (from places where has_details) using (feed, run_at)
group by all
