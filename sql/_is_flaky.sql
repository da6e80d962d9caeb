-- Whether so many regressions and fixes together make a config flaky.
create or replace macro stored.is_flaky(flips) as flips >= 3;
