-- How long did each variant take on the device, run by run?
-- One row per variant that was timed in a run, for each model and target.
--   traces: The timed calls, of which `kernel_ns` is the median.
create or replace view timings as
select
    feed, run_at, run_at::date as date, op, config_id, subject as variant_id, signature, value::bigint as kernel_ns,
    calls as traces, model, target
from stored.measures
left join stored.signatures using (feed, config_id)
where metric = 'kernel_ns';
