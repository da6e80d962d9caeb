-- One row per variant that a model calls in a run. Only in graphs and profiles is each trace a call.
-- A profile has a row for each device, and devices work at the same time. So an op counts on its busiest device only.
create or replace view stored.counted_calls as
with by_device as (
    select
        feed, date, run_at, dialect, models[1] as model, op, config_id, variant_id,
        coalesce(is_const_eval, false) as is_const_eval,
        if(dialect = 'profile', extra['DEVICE ID'], null) as device,
        any_value(inputs) as inputs, any_value(outputs) as outputs, any_value(attributes) as attributes,
        count(*) as calls, count(kernel_ns) as timed_calls, sum(kernel_ns)::bigint as kernel_ns
    from stored.traces
    where dialect in ('mlir', 'profile')
    group by all
),

loaded as (
    select *, sum(kernel_ns) over (partition by feed, date, run_at, dialect, model, op, device) as device_ns
    from by_device
)

select * exclude (device, device_ns), count(distinct device) over same_op as devices
from loaded
window same_op as (partition by feed, date, run_at, dialect, model, op)
qualify dense_rank() over (same_op order by device_ns desc nulls last, device) = 1;
