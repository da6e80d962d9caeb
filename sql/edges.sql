-- Which op feeds which?
-- One row per tensor that one op of a graph hands to another.
--   from_op: The op that makes the tensor.
--   from_line: Its line in the dump.
--   to_op: The op that reads it.
--   to_line: Its line in the dump.
--   position: The tensor's place among the inputs of `to_op`, from 1.
create or replace view edges as
select
    reader.feed, reader.run_at, reader.date, model, reader.target, reader.graph,
    maker.op as from_op, from_line, reader.op as to_op, reader.line as to_line, position, reader.page
from (
    select
        feed, run_at, date, models[1] as model, target, graph, op, page, line,
        unnest(fed_by) as from_line, generate_subscripts(fed_by, 1) as position
    from stored.traces
    where graph is not null
) as reader
join stored.traces as maker
    on (maker.feed, maker.run_at, maker.date, maker.page) = (reader.feed, reader.run_at, reader.date, reader.page)
    and maker.line = from_line;
