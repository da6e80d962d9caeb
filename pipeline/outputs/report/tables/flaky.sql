-- One row per subject that is flaky as of its feed's latest run.
select feed, coalesce(test, config_id) as subject, target, flips, last_flip_at as run_at
from flaky
where is_current
order by feed, flips desc, subject, target
