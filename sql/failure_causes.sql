-- Hundreds of failures: how many causes?
-- One row per error in a run, with its numbers and paths masked.
create or replace view failure_causes as
select
    feed, run_at, run_at::date as date, cause,
    count(distinct config_id) as configs,
    list_sort(list(distinct op)) as ops,
    list_sort(coalesce(list(distinct model) filter (model is not null), [])) as models,
    min(error) as example
from stored.causes
where cause is not null
group by all;
