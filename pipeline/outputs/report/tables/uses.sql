-- One row per config and placement in a run, with its models and the `tags` that the filters go by.
with variants as (
    select
        feed, config_id, any_value(inputs) as ins, any_value(outputs) as outs,
        list(distinct struct_pack(run_at, target, models)) as seen
    from (from stored.called where is_example)
    semi join (from places where has_details) using (feed, run_at)
    group by feed, config_id, variant_id
),

tagged as (
    select
        feed, config_id as subject, unnest(seen, max_depth := 2),
        list_sort(list_distinct(flatten([
            ['dtype=' || one.dtype, 'layout=' || one.layout]
                || ['input_memory=' || one.memory_space, 'input_sharding=' || one.memory_layout]
            for one in ins if not one.is_destination
        ] || [
            ['dtype=' || one.dtype, 'layout=' || one.layout]
                || ['output_memory=' || one.memory_space, 'output_sharding=' || one.memory_layout]
            for one in outs
        ]))) as tags
    from variants
)

select feed, run_at, tags, list_sort(list_distinct(flatten(list(models)))) as models, subject, target
from tagged
group by feed, run_at, tags, subject, target
