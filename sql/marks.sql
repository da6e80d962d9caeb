-- Which failures are known, and why?
-- One row per mark that has not been removed. A target can have several.
--   target: What is marked: an op, the `incident_id` of breaks, slowdowns or gaps, a `config_id` or a test.
--   reason: Why it was marked.
create or replace view marks as
select feed, target, reason, ticket, until, marked_at, target_kind
from stored.marks;
