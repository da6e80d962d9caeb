-- One row per run, oldest first.
select
    run.*, stored.has_verdicts(record.contents) as has_verdicts,
    coalesce(list_has_any(record.contents, ['graph', 'profile']), false) as has_workloads,
    coalesce(regressed, 0) as regressed, coalesce(fixed, 0) as fixed
from runs as run
join stored.runs as record using (feed, run_at)
left join (
    select
        feed, run_at,
        count(*) filter (flip = 'regressed') as regressed, count(*) filter (flip = 'fixed') as fixed
    from stored.flips
    group by all
) using (feed, run_at)
order by feed, run_at
