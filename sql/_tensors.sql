-- The block formats share one exponent byte among 16 elements. An unknown type has no size.
create or replace macro stored.bytes_per_element(dtype) as
case
    when dtype in ('f64', 'i64', 'si64', 'ui64', 'u64') then 8
    when dtype in ('f32', 'i32', 'si32', 'ui32', 'u32') then 4
    when dtype in ('bf16', 'f16', 'i16', 'si16', 'ui16', 'u16') then 2
    when dtype in ('i8', 'si8', 'ui8', 'u8', 'i1') then 1
    when dtype in ('bfp_bf8', 'bfp_f8') then 1088 / 1024
    when dtype in ('bfp_bf4', 'bfp_f4') then 576 / 1024
    when dtype in ('bfp_bf2', 'bfp_f2') then 320 / 1024
end;

-- The elements of a tensor once each of its last two dimensions is padded to a whole tile.
-- A scalar or a vector counts as a matrix of one row.
create or replace macro stored.padded_elements(shape, tile_height, tile_width) as
coalesce(list_product(shape[:-3]), 1)
* ceil(coalesce(shape[-2], 1) / tile_height) * tile_height
* ceil(coalesce(shape[-1], 1) / tile_width) * tile_width;

-- Tensors as a signature spells them: `bf16[1,32], f32[32]`. NULL if there are none.
create or replace macro stored.tensors_text(listed) as
nullif(array_to_string([
    concat(tensor.dtype, '[', array_to_string(coalesce(tensor.symbolic_shape, tensor.shape::varchar[]), ','), ']')
    for tensor in listed
], ', '), '');

-- The traces, and the calls of graphs once more. A graph has few calls for its many traces, so those that are
-- `is_example` are the least to read for every variant of every model.
create or replace view stored.called as
select
    feed, run_at, date, op, config_id, variant_id, verdict, page, line, target, models, inputs, outputs,
    true as is_trace, graph is null as is_example
from stored.traces
union all
select
    feed, run_at, run_at::date, op, config_id, variant_id, null, null, null, target, list_distinct([model]), inputs, outputs,
    false, true
from stored.calls
where kind = 'graph';

-- One row per input and output of those.
create or replace view stored.operands as
with operands as (
    select
        feed, run_at, date, op, config_id, variant_id, verdict, page, line, target, is_trace, is_example,
        len(inputs) as input_count,
        unnest(range(1, len(inputs) + len(outputs) + 1)) as place,
        unnest(inputs || outputs) as tensor
    from stored.called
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

-- Every tiled operand of every variant, but not a destination, which is the output a second time.
create or replace view stored.tiled_tensors as
select
    feed, run_at, date, op, config_id, variant_id, role, position, shape, dtype, memory_space,
    logical_bytes, allocated_bytes,
    allocated_bytes - logical_bytes as wasted_bytes,
    allocated_bytes / nullif(logical_bytes, 0) as ratio,
    case when elements is not null then try_cast(
        stored.padded_elements(shape, tile_height, tile_width) * stored.bytes_per_element(element_type)
    as bigint) end as tile_padded_bytes
from stored.operands
where is_example and layout = 'tile' and not is_destination;
