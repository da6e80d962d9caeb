"""Any two runs of a feed, compared: what `optrace diff` says, and what Dagster's checks count."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from operator import itemgetter
from typing import Any

from pipeline.core.errors import OptraceError
from pipeline.core.escaping import shortened
from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_run, show_time
from pipeline.core.urls import without_secrets
from pipeline.outputs import wording
from pipeline.outputs.document import Code, Document, Entry, Fact, Section
from pipeline.outputs.findings import grouped, moves_between
from pipeline.outputs.workloads import Workloads, compare_workloads, with_failing_calls
from pipeline.query.runs import find_run, runs_of_feed
from pipeline.query.snapshot import Row, Snapshot, with_literals

# The changes that the macro `diff_runs` names too.
_DIFF_RUNS_CHANGES = ("regressed", "fixed", "lost")
_MEASURED = ("pass", "mixed", "fail")
# Each kind of change: its title, the most ops listed, and the most configs listed for one op.
_KINDS = {
    "regressed": ("Regressed", 25, 8),
    "newly failing": ("Newly failing", 15, 5),
    "another cause": ("Failing in another way", 15, 5),
    "fell back": ("Fallen back to the host", 8, 3),
    "less accurate": ("Less accurate", 8, 5),
    "fixed": ("Fixed", 15, 5),
    "no longer measured": ("No longer measured", 8, 2),
    "lost": ("Coverage lost", 8, 2),
}
_COLUMNS = (
    *("change", "op", "config_id", "signature", "verdict_before", "verdict_after", "pcc_before", "pcc_after"),
    *("run_at_before", "commit_before", "is_flaky", "error", "run_at", "commit_after"),
    *("target", "test", "incident_id", "is_news"),
)
# A case that is also a trace is told once, as its config.
_PAIR = """
    create or replace temp table pair as
    select *, is_trace and bool_or(test is null) over (partition by config_id, target, change, listed_as) as is_repeated
    from stored.compared({0}, {1}, {2})"""
_COUNTS = """
    select change, count(*) as subjects, list(distinct op order by op) as ops,
        count(*) filter (stored.is_pass_or_fail(verdict_before) and stored.is_pass_or_fail(verdict_after)) as compared
    from pair where not is_repeated group by all"""
_DIFFERENCES = """
    select pair.* replace (listed_as as change), run.commit as commit_before
    from pair left join stored.runs as run on run.feed = {0} and run.run_at = run_at_before
    where not is_repeated and (listed_as is not null or (verdict_after = 'fail' and identity in (select unnest({1}))))
    order by op, pcc_after nulls first, signature, test, target"""
_FAILURES = """
    select identity, error, has_raised, span.incident_id, mark_ids <> [] or is_expected as is_marked,
        kind in ('other_cause', 'unexpected') and span.run_at > {1} as has_another_cause,
        span.run_at > {1} and is_unexcused
            and coalesce(kind <> 'baseline', flip is not null and standing.is_news) as is_news
    from stored.marked_spans as span
    left join stored.standings as standing using (feed, run_at, incident_id)
    where feed = {0} and span.run_at <= {2} and coalesce(span.ended_at, 'infinity') > {2}"""
_FLAKY = """
    select identity from stored.flips where feed = {} and run_at <= {} group by all having arg_max(is_flaky, run_at)"""
_WARNINGS = """
    from run_warnings
    where feed = {0} and run_at in ({1}, {2})
        -- These two compare a run with those before it, of which the base need not be one.
        and (kind not in ('copy', 'coverage_shrank') or run_at = {2})
    order by run_at desc, kind"""


@dataclass(frozen=True)
class Diff:
    # Rows of `runs_of_feed`.
    base: Row
    head: Row
    # Rows of `stored.compared`, whose `change` is one of `_KINDS`. One that fails has what the triage says of it.
    differences: list[Row]
    # The number of configs and tests for each `change` of `diff_runs`.
    counts: Counter[str]
    # The number of those that pass or fail on both sides.
    compared: int
    moves: list[Row]
    workloads: Workloads
    warnings: list[str]

    @property
    def is_of_paths(self) -> bool:
        """Then the runs' times and feed are made up, and their store is gone."""
        return "path" in self.head

    @property
    def has_verdicts(self) -> bool:
        return bool(self.base["has_verdicts"] or self.head["has_verdicts"])

    def that(self, change: str) -> list[Row]:
        return [row for row in self.differences if row["change"] == change]

    @property
    def headline(self) -> str:
        sentences = []
        if self.compared:
            counts = self.counts
            sentences.append(
                f"{counts['regressed']:,} regressed, {counts['fixed']:,} fixed, of {self.compared:,} compared."
            )
        elif self.has_verdicts:
            sentences.append("Nothing was compared: no config or test passes or fails in both runs.")
        others = {"newly failing": "", "another cause": "failing in another way", "fell back": "fell back to the host"}
        others |= {"no longer measured": "", "less accurate": ""}
        if also := [
            f"{len(rows):,} {words or change}" for change, words in others.items() if (rows := self.that(change))
        ]:
            sentences.append(f"Also {', '.join(also)}.")
        sentences.append(self.workloads.headline)
        if slower := [move for move in self.moves if move["kind"] == "slower"]:
            marked = wording.count_slowdowns([move for move in slower if not move["is_news"]])
            sentences.append(
                counted(wording.count_slowdowns(slower), "slowdown") + (f" ({marked:,} marked)." if marked else ".")
            )
        return " ".join(filter(None, sentences)) or "No measure changed."

    def page(self, is_complete: bool) -> Document:
        """Unless `is_complete`, long lists are cut."""
        sections = list(self._verdict_sections(is_complete))
        for kind, moves in grouped(self.moves, itemgetter("kind")).items():
            section = wording.moves_section(f"{str(kind).replace('_', ' ').capitalize()}: {len(moves):,}", moves)
            sections.append(section if is_complete else section.cut(20, self._command_for("")))
        sections += self.workloads.sections(is_complete=is_complete)
        title = f"Feed {self.head['feed']}: {wording.describe_run(self.base)} → {wording.describe_run(self.head)}"
        if self.is_of_paths:
            title = f"{_name_of(self.base)} → {_name_of(self.head)}"
            sections = [replace(section, rest=self._command_for("")) for section in sections]
        headline = self.headline + (" Mind the warnings." if self.warnings else "")
        return Document(title, [headline], sections, warnings=self.warnings)

    def table(self, is_complete: bool) -> tuple[tuple[str, ...], list[list[Any]]]:
        """The columns and rows of json and csv. Unless `is_complete`, only what regressed, was fixed or was lost."""
        rows = [row for row in self.differences if is_complete or row["change"] in _DIFF_RUNS_CHANGES]
        columns: tuple[str, ...] = _COLUMNS
        if is_complete:
            columns += ("model", "detail")
            for move in self.moves:
                rows.append(move | {"change": move["kind"].replace("_", " "), "detail": wording.describe_move(move)})
            for row in self.workloads.edits:
                op = next(iter(row["ops_after"] or row["ops_before"]), None)
                detail = f"{wording.describe_edit(row)}, at {wording.place_of(row)}"
                rows.append(row | {"change": "graph changed", "op": op, "detail": detail, "run_at_before": None})
            for row in filter(itemgetter("change_ns"), self.workloads.time_changes):
                detail = wording.value_change(row["kernel_ns_before"], row["kernel_ns_after"])
                rows.append(row | {"change": "time changed", "detail": detail})
        run = {"run_at": self.head["run_at"], "commit_after": self.head["commit"]}
        run |= {"run_at": None, "run_at_before": None, "incident_id": None} if self.is_of_paths else {}
        return columns, [list(map((row | run).get, columns)) for row in rows]

    def _verdict_sections(self, is_complete: bool) -> Iterator[Section]:
        for change, (title, most_ops, most_configs) in _KINDS.items():
            if not (rows := self.that(change)):
                continue
            by_op = grouped(sorted(rows, key=_was_unmeasured), lambda row: row["op"] or "tests")
            ops = sorted(
                by_op.items(), key=lambda pair: (-sum(not _was_unmeasured(row) for row in pair[1]), -len(pair[1]))
            )
            if is_complete or len(rows) <= 2 * most_configs:
                most_ops = most_configs = len(rows)
            shown = {op: own[: most_configs if own[0]["op"] else 5 * most_configs] for op, own in ops[:most_ops]}
            entries = [
                Entry(f"{op} ({len(by_op[op]):,})", [fact for row in own for fact in self._facts(row)])
                for op, own in shown.items()
            ]
            tests = sum(bool(row["test"]) for row in rows)
            of_ops = f"{counted(len(rows) - tests, 'config')} of {counted(len(by_op.keys() - {'tests'}), 'op')}"
            heading = f"{title}: " + ", ".join([of_ops] * (tests < len(rows)) + [counted(tests, "test")] * bool(tests))
            if change == "lost":
                unmeasured = sum(map(_was_unmeasured, rows))
                heading += f" ({len(rows) - unmeasured:,} measured, {unmeasured:,} not measured)"
            left_out = len(rows) - sum(map(len, shown.values()))
            yield Section(heading, entries, left_out=left_out, rest=self._command_for("" if tests else change))

    def _facts(self, row: Row) -> Iterator[Fact]:
        if row["change"] in ("lost", "fell back", "no longer measured"):
            outcome = f"was {row['verdict_before']}"
        # Some pages say only whether the PCC was good enough.
        elif row["pcc_after"] is None and not (row["error"] or row["has_raised"]):
            outcome = f"now {row['verdict_after']}"
        else:
            outcome = wording.pcc_change(row)
        outcome = wording.on_targets(outcome, row["target"])
        line = f"{outcome}  {row['test']}" if row["test"] else f"{row['config_id']}  {outcome}  {row['signature']}"
        yield "", Code(shortened(line, 250))
        notes = ["flaky"] * row["is_flaky"] + ["marked or expected"] * row["is_marked"]
        if row["verdict_in_base"] == "fallback" and row["verdict_after"] == "fail":
            notes.append("ran on the host before")
        if row["run_at_before"] not in (None, self.base["run_at"]):
            notes.append(f"last {row['verdict_before']}ed in {show_run(row['run_at_before'], row['commit_before'])}")
        if row["error"]:
            notes.append(shortened(wording.gist_of(row["error"]), 120))
        if notes:
            yield "", "  " + "; ".join(notes)

    def _command_for(self, change: str) -> str:
        """The command that lists everything with this change."""
        if self.is_of_paths:
            return shlex.join(["optrace", "diff", self.base["path"], self.head["path"], "--all"])
        feed, (base, head) = self.head["feed"], (show_time(run["run_at"]) for run in (self.base, self.head))
        if change not in _DIFF_RUNS_CHANGES:
            return f"optrace diff {base.replace(' ', 'T')} {head.replace(' ', 'T')} --feed {feed} --all"
        query = with_literals("from diff_runs({}, {}, {}) where change = {}", feed, base, head, change)
        return f'optrace sql "{query}"'


def diff_of(snapshot: Snapshot, base_name: str | None, head_name: str | None, paths: Sequence[str] = ()) -> Diff:
    """Two runs of the only feed, as a person names them. By default the latest, and the one before the head."""
    feed = snapshot.only_feed()
    runs = runs_of_feed(snapshot, feed)
    for run, path in zip(runs, paths, strict=False):
        run["path"] = without_secrets(path)
    base = None if base_name is None else find_run(runs, base_name)
    head = find_run(runs, head_name)
    if base is None and head is runs[0]:
        cause = "has one run" if len(runs) == 1 else f"has no run before {show_time(head['run_at'])}"
        raise OptraceError(f"Feed '{feed}' {cause}, so nothing was compared.")
    base = base or runs[head["run_number"] - 2]
    if base["run_at"] > head["run_at"]:
        raise OptraceError(f"BASE must be the earlier run, and {show_time(base['run_at'])} is the later.")
    found = compare(snapshot, base, head)
    workloads = with_failing_calls(snapshot, compare_workloads(snapshot, base, head), head)
    first = base["run_at"] + timedelta(microseconds=1)
    moves = moves_between(snapshot, first, head["run_at"]) if any(run["has_measures"] for run in runs) else []
    moves = [move | {"run_at_before": None} for move in moves] if paths else moves
    return replace(
        found, moves=moves, workloads=workloads, warnings=found.warnings + workloads.warnings + workloads.left_out
    )


def compare(snapshot: Snapshot, base: Row, head: Row) -> Diff:
    """Their verdicts alone. In graphs and profiles, a call that went is no loss of coverage."""
    feed, times = head["feed"], [base["run_at"], head["run_at"]]
    groups, rows = [], []
    if base["has_verdicts"] or head["has_verdicts"]:
        with snapshot.narrowed_to(times):
            snapshot.rows(_PAIR, feed, *times)
        groups, rows = snapshot.rows(_COUNTS), _differences(snapshot, base, head)
    counts = Counter({group["change"]: group["subjects"] for group in groups})
    found = Diff(base, head, rows, counts, sum(group["compared"] for group in groups), [], Workloads(), [])
    run, names = _name_of(head), {one["run_at"]: _name_of(one) for one in (base, head)}
    found.warnings.extend(f"{names[row['run_at']]} {row['warning']}." for row in snapshot.rows(_WARNINGS, feed, *times))
    if head["has_failures_only"] and head["fail"] and (found.that("regressed") or found.that("newly failing")):
        found.warnings.append(
            f"{run} has no passing trace to clear an op that only shares a graph with the culprit, so its regressions "
            "and new failures may be bystanders. `optrace triage` groups them by cause."
        )
    if found.has_verdicts and base is not head and base["files_digest"] == head["files_digest"] and not head["is_copy"]:
        found.warnings.append(f"{run} is a copy of run {show_time(base['run_at'])}.")
    if missing := [op for group in groups if group["change"] == "page missing" for op in group["ops"]]:
        found.warnings.append(f"{run} is partial: pages are missing, in whole or in part, for {first_few(missing)}.")
    return found


def _differences(snapshot: Snapshot, base: Row, head: Row) -> list[Row]:
    feed, failures, flaky = head["feed"], {}, set()
    if any(run["fail"] or run["failing_tests"] for run in (base, head)):
        snapshot.keep("stored.spans", "stored.marked_spans")
        failures = {row["identity"]: row for row in snapshot.rows(_FAILURES, feed, base["run_at"], head["run_at"])}
        flaky = {row["identity"] for row in snapshot.rows(_FLAKY, feed, head["run_at"])}
    healthy = {"error": None, "has_raised": False, "is_marked": False, "is_news": False}
    return [
        row
        | failures.get(row["identity"], healthy)
        | {"change": row["change"] or "another cause"}
        | {"is_flaky": row["change"] in ("regressed", "fixed") and row["identity"] in flaky}
        for row in snapshot.rows(
            _DIFFERENCES, feed, [name for name, one in failures.items() if one["has_another_cause"]]
        )
    ]


def _name_of(run: Row) -> str:
    return run.get("path") or f"Run {show_time(run['run_at'])}"


def _was_unmeasured(row: Row) -> bool:
    """Losing a config that said nothing about the device matters least, so those are listed last."""
    return row["change"] == "lost" and row["verdict_before"] not in _MEASURED
