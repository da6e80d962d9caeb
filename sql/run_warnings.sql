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

warned as (
    select feed, run_at, unnest([
        case when missing_pages + rejects > 0 then {
            'kind': 'partial',
            'warning': format('is partial: missing pages {}, rejected rows {}', missing_pages, rejects)
        } end,
        case when has_failures_only and fail > 0 then {
            'kind': 'failures_only',
            'warning': 'lists failures only, so it can show no fix, and absence from it proves nothing'
        } end,
        case when is_blank then {
            'kind': 'nothing_measured',
            'warning': 'has nothing measured: ' || if(has_verdicts, 'nothing passes or fails', 'nothing has a time')
        } end,
        case when is_copy then {
            'kind': 'copy',
            'warning': 'is a copy of the run before: its source may have stopped updating'
        } end,
        case when size < 0.8 * usual_size then {
            'kind': 'coverage_shrank',
            'warning': format('has less coverage than the runs before: it shrank from {:,} to {:,} {}',
                usual_size, size, if(has_verdicts, 'configs', 'pages'))
        } end
    ]) as found
    from compared
)

select feed, run_at, found.kind, found.warning
from warned
where found is not null;
