-- One row per config or test on a target, with the `runs` in which its state or its PCC changed.
-- `names` are its earlier names. If there are too many configs, those that ever failed stay, and then those that were seen last.
create or replace temp table subjects as
with steps as (
    select
        step.*, run,
        if(verdict_after = 'fail' and is_expected, 'xfail', coalesce(verdict_after, 'absent')) as state
    from stored.named_steps as step
    join places using (feed, run_at)
    window life as (partition by feed, identity order by run)
    qualify has_numbers or state is distinct from lag(state) over life or lead(has_numbers, 1, true) over life
),

lives as (
    select
        feed, identity, arg_max(columns(['subject', 'config_id', 'op', 'target', 'model']), run),
        count(test) > 0 as is_test, list_sort(list(distinct subject)) as names,
        list(run order by run) as runs, list(state order by run) as states,
        list(floor(round(pcc_after * 1e4, 6)) / 1e4 order by run) as pccs,
        bool_or(state in ('fail', 'xfail', 'mixed')) as has_failed
    from steps
    group by feed, identity
)

select
    feed, identity, subject, [name for name in names if name <> subject] as names, is_test, op, target, model,
    if(is_test, null, signature) as signature, runs, states, pccs
from lives
left join stored.signatures using (feed, config_id)
qualify is_test or row_number() over (
    partition by is_test order by has_failed desc, states[-1] = 'absent', runs[-1] desc, feed, identity
) <= {0}
