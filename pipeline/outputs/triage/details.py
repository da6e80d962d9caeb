"""What it takes further queries to say of an incident: its breaks, its rule and its commits."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.outputs.triage.commits import Commit, commits_before
from pipeline.outputs.triage.incidents import Incident
from pipeline.outputs.why import Explanation, Subject, explain_all
from pipeline.query.snapshot import Row, Snapshot

# A search reads its op's traces, so a night on which everything breaks must not start hundreds.
MOST_SEARCHES = 25

_BREAKS = """
    select
        incident_id, op, config_id, signature, kind, is_doubtful, is_news, has_raised, error, pcc_before, pcc_after,
        config_id in (select config_id from stored.flaky_as_of({1}) where feed = {0} and config_id in {3}) as is_flaky
    from breaks where feed = {0} and incident_id in {2} and config_id in {3}
    order by is_news desc, is_doubtful, pcc_after nulls first, signature"""
_COMMITS = """
    select run_at, commit, subject from stored.commits
    where feed = {} and run_at between {} and {} order by run_at, sequence"""


@dataclass(frozen=True)
class Details:
    # Rows of the view `breaks`, with `is_flaky`: those of the incident's own op first, then news, then the lowest PCC.
    breaks: list[Row]
    # None if no search was made.
    rule: Explanation | None
    # Those since the last run in which one of its configs worked. Those that name its op come first.
    commits: list[Commit]


def details_of(snapshot: Snapshot, incidents: Sequence[Incident]) -> dict[str, Details]:
    """By `incident_id`, for incidents of one run. A rule is searched for the first `MOST_SEARCHES` of them."""
    if not incidents:
        return {}
    feed, run_at, ids = incidents[0].feed, incidents[0].run_at, [incident.incident_id for incident in incidents]
    breaks: dict[str, list[Row]] = {incident_id: [] for incident_id in ids}
    # Naming the configs spares the view the history of all others.
    config_ids = sorted({name for one in incidents for name in one.config_ids})
    for row in snapshot.rows(_BREAKS, feed, run_at, ids, config_ids):
        breaks[row.pop("incident_id")].append(row)
    subjects = [Subject(feed, run_at, one.op, one.config_ids) for one in incidents[:MOST_SEARCHES]]
    rules = dict(zip(ids, explain_all(snapshot, subjects), strict=False))
    commits = snapshot.rows(_COMMITS, feed, min(one.run_at_before or run_at for one in incidents), run_at)
    return {
        incident.incident_id: Details(
            sorted(breaks[incident.incident_id], key=lambda row: row["op"] != incident.op),
            rules.get(incident.incident_id),
            commits_before(incident, commits),
        )
        for incident in incidents
    }
