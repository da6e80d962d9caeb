-- One row per test, as of the last run that had it.
select feed, test as subject, target, arg_max(extra['nodeid'], run_at) as command, arg_max(pcc_threshold, run_at) as threshold
from stored.tests
group by all
order by all
