-- One row per model and target whose graphs differ between two runs, as the JSON that `graphs/edits.py` reads.
-- A graph that the other run has too, under any name, is not even read.
create or replace macro stored.changed_graphs(of_feed, base_at, head_at) as table
with changed as materialized (
    select owner, name, model, target, graph, run_at, page, is_after, change
    from (
        select *, row_number() over (partition by owner, digest, is_after order by graph, page) as copy
        from stored.paired_graphs(of_feed, base_at, head_at)
        where kind = 'graph' and change in ('kept', 'incomplete') and not has_cut
    )
    qualify count(*) over (partition by owner, digest, copy) = 1
),

known as materialized (
    select run_at, page, graph, variant_id, is_const_eval, config_id, op, inputs, outputs, attributes
    from (select *, stored.name_of(model, target) as name from stored.calls where feed = of_feed and kind = 'graph')
    join changed using (run_at, name, graph)
),

calls as (
    select
        run_at, page, graph, variant_id, is_const_eval,
        list(line) as lines, list(fed_by) as fed_by, list(extra['input_results']) as results,
        -- tt-xla writes this where it does not know the source.
        list(coalesce(extra['layer'], if(extra['location'] like '%|unknown|%', null, extra['location']))) as places
    from stored.traces semi join changed using (run_at, page, graph)
    where feed = of_feed and date in (base_at::timestamp::date, head_at::timestamp::date) and op in (select op from known)
    group by all
),

described as (
    select run_at, page, graph, list(to_json(call)) as listed
    from (select *, stored.is_plumbing(op) as is_plumbing from calls join known using (run_at, page, graph, variant_id, is_const_eval)) as call
    group by all
)

select
    arg_max_null(model, is_after) as model, arg_max_null(target, is_after) as target,
    to_json(list({
        'graph': graph, 'page': page, 'is_after': is_after, 'is_whole': change = 'kept', 'calls': listed
    }))::varchar as graphs
from changed
join described using (run_at, page, graph)
group by owner;

-- `query/snapshot.py` puts a Python function in its place. Exported views have none.
create or replace macro stored.edits_of(graphs) as
error('graph_edits needs Python: use `optrace sql` or pipeline.connect(). graph_changes has the counts by op.')::varchar;

-- Where did a model's graph change, and what became what?
-- One row per distinct edit of a graph. Inference comes first, and there what changes the computation.
--   ops_before: The ops that went, or the op whose call changed.
--   ops_after: The ops that came in their place, or the op whose call changed.
--   times: How often the graph has this edit, such as once in each layer.
--   change: The edit in words. Of a changed call, the values before and after.
--   locations: The first few places: the model's layer and source line, or else the dump's file and line.
--   page: The later dump, or the earlier one if ops only went.
--   line: The edit's first line in `page`.
create or replace macro graph_edits(of_feed, base_at, head_at) as table
select model, target, edit.*
from (
    select model, target, unnest(edits) as edit, generate_subscripts(edits, 1) as place
    from (
        select model, target, from_json(stored.edits_of(graphs), '[{
            "graph": "varchar", "is_const_eval": "boolean", "ops_before": "varchar[]", "ops_after": "varchar[]",
            "times": "bigint", "change": "varchar", "locations": "varchar[]", "page": "varchar", "line": "integer"
        }]') as edits
        from stored.changed_graphs(of_feed, base_at, head_at)
    )
)
order by edit.is_const_eval, model, target, place;
