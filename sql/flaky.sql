-- What comes and goes?
-- One row per config or test with three or more regressions and fixes together on a target.
--   is_current: It flipped three times within its last ten passes and fails.
--   test: The test. NULL for a config.
create or replace view flaky as
with counted as (
    select
        feed, identity, arg_max_null(columns(['op', 'config_id', 'test', 'target']), run_at) filter (is_flip),
        count(*) filter (is_flip) as flips,
        min(run_at) filter (is_flip) as first_flip_at, max(run_at) filter (is_flip) as last_flip_at,
        arg_max(verdict_after, run_at) filter (is_flip) as verdict_after,
        sum(length) filter (stored.is_pass_or_fail(span.verdict_after))
            <= (max(decided_before, 3) filter (is_flip))[3] + 9 as is_current
    from (select *, flip is not null and not is_trace as is_flip from stored.spans) as span
    group by feed, identity
    having flips >= 3
)

select feed, op, config_id, signature, flips, first_flip_at, last_flip_at, verdict_after, is_current, target, test
from counted
left join stored.signatures using (feed, config_id);
