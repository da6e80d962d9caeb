-- One row per commit since the run before, with those that an uplift brought in. Whole hashes would fill the file.
select
    feed, run_at, commit[:12] as commit, subject as title, repository, uplift[:12] as uplift, is_removed,
    replace(link, commit, '') as link
from stored.commits
order by feed, run_at, sequence
