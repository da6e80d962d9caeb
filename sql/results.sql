-- How did each config do in each run?
-- One row per config and target in a run.
create or replace view results as
select feed, run_at, run_at::date as date, op, config_id, signature, verdict, worst_pcc, best_pcc, traces, target
from stored.results
left join stored.signatures using (feed, config_id);
