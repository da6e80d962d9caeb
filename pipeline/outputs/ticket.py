"""An incident as a ticket: what broke, since when, the commits, the rule, the error and a reproducer."""

from pipeline.core.text import first_few, shortened
from pipeline.core.times import show_time
from pipeline.outputs import wording
from pipeline.outputs.commits import commit_sections
from pipeline.outputs.document import Document, Entry, Fact, Section
from pipeline.outputs.findings import Findings, incidents_of_moves, read_events, with_details
from pipeline.outputs.repro import reproducer_of_incident
from pipeline.query.runs import runs_of_feed
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.targets import Target

_LISTED = 20
_LONGEST_ERROR = 4000


def ticket(snapshot: Snapshot, target: Target) -> Document:
    """Of an incident of breaks, of measures or of gaps, as it stands in the feed's latest run."""
    runs = runs_of_feed(snapshot, target.feeds[0])
    named = {run["run_at"]: wording.describe_run(run) for run in runs}
    assert target.run_at
    events = read_events(snapshot, runs, target.run_at, with_closed=True)
    found = Findings(events, runs, runs[-1], [])
    facts = [("Incident", f"{target.name} of feed {found.feed}"), ("Since", named[target.run_at])]
    facts[1:1] = [("Job", run["link"]) for run in runs if run["run_at"] == target.run_at and run["link"]]
    if gaps := [gap for gap in events.gaps if gap["incident_id"] == target.name]:
        ends = [gap["ended_at"] for gap in gaps]
        facts.append(
            ("Status", f"closed in {named[max(ends)]}" if all(ends) else f"open in {named[runs[-1]['run_at']]}")
        )
        return Document("A gap", facts=[*facts, *wording.gap_entry(gaps, events.marks_of(gaps)).facts])
    if target.name in events.incidents:
        (incident,) = with_details(snapshot, [found.incident(target.name) | {"news_at": target.run_at}])
        return _of_breaks(snapshot, incident, facts, named, found.run)
    moves = [move for move in events.by_run["moves", found.feed, target.run_at] if move["incident_id"] == target.name]
    (incident,) = with_details(snapshot, incidents_of_moves(moves, events))
    facts += wording.edit_facts(incident, _LISTED)
    sections = [
        *_commits(incident),
        wording.moves_section("Measures", moves).cut(_LISTED, _listing("events", incident)),
    ]
    return Document(wording.what_moved(incident), sections=sections, facts=facts + wording.mark_facts(incident))


def _of_breaks(snapshot: Snapshot, incident: Row, facts: list[Fact], named: dict[object, str], latest: Row) -> Document:
    noun = wording.noun_of(incident)
    if incident["passed_at"]:
        facts[-1] = (
            "Since",
            f"{facts[-1][1]}; the last run in which any of its {noun}s worked is {named[incident['passed_at']]}",
        )
    elif incident["left_host"]:
        facts[-1] = "Since", f"{facts[-1][1]}; in {named[incident['run_at_before']]} it still ran on the host"
    status = f"{incident['status']} in {named[incident['fixed_in'] or latest['run_at']]}: {wording.standing(incident)}"
    optional = {
        "Why": wording.describe_rule(incident),
        "Ops": ", ".join(wording.ops_of(incident)) if len(incident["ops"]) > 1 else "",
        "Models": first_few(incident["models"], _LISTED),
    }
    facts += [("Status", status), *(fact for fact in optional.items() if fact[1])]
    breaks = Section(f"{noun.title()}s", list(map(Entry, wording.describe_breaks(incident["breaks"]))))
    sections = [
        *_commits(incident),
        Section("Error", verbatim=shortened((incident["error"] or "").strip(), _LONGEST_ERROR)),
        breaks.cut(_LISTED, _listing("breaks", incident)),
        _reproducer(snapshot, incident),
    ]
    facts += wording.edit_facts(incident, _LISTED) + wording.flakiness(incident) + wording.excuses(incident)
    return Document(wording.what_broke(incident), sections=sections, facts=facts)


def _commits(incident: Row) -> list[Section]:
    run = show_time(incident["run_at"], "T")
    return commit_sections(incident, _LISTED, f"optrace triage {run} --feed {incident['feed']} --format json")


def _listing(view: str, incident: Row) -> str:
    return f'''optrace sql "from {view} where incident_id = '{incident["incident_id"]}'"'''


def _reproducer(snapshot: Snapshot, incident: Row) -> Section:
    found = reproducer_of_incident(snapshot, incident["feed"], incident["run_at"], incident["op"], incident["breaks"])
    if not found.script:
        return Section("Reproducer", [Entry(f"It has none: {found.reason}.")])
    subject = wording.on_targets(f"test {found.test}" if found.test else f"config {found.config_id}", found.target)
    return Section(f"Reproducer of {subject}", verbatim=found.script.rstrip(), language=found.language or "")
