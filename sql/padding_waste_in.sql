-- Which tensors of one run waste most memory on padding to whole tiles?
-- One row per tiled tensor of a variant in that run.
--   tile_padded_bytes: What it takes under today's rule, which pads each of the last two dimensions to a tile.
create or replace macro padding_waste_in(of_feed, at_run) as table
select distinct * exclude (date)
from stored.tiled_tensors
where feed = of_feed and run_at = stored.run_named(of_feed, at_run) and date = at_run::timestamp::date
union all by name
select null as op where stored.run_named(of_feed, at_run) is null;
