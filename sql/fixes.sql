-- What passes now, so that its expected-failure mark can go?
-- One row per config that passes in a run when its latest earlier pass-or-fail verdict was `fail`.
create or replace view fixes as
select * exclude (flip) from stored.config_flips where flip = 'fixed';
