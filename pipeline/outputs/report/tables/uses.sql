-- One row per variant of a config in a run, with its models and the `tags` that the filters go by.
with used as (
    select
        feed, run_at, config_id, target, list_sort(list_distinct(flatten(list(models)))) as models,
        any_value([one for one in inputs if not one.is_destination]) as ins, any_value(outputs) as outs
    from stored.traces
    semi join (from places where has_details) using (feed, run_at)
    group by feed, run_at, config_id, target, variant_id
)

select distinct
    feed, run_at,
    list_sort(list_distinct(flatten(
        [['dtype=' || one.dtype, 'layout=' || one.layout] for one in ins || outs]
        || [['input_memory=' || one.memory_space, 'input_sharding=' || one.memory_layout] for one in ins]
        || [['output_memory=' || one.memory_space, 'output_sharding=' || one.memory_layout] for one in outs]
    ))) as tags,
    models, config_id as subject, target
from used
