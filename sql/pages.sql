-- Which pages did a run have, and what became of each?
-- One row per page of a run. A page and its twin are one page.
create or replace view pages as
select
    page.feed, page.run_at, run.date, page.page, page.op, page.dialect, page.status, page.reason,
    page.traces, page.rejects,
    exists (
        from stored.pages as earlier
        where (earlier.feed, earlier.run_at, earlier.digest) = (page.feed, run.previous_run_at, page.digest)
            and earlier.op is not distinct from page.op
    ) as unchanged,
    page.origin, run.commit, page.sha256, page.page_bytes, page.twin, page.digest, page.note
from stored.pages as page
join runs as run using (feed, run_at);
