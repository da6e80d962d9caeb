-- One row per stretch of runs in which a subject fails with one cause in the same models.
-- Its error is given only if it is true of the whole stretch, and so the last run's stands alone.
with failed as (
    select feed, config_id as subject, target, error, has_raised, model, run as since, run + 1 as until
    from stored.failures
    join places using (feed, run_at)
    union all
    select feed, subject, target, error, has_raised, onset.model, run_number - 1, run_number - 1 + length
    from stored.spans
    join stored.onsets as onset using (feed, run_at, name)
    where test is not null
),

by_cause as (
    select
        feed, subject, target, cause, since, until, bool_or(has_raised) as has_raised, min(error) as error,
        list_sort(list_distinct(list(model))) as models
    from failed
    left join (select error, stored.masked(error) as cause from (select distinct error from failed)) using (error)
    where error is not null or has_raised or model is not null
    group by all
),

stretched as (
    select
        *, until - sum(until - since) over (same order by since) as stretch,
        until = max(until) over same and min(error) over same < max(error) over same as is_apart
    from by_cause
    window same as (partition by feed, subject, target, cause, has_raised, models)
)

select
    feed, subject, target, cause, has_raised, models, min(since)::integer as since, max(until)::integer as until,
    if(min(error) = max(error), min(error), cause) as error
from stretched
group by feed, subject, target, cause, has_raised, models, stretch, is_apart
order by feed, cause, error, subject, target, since
