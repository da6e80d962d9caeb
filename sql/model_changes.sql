-- Which models' graphs and profiles can be compared between two runs?
-- One row per model, target and kind of page in either run.
--   dialect: `mlir` for its graphs, or `profile`.
--   change: `kept` if it can be compared. Otherwise `new`, `absent`, or `incomplete` if a run lacks a part of it.
--   model_before: Its name in the earlier run.
--   model_after: Its name in the later run. The two differ where each run has one model, and their calls are much alike.
create or replace macro model_changes(of_feed, base_at, head_at) as table
select
    arg_max_null(model, is_after) as model, any_value(dialect) as dialect, any_value(change) as change,
    any_value(model) filter (not is_after) as model_before, any_value(model) filter (is_after) as model_after,
    arg_max_null(target, is_after) as target
from stored.paired_graphs(of_feed, base_at, head_at)
group by kind, owner
order by all;
