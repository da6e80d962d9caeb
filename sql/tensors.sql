-- Which tensors go in and out, and how much memory does each take?
-- One row per operand of a trace.
--   allocated_bytes: What the layout takes: one core's shard times the cores of its grid. Corrected, or NULL, where a graph prints too little.
create or replace view tensors as
select * exclude (is_trace, is_example) from stored.operands where is_trace;
