-- One row per incident and run in which its standing changes. `ended_at` is the run of its next row.
-- `relapsed` and `recovered` count what that run changed. Only a first relapse is news: after it, the incident is flaky.
create or replace view stored.standings as
with marked as (from stored.marked_spans),

followed as (
    select
        span.feed, broken.incident_id, span.identity, span.run_number, span.length, span.flip, span.op, verdict_after,
        coalesce(failing.broke_at = broken.run_at, false) as is_own, failing.is_unexcused, failing.is_expected,
        span.non_fails_before - max(span.non_fails_before) filter (is_own) over so_far as since_failure,
        -- It passed, and has then broken anew.
        coalesce(max(span.run_number) filter (span.flip = 'regressed' and not is_own) over so_far, 0)
            > max(span.run_number) filter (is_own) over so_far as is_superseded,
        span.run_at > broken.run_at as is_later,
        -- The failures of a baseline did not begin together, so each has a first relapse of its own.
        broken.is_baseline and count(*) filter (is_own and span.flip is not null) over so_far = 1 as is_first_of_its_own
    from (from marked where kind is not null) as broken
    join stored.spans as span using (feed, identity)
    left join marked as failing
        on failing.feed = span.feed and failing.identity = span.identity and failing.run_at = span.run_at
    where span.run_at >= broken.run_at
    window so_far as (partition by span.feed, span.identity, broken.run_at order by span.run_at)
),

states as (
    select
        *,
        case
            when is_own then 'open'
            when is_superseded then 'fixed'
            when verdict_after = 'pass' then if(stored.is_recent(since_failure + 1), 'recovering', 'fixed')
            when verdict_after = 'mixed' and stored.is_recent(since_failure) then 'recovering'
        end as state,
        -- The runs until its fifth pass.
        if(state = 'recovering' and verdict_after = 'pass', least(length, 4 - since_failure), length) as lasts
    from followed
),

-- Each state is counted in when it begins, and out when it ends.
moves as (
    select *, 1 as more from states
    union all by name
    select feed, incident_id, run_number + lasts as run_number, state, is_expected, -1 as more from states
    union all by name
    select feed, incident_id, unnest([run_number + lasts, run_number + length]) as run_number, 'fixed' as state,
        unnest([1, -1]) as more
    from states
    where lasts < length
),

by_run as (
    select
        feed, incident_id, run_number,
        sum(if(state = 'open', more, 0)) as more_failing, sum(if(state = 'recovering', more, 0)) as more_recovering,
        sum(if(state = 'fixed', more, 0)) as more_fixed, sum(if(state = 'open' and is_expected, more, 0)) as more_expected,
        count(*) filter (is_own and is_later and flip is not null) as relapsed,
        count(*) filter (is_own and is_later and flip is not null and is_unexcused) as unexcused,
        count(*) filter (is_first_of_its_own and is_own and flip is not null and is_unexcused) as first_of_their_own,
        count(*) filter (state = 'recovering' and flip is not null) as recovered
    from moves
    where state is not null
    group by all
),

summed as (
    select
        feed, incident_id, run_at, relapsed, recovered, unexcused, first_of_their_own,
        lead(run_at) over life as ended_at,
        (sum(more_failing) over life)::bigint as failing,
        (sum(more_expected) over life)::bigint as expected_now,
        case
            when failing > 0 then 'open'
            when sum(more_recovering) over life > 0 then 'recovering'
            when sum(more_fixed) over life > 0 then 'fixed'
            else 'unmeasured'
        end as status,
        max(run_at) filter (more_failing < 0) over life as stopped_at,
        relapsed > 0 and failing = more_failing as is_relapse
    from by_run
    join stored.numbered_runs using (feed, run_number)
    window life as (partition by feed, incident_id order by run_number)
)

select
    * exclude (unexcused, first_of_their_own, stopped_at),
    if(status = 'fixed', stopped_at, null) as fixed_in,
    count(*) filter (is_relapse) over (partition by feed, incident_id order by run_at) as relapses,
    (is_relapse and relapses = 1 and unexcused > 0) or first_of_their_own > 0 as is_news
from summed;

-- One row per cause among a run's breaks, and one per op among those that have no error.
-- A graph's error is copied onto all its ops, so one is picked: an op that computes, then one that the error names,
-- then the one in most models. Among equals, an op that needs much memory comes before the bias that is added after it.
create or replace view stored.incidents as
with began as (
    select * replace (coalesce(cause, incident_id) as fault) from stored.marked_spans where kind is not null
),

likeliest as (
    select
        feed, run_at, fault, op as likeliest_op, coalesce(stored.names_op(any_value(cause), op), false) as is_named,
        is_named or count(*) over (partition by feed, run_at, fault) = 1 as has_evidence
    from began
    where op is not null
    group by feed, run_at, fault, op
    qualify row_number() over (
        partition by feed, run_at, fault
        order by
            stored.is_plumbing(op), is_named desc, len(list_distinct(flatten(list(models)))) desc,
            regexp_matches(lower(op), 'conv(\d|olution|_transpose)|matmul|linear|dot_general|pool|attention') desc,
            count(*) desc, op
    ) = 1
)

select
    incident_id, feed, run_at, cause, bool_or(is_baseline) as is_baseline,
    coalesce(cause like 'failed on setup%', false) as is_of_setup,
    -- The error of a model's test is no op's, unless it names one.
    if(
        any_value(has_evidence) and count(began.op) = count(*)
            or not coalesce(stored.says_nothing(cause), false) and count(began.op) * 2 >= count(*),
        any_value(likeliest_op), null
    ) as op,
    list_sort(list_distinct(list(began.op))) as ops,
    arg_min(error, (began.op is distinct from likeliest_op, error)) as error,
    count(*) as subjects,
    count(*) filter (test is null) as configs,
    list_sort(list_distinct(list(if(test is null, config_id, null)))) as config_ids,
    list_sort(list_distinct(flatten(list(tests)))) as tests,
    list_sort(list_distinct(list(target))) as targets,
    list_sort(list_distinct(flatten(list(models)))) as models,
    bool_or(is_unexcused and kind <> 'baseline') as is_news,
    count(*) filter (kind = 'regressed') as regressed,
    count(*) filter (kind = 'left_host') as left_host,
    count(*) filter (kind = 'new') as new,
    count(*) filter (kind = 'other_cause') as other_cause,
    count(*) filter (kind = 'unexpected') as unexpected,
    count(*) filter (is_doubtful) as doubtful,
    count(*) filter (is_expected) as expected,
    count(*) filter (mark_ids <> []) as marked,
    count(*) filter (has_raised) as raised,
    list_sort(list_distinct(flatten(list(mark_ids)))) as mark_ids,
    max(run_at_before) as run_at_before,
    max(run_at_before) filter (kind = 'regressed') as passed_at
from began
left join likeliest using (feed, run_at, fault)
group by incident_id, feed, run_at, cause;
