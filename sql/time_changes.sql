-- What gained or lost most time between two profiles?
-- One row per op of a model that both runs have a profile of, the largest change first.
--   calls_before: Its calls in the earlier run, as in `model_times`.
--   calls_after: Its calls in the later run, likewise.
--   kernel_ns_before: The sum of the kernel times of `calls_before`.
--   kernel_ns_after: The sum of the kernel times of `calls_after`.
--   change_ns: `kernel_ns_after` less `kernel_ns_before`, so a positive one is time lost.
--   untimed_calls: Calls of either run that have no kernel time. If there are any, `change_ns` is not the whole change.
--   host_ns_before: The time of those of `calls_before` that ran on the host.
--   host_ns_after: The time of those of `calls_after` that ran on the host.
create or replace macro time_changes(of_feed, base_at, head_at) as table
select
    model, op,
    sum(calls_before)::bigint as calls_before, sum(calls_after)::bigint as calls_after,
    coalesce(sum(kernel_ns) filter (not is_after), 0)::bigint as kernel_ns_before,
    coalesce(sum(kernel_ns) filter (is_after), 0)::bigint as kernel_ns_after,
    kernel_ns_after - kernel_ns_before as change_ns,
    sum(untimed_calls)::bigint as untimed_calls, target,
    coalesce(sum(host_ns) filter (not is_after), 0)::bigint as host_ns_before,
    coalesce(sum(host_ns) filter (is_after), 0)::bigint as host_ns_after
from stored.paired_calls(of_feed, base_at, head_at)
where kind = 'profile'
group by model, target, op
order by abs(change_ns) desc, model, op;
