-- One row per change of a verdict, and one per failure that a baseline began with. The findings have all other events.
select feed, run_at, subject, model, target, op, kind, incident_id, is_news, run_at_before, null as text
from events
where verdict_before is not null or verdict_after is not null
union all by name
select feed, run_at, subject, target, op, kind, incident_id from stored.marked_spans where kind = 'baseline'
order by feed, run_at, kind, op, subject, target
