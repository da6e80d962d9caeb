-- The steps of parts, each with the `identity` that its model keeps when it is renamed.
-- `usual` is the least size that the part had in the three runs before, or in all if there are fewer.
create or replace view stored.parts as
select
    step.*, run_number, hash(feed, kind, coalesce(identity, step.name), graph) as part,
    coalesce(identity, step.name) as owner,
    if(kind in ('configs', 'tests'), 0.8, 1) as least_share,
    min(if(run_number > 1, size_before, null))
        over (partition by part order by run_number range between 2 preceding and current row) as usual,
    lead(step.run_at) over (partition by part order by run_number) as next_step_at
from (select *, stored.name_of(subject, target) as name from stored.part_steps) as step
left join stored.identities on its_feed = feed and its_name = name and run_at >= since and run_at < until
join stored.numbered_runs using (feed, run_at);

-- One row per test that each of the last three runs measured, and this one does not; and per config, if it `went_with`
-- its whole `shard` or `model`. Shards have other names and tests from night to night, so this is how one is missed.
create or replace view stored.lost_subjects as
with lost as (
    select
        step.feed, step.run_at, identity, target, model, test, config_id, verdict_before, run_number,
        if((feed, run_at, coalesce(target, '')) in (
            select (feed, run_at, coalesce(target, '')) from stored.parts where kind = 'shards' and size < usual
        ), 'shard', lost_with) as went_with
    from stored.named_steps as step
    join (from stored.numbered_runs where not is_blank) using (feed, run_at)
    where stored.is_measured(verdict_before) and not stored.is_measured(verdict_after)
)

select lost.*, min(other.run_at) filter (other.run_at > lost.run_at) as ended_at
from (from lost where coalesce(went_with, test) is not null) as lost
join stored.named_steps as other using (feed, identity)
join stored.numbered_runs as run on (run.feed, run.run_at) = (other.feed, other.run_at)
where stored.is_measured(other.verdict_after) and not stored.is_measured(other.verdict_before)
group by all
having max(run.run_number) filter (other.run_at < lost.run_at) <= greatest(1, any_value(lost.run_number) - 3);

-- One row per thing that a run lacks, and that could hide a break. `ended_at` is the run in which it is back.
create or replace view stored.gaps as
with unread as (
    select
        feed, run_at, 'unread' as kind, coalesce(op, regexp_replace(page, '[0-9a-f]*\d[0-9a-f]*', '', 'g')) as likeness,
        min(page) as subject, arg_min(reason, page) as reason, count(*) as lacking
    from stored.pages
    where status in ('missing', 'partial')
    group by all
    union all by name
    select feed, run_at, 'copy' as kind from stored.numbered_runs where is_copy
    union all by name
    -- It is news each time.
    select feed, run_at, 'nothing_measured' as kind, run_at::varchar as likeness from stored.runs where is_blank
),

stretches as (
    select
        feed, kind, min(run_at) as run_at, arg_min(columns(['subject', 'reason', 'lacking']), run_at),
        max(run_number) + 1 as run_number
    from (
        select unread.*, run_number,
            run_number - row_number() over (partition by feed, kind, likeness order by run_at) as stretch
        from unread
        join stored.numbered_runs using (feed, run_at)
    )
    group by feed, kind, likeness, stretch
),

shrunk as (
    select
        feed, run_at, kind, subject, target, model, graph, usual, usual - size as lacking,
        (
            select min(later.run_at) from stored.parts as later
            where later.part = part.part and later.run_at > part.run_at
                and later.size >= part.least_share * part.usual
        ) as ended_at
    from stored.parts as part
    where size < least_share * usual and not (kind = 'benchmark' and size = 0 and digest is not null)
),

found as (
    select stretch.* exclude (run_number), back.run_at as ended_at
    from stretches as stretch
    left join stored.numbered_runs as back using (feed, run_number)
    union all by name
    select shrunk.*
    from shrunk
    join stored.numbered_runs as run using (feed, run_at)
    -- What a list of failures leaves out has presumably passed. A blank run says it all.
    where kind <> 'shards' and not (kind in ('page', 'configs') and run.has_failures_only)
        and not (kind in ('configs', 'tests', 'times') and run.is_blank)
        -- Tests whose report no longer names their target have not gone.
        and (kind not in ('configs', 'tests') or (feed, run_at, coalesce(target, '')) in (
            select (feed, run_at, coalesce(target, '')) from stored.steps
            where stored.is_measured(verdict_before) and not stored.is_measured(verdict_after)
        ))
    union all by name
    select
        feed, run_at, went_with as kind, target, ended_at,
        if(kind = 'model', model, null) as subject, subject as model,
        coalesce(nullif(count(test), 0), count(*)) as lacking, if(count(test) > 0, 'test', 'config') as reason
    from stored.lost_subjects
    where went_with is not null
    group by all
)

select
    -- A run that is stored again with another gap has another id, which no mark covers.
    found.*, stored.incident_id(feed, run_at, concat('gap', sum(lacking) over (partition by feed, run_at))) as incident_id,
    [mark.mark_id for mark in coalesce(marks, []) if mark.target = incident_id and run_at::date <= mark.until] as mark_ids,
    mark_ids = [] as is_news
from found
left join (
    select feed, list(struct_pack(mark_id, target, until := coalesce(until, 'infinity'))) as marks
    from stored.marks
    group by all
) using (feed);

-- One row per run and op with configs that the run before measured, and this one does not. An op that is measured
-- only now and then, as on Sundays, is left out. Tests that no gap tells of have rows too, with their model as `op`.
create or replace view stored.lost_coverage as
with lost as (
    select
        feed, run_at, op, count(*) as configs, 0 as tests,
        count(*) filter (verdict_after = 'fallback') as fell_back,
        count(*) filter (verdict_before = 'fail') as were_failing
    from stored.steps
    where test is null and stored.is_measured(verdict_before) and not stored.is_measured(verdict_after)
    group by all
)

select lost.*, coalesce(size = 0, false) as is_page_missing
from lost
left join (select feed, run_at, subject as op, size from stored.part_steps where kind = 'page') using (feed, run_at, op)
semi join (
    select feed, op, next_run_at as run_at
    from (from stored.ops where pass + mixed + fail > 0)
    join (select *, lead(run_at) over (partition by feed order by run_at) as next_run_at from stored.numbered_runs)
        using (feed, run_at)
    qualify count(*) over (partition by feed, op order by run_number range 2 preceding) >= least(3, run_number)
) using (feed, run_at, op)
union all by name
select
    feed, run_at, coalesce(model, test) as op, 0 as configs, count(*) as tests, 0 as fell_back,
    count(*) filter (verdict_before = 'fail') as were_failing, false as is_page_missing
from stored.lost_subjects
where went_with is null and config_id is null
group by all;
