-- What broke, in which run, and between which commits?
-- One row per config that fails in a run when its latest earlier pass-or-fail verdict was `pass`.
create or replace view regressions as
select * exclude (flip) from stored.config_flips where flip = 'regressed';
