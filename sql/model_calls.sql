-- Which models call this op or config, and how often?
-- One row per model and target that has it in a run's graphs or profiles, by default the latest run's.
--   dialect: `mlir` for its graphs, or `profile`.
--   calls: How often the model calls it.
--   const_eval_calls: Those of `calls` that only prepare weights, once.
--   configs: The distinct configs of those calls.
create or replace macro model_calls(of_feed, op_or_config, at_run := null) as table
select
    run_at, model, op, sum(calls)::bigint as calls,
    coalesce(sum(calls) filter (is_const_eval), 0)::bigint as const_eval_calls,
    count(distinct config_id) as configs, dialect, target
from stored.calls_in(of_feed, at_run)
where op = op_or_config or config_id = op_or_config
group by all
-- A mistyped name must not read as "no model calls it".
union all by name
select null as op where case
    when exists (from stored.configs where config_id = op_or_config) then op_or_config
    when regexp_full_match(op_or_config, '[0-9a-f]{6,}')
        then error(format('No config has the id {}. Give all of it, as `optrace show` prints it.', op_or_config))
    else stored.op_named(op_or_config)
end is null
order by calls desc, model;
