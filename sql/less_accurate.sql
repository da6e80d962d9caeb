-- What got much less accurate between two runs, whether or not it still passes?
-- One row per config whose error, 1 − PCC, at least tripled and grew by at least 0.001.
create or replace macro less_accurate(of_feed, base_at, head_at) as table
select op, config_id, signature, base_pcc as pcc_before, pcc_after, verdict_in_base as verdict_before, verdict_after, target
from stored.compared(of_feed, base_at, head_at)
left join stored.signatures using (feed, config_id)
where change is not null and test is null and stored.is_less_accurate(base_pcc, pcc_after);
