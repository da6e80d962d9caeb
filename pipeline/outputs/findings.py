"""What there is to say of a run, gathered once. `triage`, alerts, Dagster's checks and the report select from it."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from operator import itemgetter
from typing import Any

from pipeline.core.work import grouped
from pipeline.outputs.commits import commits_before
from pipeline.outputs.edits import edits_behind, start_edits
from pipeline.outputs.why import Subject, explain_all
from pipeline.query.runs import find_run, runs_of_feed
from pipeline.query.snapshot import Row, Snapshot

# A search reads its op's traces, so a night on which everything breaks must not start hundreds.
MOST_SEARCHES = 25
# What has been missing for so many runs is taken to be retired.
_RUNS_A_GAP_STAYS_OPEN = 10
_series_of = itemgetter("subject", "model", "target", "metric")

# The lists of earlier incidents. What has just changed comes first, and what only fails as expected last.
STANDING_ORDER: dict[str, Callable[[Row], tuple[Any, ...]]] = {
    "still_open": lambda one: (not one["unexpected_now"], not one["relapsed"], datetime.max - one["run_at"]),
    "recovered": lambda one: (not one["recovered"], datetime.max - one["run_at"]),
    "never_broke": lambda one: (-one["unexpected_now"], one["op"] or ""),
}

_STANDINGS = """
    from stored.standings
    where coalesce(ended_at, 'infinity') > {0} and run_at <= {1}
        and (status in ('open', 'recovering') or run_at > {0} or {2})
    order by run_at"""
_INCIDENTS = """
    from stored.incidents where incident_id in (select unnest({})) order by run_at, subjects desc, op, incident_id"""
MOVES = """
    from stored.moves({0} - interval 1 microsecond) left join stored.signatures using (feed, config_id)
    where run_at <= {1}
    -- Whole models first, and then by the time that was lost.
    order by not is_news, config_id is not null,
        if(config_id is null, abs(ln(ratio)), abs(value - value_before) * calls) desc, subject, target"""
_OF_EACH_RUN = {
    "gaps": "from stored.gaps where coalesce(ended_at, 'infinity') > {0} and run_at <= {1} order by all",
    "lost_coverage": "from stored.lost_coverage where run_at between {0} and {1} order by configs + tests desc, op",
    "warnings": """
        select feed, run_at, kind, warning from run_warnings where run_at between {0} and {1}
        union all
        select feed, run_at, 'note', 'has a note on ' || page || ': ' || note from stored.pages
        where note is not null and run_at between {0} and {1}
        union all
        select feed, run_at, 'commits', 'has commits that were not read. ' || unnest(unread[:3]) from stored.runs
        where run_at between {0} and {1}
        order by all""",
}
_GRAPH_EVENTS = "from stored.graph_events where run_at between {} and {} order by all"
# tt-xla reports an xfail as such even when it passes, so its verdict does not flip.
_UNEXPECTED_PASSES = """
    from (
        select feed, run_at, op, config_id, test, target from stored.spans
        where flip = 'fixed' and was_expected and run_at between {} and {}
        union select feed, run_at, op, config_id, test, target from stored.tests where extra['xfail_passes'] = 'True'
    )
    qualify test is not null or count(test) over (partition by feed, run_at, config_id, target) = 0
    order by all"""
_BREAKS = """
    select
        span.feed, incident_id, op, config_id, signature, coalesce(kind, 'relapsed') as kind, is_doubtful,
        is_unexcused as is_news, has_raised, error, pcc_before, pcc_after, coalesce(is_flaky, false) as is_flaky,
        coalesce(was_flaky and first_at < run_at, false) as was_flaky,
        test, tests, target, is_expected, run_at_before, pcc_threshold
    from (select *, min(run_at) over (partition by feed, identity, fault) as first_at from stored.marked_spans) as span
    semi join (select unnest({0}) as incident_id, unnest({1}) as run_at) using (incident_id, run_at)
    left join stored.signatures using (feed, config_id)
    left join (select feed, run_at, identity, is_flaky, was_flaky from stored.flips) using (feed, run_at, identity)
    where kind is not null or flip is not null
    order by is_news desc, is_doubtful, pcc_after nulls first, signature, test, target"""
_PASSING_TARGETS = """
    select incident_id, target from stored.named_steps
    join (select unnest({}) as incident_id, unnest({}) as feed, unnest({}) as news_at, unnest({}) as subject)
        using (feed, subject)
    where run_at <= news_at and target is not null
    group by incident_id, subject, target having arg_max_null(verdict_after, run_at) = 'pass'"""
_COMMITS = "from stored.commits where run_at between {} and {} order by run_at, sequence"
_MARKED_VERDICTS = """
    select name as target, count(*) filter (verdict in ('fail', 'mixed')) as failing,
        count(*) filter (verdict = 'pass') as passing
    from (
        select unnest([subject, if(test is null, op, null)]) as name, arg_max_null(verdict_after, run_at) as verdict
        from stored.named_steps where feed = {0} and run_at <= {1} and (subject in {2} or op in {2})
        group by identity, subject, test, op
    )
    group by all"""
_MARKED_INCIDENTS = """
    select incident_id as target, failing, (status in ('recovering', 'fixed'))::int as passing from stored.standings
    where incident_id in {0} and run_at <= {1} and coalesce(ended_at, 'infinity') > {1}"""
_OTHER_INCIDENTS = """
    select incident_id from stored.gaps where incident_id in {0}
    union select incident_id from stored.moves('-infinity') where incident_id in {0}"""


def distinct(rows: Iterable[Row], column: str) -> list[Any]:
    return sorted({row[column] for row in rows} - {None})


@dataclass(frozen=True)
class Events:
    """What happened in a span of runs, as rows of the views in `sql/`. The findings of all those runs share it."""

    # By `incident_id`, each with its `standings`, oldest first.
    incidents: dict[str, Row]
    marks: list[Row]
    gaps: list[Row]
    # By the name of a kind of row, a feed and a run.
    by_run: dict[Hashable, list[Row]]

    def marks_of(self, rows: Iterable[Row]) -> list[Row]:
        ids = {mark_id for row in rows for mark_id in row["mark_ids"]}
        return [mark for mark in self.marks if mark["mark_id"] in ids]


@dataclass
class Findings:
    events: Events
    # The feed's rows of `runs_of_feed`, and the one that this is about.
    runs: list[Row]
    run: Row
    # The runs whose news this tells, as far as it still holds: its own, and those that arrived with it.
    arrival: list[datetime]
    # The values of this run's measures, if any other run is in `arrival`.
    values: dict[Hashable, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """What takes a look at every incident is left until it is asked for: the report has findings of every run."""
        runs, run, at = self.runs, self.run, self.run["run_at"]
        self.feed: str = run["feed"]
        self.run_before = runs[run["run_number"] - 2] if run["run_number"] > 1 else None
        self.is_latest = run is runs[-1]
        self.is_baseline = run is next((one for one in runs if one["decided"]), None)
        self.lost_coverage = self.events.by_run.get(("lost_coverage", self.feed, at), [])
        self.warnings = self.events.by_run.get(("warnings", self.feed, at), [])
        self.graph_events = self._arrived("graph_events")
        passes = grouped(self._arrived("unexpected_passes"), lambda row: row["test"] or row["config_id"]).values()
        self.unexpected_passes = [own[0] | {"targets": distinct(own, "target")} for own in passes]

        # Measures that got better or worse. Slowdowns are the moves for the worse that no mark covers.
        self.moves = list(filter(self._has_not_gone_back, self._arrived("moves")))
        self.slowdowns = [move for move in self.moves if move["is_news"]]
        self.has_fallen_pcc = any((move["metric"], move["kind"]) == ("pcc", "less_accurate") for move in self.moves)
        self.measure_incidents = incidents_of_moves(self.moves, self.events)

        # What the run lacks. `is_news` is only true of those that began with it.
        oldest = min([runs[max(0, run["run_number"] - _RUNS_A_GAP_STAYS_OPEN)]["run_at"], *self.arrival])
        self.gaps = [
            gap | {"is_news": gap["is_news"] and gap["run_at"] in self.arrival}
            for gap in self.events.gaps
            if gap["feed"] == self.feed and gap["run_at"] <= at < (gap["ended_at"] or datetime.max)
            if gap["run_at"] >= oldest or gap["kind"] in ("unread", "copy")
        ]
        self.new_gaps = [gap for gap in self.gaps if gap["is_news"]]

    @cached_property
    def news(self) -> list[Row]:
        """Incidents that began or first relapsed, with `news_at`. Those of an earlier run count until they pass."""
        found, at = dict[str, Row](), self.run["run_at"]
        for standing in self._arrived("standings"):
            incident = self.incident(standing["incident_id"])
            is_news = standing["is_news"] or (incident["is_news"] and incident["run_at"] == standing["run_at"])
            holds = incident["unexpected_now"] or (incident["status"] == "unmeasured" and at in self.arrival)
            if is_news and (standing["run_at"] == at or holds):
                found.setdefault(incident["incident_id"], incident | {"news_at": standing["run_at"], "is_news": True})
        return sorted(found.values(), key=lambda one: (-one["subjects"], one["op"] or "", one["incident_id"]))

    @cached_property
    def known(self) -> list[Row]:
        """This run's other incidents, whose breaks are all doubtful, expected or marked."""
        own = (one for one in self._listed if one["run_at"] == self.run["run_at"] and not one["is_baseline"])
        return [one | {"news_at": one["run_at"]} for one in own]

    @property
    def still_open(self) -> list[Row]:
        earlier = (one for one in self._listed if one["run_at"] < self.run["run_at"] and not one["is_baseline"])
        return sorted((one for one in earlier if one["status"] == "open"), key=STANDING_ORDER["still_open"])

    @property
    def recovered(self) -> list[Row]:
        """Those that no longer fail, but may yet relapse."""
        stopped = (one for one in self._listed if one["status"] == "recovering" and not one["is_baseline"])
        return sorted(stopped, key=STANDING_ORDER["recovered"])

    @property
    def never_broke(self) -> list[Row]:
        """What has failed since the baseline, by cause, unless its project expects it to."""
        failing = [one for one in self._listed if one["is_baseline"] and one["unexpected_now"]]
        return sorted(failing, key=STANDING_ORDER["never_broke"])

    @property
    def not_set_up(self) -> list[Row]:
        """Earlier incidents, unmarked, of tests that fail in their setup and so do not run."""
        earlier = self.still_open + self.never_broke
        return [one for one in earlier if one["is_of_setup"] and one["unexpected_now"] and not one["marks"]]

    @property
    def fails_the_gate(self) -> bool:
        return bool(self.news or self.new_gaps or (self.not_set_up and not self.run["passing_tests"]))

    @property
    def needs_a_person(self) -> bool:
        return self.fails_the_gate or bool(self.slowdowns)

    def incident(self, incident_id: str) -> Row:
        """As it stands in this run."""
        incident = self.events.incidents[incident_id]
        standings, at = incident["standings"], self.run["run_at"]
        standing = standings[max(0, bisect_right(standings, at, key=itemgetter("run_at")) - 1)]
        now = {name: standing[name] for name in ("status", "fixed_in", "failing", "expected_now", "relapses")}
        now |= {name: standing[name] if standing["run_at"] == at else 0 for name in ("relapsed", "recovered")}
        if (standing["ended_at"] or datetime.max) <= at:
            now |= {"status": "fixed", "failing": 0, "expected_now": 0}
        now["unexpected_now"] = now["failing"] - now["expected_now"]
        return {name: value for name, value in incident.items() if name != "standings"} | now

    @cached_property
    def _listed(self) -> list[Row]:
        """The incidents so far that are not news."""
        news, at = {one["incident_id"] for one in self.news}, self.run["run_at"]
        own = (one for one in self.events.incidents.values() if one["feed"] == self.feed and one["run_at"] <= at)
        return [self.incident(one["incident_id"]) for one in own if one["incident_id"] not in news]

    def _has_not_gone_back(self, move: Row) -> bool:
        now = self.values.get(_series_of(move), move["value"])
        return bool((now - move["value_before"]) / (move["value"] - move["value_before"]) > 0.5)

    def _arrived(self, kind: str) -> list[Row]:
        return [row for at in self.arrival for row in self.events.by_run.get((kind, self.feed, at), ())]


def findings_of(
    snapshot: Snapshot, feed: str, name: datetime | str | None = None, news_of: datetime | None = None
) -> Findings:
    """Of a run, by default the latest. It tells the news of the arrival of `news_of`, if that is given."""
    runs = runs_of_feed(snapshot, feed)
    run = find_run(runs, name.isoformat() if isinstance(name, datetime) else name)
    start_edits(snapshot, runs[: run["run_number"]][-2:])
    arrival = _arrival(runs, run, news_of)
    return _with_values(snapshot, Findings(read_events(snapshot, runs, arrival[0], run["run_at"]), runs, run, arrival))


def findings_of_all(snapshot: Snapshot) -> list[Findings]:
    """Of every run of every feed, oldest first."""
    all_runs = runs_of_feed(snapshot, None)
    by_feed = grouped(all_runs, itemgetter("feed")).values()
    for runs in by_feed:
        start_edits(snapshot, runs[-2:])
    events = read_events(snapshot, all_runs, datetime.min, with_closed=True)
    return [
        _with_values(snapshot, Findings(events, runs, run, _arrival(runs, run))) for runs in by_feed for run in runs
    ]


def read_events(
    snapshot: Snapshot, runs: list[Row], first: datetime, last: datetime = datetime.max, with_closed: bool = False
) -> Events:
    """`with_closed` adds the incidents that are over. Nothing is asked that the runs cannot have."""
    snapshot.keep("stored.parts", "stored.lost_subjects")
    rows = {kind: snapshot.rows(query, first, last) for kind, query in _OF_EACH_RUN.items()}
    marks = snapshot.rows("from stored.marks order by marked_at, mark_id")
    incidents: dict[str, Row] = {}
    if any(run["fail"] or run["failing_tests"] for run in runs):
        snapshot.keep("stored.spans", "stored.marked_spans", "stored.standings")
        rows["standings"] = snapshot.rows(_STANDINGS, first, last, with_closed)
        latest = {run["feed"]: run["run_at"] for run in runs if run["run_at"] <= last}
        with snapshot.narrowed_to(set(latest.values())):
            rows["unexpected_passes"] = snapshot.rows(_UNEXPECTED_PASSES, first, last)
        standings = grouped(rows["standings"], itemgetter("incident_id"))
        for row in snapshot.rows(_INCIDENTS, list(standings)) if standings else ():
            own = [mark for mark in marks if mark["mark_id"] in row["mark_ids"]]
            incidents[row["incident_id"]] = row | {"standings": standings[row["incident_id"]], "marks": own}
    if any(run["has_measures"] for run in runs if first <= run["run_at"] <= last):
        rows["moves"] = snapshot.rows(MOVES, first, last)
    if any("graph" in run["contents"] for run in runs):
        snapshot.keep("stored.graph_events")
        rows["graph_events"] = snapshot.rows(_GRAPH_EVENTS, first, last)
    groups = {kind: grouped(own, itemgetter("feed", "run_at")) for kind, own in rows.items()}
    by_run: dict[Hashable, list[Row]] = {(kind, *run): own[run] for kind, own in groups.items() for run in own}
    return Events(incidents, marks, rows["gaps"], by_run)


def incidents_of_moves(moves: list[Row], events: Events) -> list[Row]:
    """What moved together, each led by its largest move."""
    return [
        {name: own[0][name] for name in ("incident_id", "feed", "run_at", "kind")}
        | {f"{name}s": distinct(own, name) for name in ("model", "target")}
        | {
            "op": next((move["op"] for move in own if move["op"]), None),
            "tests": sorted({move["subject"] for move in own if move["metric"] == "pcc"}),
            "run_at_before": max(move["run_at_before"] for move in own),
            "is_news": any(move["is_news"] for move in own),
            "marks": events.marks_of(own),
            "moves": own,
        }
        for own in grouped(moves, itemgetter("incident_id")).values()
    ]


def with_details(snapshot: Snapshot, incidents: Sequence[Row], searches: int = MOST_SEARCHES) -> list[Row]:
    """Each with its `edits` and `commits`. One of breaks also gets the `breaks` of its `news_at`, and `why`.

    A rule is searched for the first few. With no `searches`, none has edits or commits either.
    """
    if not incidents:
        return []
    detailed = [dict(one) for one in incidents]
    broken = [one for one in detailed if "moves" not in one]
    asked = ([one[name] for one in broken] for name in ("incident_id", "news_at"))
    breaks = grouped(snapshot.rows(_BREAKS, *asked) if broken else (), itemgetter("incident_id"))
    subjects, on_targets = [], []
    for one in broken[:searches]:
        name, feed, at = one["incident_id"], one["feed"], one["news_at"]
        configs = [(row["config_id"], row["target"]) for row in breaks[name] if not row["test"]]
        tests = [(test, row["target"]) for row in breaks[name] for test in row["tests"]]
        subjects.append(Subject(feed, at, one["op"], configs, tests))
        on_targets += [(name, feed, at, row["test"] or row["config_id"]) for row in breaks[name] if one["targets"]]
    rules = {one["incident_id"]: rule for one, rule in zip(broken, explain_all(snapshot, subjects), strict=False)}
    rows = snapshot.rows(_PASSING_TARGETS, *zip(*on_targets, strict=True)) if on_targets else ()
    passing = grouped(rows, itemgetter("incident_id"))
    for one in broken:
        if own := breaks.get(one["incident_id"]):
            own.sort(key=lambda row: row["op"] != one["op"])
            one.update(breaks=own, why=rules.get(one["incident_id"]))
            if one["news_at"] > one["run_at"]:
                one["run_at_before"] = max(row["run_at_before"] for row in own)
            one["passing_targets"] = sorted({row["target"] for row in passing[one["incident_id"]]} - {*one["targets"]})
    if not searches:
        return [one | {"edits": []} | commits_before(one, []) for one in detailed]
    spans = [(one["run_at_before"] or one["run_at"], one.get("news_at") or one["run_at"]) for one in incidents]
    commits = grouped(snapshot.rows(_COMMITS, min(spans)[0], max(end for _, end in spans)), itemgetter("feed"))
    detailed = [one | {"edits": own} for one, own in zip(detailed, edits_behind(snapshot, detailed), strict=True)]
    return [one | commits_before(one, commits[one["feed"]]) for one in detailed]


def mark_states(snapshot: Snapshot, findings: Findings) -> list[Row]:
    """Each mark with its `state` and its number `failing`. An expired one that another has taken over is left out."""
    marks, run = [mark for mark in findings.events.marks if mark["feed"] == findings.feed], findings.run
    if not marks:
        return []
    rows = snapshot.rows(_MARKED_VERDICTS, findings.feed, run["run_at"], [mark["target"] for mark in marks])
    if ids := {mark["target"] for mark in marks if mark["target_kind"] == "incident"}:
        rows += snapshot.rows(_MARKED_INCIDENTS, list(ids), run["run_at"])
    if ids := ids - {row["target"] for row in rows}:
        ids -= {row["incident_id"] for row in snapshot.rows(_OTHER_INCIDENTS, list(ids))}
    failing = {row["target"]: row["failing"] for row in rows}
    passing = {row["target"] for row in rows if row["passing"] and not row["failing"]}
    in_force = [mark for mark in marks if mark["until"] is None or mark["until"] >= run["date"]]

    def state_of(mark: Row) -> str:
        # That a target passed in some past run is no reason to take its mark back today.
        if findings.is_latest and mark["target"] in passing | ids:
            return "orphaned" if mark["target"] in ids else "passing"
        return "active" if mark in in_force else "expired"

    covered = {mark["target"] for mark in in_force}
    listed = (mark for mark in marks if mark in in_force or mark["target"] not in covered)
    return [mark | {"state": state_of(mark), "failing": failing.get(mark["target"], 0)} for mark in listed]


def _arrival(runs: list[Row], run: Row, news_of: datetime | None = None) -> list[datetime]:
    if news_of is None and run is not runs[-1]:
        return [run["run_at"]]
    last = find_run(runs, news_of.isoformat()) if news_of else run
    return [one["run_at"] for one in runs if last["arrived_with"] <= one["run_at"] <= last["run_at"]]


def _with_values(snapshot: Snapshot, findings: Findings) -> Findings:
    at = findings.run["run_at"]
    if all(move["run_at"] == at for move in findings.moves):
        return findings
    rows = snapshot.rows("from measures where feed = {} and run_at = {}", findings.feed, at)
    return replace(findings, values={_series_of(row): row["value"] for row in rows})
