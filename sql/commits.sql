-- Which commits came between a run and the one before it?
-- One row per commit since the run before, for runs that a backfill stored. A feed's first run has none.
--   commit: The commit's hash.
--   subject: The first line of the commit's message.
create or replace view commits as
select feed, run_at, commit, subject, sequence
from stored.commits;
