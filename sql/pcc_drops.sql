-- What got less accurate, whether or not it still passes?
-- One row per config whose PCC is more than 0.01 below what it was when last measured.
create or replace view pcc_drops as
select
    step.feed, step.run_at, step.run_at::date as date, step.op, step.config_id, signature,
    verdict_after as verdict, measured.run_at as run_at_before,
    before.commit as commit_before, after.commit as commit_after, measured.pcc as pcc_before, pcc_after,
    -- Rounded, because in binary 1.00 - 0.99 is a little more than 0.01.
    round(measured.pcc - pcc_after, 9) as pcc_drop,
    target
from stored.transitions(false) as step
join stored.runs as after using (feed, run_at)
join stored.runs as before on (before.feed, before.run_at) = (step.feed, measured.run_at)
left join stored.signatures as named on (named.feed, named.config_id) = (step.feed, step.config_id)
where test is null and pcc_drop > 0.01;
