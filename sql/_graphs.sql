-- One row per graph that differs from what it was in the last run that had it, or that its model did not have before.
-- A graph whose number has only shifted has not changed.
create or replace view stored.graph_events as
with seen as (
    select
        *,
        last(digest ignore nulls) over earlier as digest_before,
        last(next_step_at ignore nulls) over earlier as last_step_at,
        last(if(size > 0, next_step_at, null) ignore nulls) over earlier as replaced_at,
        min(run_at) over (partition by feed, owner) as model_came_at,
        list(digest) over (partition by feed, owner, run_at) as digests
    from stored.parts
    where kind = 'graph'
    window earlier as (partition by part order by run_at rows between unbounded preceding and 1 preceding)
)

select
    seen.feed, seen.run_at, model, target, graph,
    coalesce((
        -- Another graph had its number while it was missing.
        select max(run_at) from (
            select run_at, count(*) >= arg_max(count(*), run_at) over () as is_whole from stored.graphs as other
            where other.feed = seen.feed and other.run_at <= seen.run_at and other.kind = 'graph'
                and (other.model, other.target) is not distinct from (seen.model, seen.target)
                and list_contains(digests, digest_before)
            group by run_at
        ) where is_whole and run_at < seen.run_at
    ), run.previous_run_at, (
        select max(other.run_at) from stored.graphs as other
        where other.feed = seen.feed and other.run_at < seen.run_at and other.model is not distinct from seen.model
            and other.target is not distinct from seen.target
    )) as run_at_before
from seen
left join stored.numbered_runs as run on (run.feed, run.run_at) = (seen.feed, replaced_at)
where seen.size > 0 and seen.run_at > model_came_at and seen.digest is distinct from digest_before
    and not exists (
        from seen as other
        where (other.feed, other.owner) = (seen.feed, seen.owner) and other.part <> seen.part and other.run_at = seen.run_at
            and other.digest_before = seen.digest and other.digest is distinct from seen.digest
    );

-- The `stored.calls` of one run, or for NULL of the latest.
create or replace macro stored.calls_in(of_feed, at_run) as table
with asked as materialized (
    select stored.run_named(of_feed, coalesce(at_run::timestamp, latest_run(of_feed))) as asked_at
)

from stored.calls where feed = of_feed and run_at = (from asked)
union all by name
select null as op from asked where asked_at is null;

-- One row per graph or profile of two runs, with the `owner` that its model and target have in both.
-- `is_compared` leaves out a file that was cut, and a graph that the other run lacks because its job died.
create or replace macro stored.paired_graphs(of_feed, base_at, head_at) as table
with chosen as materialized (
    select stored.run_named(of_feed, base_at) as run_at, false as is_after
    union all
    select stored.run_named(of_feed, head_at), true
),

listed as (
    select graph.*, coalesce(identity, graph.name) as owner, is_after, status <> 'stored' as is_cut
    from (select *, stored.name_of(model, target) as name from stored.graphs where feed = of_feed) as graph
    join chosen using (run_at)
    join (select feed, run_at, page, status from stored.pages) using (feed, run_at, page)
    left join stored.identities on its_feed = feed and its_name = name and run_at >= since and run_at < until
),

counted as (
    select
        *,
        count(*) filter (not is_after) over same_model as graphs_before,
        count(*) filter (is_after) over same_model as graphs_after,
        bool_or(is_cut) over same_model as has_cut,
        count(distinct is_after) over (partition by kind, owner, graph) = 2 as is_in_both,
        is_after and (owner, graph) not in (
            select (owner, graph) from stored.parts
            where feed = of_feed and kind = 'graph' and run_at < (select max(run_at) from chosen)
        ) as is_new
    from listed
    window same_model as (partition by kind, owner)
)

select
    *,
    case
        when graphs_before = 0 then 'new'
        when graphs_after = 0 then 'absent'
        when has_cut or (graphs_before <> graphs_after and bool_or(not is_in_both and not is_new) over same_model)
            or (kind = 'profile' and graphs_before <> graphs_after) then 'incomplete'
        else 'kept'
    end as change,
    change = 'kept' or (change = 'incomplete' and kind = 'graph' and not has_cut and is_in_both) as is_compared
from counted
window same_model as (partition by kind, owner)
union all by name
select null as change from chosen where run_at is null;

-- The `stored.calls` of two runs, for the graphs and profiles that can be compared, under their later names.
create or replace macro stored.paired_calls(of_feed, base_at, head_at) as table
with compared as (
    select distinct
        run_at, kind, model, target, if(kind = 'graph', graph, null) as graph, is_after, owner,
        arg_max_null({'model': model, 'target': target}, is_after) over (partition by kind, owner) as later
    from stored.paired_graphs(of_feed, base_at, head_at)
    where is_compared
)

select
    made.* replace (later.model as model, later.target as target), owner, is_after,
    if(is_after, 0, calls) as calls_before, if(is_after, calls, 0) as calls_after
from stored.calls as made
join compared
    on (made.run_at, made.kind, made.model, made.target, made.graph)
    is not distinct from (compared.run_at, compared.kind, compared.model, compared.target, compared.graph)
where feed = of_feed and made.run_at in (select run_at from compared)
union all by name
select null as op where stored.run_named(of_feed, base_at) is null or stored.run_named(of_feed, head_at) is null;
