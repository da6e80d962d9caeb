-- Which tensors waste most memory on padding to whole tiles?
-- One row per tiled tensor of a variant. It reads every run; `padding_waste_in` reads one.
create or replace view padding_waste as
select * exclude (run_at, date), min(run_at) as first_seen, max(run_at) as last_seen
from stored.tiled_tensors
group by all;
