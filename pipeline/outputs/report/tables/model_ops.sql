-- One row per op of a model in each run that is read, as `model_times` counts them.
select feed, run_at, dialect, model, op, sum(calls)::bigint as calls, sum(kernel_ns)::bigint as kernel_ns
from stored.calls
semi join runs_to_read using (feed, run_at)
group by all
order by feed, run_at, model, dialect, kernel_ns desc nulls last, calls desc, op
