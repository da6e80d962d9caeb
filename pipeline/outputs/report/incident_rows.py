"""Each incident with its title, its rule, its marks and the commits that name its op."""

from collections import defaultdict

from pipeline.outputs.report.mark_rows import described
from pipeline.outputs.report.queries import Tables
from pipeline.outputs.triage.commits import commits_before
from pipeline.outputs.triage.details import MOST_SEARCHES
from pipeline.outputs.triage.entries import describe_rule, is_worth_showing, what_broke
from pipeline.outputs.triage.incidents import Incident
from pipeline.outputs.why import Explanation, Subject, explain_all
from pipeline.query.snapshot import Row, Snapshot

# A search for a rule reads the op's traces of that run, and a year can have thousands of incidents.
_EARLIER_SEARCHES = 200
_EARLIER_TRACES = 20_000
_COLUMNS = (
    *("feed", "incident_id", "run_at", "run_at_before", "op", "ops", "error", "models"),
    *("status", "fixed_in", "is_news", "configs", "failing", "doubtful", "marked"),
)


def incident_rows(snapshot: Snapshot, runs: list[Row], incidents: list[Incident], tables: Tables) -> list[Row]:
    searched = _worth_a_search(runs, incidents, tables["ops"])
    found = explain_all(snapshot, [Subject(one.feed, one.run_at, one.op, one.config_ids) for one in searched])
    rules = {one.incident_id: explanation for one, explanation in zip(searched, found, strict=True)}
    commits_by_feed = defaultdict(list)
    for commit in tables["commits"]:
        commits_by_feed[commit["feed"]].append(commit)
    return [
        {name: getattr(incident, name) for name in _COLUMNS}
        | {
            "title": what_broke(incident),
            "rule": (rule := rules.get(incident.incident_id)) and _rule_text(incident, rule),
            "is_lead": bool(rule and rule.rule),
            "marks": list(map(described, incident.marks)),
            "commits_naming_op": _commits_naming_op(incident, commits_by_feed[incident.feed]),
        }
        for incident in incidents
    ]


def _rule_text(incident: Incident, rule: Explanation) -> str:
    return describe_rule(incident, rule) if is_worth_showing(incident, rule) else ""


def _worth_a_search(runs: list[Row], incidents: list[Incident], ops: list[Row]) -> list[Incident]:
    """Those of each feed's latest run, as in `optrace triage`. Then the newest others, while the budget lasts."""
    latest = {run["feed"]: run["run_at"] for run in runs}
    traces_of = {(row["feed"], row["run_at"], row["op"]): row["traces"] for row in ops}
    candidates = [one for one in incidents if one.doubtful < one.configs]
    candidates.sort(key=lambda one: (one.run_at, one.is_news), reverse=True)
    of_latest: dict[str, list[Incident]] = defaultdict(list)
    earlier, traces_left = [], _EARLIER_TRACES
    for one in candidates:
        if one.run_at == latest[one.feed]:
            of_latest[one.feed].append(one)
        elif (traces := traces_of[one.feed, one.run_at, one.op]) <= traces_left:
            earlier.append(one)
            traces_left -= traces
    return [*(one for own in of_latest.values() for one in own[:MOST_SEARCHES]), *earlier[:_EARLIER_SEARCHES]]


def _commits_naming_op(incident: Incident, commits: list[Row]) -> list[str]:
    return [commit.commit for commit in commits_before(incident, commits) if commit.names_op]
