-- Whether a failure is among a subject's last five passes, fails and fallbacks, given how many non-failures followed.
create or replace macro stored.is_recent(non_fails_since) as non_fails_since < 5;

-- The id of a run's incident. It is made of nothing that a rebuild, or a later run, can change.
create or replace macro stored.incident_id(feed, run_at, what) as
md5(concat_ws(chr(10), feed, epoch_us(run_at), what))[:12];

-- One row per span in which a subject fails, with its cause and the break that it goes back to.
-- `kind` is set if the span is that break. What never broke, as in a feed's first run, has a break of kind `baseline`.
create or replace view stored.failing_spans as
with spans as (from stored.spans),

errors as (
    select error, nullif(stored.masked(error), '') as masked from (select distinct error from stored.onsets)
),

by_cause as (
    select
        feed, run_at, identity, non_fails_before, coalesce(is_expected, false) as is_expected,
        test is null and verdict_before is distinct from 'fail' as is_counted,
        -- Tests whose results are wrong belong together, however they word it.
        if(test is null or has_raised, masked, null) as cause,
        min(error) as error, list(distinct onset.model) filter (onset.model is not null) as models,
        count(*) as traces, bool_or(has_raised) as has_raised, bool_and(is_one_element) as is_one_element
    from spans
    join stored.onsets as onset using (feed, run_at, name)
    left join errors using (error)
    group by all
),

recalled as (
    select
        *, coalesce(cause, if(has_raised, 'raised', 'inaccurate')) as fault,
        coalesce(sum(traces) filter (is_counted) over (partition by feed, run_at, cause), 0) as occurrences,
        coalesce(lag(is_expected) over same_fault and not is_expected, false) as is_unexpected,
        is_unexpected
            or not coalesce(stored.is_recent(non_fails_before - lag(non_fails_before) over same_fault), false) as is_fresh
    from (from by_cause qualify cause is not null or count(cause) over (partition by feed, run_at, identity) = 0)
    window same_fault as (partition by feed, identity, coalesce(cause, has_raised::varchar) order by run_at)
),

-- Of several causes, the newest counts. Of those it is the rarest in the run, so that a common cause hides no other.
chosen as (
    from (
        select *, max(run_at) filter (is_fresh) over (partition by feed, identity, fault order by run_at) as broke_at
        from recalled
    )
    qualify row_number() over (partition by feed, identity, run_at order by broke_at desc, occurrences, cause) = 1
),

baselines as (
    select
        feed, min(run_at) filter (pass + fail > 0) as of_configs,
        min(run_at) filter (passing_tests + failing_tests > 0) as of_tests
    from stored.runs
    group by all
),

judged as (
    select
        feed, run_at, identity, subject, op, config_id, test, target, is_trace, run_number, length, ended_at, flip,
        broke_at, cause, fault, error, coalesce(models, [model for model in [span.model] if model is not null]) as models,
        chosen.is_expected, has_raised and error is null as has_raised,
        coalesce(error is null and not has_raised and pcc_after is not null and is_one_element, false) as is_doubtful,
        -- A test that failed in its setup did not run, so the next failure is measured from before that.
        if(settled.verdict = 'fail' and lag(cause) over life like 'failed on setup%' and lag(settled) over life is not null,
            lag(settled) over life, settled) as before,
        before['run_at'] as run_at_before, before['pcc'] as pcc_before,
        pcc_after, pcc_threshold,
        case
            when broke_at < run_at then null
            when run_at = if(test is null, of_configs, of_tests) or (settled is null and was_mixed) then 'baseline'
            when before['verdict'] = 'pass' then 'regressed'
            when before['verdict'] = 'fallback' then 'left_host'
            when is_unexpected then 'unexpected'
            -- A baseline whose pages gave no errors has little cause to differ from. Only a wrong result that raises
            -- in the next run is plainly worse.
            when test is null and span.non_fails_before = 0 and (was_mixed or min(run_at) over life = of_configs)
                and lag(cause) over life is null
                and (lag(has_raised) over life or verdict_before is distinct from 'fail') then 'baseline'
            when settled.verdict = 'fail' then 'other_cause'
            else 'new'
        end as kind
    from chosen
    join spans as span using (feed, run_at, identity)
    join baselines using (feed)
    window life as (partition by feed, identity order by run_at)
),

-- A case that is also a trace breaks once, as its config.
cases as (
    select feed, run_at, config_id, coalesce(target, '') as on_target, kind = 'baseline' as is_baseline, list(test) as tests
    from judged
    where is_trace and kind is not null
    group by all
),

began as (
    select
        own.feed, identity, own.run_at as broke_at, kind = 'baseline' as is_baseline,
        if(test is null, coalesce(list_sort(tests), []), [test]) as tests,
        stored.incident_id(own.feed, own.run_at, concat(
            if(kind = 'baseline', 'baseline ', ''), coalesce('cause ' || cause, 'op ' || op, 'tests')
        )) as incident_id
    from judged as own
    left join cases on (cases.feed, cases.run_at, cases.config_id) = (own.feed, own.run_at, own.config_id)
        and on_target = coalesce(target, '') and cases.is_baseline = (kind = 'baseline')
    where kind is not null and not (is_trace and (own.feed, own.run_at, stored.name_of(own.config_id, target), kind = 'baseline') in (
        select (feed, run_at, identity, kind = 'baseline') from judged where kind is not null
    ))
)

from judged join began using (feed, identity, broke_at);

-- The failing spans with the marks that cover them. A mark covers what had failed when it was made, and later only the
-- causes and targets that its subject last failed with. One that was made ahead of any failure takes the first.
create or replace view stored.marked_spans as
with failing as (from stored.failing_spans),

marks as (
    -- A test keeps its mark under any of its names.
    select
        *,
        (select list(distinct identity) from stored.named_steps where feed = mark.feed and test = mark.target) as named
    from stored.marks as mark
),

matched as (
    select
        span.feed, span.run_at, identity, fault, span.target, ended_at, mark_id, as_of, until,
        coalesce(
            max(least(as_of, ended_at - interval 1 microsecond)) filter (run_at <= as_of) over same_mark,
            min(run_at) over same_mark
        ) as marked_run_at
    from failing as span
    join marks as mark on mark.feed = span.feed
        and (mark.target in (config_id, op, incident_id) or mark.target in tests or identity in named)
    window same_mark as (partition by span.feed, mark_id)
),

covered as (
    from matched
    qualify (until is null or run_at::date <= until) and (
        run_at <= as_of or bool_or(marked_run_at >= run_at and marked_run_at < coalesce(ended_at, 'infinity'))
            over (partition by feed, mark_id, fault, target)
    )
)

select
    span.*, coalesce(covering.ids, []) as mark_ids, not is_doubtful and not is_expected and mark_ids = [] as is_unexcused
from failing as span
left join (select feed, run_at, identity, list(mark_id) as ids from covered group by all) as covering
    using (feed, run_at, identity);
