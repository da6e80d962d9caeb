"""Whether a change is worse than its feed: the findings of the run that it would be, less what is not its doing."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

from pipeline.core.text import counted, first_few
from pipeline.core.work import grouped
from pipeline.outputs import wording
from pipeline.outputs.diff import UNREAD, Diff
from pipeline.outputs.document import Document, Entry, Section, render
from pipeline.outputs.findings import distinct, findings_of, with_details
from pipeline.outputs.triage import slowdown_phrases, to_json
from pipeline.outputs.workloads import workloads_of
from pipeline.query.snapshot import Row, Snapshot

# GitHub refuses a comment of more than 65,536 characters.
_MOST_BYTES = 60_000
_REST = "optrace check … --format json"
_PARTS = """
    with sizes as (
        select
            kind, arg_max(size, run_at) as now, max(size) filter (run_at < {0}) as ever,
            arg_max(size, run_at) filter (run_at < {0}) as in_base
        from stored.parts where kind in ('graph', 'times', 'benchmark') group by kind, part
    )
    select replace(kind, 'times', 'profile') as noun, count(*) filter (now > 0 and ever > 0) as compared,
        count(*) filter (now = 0 and in_base > 0) as not_run
    from sizes group by all order by all"""


class Check:
    def __init__(self, snapshot: Snapshot) -> None:
        """Of the latest run of the only feed."""
        found = findings_of(snapshot, snapshot.only_feed())
        at, diff = found.run["run_at"], Diff(snapshot, found.runs[-2], found.run)
        self.findings, self.diff = found, diff
        # A night is quiet about most relapses. Only what was flaky before a change, with that cause, excuses it.
        incidents = map(found.incident, found.events.incidents)
        begun = [one for one in incidents if one["relapsed"] or (one["run_at"] == at and not one["is_baseline"])]
        begun.sort(key=lambda one: -(one["relapsed"] or one["subjects"]))
        detailed = with_details(snapshot, [*(one | {"news_at": at} for one in begun), *found.measure_incidents])
        judged, self.measure_incidents = list(map(_judged, detailed[: len(begun)])), detailed[len(begun) :]
        self.news = [one for one in judged if one["is_news"]]
        self.known = [one for one in judged if not one["is_news"]]
        earlier = (*found.still_open, *found.never_broke)
        rest = (one | {"failing": one["failing"] - one["relapsed"], "relapsed": 0} for one in earlier)
        self.failing_already = [one for one in rest if one["failing"]]
        # A test's PCC is among the measures.
        self.less_accurate = [row for row in diff.that("less accurate") if not row["test"]]
        # By the noun of each kind of subject, how many were compared, and how many not run.
        self.compared = {noun: diff.counts[f"compared {noun}s"] for noun in ("test", "config")}
        self.not_run = {noun: diff.counts[f"not_run {noun}s"] for noun in self.compared}
        for row in snapshot.rows(_PARTS, at) if any(set(run["contents"]) - {"verdicts"} for run in found.runs) else ():
            self.compared[row["noun"]], self.not_run[row["noun"]] = row["compared"], row["not_run"]
        self.workloads, self.unread = workloads_of(snapshot, found), snapshot.rows(UNREAD, at)
        own = (row for row in found.warnings if row["kind"] in ("note", "copy", "commits"))
        self.warnings = [f"The change {row['warning']}." for row in own] + self.workloads.warnings
        self.is_worse = bool(self.news or found.slowdowns)
        self.passes = not (self.is_worse or self.blind_spots)

    @property
    def blind_spots(self) -> list[str]:
        spots = [f"{first_few([row['page'] for row in self.unread], 3)} could not be read in full"] * bool(self.unread)
        # What ran and gave fewer numbers than it should, unlike what did not run.
        gaps = grouped(self.findings.new_gaps, itemgetter("kind"))
        absent = set(map(wording.model_of, gaps["profile"]))
        spots += wording.describe_gaps([gap for gap in gaps["times"] if wording.model_of(gap) not in absent])
        if thin := [wording.model_of(gap) for gap in gaps["benchmark"] if gap["lacking"] < gap["usual"]]:
            spots.append(f"measures are missing from the benchmark of {first_few(thin, 3)}")
        if self.findings.run["is_blank"]:
            return [*spots, "nothing was measured"]
        return spots if any(self.compared.values()) else [*spots, "nothing could be compared with the feed"]

    @property
    def headline(self) -> str:
        worse = slowdown_phrases(self.findings)
        if broken := sum(row["is_news"] for one in self.news for row in one["breaks"]):
            worse.insert(0, f"{counted(broken, wording.noun_of(*self.news))} broke")
        if not self.passes:
            verdict = "The change is worse" if worse else "The change cannot be cleared"
            return f"{verdict}: {'; '.join(worse + self.blind_spots)}."
        excused = (row for one in self.known for row in one["breaks"] if row["kind"] == "regressed")
        remarks = {
            "a test that passed is now an xfail": any(row["is_expected"] for row in excused),
            "a PCC has fallen": self.less_accurate or self.findings.has_fallen_pcc,
            "an op fell back to the host": self.diff.that("fell back"),
            "a graph has changed": self.findings.graph_events,
        }
        seen = " and ".join(words for words, rows in remarks.items() if rows)
        return f"The change breaks nothing{f', but {seen}' if seen else ''}."

    def page(self) -> Document:
        def moved(*kinds: str) -> list[Entry]:
            return [_entry(wording.moves_entry(one), one) for one in self.measure_incidents if one["kind"] in kinds]

        def broken(incidents: Sequence[Row]) -> list[Entry]:
            return [_entry(wording.incident_entry(one, at < 10), one) for at, one in enumerate(incidents)]

        already = [
            (wording.baseline_entry if one["is_baseline"] else wording.earlier_entry)(one)
            for one in self.failing_already
        ]
        unread = [Entry(wording.one_line(f"{row['page']}: {row['reason']}", 400)) for row in self.unread]
        sections = [
            Section("Could not be read", unread).cut(10),
            Section("Broken by the change", broken(self.news)).cut(30),
            Section("Slower or less accurate", moved("slower", "less_accurate")),
            self.diff.section("less accurate", self.less_accurate),
            self.diff.section("fell back", self.diff.that("fell back")),
            *self.workloads.sections(brief=True),
            self.diff.section("fixed", self.diff.that("fixed")),
            Section("Better", moved("faster", "more_accurate")),
            Section("Not held against it: flaky, marked, expected or doubtful", broken(self.known)).cut(10),
            Section("Not held against it: failing in the feed already", already).cut(8),
        ]
        base = f"run {wording.describe_run(self.diff.base)} of feed {self.findings.feed}"
        compared, not_run = (
            ", ".join(counted(number, noun) for noun, number in own.items() if number)
            for own in (self.compared, self.not_run)
        )
        summary = f"Compared with {base}: {compared or 'nothing'}." + (f" Not run: {not_run}." if not_run else "")
        paragraphs, sections = [summary, self.workloads.headline], [replace(one, rest=_REST) for one in sections]
        return Document(self.headline, list(filter(None, paragraphs)), sections, warnings=self.warnings)

    def as_markdown(self) -> str:
        whole = render(self.page(), "markdown")
        if len(whole.encode()) <= _MOST_BYTES:
            return whole
        start = whole.encode()[:_MOST_BYTES].decode(errors="ignore").rpartition("\n")[0]
        return f"{start}\n\n… and more: `{_REST}`"

    def as_json(self) -> str:
        workloads = {name: rows for name, rows in vars(self.workloads).items() if name != "warnings"}
        return to_json(
            {
                **{name: getattr(self, name) for name in ("headline", "passes", "is_worse")},
                "feed": self.findings.feed,
                "base": {name: self.diff.base[name] for name in ("run_at", "commit")},
                **{name: getattr(self, name) for name in ("compared", "not_run", "unread", "news", "known")},
                **{name: getattr(self, name) for name in ("measure_incidents", "failing_already", "less_accurate")},
                **{name.replace(" ", "_"): self.diff.that(name) for name in ("fell back", "fixed")},
                # A query would name a run that is gone.
                **{name: [row | {"query": None} for row in rows] for name, rows in workloads.items()},
                "warnings": self.warnings,
            }
        )


def _judged(incident: Row) -> Row:
    """Of an incident that relapsed, only what fails anew is the change's."""
    breaks = [
        row | {"is_flaky": row["was_flaky"], "is_news": row["is_news"] and not row["was_flaky"]}
        for row in incident["breaks"]
    ]
    return incident | {
        "breaks": breaks,
        "is_news": any(row["is_news"] for row in breaks),
        "tests": sorted({test for row in breaks for test in row["tests"]}),
        "targets": distinct(breaks, "target"),
    }


def _entry(entry: Entry, incident: Row) -> Entry:
    """The change is no run, and its incident has no id unless the store has it already."""
    name = incident["incident_id"]
    facts = [(label, type(text)(text.replace(f"optrace show {name}", _REST))) for label, text in entry.facts]
    title = entry.title if incident.get("relapsed") else entry.title.removeprefix(name).lstrip()
    return Entry(title, [fact for fact in facts if fact[0] != "Runs"])
