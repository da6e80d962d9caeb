-- One row per run in which a config's verdict, presence or PCC, cut to four decimals, differs from the run before.
create or replace temp table stretches as
select
    feed, config_id, run_at, run, verdict_after as verdict, pcc_after as pcc, verdict_before, pcc_before,
    try_cast(floor(round(pcc_after * 10000, 6)) as bigint) as pcc_in_10000ths
from stored.steps
join run_numbers using (feed, run_at)
where test is null
