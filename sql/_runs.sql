-- The runs, numbered within each feed.
-- `arrived_with` is the first of the runs up to this one that were stored together. A feed's first arrival is history.
create or replace view stored.numbered_runs as
with numbered as (
    select
        *, row_number() over earlier as run_number, count(*) over (partition by feed) as last_run_number,
        lag(run_at) over earlier as previous_run_at,
        coalesce(arrival = lag(arrival) over earlier, false) as came_together,
        coalesce(digest = lag(digest) over earlier, false) as unchanged,
        -- A graph that is the same as the night before is good news.
        unchanged and contents <> ['graph'] and missing_pages + rejects = 0 and (
            files_digest = lag(files_digest) over earlier
            or (stamp = lag(stamp) over earlier and commit is not distinct from lag(commit) over earlier)
        ) as is_copy,
        pass + mixed + passing_tests = 0 and fail + failing_tests > 0 as has_failures_only
    from stored.runs
    window earlier as (partition by feed order by run_at)
)

select
    *,
    count(*) filter (not came_together) over so_far = 1 as is_history,
    if(is_history, run_at, max(run_at) filter (not came_together) over so_far) as arrived_with
from numbered
window so_far as (partition by feed order by run_at);

-- Whether a run with these `contents` is meant to have verdicts. A run of graphs or profiles alone is not.
create or replace macro stored.has_verdicts(contents) as
coalesce(contents = [] or list_contains(contents, 'verdicts'), true);

-- One row per run and op of which nothing can have been missed, so that a config that is absent is really gone.
-- Graphs and profiles have no page for each op: in a complete run of them, that is true of every op.
create or replace view stored.ops_read_in_full as
select feed, run_at, op from stored.ops where whole
union
select feed, run_at, op
from stored.runs
join (select distinct feed, op from stored.ops) using (feed)
where not stored.has_verdicts(contents) and missing_pages + rejects = 0;
