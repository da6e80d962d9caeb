-- The architecture of a machine: dumps name only that. Any other target stands for itself.
create or replace macro stored.arch_of(target) as
case
    when regexp_matches(target, '^p[13][05]0$|blackhole|\bbh\b') then 'blackhole'
    when regexp_matches(target, '^n[13][05]0\b|wormhole|t3k|galaxy|^tg$') then 'wormhole_b0'
    else target
end;

-- Which tests, benchmarks, graphs and profiles are of one model?
-- One row per `kind`, `model` and `target` as those have them. Rows of one model have the same `joined` name, which is
-- the one that its tests use, and a graph is of the tests and benchmarks that also have its `arch`.
-- A name that could be of two models is joined to neither.
create or replace view stored.models as
with tested as materialized (
    select distinct feed, model, target from stored.steps where test is not null and model is not null
),

-- The last run that had each benchmark. Reading the names in a year of runs would cost more than all the rest.
last_runs as (
    select arg_max(if(size > 0, last_run_at, previous_run_at), run_at) as run_at
    from stored.part_steps
    join (
        select feed, run_at, lag(run_at) over (partition by feed order by run_at) as previous_run_at,
            max(run_at) over (partition by feed) as last_run_at
        from stored.runs
    ) using (feed, run_at)
    where kind = 'benchmark'
    group by feed, subject, target
),

benchmarked as materialized (
    select
        feed, model, target, extra['model_name'] as joined, max(run_at) as run_at,
        [extra['graph_model'], extra['graph_model_with_layers']] as dumps
    from stored.measures
    where run_at in (from last_runs) and extra is not null
    group by feed, model, target, joined, dumps
    -- A project renames its models now and then.
    qualify max(run_at) = max(max(run_at)) over (partition by feed, model, target, dumps)
),

dumped as materialized (
    select feed, kind, model, target, arg_max(page, run_at) as page from stored.graphs group by all
),

links as (
    select feed, 'benchmark' as kind, model, joined from benchmarked
    union all
    select feed, 'graph', unnest(dumps), joined from benchmarked
    union all
    -- tt-xla dumps a test's graphs into `MODEL/irs`, where a slash in the name makes two folders.
    select feed, kind, dumped.model, tested.model
    from (select *, unnest([regexp_extract(page, depth || '/irs/', 1) for depth in ['([^/]+)', '([^/]+/[^/]+)']]) as folder
        from dumped) as dumped
    join tested using (feed)
    where folder = tested.model
)

select distinct feed, kind, model, target, coalesce(joined, model) as joined, stored.arch_of(target) as arch
from (
    select feed, 'test' as kind, model, target from tested
    union all
    select feed, 'benchmark', model, target from benchmarked
    union all
    select feed, kind, model, target from dumped
)
left join (select feed, kind, model, min(joined) as joined from links group by all having count(distinct joined) = 1)
    using (feed, kind, model)
where model is not null;

-- One row per name and model that a test has had on a target, from `run_at` on.
create or replace view stored.test_names as
select feed, identity, test, target, model, min(run_at) as run_at
from stored.named_steps
where test is not null
group by all;
