-- One row per suspect of each feed's latest run.
select feed, config_id as subject, target, models
from suspects
semi join (from places where is_latest) using (feed, run_at)
order by feed, rank
