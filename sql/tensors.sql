-- Which tensors go in and out, and how much memory does each take?
-- One row per operand of a trace.
--   allocated_bytes: What the layout takes: one core's shard times the cores of its grid. Corrected, or NULL, where a graph prints too little.
create or replace view tensors as
with operands as (
    select
        feed, run_at, date, op, config_id, variant_id, verdict, page, line, target,
        len(inputs) as input_count,
        unnest(range(1, len(inputs) + len(outputs) + 1)) as place,
        unnest(inputs || outputs) as tensor
    from stored.traces
),

fields as (
    select
        * exclude (input_count, place, tensor),
        case when place <= input_count then 'input' else 'output' end as role,
        case when place <= input_count then place else place - input_count end as position,
        tensor.*
    from operands
),

sized as (
    select
        *,
        case when symbolic_shape is null and shape is not null then coalesce(list_product(shape), 1) end as logical,
        -- The page's own counts, since the padding rule changed between eras. They are those of one core's shard.
        memory_rows::double * memory_columns * coalesce(tile_height * tile_width, 1)
            * coalesce(list_product(grid), 1) as printed
    from fields
)

select
    * exclude (logical, printed, memory_layout, grid, target),
    len(shape) as rank,
    try_cast(logical as bigint) as elements,
    try_cast(ceil(logical * stored.bytes_per_element(coalesce(element_type, dtype))) as bigint) as logical_bytes,
    -- Some compilers move a tensor out of its shards, and go on printing the size of one shard. Only graphs have a grid.
    try_cast(ceil(stored.bytes_per_element(element_type) * case
        when grid is null or logical is null then printed
        when list_product(grid) > 1 then if(printed >= logical, printed, null)
        when memory_rows::double * coalesce(tile_height, 1) >= coalesce(list_product(shape[:-2]), 1)
            and memory_columns::double * coalesce(tile_width, 1) >= coalesce(shape[-1], 1) then printed
        else stored.padded_elements(shape, coalesce(tile_height, 1), coalesce(tile_width, 1))
    end) as bigint) as allocated_bytes,
    memory_layout, grid, target
from sized;
