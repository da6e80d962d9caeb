-- How fast or accurate was it, run by run?
-- One row per subject, model, target and metric in a run.
create or replace view measures as
select feed, run_at, run_at::date as date, subject, model, target, metric, value, unit, better, op, config_id
from stored.measures;
