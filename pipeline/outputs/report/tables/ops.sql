-- One row per cell of the heat map: an op in a run that has it, or that lost its page.
select
    feed, run_at, op, page_missing, page_partial,
    coalesce(traces, 0) as traces, coalesce(pass, 0) as pass, coalesce(mixed, 0) as mixed, coalesce(fail, 0) as fail,
    coalesce(fallback, 0) as fallback, coalesce(unknown, 0) as unknown,
    coalesce(regressed, 0) as regressed
from (select feed, run_at, op, page_missing, page_partial from coverage)
left join op_trend using (feed, run_at, op)
left join (
    select feed, run_at, op, count(*) as regressed from stored.flips where flip = 'regressed' and test is null group by all
) using (feed, run_at, op)
order by feed, op, run_at
