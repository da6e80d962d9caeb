-- The `stored.counted_calls` of one run, or for NULL of the latest.
create or replace macro stored.calls_in(of_feed, at_run) as table
with asked as materialized (
    select stored.run_named(of_feed, coalesce(at_run::timestamp, latest_run(of_feed))) as asked_at
)

from stored.counted_calls
where feed = of_feed and run_at = (from asked)
    -- A date that is a constant lets DuckDB leave other days' files unopened.
    and date between coalesce(at_run::timestamp::date, '-infinity') and coalesce(at_run::timestamp::date, 'infinity')
-- DuckDB skips the check of the run when it sees that no file has the date.
union all by name
select null as op from asked where asked_at is null;
