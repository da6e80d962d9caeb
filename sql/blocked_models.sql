-- Which models are blocked, and by what?
-- One row per model that has a failing trace in a run.
create or replace view blocked_models as
select
    feed, run_at, run_at::date as date, model,
    count(distinct config_id) as configs,
    list_sort(list(distinct config_id)) as config_ids,
    list_sort(list(distinct op)) as ops,
    list_sort(coalesce(list(distinct cause) filter (cause is not null), [])) as causes
from stored.causes
where model is not null
group by all;
