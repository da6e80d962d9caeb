-- One row per cell of the heat map: an op in a run that has it. `state` is the share that fails, in five steps.
select
    feed, run_at, op, traces, configs, pass, mixed, fail, fallback, unknown,
    case
        when measured > 0 then 'heat' || len([
            least for least in [1e-9, 0.05, 0.25, 0.75] if (fail + mixed) / measured >= least
        ])
        when not list_has_any(contents, ['graph', 'profile']) then 'unknown'
        else if(traces <> lag(traces) over (partition by feed, op order by run_at), 'edited', 'heat0')
    end as state
from op_trend
join (select feed, run_at, contents from stored.runs) using (feed, run_at)
where traces > 0
