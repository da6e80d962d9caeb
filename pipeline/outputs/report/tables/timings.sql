-- One row per variant that was timed. `times` has "runs since the entry before:nanoseconds" for each run.
with gaps as (
    select *, run - lag(run, 1, 0) over (partition by feed, config_id, variant_id order by run) as gap
    from timings
    join run_numbers using (feed, run_at)
)

select feed, config_id, variant_id, string_agg(concat(gap, ':', kernel_ns), ' ' order by run) as times
from gaps
group by all
order by feed, config_id, variant_id
