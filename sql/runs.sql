-- Which runs are stored, and how complete is each?
-- One row per run.
create or replace view runs as
select
    feed, run_at, run_at::date as date, commit,
    case when missing_pages + rejects > 0 then 'partial' else 'stored' end as status,
    pages, missing_pages, traces, rejects, configs, pass, mixed, fail, fallback, unknown, previous_run_at, unchanged,
    digest, pcc_threshold, origin, ingested_at, load_id, link, tests, passing_tests, failing_tests, expected_failures
from stored.numbered_runs;
