-- Which verdicts changed, in any way?
-- One row per config whose verdict differs from that in the last run that had it. Absence is no verdict.
create or replace view changes as
select
    step.feed, step.run_at, step.run_at::date as date, step.op, step.config_id, signature,
    seen.verdict as verdict_before, verdict_after, seen.run_at as run_at_before,
    before.commit as commit_before, after.commit as commit_after, seen.pcc as pcc_before, pcc_after, target
from stored.transitions(false) as step
join stored.runs as after using (feed, run_at)
join stored.runs as before on (before.feed, before.run_at) = (step.feed, seen.run_at)
left join stored.signatures as named on (named.feed, named.config_id) = (step.feed, step.config_id)
where test is null and verdict_after <> seen.verdict;
