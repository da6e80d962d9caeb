-- One row per series of a measure, to four digits. A test's PCC is in its history.
with series as (
    select
        feed, config_id, subject as name, model, target, metric, unit,
        list_sort(list(struct_pack(run, calls, value := printf('%.4g', value)::double))) as points
    from stored.measures
    join places using (feed, run_at)
    where has_numbers and metric <> 'pcc' and better is not null
    group by all
)

select
    * exclude (config_id, points), config_id as subject, [point.run for point in points] as runs,
    [point.value for point in points] as values, if(config_id is null, null, [point.calls for point in points]) as calls
from series
order by feed, model, metric <> 'samples_per_sec', metric <> 'model_ns', metric, target, name
