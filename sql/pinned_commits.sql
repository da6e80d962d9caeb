-- Which commits did the uplifts between a run and the one before it bring in?
-- One row per commit that a changed pin brought in or took out, at any depth.
--   commit: The commit's hash.
--   subject: The first line of the commit's message.
--   link: The commit's web page.
--   commit_before: What the pin was before the uplift.
--   commit_after: What the uplift made it.
--   note: Which of the pins that it changes were not followed, and why.
create or replace view pinned_commits as
from stored.commits where uplift is not null;
