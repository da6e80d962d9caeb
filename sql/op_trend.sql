-- Is this op getting better?
-- One row per op in a run that has its page.
create or replace view op_trend as
select
    feed, run_at, run_at::date as date, op, traces, configs, pass, mixed, fail, fallback, unknown,
    pass + mixed + fail as measured,
    pass / nullif(measured, 0) as pass_rate
from stored.ops
where whole or traces > 0;
