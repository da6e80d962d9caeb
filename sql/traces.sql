-- What was each op called with, and how did it end?
-- One row per table row, as published. Duplicates are kept, and are not call counts.
create or replace view traces as
select
    feed, run_at, date, op, config_id, variant_id, inputs, outputs, attributes,
    pcc, pcc_text, atol, atol_text, verdict, error, models, stage, extra, dialect, page, line, load_id,
    kernel_ns, is_const_eval, host_fallbacks, target, is_expected, graph, fed_by, device, host_ns, is_repeat
from stored.traces;
