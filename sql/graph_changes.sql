-- What changed in a model's graph: ops that came or went, other shapes, tensors that left L1 or are no longer sharded?
-- One row per op of a model on a target whose calls differ in number, shape or placement. `model_changes` lists the models left out.
--   dialect: `mlir` for its graphs, or `profile`.
--   change: `new` or `gone` if the model has the op in one run only; otherwise `changed`.
--   calls_before: Its calls in the earlier run.
--   calls_after: Its calls in the later run.
--   other_shapes: Calls whose tensors have other shapes than before.
--   other_dtypes: Calls with the same shapes, but other dtypes.
--   other_placement: Calls with the same shapes and dtypes, but another memory, sharding, layout or padding.
--   other_attributes: Calls that differ only in attributes or settings. These alone give a row only `with_attributes`.
--   attribute_names: If there are `other_attributes`, those whose values differ among calls of the same tensors.
--   left_l1: Inputs and outputs that were in L1 and no longer are.
--   entered_l1: Inputs and outputs that are in L1 and were not.
--   no_longer_sharded: Inputs and outputs that were sharded and no longer are.
--   newly_sharded: Inputs and outputs that are sharded and were not.
--   shapes_before: The dtypes and shapes that the earlier run has more calls with, the largest difference first.
--   shapes_after: The dtypes and shapes that the later run has more calls with, the largest difference first.
create or replace macro graph_changes(of_feed, base_at, head_at, with_attributes := false) as table
with called as materialized (
    select
        {'dialect': dialect, 'model': model, 'target': target, 'op': op} as key, op, variant_id, is_const_eval,
        any_value(columns(['inputs', 'outputs', 'attributes'])),
        sum(calls_before) as calls_before, sum(calls_after) as calls_after
    from stored.paired_calls(of_feed, base_at, head_at)
    group by key, op, variant_id, is_const_eval
    qualify bool_or(sum(calls_before) <> sum(calls_after)) over (partition by key)
),

described as materialized (
    select
        key, variant_id, is_const_eval, attributes, calls_before, calls_after,
        [tensor for tensor in inputs if not tensor.is_destination] as given,
        given || outputs as tensors,
        [tensor.shape for tensor in tensors] as shapes,
        concat_ws(' -> ', stored.tensors_text(given), stored.tensors_text(outputs)) as types,
        [
            (tensor.memory_space, tensor.memory_layout, tensor.layout, tensor.grid, tensor.element_type,
                tensor.mapping_to, tensor.memory_rows, tensor.memory_columns)
            for tensor in tensors
        ] as placement
    from called
),

-- Calls have no identity across runs, so they are matched by ever more of their description.
levels as (
    select
        key, types,
        4 - bit_count(grouping(shapes, types, placement, variant_id)) as level,
        sum(calls_before) as before, sum(calls_after) as after
    from described
    group by key, rollup(shapes, types, placement, (variant_id, is_const_eval))
),

matched as (
    select
        key,
        sum(before) filter (level = 0)::bigint as calls_before,
        sum(after) filter (level = 0)::bigint as calls_after,
        sum(least(before, after)) filter (level = 1)::bigint as same_shapes,
        sum(least(before, after)) filter (level = 2)::bigint as same_dtypes,
        sum(least(before, after)) filter (level = 3)::bigint as same_placement,
        sum(least(before, after)) filter (level = 4)::bigint as same_attributes,
        list(types order by after - before, types) filter (level = 2 and before > after) as shapes_before,
        list(types order by before - after, types) filter (level = 2 and after > before) as shapes_after
    from levels
    group by all
),

-- An operand is followed among the calls of its own shapes. Calls whose shapes are in one run only form one group.
operands as (
    select
        key, if(sum(calls_before) over alike > 0 and sum(calls_after) over alike > 0, shapes, null) as kept_shapes,
        calls_after - calls_before as more_calls, unnest(tensors) as tensor, generate_subscripts(tensors, 1) as position
    from described
    window alike as (partition by key, shapes)
),

shifts as (
    select
        key, kept_shapes, position,
        sum(if(tensor.memory_space = 'l1', more_calls, 0)) as in_l1,
        sum(if(tensor.memory_space <> 'l1', more_calls, 0)) as not_in_l1,
        sum(if(tensor.memory_layout like '%sharded', more_calls, 0)) as sharded,
        sum(if(tensor.memory_layout like '%sharded', 0, more_calls)) as not_sharded
    from operands
    group by all
),

-- Fewer operands in one place is a move only as far as there are more in the other. The rest are calls that went.
moved as (
    select
        key,
        sum(greatest(0, least(-in_l1, not_in_l1)))::bigint as left_l1,
        sum(greatest(0, least(in_l1, -not_in_l1)))::bigint as entered_l1,
        sum(greatest(0, least(-sharded, not_sharded)))::bigint as no_longer_sharded,
        sum(greatest(0, least(sharded, -not_sharded)))::bigint as newly_sharded
    from shifts
    group by all
),

settings as (
    select key, types, calls_before, calls_after, unnest(map_entries(attributes)) as attribute
    from described
    semi join (from levels where level = 2 and before > 0 and after > 0) using (key, types)
),

differing as (
    select key, list(distinct name order by name) as attribute_names
    from (
        select key, attribute.key as name
        from settings
        group by key, types, name, attribute.value.text
        having sum(calls_before) = 0 or sum(calls_after) = 0
    )
    group by all
)

select
    key.model, key.op,
    case when calls_before = 0 then 'new' when calls_after = 0 then 'gone' else 'changed' end as change,
    calls_before, calls_after,
    least(calls_before, calls_after) - same_shapes as other_shapes,
    same_shapes - same_dtypes as other_dtypes,
    same_dtypes - same_placement as other_placement,
    same_placement - same_attributes as other_attributes,
    if(other_attributes > 0, coalesce(attribute_names, []), []) as attribute_names,
    coalesce(left_l1, 0) as left_l1, coalesce(entered_l1, 0) as entered_l1,
    coalesce(no_longer_sharded, 0) as no_longer_sharded, coalesce(newly_sharded, 0) as newly_sharded,
    coalesce(shapes_before, []) as shapes_before, coalesce(shapes_after, []) as shapes_after,
    key.dialect, key.target
from matched
left join moved using (key)
left join differing using (key)
where greatest(calls_before, calls_after) > if(with_attributes, same_attributes, same_placement)
order by key.model, key.target, key.dialect, change = 'changed', change, key.op;
