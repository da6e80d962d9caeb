-- Which tensors of one run waste most memory on padding to whole tiles?
-- One row per tiled tensor of a variant in that run.
create or replace macro padding_waste_in(of_feed, at_run) as table
select distinct * exclude (date)
from stored.tiled_tensors
where feed = of_feed and run_at = at_run::timestamp and date = at_run::timestamp::date;
