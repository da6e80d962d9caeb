-- One row per cause of a run's failing configs.
select feed, run_at, cause, configs, ops, models from failure_causes
