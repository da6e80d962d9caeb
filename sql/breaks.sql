-- What began to fail, whether or not it ever passed?
-- One row per config or test that fails on a target with a cause that it did not have within its last five passes and
-- fallbacks. A feed's first run with a pass or a fail is its baseline, and has none.
--   kind: `regressed` (it last passed), `left_host` (it last fell back), `new` (it was never measured), `other_cause` (it last failed in another way) or `unexpected` (it was an expected failure).
--   is_doubtful: Only the PCC of a single element fails it, and a correlation of one number means nothing.
--   run_at_before: The last run in which it passed, fell back or failed in another way; NULL if it is new.
--   is_news: It is not doubtful, expected or covered by a mark.
--   test: The test that broke. NULL for a config, also if a test ran it.
--   tests: The test, or those that ran the config and broke with it.
create or replace view breaks as
select
    feed, run_at, run_at::date as date, op, config_id, signature, kind, is_doubtful, error, cause, has_raised,
    run_at_before, pcc_before, pcc_after, incident_id, is_unexcused as is_news, target, test, tests, is_expected
from stored.marked_spans
left join stored.signatures using (feed, config_id)
where kind <> 'baseline';
