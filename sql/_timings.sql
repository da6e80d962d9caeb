-- The measures that are a variant's kernel time.
create or replace view stored.timings as
select
    feed, run_at, op, config_id, subject as variant_id, model, target, value::bigint as kernel_ns, calls as traces
from stored.measures
where metric = 'kernel_ns';
