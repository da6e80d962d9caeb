-- One row per config that is flaky as of its feed's latest run.
select feed, config_id, flips, last_flip_at from flaky where is_current and test is null order by feed, flips desc, config_id
