-- What passes now, so that its expected-failure mark can go?
-- One row per config that passes in a run when its latest earlier pass-or-fail verdict was `fail`.
create or replace view fixes as
select
    feed, run_at, date, op, config_id, signature, run_at_before, commit_before, commit_after, pcc_before, pcc_after,
    still_holds, flips, target
from stored.flips
left join stored.signatures using (feed, config_id)
where test is null and flip = 'fixed';
