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

-- Every tiled operand of every trace, but not a destination, which is the output a second time.
create or replace view stored.tiled_tensors as
select
    feed, run_at, date, op, config_id, variant_id, role, position, shape, dtype, memory_space,
    logical_bytes, allocated_bytes,
    allocated_bytes - logical_bytes as wasted_bytes,
    allocated_bytes / nullif(logical_bytes, 0) as ratio,
    case when elements is not null then try_cast(
        stored.padded_elements(shape, tile_height, tile_width) * stored.bytes_per_element(element_type)
    as bigint) end as tile_padded_bytes
from tensors
where layout = 'tile' and not is_destination;
