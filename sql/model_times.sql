-- Where does a model's time go?
-- One row per op of a model in a run's profiles, by default the latest run's; or, `by_config`, one row per config.
--   config_id: The config, if `by_config`; otherwise NULL.
--   calls: Its calls in one iteration. A call on several devices counts once, with the time of the slowest.
--   kernel_ns: The sum of those calls' kernel times.
--   share: Its part of the model's kernel time. 0.25 is 25%.
--   untimed_calls: Calls that have no kernel time, and so add nothing to `kernel_ns`.
--   host_ns: The sum of the times of its calls that ran on the host.
create or replace macro model_times(of_feed, at_run := null, by_config := false) as table
with summed as (
    select
        run_at, model, target, op, if(by_config, config_id, null) as config_id,
        sum(calls)::bigint as calls, sum(kernel_ns)::bigint as kernel_ns, sum(host_ns)::bigint as host_ns,
        sum(untimed_calls)::bigint as untimed_calls, max(devices) as devices
    from stored.calls_in(of_feed, at_run)
    where kind = 'profile'
    group by all
)

select
    run_at, model, op, calls, kernel_ns,
    kernel_ns / nullif(sum(kernel_ns) over (partition by model, target), 0) as share,
    untimed_calls, devices, config_id, signature, target, host_ns
from summed
left join (from stored.signatures where feed = of_feed) using (config_id)
order by model, target, kernel_ns desc nulls last, op, config_id;
