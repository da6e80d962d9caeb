-- How did each test do in each run?
-- One row per case of a JUnit report. A test can stand in several shards.
--   verdict: `pass`, `fail` or `unknown`.
--   error: What it raised.
--   pcc_threshold: The least PCC that this test accepts.
--   extra: Its other properties, such as `framework`, `run_mode` and `parallelism`.
create or replace view tests as
select
    feed, run_at, run_at::date as date, test, target, model, verdict,
    coalesce(is_expected and verdict = 'fail', false) as is_expected, error, pcc, pcc_threshold, seconds, op, config_id, page, line, extra
from stored.tests;
