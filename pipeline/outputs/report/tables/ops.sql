-- One row per cell of the heat map: an op in a run that has it. `state` is the share that fails, in five steps.
select
    feed, run_at, op, traces, pass, mixed, fail, fallback, unknown,
    case
        when measured > 0 then 'heat' || len([
            least for least in [1e-9, 0.05, 0.25, 0.75] if (fail + mixed) / measured >= least
        ])
        when stored.has_verdicts(contents) then 'unknown'
        else 'heat0'
    end as state
from op_trend
join (select feed, run_at, contents from stored.runs) using (feed, run_at)
where traces > 0
