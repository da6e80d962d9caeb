-- One row per series of a measure, to four digits. A test's PCC is in its history.
select
    feed, config_id as subject, measure.subject as name, model, target, metric, unit, list(run order by run) as runs,
    list(printf('%.4g', value)::double order by run) as values,
    list(calls order by run) filter (config_id is not null) as calls
from stored.measures as measure
join places using (feed, run_at)
where has_numbers and metric <> 'pcc' and better is not null
group by feed, config_id, name, model, target, metric, unit
order by feed, model, metric <> 'samples_per_sec', metric <> 'model_ns', metric, target, name
