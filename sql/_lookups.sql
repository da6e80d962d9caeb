-- DuckDB skips these checks when it sees that no file has the feed or the date. So a macro that must not answer for a
-- mistyped name ends with `union all by name select null …`, which gives no row and asks again.

-- The name of a feed that has runs, or NULL for NULL. Any other name is an error that lists the feeds.
create or replace macro stored.feed_named(wanted_feed) as (
    select
        case when wanted_feed is null or bool_or(known.feed = wanted_feed) then wanted_feed
        else error(format(
            'Feed {} has no runs. The feeds are, the most similar first: {}.',
            wanted_feed,
            coalesce(string_agg(known.feed, ', ' order by damerau_levenshtein(known.feed, wanted_feed)), 'none')
        )) end
    from (select distinct feed from stored.runs) as known
);

-- The `run_at` of the run at a time, or of the only run on a date. Anything else is an error that suggests a run.
create or replace macro stored.run_named(wanted_feed, wanted_at) as (
    with asked as (
        select stored.feed_named(wanted_feed) as asked_feed, wanted_at::timestamp as asked_at
    ),

    found as (
        select
            asked_feed, asked_at,
            any_value(run.run_at) filter (run.run_at = asked_at) as exact,
            list(run.run_at order by run.run_at) filter (asked_at in (
                date_trunc('day', run.run_at), date_trunc('minute', run.run_at), date_trunc('second', run.run_at)
            )) as fitting,
            first(run.run_at order by abs(epoch(run.run_at) - epoch(asked_at)), run.run_at desc) as nearest
        from asked
        left join stored.runs as run on run.feed = asked_feed
        group by all
    )

    select
        case
            when exact is not null then exact
            when len(fitting) = 1 then fitting[1]
            when len(fitting) > 1 then error(format(
                '{} fits {} runs of feed {}. Name one by its time: {}.',
                replace(asked_at::varchar, ' 00:00:00', ''), len(fitting), asked_feed, array_to_string(fitting, ', ')
            ))
            else error(format(
                'Feed {} has no run at {}. The nearest is {}, and the view runs lists them all.',
                coalesce(asked_feed, 'NULL'), coalesce(replace(asked_at::varchar, ' 00:00:00', ''), 'NULL'),
                coalesce(nearest::varchar, 'none')
            ))
        end
    from found
);

-- The name of an op that the feed has, or that any feed has if that is NULL. Any other name is an error that
-- suggests the most similar ops.
create or replace macro stored.op_named(wanted_op, wanted_feed := null) as (
    select
        case when bool_or(known_op = wanted_op) then wanted_op
        else error(format(
            '{} has no op {}. The most similar are: {}.',
            coalesce('Feed ' || wanted_feed, 'The store'),
            coalesce(wanted_op, 'NULL'),
            coalesce(array_to_string(list(
                known_op
                order by not contains(known_op, wanted_op), damerau_levenshtein(known_op, wanted_op), known_op
            )[:3], ', '), 'none')
        )) end
    from (
        select distinct listed.op as known_op from stored.ops as listed
        where listed.traces > 0 and listed.feed = coalesce(stored.feed_named(wanted_feed), listed.feed)
    )
);

-- One row per config of a feed. A signature is stored again in each quarter in which its config returns.
create or replace view stored.signatures as
select feed, config_id, any_value(signature) as signature
from stored.configs
group by all;
