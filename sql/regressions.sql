-- What broke, in which run, and between which commits?
-- One row per config that fails in a run when its latest earlier pass-or-fail verdict was `pass`.
create or replace view regressions as
select * exclude (verdict_after)
from stored.described_flips
where verdict_after = 'fail';
