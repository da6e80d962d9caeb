-- One row per config and placement in a run, with its models and the `tags` that the filters go by.
with variants as (
    select
        feed, config_id as subject, unnest(list(distinct struct_pack(run_at, target, models)), max_depth := 2),
        list_sort(list_distinct(flatten([
            ['dtype=' || one.dtype, 'layout=' || one.layout]
                || ['input_memory=' || one.memory_space, 'input_sharding=' || one.memory_layout]
            for one in any_value(inputs) if not one.is_destination
        ] || [
            ['dtype=' || one.dtype, 'layout=' || one.layout]
                || ['output_memory=' || one.memory_space, 'output_sharding=' || one.memory_layout]
            for one in any_value(outputs)
        ]))) as tags
    from (from stored.called where is_example)
    semi join (from places where has_details) using (feed, run_at)
    group by feed, config_id, variant_id
)

select feed, run_at, tags, list_sort(list_distinct(flatten(list(models)))) as models, subject, target
from variants
group by feed, run_at, tags, subject, target
