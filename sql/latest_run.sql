-- When was a feed's latest run?
-- One timestamp, or NULL if the feed has no run.
create or replace macro latest_run(of_feed) as (
    select max(latest.run_at) from stored.runs as latest where latest.feed = of_feed
);
