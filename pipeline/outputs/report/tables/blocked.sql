-- One row per model that has a failing trace in a run.
select feed, run_at, model, configs, causes from blocked_models
