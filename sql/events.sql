-- What changed, and is it news?
-- One row per thing that changed for a subject on a target, against the last run that had them.
--   kind: A `kind` of `breaks`; `relapsed`, `fixed`, `fell_back`, `no_longer_measured` or `lost`; `slower`, `faster`, `less_accurate` or `more_accurate`; `graph_changed`; or `gap`.
--   subject: A `config_id`, a test, a `variant_id`, a benchmark, a model, or what a run lacks.
--   is_news: It needs a person.
--   is_expected: The failure that began, or that was fixed, is marked as expected by its project.
--   metric: What `value_before` and `value_after` are: `pcc`, another metric of `measures`, or the kind of a gap.
--   value_before: The earlier number. Of a measure, its usual one.
--   value_after: The later number.
create or replace view events as
with failures as (
    select
        span.feed, span.run_at, identity, coalesce(kind, 'relapsed') as kind, span.incident_id, error, models[1] as model,
        is_unexcused and (kind is not null or coalesce(standing.is_news, false)) as is_news
    from stored.marked_spans as span
    left join stored.standings as standing using (feed, run_at, incident_id)
    where kind <> 'baseline' or (kind is null and flip is not null)
),

of_verdicts as (
    select
        feed, run_at, subject, coalesce(step.model, failures.model) as model, target, op, config_id, test, incident_id,
        coalesce(is_news, false) as is_news, error, 'pcc' as metric, is_trace,
        if(flip = 'fixed' or verdict_after = 'fail', was_expected, null) as is_expected,
        coalesce(failures.kind, replace(stored.change(
            decided.verdict, verdict_before, verdict_after, test is null and stored.is_less_accurate(pcc_before, pcc_after)
        ), ' ', '_')) as happened,
        if(flip is null, seen, decided) as before, verdict_after, pcc_after as value_after
    from stored.transitions(false) as step
    left join failures using (feed, run_at, identity)
    where happened is not null and (failures.kind is not null or happened not in ('regressed', 'newly_failing'))
        and (happened <> 'lost' or stored.is_measured(verdict_before))
    -- A case that is also a trace is told once, as its config.
    qualify not (is_trace and bool_or(test is null) over (partition by feed, run_at, config_id, target, happened))
),

everything as (
    select
        * exclude (happened, before, is_trace), happened as kind,
        before.run_at as run_at_before, before.verdict as verdict_before, before.pcc as value_before
    from of_verdicts
    union all by name
    select
        feed, run_at, subject, model, target, op, config_id, if(metric = 'pcc', subject, null) as test, incident_id,
        is_news, kind, metric, run_at_before, value_before, value as value_after
    from stored.moves('-infinity')
    union all by name
    select feed, run_at, model as subject, model, target, 'graph_changed' as kind, false as is_news,
        max(run_at_before) as run_at_before
    from stored.graph_events
    group by all
    union all by name
    select feed, run_at, subject, model, target, 'gap' as kind, incident_id, is_news, kind as metric
    from stored.gaps
)

select
    feed, run_at, run_at::date as date, subject, model, target, kind, incident_id, is_news, run_at_before,
    verdict_before, verdict_after, metric, value_before, value_after, error, is_expected, op, config_id, test
from everything;
