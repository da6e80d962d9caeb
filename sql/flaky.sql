-- What comes and goes?
-- One row per config or test with three or more regressions and fixes together on a target.
--   is_current: It flipped three times within its last ten passes and fails.
--   test: The test. NULL for a config.
create or replace view flaky as
with counted as (
    select
        feed, identity, arg_max_null(columns(['op', 'config_id', 'test', 'target', 'flaky_until']), run_at),
        count(*) as flips, min(run_at) as first_flip_at, max(run_at) as last_flip_at,
        if(arg_max(flip, run_at) = 'fixed', 'pass', 'fail') as verdict_after
    from stored.flips
    where not is_trace
    group by feed, identity
    having count(*) >= 3
),

lengths as (
    select feed, identity, sum(length) filter (stored.is_pass_or_fail(verdict_after)) as passes_and_fails
    from stored.spans
    group by all
)

select
    feed, op, config_id, signature, flips, first_flip_at, last_flip_at, verdict_after,
    passes_and_fails <= flaky_until as is_current, target, test
from counted
join lengths using (feed, identity)
left join stored.signatures using (feed, config_id);
