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
