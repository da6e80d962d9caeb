-- One row per regression or fix.
select feed, config_id, run_at, run_at_before, flip
from stored.flips
where test is null
order by feed, run_at, op, config_id
