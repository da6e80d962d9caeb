-- Does a comparison with this run mean less than it seems?
-- One row per warning about a run.
--   kind: `partial`, `failures_only`, `nothing_measured`, `copy` or `coverage_shrank`.
create or replace view run_warnings as
with compared as (
    select
        *, stored.has_verdicts(contents) as has_verdicts,
        -- A model that makes fewer calls has lost no coverage.
        if(has_verdicts, configs, pages) as size,
        -- The least of three, so that a day with more jobs than usual is no measure for the next.
        min(if(has_verdicts, configs, pages)) over last_3 as usual_size
    from stored.numbered_runs
    window last_3 as (partition by feed, stored.has_verdicts(contents) order by run_at rows between 3 preceding and 1 preceding)
),

-- A column for each kind, which is NULL where it does not apply.
warned as (
    select
        feed, run_at,
        if(missing_pages + rejects > 0,
            format('is partial: missing pages {}, rejected rows {}', missing_pages, rejects), null) as "partial",
        if(has_failures_only and fail > 0,
            'lists failures only, so it can show no fix, and absence from it proves nothing', null) as failures_only,
        if(is_blank, 'has nothing measured: ' || if(has_verdicts, 'nothing passes or fails', 'nothing has a time'), null)
            as nothing_measured,
        if(is_copy, 'is a copy of the run before: its source may have stopped updating', null) as "copy",
        if(size < 0.8 * usual_size, format('has less coverage than the runs before: it shrank from {:,} to {:,} {}',
            usual_size, size, if(has_verdicts, 'configs', 'pages')), null) as coverage_shrank
    from compared
)

from warned unpivot (warning for kind in ("partial", failures_only, nothing_measured, "copy", coverage_shrank));
