-- Which commits came between a run and the one before it?
-- One row per commit that the runs' own repository gained. A feed's first run has none.
--   commit: The commit's hash.
--   subject: The first line of the commit's message.
--   link: The commit's web page.
--   note: Which of the pins that it changes were not followed, and why.
create or replace view commits as
select
    feed, run_at, commit, subject, (row_number() over (partition by feed, run_at order by sequence))::int as sequence,
    repository, link, paths, note
from stored.commits
where uplift is null and not is_removed;
