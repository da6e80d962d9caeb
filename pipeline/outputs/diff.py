"""Any two runs of a feed, compared: what `optrace diff` says, and what Dagster's checks count."""

import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from operator import itemgetter
from typing import Any

from pipeline.core.errors import OptraceError
from pipeline.core.text import counted, first_few, shortened, without_secrets
from pipeline.core.times import show_run, show_time
from pipeline.core.work import grouped
from pipeline.outputs import wording
from pipeline.outputs.document import Code, Document, Entry, Section, table
from pipeline.outputs.edits import start_edits
from pipeline.outputs.findings import MOVES
from pipeline.outputs.workloads import Workloads, compare_workloads, with_failing_calls
from pipeline.query.runs import find_run, runs_of_feed
from pipeline.query.snapshot import Row, Snapshot, with_literals

# The changes that the macro `diff_runs` names too.
_DIFF_RUNS_CHANGES = ("regressed", "fixed", "lost")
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
_NOTES = {"is_flaky": "flaky", "is_marked": "marked or expected"}
_COLUMNS = (
    *("change", "op", "config_id", "signature", "verdict_before", "verdict_after", "pcc_before", "pcc_after"),
    *("run_at_before", "commit_before", "is_flaky", "error", "run_at", "commit_after"),
)
# A case that is also a trace is told once, as its config.
_PAIR = """
    create or replace temp table pair as from stored.compared({0}, {1}, {2});
    delete from pair as own using (from pair where test is null and {3}) as same
    where own.test is not null and own.config_id = same.config_id
        and (own.target, own.change, own.listed_as) is not distinct from (same.target, same.change, same.listed_as)"""
_COUNTS = """
    select change, if(test is null, 'configs', 'tests') as noun, count(*) as subjects, list(distinct op) as ops,
        count(*) filter (stored.is_pass_or_fail(verdict_before) and stored.is_pass_or_fail(verdict_after)) as compared,
        count(*) filter (stored.is_measured(verdict_in_base) and coalesce(verdict_after = 'unknown', true)) as not_run
    from pair group by all"""
# With those that fail anew though they failed before, which may have another cause.
_DIFFERENCES = """
    with errors as (
        select run_at, name, min(error) as error, bool_or(has_raised) as has_raised from stored.onsets group by all
    )
    select
        pair.* exclude (onset, feed, listed_as, change), listed_as as change, signature, run.commit as commit_before,
        error, coalesce(has_raised and error is null, false) as has_raised,
        coalesce(verdict_after = 'fail' and onset.is_expected, false) as is_marked,
        verdict_in_base = 'fail' and verdict_after = 'fail' and onset.run_at > {0} as fails_anew
    from pair
    left join stored.signatures using (feed, config_id)
    left join stored.runs as run on run.feed = pair.feed and run.run_at = run_at_before
    left join errors on (errors.run_at, errors.name) = (if(verdict_after = 'fail', onset.run_at, null), onset.name)
    where listed_as is not null or fails_anew
    order by op, pcc_after nulls first, signature, test, target"""
_FAILURES = """
    select identity, arg_max_null(error, run_at) as error, arg_max(mark_ids <> [] or is_expected, run_at) as is_marked,
        max(run_at) filter (kind in ('other_cause', 'unexpected')) > {1}
            and arg_max((fault, is_expected), run_at) <> arg_max((fault, is_expected), run_at) filter (run_at <= {1})
            as has_another_cause
    from stored.marked_spans where feed = {0} and run_at <= {2} group by identity"""
# `flaky.is_current`, as of the run with this number.
_FLAKY = """
    select identity from stored.spans where feed = {0} and run_number <= {1} and identity in {2}
    group by all
    having sum(least(length, {1} + 1 - run_number)) filter (stored.is_pass_or_fail(verdict_after))
        <= (max(decided_before, 3) filter (flip is not null))[3] + 9"""
_BENCHMARKS = """
    select subject, model, target, metric, unit, value from stored.measures
    where feed = {} and run_at = {} and config_id is null and better is not null
        and metric not in ('pcc', 'model_ns', 'total_ns')
    order by all"""
UNREAD = "select page, reason from stored.pages where run_at = {} and status in ('missing', 'partial') order by page"
_MOST_UNREAD = 10
_WARNINGS = """
    from run_warnings
    where feed = {0} and run_at in ({1}, {2})
        -- These two compare a run with those before it, of which the base need not be one.
        and (kind not in ('copy', 'coverage_shrank') or run_at = {2})
    order by run_at desc, kind"""


class Diff:
    def __init__(self, snapshot: Snapshot, base: Row, head: Row) -> None:
        """The verdicts of two rows of `runs_of_feed`. In graphs and profiles, a call that went is no lost coverage."""
        self.base, self.head = base, head
        # Then the runs' times and feed are made up, and their store is gone.
        self.is_of_paths = "path" in head
        self.has_verdicts = bool(base["has_verdicts"] or head["has_verdicts"])
        # Rows of `stored.compared`, whose `change` is one of `_KINDS`. One that fails has what the triage says of it.
        self.differences = _differences(snapshot, base, head) if self.has_verdicts else []
        # How many configs and tests have each `change` of `diff_runs`, and `compared tests`, `not_run configs`, etc.
        self.counts, missing = Counter[str](), list[str]()
        for group in snapshot.rows(_COUNTS) if self.has_verdicts else ():
            self.counts[group["change"]] += group["subjects"]
            self.counts.update({f"{name} {group['noun']}": group[name] for name in ("compared", "not_run")})
            missing += group["ops"] if group["change"] == "page missing" else []
        # Those that pass or fail on both sides.
        self.compared = self.counts["compared configs"] + self.counts["compared tests"]
        self.warnings = list(_warnings(snapshot, self, sorted(missing)))
        # `diff_of` fills these. The benchmarks are the measures that both runs have, each with its `value_before`.
        self.moves, self.workloads = list[Row](), Workloads()
        self.benchmarks, self.changed_measures = list[Row](), list[Row]()

    def that(self, change: str) -> list[Row]:
        return [row for row in self.differences if row["change"] == change]

    @property
    def headline(self) -> str:
        sentences = []
        if self.compared:
            regressed, fixed = self.counts["regressed"], self.counts["fixed"]
            sentences.append(f"{regressed:,} regressed, {fixed:,} fixed, of {self.compared:,} compared.")
        elif self.has_verdicts:
            sentences.append("Nothing was compared: no config or test passes or fails in both runs.")
        others = {"newly failing": "", "another cause": "failing in another way", "fell back": "fell back to the host"}
        others |= {"no longer measured": "", "less accurate": ""}
        sizes = {words or change: len(self.that(change)) for change, words in others.items()}
        if also := [f"{size:,} {words}" for words, size in sizes.items() if size]:
            sentences.append(f"Also {', '.join(also)}.")
        sentences.append(self.workloads.headline)
        if "benchmark" in self.base["contents"] + self.head["contents"]:
            changed = f"{len(self.changed_measures):,} of {counted(len(self.benchmarks), 'measure')} changed."
            sentences.append(changed if self.benchmarks else "No benchmark is in both, so none was compared.")
        if slower := [move for move in self.moves if move["kind"] == "slower"]:
            marked = wording.count_slowdowns([move for move in slower if not move["is_news"]])
            ending = f" ({marked:,} marked)." if marked else "."
            sentences.append(counted(wording.count_slowdowns(slower), "slowdown") + ending)
        return " ".join(filter(None, sentences)) or "Nothing was compared."

    def page(self, is_complete: bool) -> Document:
        """Unless `is_complete`, long lists are cut."""
        sections = [self.section(change, self.that(change), is_complete) for change in _KINDS]
        measures = [
            wording.moves_section(f"{str(kind).replace('_', ' ').capitalize()}: {len(moves):,}", moves)
            for kind, moves in grouped(self.moves, itemgetter("kind")).items()
        ]
        changed = self.changed_measures
        rows = [(wording.describe_move(row), row["metric"], wording.model_of(row), row["subject"]) for row in changed]
        measures.append(table("Benchmarks", ("change", "measure", "model", "benchmark"), rows))
        sections += measures if is_complete else [one.cut(20, self._command_for("")) for one in measures]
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
            for row in self.changed_measures:
                detail = f"{row['metric']} {wording.describe_move(row)}"
                rows.append(row | {"change": "measure changed", "detail": detail})
            for row in filter(itemgetter("change_ns"), self.workloads.time_changes):
                detail = wording.value_change(row["kernel_ns_before"], row["kernel_ns_after"])
                rows.append(row | {"change": "time changed", "detail": detail})
        run = {"run_at": self.head["run_at"], "commit_after": self.head["commit"]}
        run |= {"run_at": None, "run_at_before": None} if self.is_of_paths else {}
        columns += ("target", "test")
        return columns, [list(map((row | run).get, columns)) for row in rows]

    def section(self, change: str, rows: list[Row], is_complete: bool = False) -> Section:
        """Tests first, and then configs by op. A subject is one line, on however many targets it changed."""
        title, most_ops, most_configs = _KINDS[change]
        subjects = grouped(sorted(rows, key=_was_unmeasured), lambda row: row["test"] or row["config_id"]).values()
        tests = [own for own in subjects if own[0]["test"]]
        by_op = grouped((own for own in subjects if not own[0]["test"]), lambda own: own[0]["op"])
        ops = sorted(by_op, key=lambda op: (-sum(not _was_unmeasured(own[0]) for own in by_op[op]), -len(by_op[op])))
        if is_complete or len(subjects) <= 2 * most_configs:
            most_ops = most_configs = len(subjects)
        lines = map(self._lines, tests[: 5 * most_configs])
        entries = [Entry(line, [("", note.strip()) for note in notes]) for line, *notes in lines]
        shown = len(entries)
        for op in ops[:most_ops]:
            facts = [("", line) for own in by_op[op][:most_configs] for line in self._lines(own)]
            entries.append(Entry(f"{op} ({len(by_op[op]):,})", facts))
            shown += len(by_op[op][:most_configs])
        of_ops = f"{counted(len(subjects) - len(tests), 'config')} of {counted(len(ops), 'op')}"
        heading = f"{title}: " + ", ".join([counted(len(tests), "test")] * bool(tests) + [of_ops] * bool(ops))
        if len(rows) > len(subjects):
            heading += f", {len(rows):,} counting each target"
        if change == "lost":
            unmeasured = sum(map(_was_unmeasured, rows))
            heading += f" ({len(rows) - unmeasured:,} measured, {unmeasured:,} not measured)"
        rest = self._command_for("" if tests else change)
        return Section(heading, entries, left_out=len(subjects) - shown, rest=rest)

    def _lines(self, rows: list[Row]) -> list[str]:
        """Of one subject, whose worst target comes first: its line, and any notes."""
        row, outcomes = rows[0], list(dict.fromkeys(map(_outcome_of, rows)))
        outcome = wording.on_targets(outcomes[0] + " at worst" * (len(outcomes) > 1), *(one["target"] for one in rows))
        line = f"{outcome}  {row['test']}" if row["test"] else f"{row['config_id']}  {outcome}  {row['signature']}"
        notes = [note for flag, note in _NOTES.items() if all(one[flag] for one in rows)]
        if row["verdict_in_base"] == "fallback" and row["verdict_after"] == "fail":
            notes.append("ran on the host before")
        if row["run_at_before"] not in (None, self.base["run_at"]):
            notes.append(f"last {row['verdict_before']}ed in {show_run(row['run_at_before'], row['commit_before'])}")
        notes += dict.fromkeys(shortened(wording.gist_of(one["error"]), 120) for one in rows if one["error"])
        return [Code(shortened(line, 250)), *["  " + "; ".join(notes)] * bool(notes)]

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
    start_edits(snapshot, [base, head])
    found = Diff(snapshot, base, head)
    first, moves = base["run_at"] + timedelta(microseconds=1), []
    if any(run["has_measures"] for run in runs[base["run_number"] : head["run_number"]]):
        # A test's PCC is compared directly, among the verdicts.
        moves = [move for move in snapshot.rows(MOVES, first, head["run_at"]) if move["metric"] != "pcc"]
        moves = [move | {"run_at_before": None} for move in moves] if paths else moves
    workloads = with_failing_calls(snapshot, compare_workloads(snapshot, base, head), head)
    warnings = workloads.warnings + workloads.left_out
    if paths:
        # Two paths take no --model.
        warnings = [one for one in warnings if "--model" not in one]
        sides = sorted(workloads.model_changes, key=itemgetter("change"))
        if [one["change"] for one in sides] == ["absent", "new"] and sides[0]["model"] == sides[1]["model"]:
            kinds = " and ".join(wording.on_targets(one["dialect"], one["target"]) for one in sides)
            warnings = [f"Only files of one kind and target are compared, and these are {kinds}."]
    found.warnings.extend(warnings)
    found.moves, found.benchmarks, found.workloads = moves, _benchmarks(snapshot, found), workloads
    found.changed_measures = [row for row in found.benchmarks if row["value"] != row["value_before"]]
    return found


def _benchmarks(snapshot: Snapshot, found: Diff) -> list[Row]:
    if not all("benchmark" in run["contents"] for run in (found.base, found.head)):
        return []
    before, after = (snapshot.rows(_BENCHMARKS, run["feed"], run["run_at"]) for run in (found.base, found.head))
    series: Callable[[Row], Hashable] = itemgetter("subject", "target", "metric")
    old, new = ({wording.on_targets(row["subject"], row["target"]) for row in rows} for rows in (before, after))
    if found.is_of_paths and len(old) == len(new) == 1 and old != new:
        found.warnings.append(
            f"These are two benchmarks, {min(old)} and {min(new)}, so no change counts as a slowdown."
        )
        series = itemgetter("metric")
    elif old != new:
        found.warnings.append(f"Not compared, since only one side has them: {first_few(sorted(old ^ new))}.")
    values = {series(row): row["value"] for row in before}
    return [row | {"value_before": values[series(row)]} for row in after if series(row) in values]


def _warnings(snapshot: Snapshot, found: Diff, ops_missing: list[str]) -> Iterator[str]:
    base, head = found.base, found.head
    name, names = _name_of(head), {run["run_at"]: _name_of(run) for run in (base, head)}
    for row in snapshot.rows(_WARNINGS, head["feed"], base["run_at"], head["run_at"]):
        if not found.is_of_paths or row["kind"] not in ("copy", "coverage_shrank", "partial"):
            yield f"{names[row['run_at']]} {row['warning']}."
    # With the store goes the view that would say why.
    for run in (run for run in (base, head) if found.is_of_paths and run["status"] == "partial"):
        for page in snapshot.rows(UNREAD, run["run_at"])[:_MOST_UNREAD]:
            yield f"{_name_of(run)} could not be read in full: {page['page']}: {page['reason']}"
    if head["has_failures_only"] and head["fail"] and (found.that("regressed") or found.that("newly failing")):
        yield (
            f"{name} has no passing trace to clear an op that only shares a graph with the culprit, so its regressions "
            "and new failures may be bystanders." + " `optrace triage` groups them by cause." * (not found.is_of_paths)
        )
    is_copy = found.has_verdicts and base is not head and base["files_digest"] == head["files_digest"]
    if is_copy and (found.is_of_paths or not head["is_copy"]):
        yield f"{name} is a copy of {base.get('path') or 'run ' + show_time(base['run_at'])}."
    if ops_missing:
        yield f"{name} is partial: pages are missing, in whole or in part, for {first_few(ops_missing)}."


def _differences(snapshot: Snapshot, base: Row, head: Row) -> list[Row]:
    """Makes the table `pair`. The history of failures costs most, so it is asked only what the rows leave open."""
    feed, times = head["feed"], [base["run_at"], head["run_at"]]
    with snapshot.narrowed_to(times):
        snapshot.rows(_PAIR, feed, *times, bool(base["tests"] or head["tests"]))
    rows = snapshot.rows(_DIFFERENCES, base["run_at"])
    if any(row["fails_anew"] for row in rows) or snapshot.rows("from stored.marks where feed = {} limit 1", feed):
        snapshot.keep("stored.spans")
        failures = {row["identity"]: row for row in snapshot.rows(_FAILURES, feed, *times)}
        for row in rows:
            if row["verdict_after"] == "fail" and (failure := failures.get(row["identity"])):
                row["is_marked"] = failure["is_marked"]
                if row["fails_anew"] and failure["has_another_cause"]:
                    row |= {"change": "another cause", "error": failure["error"]}
    flipped = [row["identity"] for row in rows if row["change"] in ("regressed", "fixed")]
    with snapshot.narrowed_to(
        steps="test is not null or config_id in (select config_id from pair where listed_as <> '')"
    ):
        asked = snapshot.rows(_FLAKY, feed, head["run_number"], flipped) if flipped and head["run_number"] > 3 else []
    flaky = {row["identity"] for row in asked}
    if {"graph", "profile"} & set(base["contents"]):
        rows = [row for row in rows if not _was_unmeasured(row)]
    return [row | {"is_flaky": row["identity"] in flaky} for row in rows if row["change"]]


def _outcome_of(row: Row) -> str:
    if row["change"] in ("lost", "fell back", "no longer measured"):
        return f"was {row['verdict_before']}"
    # Some pages say only whether the PCC was good enough.
    if row["pcc_after"] is None and not (row["error"] or row["has_raised"]):
        return "now passes" if row["verdict_after"] == "pass" else "now fails"
    return wording.pcc_change(row)


def _name_of(run: Row) -> str:
    return run.get("path") or f"Run {show_time(run['run_at'])}"


def _was_unmeasured(row: Row) -> bool:
    """Losing a config that said nothing about the device matters least, so those are listed last."""
    return row["change"] == "lost" and row["verdict_before"] not in ("pass", "mixed", "fail")
