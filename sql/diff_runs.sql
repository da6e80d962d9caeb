-- What differs between any two runs of a feed?
-- One row per config that differs. `regressed` and `fixed` follow the rule of `regressions`.
create or replace macro diff_runs(of_feed, base_at, head_at) as table
select change, op, config_id, signature, verdict_before, verdict_after, pcc_before, pcc_after, run_at_before, target
from stored.compared(of_feed, base_at, head_at)
left join stored.signatures using (feed, config_id)
where test is null and change <> 'same';
