-- Which rows could not be read, and why?
-- One row per row of a page that is not in `traces`.
create or replace view rejects as
select feed, run_at, run_at::date as date, page, line, text, reason
from stored.rejects;
