-- Which shapes, dtypes and layouts is this op really called with, and which of them fail?
-- One row per combination of inputs, in each feed's latest run that has the op, or in the run given, or in all runs.
--   run_at: The run. With `all_runs`, the last one that had the combination.
--   warning: Set if the rows come only from runs that list failures only, and so are a small part of the op's use.
create or replace macro op_usage(of_op, of_feed := null, at_run := null, all_runs := false) as table
-- The runs that have the op. If there is none, that is an error that suggests a feed, an op or a run.
with with_op as materialized (
    select feed, run_at
    from stored.ops
    where op = stored.op_named(of_op, wanted_feed := of_feed) and traces > 0 and feed = coalesce(of_feed, feed)
),

-- Of several feeds with the op, those that have a run on that day. If none has, the nearest one gives the error.
asked_feeds as materialized (
    select distinct feed as asked_feed
    from with_op
    where at_run is not null
    qualify rank() over (order by abs(run_at::date - at_run::timestamp::date)) = 1
),

named as materialized (
    select asked_feed, stored.run_named(asked_feed, at_run) as named_at from asked_feeds
),

chosen as materialized (
    select feed, run_at
    from with_op
    where at_run is null
    qualify all_runs or run_at = max(run_at) over (partition by feed)
    union all
    select
        asked_feed,
        case when bool_or(run_at = named_at) then named_at
        else error(format(
            'Run {} of feed {} has no op {}. The nearest run that has it is {}.',
            named_at, asked_feed, of_op, arg_min(run_at, abs(epoch(run_at) - epoch(named_at)))
        )) end
    from named
    join with_op on feed = asked_feed
    group by asked_feed, named_at
),

calls as (
    select feed, run_at, config_id, verdict, [tensor for tensor in inputs if not tensor.is_destination] as given
    from stored.traces
    semi join chosen using (feed, run_at)
    where op = of_op
),

combinations as (
    select
        feed, max(run_at) as run_at,
        [tensor.shape for tensor in given] as shapes,
        [tensor.symbolic_shape for tensor in given] as symbolic_shapes,
        [tensor.dtype for tensor in given] as dtypes,
        [tensor.layout for tensor in given] as layouts,
        [tensor.memory_space for tensor in given] as memory_spaces,
        count(*) as traces,
        count(*) filter (verdict = 'pass') as passing_traces,
        count(*) filter (verdict = 'fail') as failing_traces,
        list_sort(list(distinct config_id)) as config_ids
    from calls
    group by all
),

warned as (
    select
        feed,
        'This run lists failures only, so most calls are missing. Give at_run := DATE or all_runs := true.' as warning
    from chosen
    left join (from run_warnings where kind = 'failures_only') using (feed, run_at)
    group by feed
    having count(kind) = count(*)
)

from combinations
left join warned using (feed)
union all by name
select null as feed where stored.op_named(of_op, wanted_feed := of_feed) is null
order by feed, failing_traces desc, traces desc, shapes;
