-- One row per model, target and stretch of runs in which its tests have the same states.
with steps as (
    select feed, model, target, unnest(runs) as run, unnest(states) as state, unnest([null] || states[:-2]) as before
    from subjects
    where is_test and model is not null
),

changes as (
    select
        feed, model, target, run,
        count(*) filter (state = 'fail') - count(*) filter (before = 'fail') as fail,
        count(*) filter (state = 'xfail') - count(*) filter (before = 'xfail') as xfail,
        count(*) filter (state = 'pass') - count(*) filter (before = 'pass') as pass,
        count(*) filter (state = 'unknown') - count(*) filter (before = 'unknown') as unknown
    from steps
    where state is distinct from before
    group by all
),

summed as (
    select
        feed, model, target, run as since, lead(run) over life as until,
        (sum(columns(['fail', 'xfail', 'pass', 'unknown'])) over life)::integer as "\0"
    from changes
    window life as (partition by feed, model, target order by run)
)

select
    *, fail + xfail + pass + unknown as tests,
    case when fail > 0 then 'fail' when xfail > 0 then 'xfail' when pass > 0 then 'pass' else 'unknown' end as state
from summed
where tests > 0
order by feed, model, target, since
