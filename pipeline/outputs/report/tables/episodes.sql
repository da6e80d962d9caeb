-- One row per stretch of runs in which a config of an incident fails: its break, and each relapse.
-- `ended_at` is the run after the stretch, or NULL while it lasts.
select feed, config_id, incident_id, run_at_before, run_at, ended_at, kind is not null as is_break
from stored.marked_spans
where test is null and not is_baseline
order by feed, broke_at, incident_id, run_at, pcc_after nulls first, config_id
