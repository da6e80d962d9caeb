-- Which kernels got slower, and since which commit?
-- One row per variant of a model and run in which its time rose above its own noise. A lasting step has one row.
-- `events` has whole models and benchmarks too.
--   baseline_ns: The median of the variant's times in its last five runs.
--   ratio: `kernel_ns` over `baseline_ns`.
--   noise: The second largest rise of its time, over both the run before and the baseline, in its last 30 runs.
--   run_at_before: The last run in which it was as fast as before.
--   is_news: No mark covers it.
--   mark_reason: The reason of the latest mark that covers it.
create or replace view slowdowns as
select
    feed, run_at, run_at::date as date, op, config_id, subject as variant_id, signature,
    value::bigint as kernel_ns, round(value_before)::bigint as baseline_ns, ratio, noise,
    run_at_before, commit_before, commit_after, is_news, reason as mark_reason, model, target, incident_id
from stored.moves('-infinity')
left join stored.signatures using (feed, config_id)
where metric = 'kernel_ns' and kind = 'slower';
