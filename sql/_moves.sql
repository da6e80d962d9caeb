-- One row per measure, in the runs after a time, that moved beyond its noise: in one step, or by drifting.
-- A series is one metric of one subject, in one model on one target. It is judged as a cost, once in each direction.
create or replace macro stored.moves(after_at) as table
with directed as not materialized (
    select
        measure.*, coalesce(identity, measure.name) as owner,
        hash(feed, owner, metric, if(metric in ('pcc', 'model_ns', 'total_ns'), null, subject)) as series
    from (
        select *, stored.name_of(if(metric = 'pcc', subject, model), target) as name
        from stored.measures
        where better = 'higher' or (better = 'lower' and value > 0)
    ) as measure
    left join stored.identities on its_feed = feed and its_name = name and run_at >= since and run_at < until
),

-- Older values change nothing, and sorting a year of them would cost more than all the rest. A mark needs the moves
-- that it accepted.
needed as (
    select series, max(run_at, 45)[-1] as needed_from
    from directed
    where run_at <= if(metric = 'pcc', after_at::timestamp, least(after_at::timestamp, (select min(as_of) from stored.marks)))
    group by all
),

costs as (
    select
        * exclude (needed_from),
        -- 0.01 is added to a PCC's error, so that a change in its fourth decimal is none.
        case when metric = 'pcc' then greatest(1.01 - value, 0.01) when better = 'lower' then value
            else 1 / greatest(value, 1e-9) end as full_cost,
        -- A model's time is only a lower bound if more of its calls than usual are left out of it.
        coalesce(case
            when metric in ('model_ns', 'total_ns') then sign(calls - min(calls) over last_5)
            -- A kernel's calls differ, so the time of some of them bounds nothing.
            when calls < min(calls) over last_5 and (feed, run_at, name) in (
                select (feed, run_at, stored.name_of(model, target)) from stored.measures
                where metric = 'total_ns' and calls > 0
            ) then 2
        end, 0) as untimed,
        -- Time on the host varies much more than on the device.
        case when metric = 'total_ns' then 0.25 when config_id is null and metric <> 'pcc' then 0.05 else 0.10 end
            as least_margin
    from directed
    left join needed using (series)
    where run_at >= coalesce(needed_from, run_at)
    window last_5 as (partition by series order by run_at rows between 5 preceding and 1 preceding)
    -- Most series, such as a test's PCC, never span the least margin.
    qualify max(full_cost) over (partition by series) > 1.04 * min(full_cost) over (partition by series)
),

compared as (
    select
        *, full_cost ** direction as cost, if(untimed > 0, null, cost) as known,
        lag(run_at) over runs as run_at_before,
        count(known) over last_5 as earlier_runs,
        median(known) over last_5 as baseline,
        lag(known) over runs as previous,
        -- Kernels jump often. A model's one bad night, once it is over, must hide nothing.
        if(config_id is null, greatest(previous, (max(known, 2) over last_5)[2]), max(known) over last_5) as worst_of_5,
        max(known) over (runs rows between 10 preceding and 1 preceding) as worst_of_10,
        median(known) over (runs rows between 10 preceding and 6 preceding) as old_baseline,
        min(cost) over (runs rows 2 preceding) as best_of_3,
        cost / lag(cost) over runs as growth,
        -- The rise over both the baseline and the run before. So a step counts once, and the return from one good
        -- run does not count.
        greatest(0, known / greatest(baseline, previous) - 1) as rise
    from costs, (values (1), (-1)) as directions(direction)
    window
        runs as (partition by series, direction order by run_at),
        last_5 as (runs rows between 5 preceding and 1 preceding)
),

judged as (
    select
        *,
        -- The second largest, so that one spike or step does not count as noise.
        (max(rise, 2) over (runs rows between 30 preceding and 1 preceding))[2] as noise,
        -- The margin has a limit, or a few spikes would hide every step for a month.
        1.75 * noise > 0.15 as is_jumpy,
        -- One or two runs say little of the noise, so only a large step counts. An accuracy has none to speak of.
        case when earlier_runs > 2 or metric like '%accuracy%' then 1 when least_margin = 0.05 then 1.5
            else 4 - earlier_runs end as caution,
        -- Times that the host takes scatter evenly, and among hundreds some would stray each night: this is 3.5 sigmas.
        if(config_id is null, 3.7 * median(abs(growth - 1)) over (runs rows between 30 preceding and 1 preceding), 0)
            * (earlier_runs > 2)::int as scatter,
        1 + greatest(least_margin * caution, least(0.15, greatest(0, 1.75 * noise, scatter))) as margin,
        cost > baseline * margin
            and cost > (1 + least_margin / 2) * if(is_jumpy, worst_of_10, worst_of_5)
            -- The median lags behind a step. Once a run was bad, only a further step is announced.
            and (worst_of_5 <= baseline * margin or cost > worst_of_5 * margin) as is_step,
        -- A kernel must have crept up: no one run makes half of the rise. Other scatter averages out over three runs.
        best_of_3 > old_baseline * if(config_id is null, 1 + greatest(least_margin, scatter / 2),
            greatest(1.5 * margin - 0.5, max(growth) over (runs rows 9 preceding) ** 2)) as is_adrift,
        lead(best_of_3, 2) over runs > baseline * (1 + least_margin / 2) as is_lasting
    from compared
    window runs as (partition by series, direction order by run_at)
),

moved as (
    select
        *,
        if(is_step, if(config_id is null and previous > baseline * margin, previous, baseline), old_baseline) ** direction
            as cost_before
    from judged
    window
        runs as (partition by series, direction order by run_at),
        last_5 as (runs rows between 5 preceding and 1 preceding),
        last_2 as (runs rows between 2 preceding and 1 preceding),
        earlier as (runs rows between 10 preceding and 3 preceding)
    -- A drift widens the margin as it goes on, and so could pass for a second step.
    qualify (is_step and (cost > worst_of_5 * margin or not coalesce(bool_or(is_step) over last_5, false)))
        -- What was announced, and went back within two runs, does not stand for this.
        or (is_adrift and not coalesce(bool_or(is_step or is_adrift) over last_2, false)
            and not coalesce(bool_or(is_adrift or (is_step and is_lasting)) over earlier, false))
),

moves as materialized (
    select
        feed, run_at, series, owner, subject, model, target, metric, unit, better, op, config_id, calls, value,
        case when metric = 'pcc' then 1.01 - cost_before when better = 'lower' then cost_before else 1 / cost_before end
            as value_before,
        full_cost as cost, full_cost / cost_before as ratio, noise, margin, not coalesce(is_step, false) as is_drift,
        if(is_step, run_at_before, (
            select max(earlier.run_at, 6)[-1] from directed as earlier
            where earlier.series = moved.series and earlier.run_at < moved.run_at
        )) as run_at_before,
        if(regexp_matches(metric, 'pcc|accuracy|score'), if(direction = 1, 'less_accurate', 'more_accurate'),
            if(direction = 1, 'slower', 'faster')) as kind,
        -- What moves together in a run is one incident.
        stored.incident_id(feed, run_at, concat(kind, if(metric = 'pcc', ' pcc', ''))) as incident_id,
        -- A test's PCC is judged by its threshold. Below that, only twice the error is news.
        kind in ('slower', 'less_accurate') and (metric <> 'pcc' or (ratio > 2 and (feed, run_at, name) in (
            select (feed, run_at, stored.name_of(test, target)) from stored.steps
            where test is not null and verdict_after = 'fail' and is_expected is not true
        ))) as is_grave
    from moved
    where (run_at > after_at::timestamp or metric <> 'pcc') and untimed in (0, direction)
        -- A test whose verdict changed with its PCC has an event already, and a model that lacks a profile has a gap.
        and (feed, run_at, name, direction) not in (
            select (feed, run_at, stored.name_of(test, target), unnest([1, -1])) from stored.steps
            where test is not null and verdict_before <> verdict_after
            union all
            select (feed, run_at, stored.name_of(model, target), -1) from stored.part_steps
            where kind = 'profile' and size < size_before
        )
    -- The time with the host's is told only if the kernels' does not tell the same.
    qualify metric <> 'total_ns' or not bool_or(metric = 'model_ns') over (partition by feed, run_at, owner, direction)
),

-- A mark accepts the level of its time, or else of the first move after it.
covered as (
    select feed, run_at, series, mark_id, reason, marked_at
    from (
        select
            move.*, mark_id, reason, marked_at, until,
            bool_or(mark.target in (config_id, op, incident_id, subject)) over same_series as is_named,
            greatest(as_of, min(run_at) filter (mark.target in (config_id, op, incident_id, subject))
                over (partition by move.feed, mark_id)) as accepted_at,
            mark.target in (config_id, op, incident_id, subject) and run_at <= accepted_at as is_accepted
        from moves as move
        join stored.marks as mark using (feed)
        -- An incident's mark ends with it: if the measure recovers and worsens again, that is news.
        where is_grave and (mark.target = incident_id or (metric <> 'pcc' and target_kind is distinct from 'incident'))
        window same_series as (partition by mark_id, series)
    )
    where is_named
    qualify (until is null or run_at::date <= until) and (is_accepted or (
        run_at > accepted_at and cost <= 1.05 * max(cost) filter (is_accepted) over (partition by mark_id, series)
    ))
)

-- A model is as slow as its marked kernels make it.
select
    move.* exclude (is_grave), coalesce(ids, []) as mark_ids,
    coalesce(mark_reason, case when metric in ('model_ns', 'total_ns') and value
        - sum((value - value_before) * calls) filter (config_id is not null and mark_reason is not null) over same_model
        <= value_before * margin then any_value(mark_reason) over same_model end) as reason,
    is_grave and reason is null as is_news, commit_before, commit_after
from moves as move
left join (select feed, run_at, commit as commit_after from stored.runs) using (feed, run_at)
left join (select feed, run_at as run_at_before, commit as commit_before from stored.runs) using (feed, run_at_before)
left join (
    select feed, run_at, series, list(mark_id) as ids, arg_max(reason, marked_at) as mark_reason from covered group by all
) using (feed, run_at, series)
where run_at > after_at::timestamp
window same_model as (partition by feed, run_at, owner);
