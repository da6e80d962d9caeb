-- Which faults appeared, and what has become of each?
-- One row per cause among a run's breaks, one per op among its wrong results, and one for those of its tests.
--   op: Its op. Of an incident with a cause, the op that is likeliest to be at fault; NULL if nothing points to one.
--   configs: The configs that broke.
--   models: The models in which its configs or tests failed with its cause, in that run.
--   status: `open`, `recovering`, `fixed` or `unmeasured`, as of the feed's latest run.
--   fixed_in: Of a fixed incident, the run since which none of its configs or tests has failed.
--   is_news: One of its breaks is not doubtful, expected or covered by a mark.
--   tests: The tests that broke.
--   targets: The targets on which they broke.
--   failing: Its configs and tests that fail in the feed's latest run.
create or replace view incidents as
select
    incident_id, feed, incident.run_at, incident.run_at::date as date, op, cause, configs, config_ids, models,
    status, fixed_in, incident.is_news, failing, ops, error, tests, targets
from stored.incidents as incident
join stored.standings using (feed, incident_id)
where ended_at is null and not is_baseline;
