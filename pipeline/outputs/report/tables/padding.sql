-- The tensors that waste most on padding in each feed's latest run.
select
    feed, op, config_id, role, position, shape, dtype, logical_bytes, allocated_bytes
from (select distinct * from stored.tiled_tensors semi join (from places where is_latest) using (feed, run_at))
where wasted_bytes > 0
qualify row_number() over (partition by feed order by wasted_bytes desc, variant_id, role, position) <= 50
order by feed, wasted_bytes desc, variant_id, role, position
