-- One row per config, error and model of a run's failing traces, with the error's cause.
create or replace view stored.causes as
select feed, run_at, op, config_id, model, error, stored.masked(error) as cause
from stored.failures;
