-- `stored.flips` with what a reader needs to act on one.
create or replace view stored.described_flips as
select
    flip.feed, flip.run_at, flip.run_at::date as date, flip.op, flip.config_id, signature, verdict_after,
    decided.run_at as run_at_before,
    before.commit as commit_before,
    after.commit as commit_after,
    decided.pcc as pcc_before,
    pcc_after, still_holds, flips
from stored.flips as flip
join stored.runs as after using (feed, run_at)
join stored.runs as before on (before.feed, before.run_at) = (flip.feed, decided.run_at)
left join stored.signatures as named on (named.feed, named.config_id) = (flip.feed, flip.config_id);
