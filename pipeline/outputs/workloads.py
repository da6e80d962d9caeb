"""Two runs' graphs and profiles, compared."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

from pipeline.core.errors import OptraceError
from pipeline.core.text import counted, first_few, quoted, shortened
from pipeline.core.times import show_time
from pipeline.core.work import grouped
from pipeline.outputs.document import Entry, Section, table
from pipeline.outputs.edits import folded, graph_edits, run_edits
from pipeline.outputs.findings import Findings
from pipeline.outputs.wording import UNNAMED, edit_entry, gist_of, model_of, show_duration, show_pcc, value_change
from pipeline.query import ask
from pipeline.query.snapshot import Row, Snapshot, with_literals

# Rows of a table and tables of a kind: in `diff`, and where all must fit on a screen.
_ROWS, _BRIEF_ROWS = 20, 5
_MODELS, _BRIEF_MODELS = 10, 2
# On a screen, a model is listed only if some op's change is this much of its time. Times always wobble a little.
_NOTABLE_SHARE = 0.02
_NOUNS = {"mlir": "graph", "profile": "profile"}
_LEFT_OUT = {
    "absent": "Not compared: only the earlier run has a {} of",
    "new": "Not compared: only the later run has a {} of",
    "incomplete": "Not compared in full: one of the runs lacks a part of the {} of",
}
_OTHER_FEEDS = """
    select distinct feed from stored.ops
    where feed <> {0} and fail > 0 and (feed, run_at) in (select (feed, max(run_at)) from stored.runs group by feed)
        and op in (select op from stored.ops where feed = {0} and run_at = {1})
    order by feed"""


@dataclass(frozen=True)
class Workloads:
    """Each list has rows of the macro of its name, or of `graph_edits`, and each of those the `query` that gave it."""

    model_changes: list[Row] = field(default_factory=list)
    edits: list[Row] = field(default_factory=list)
    time_changes: list[Row] = field(default_factory=list)
    # Of the profiles that the earlier run has none of.
    model_times: list[Row] = field(default_factory=list)
    # In the latest run of each other feed, with `other_feed`.
    failing_calls: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    graph_changes: list[Row] = field(default_factory=list)

    @property
    def headline(self) -> str:
        compared = Counter(model["dialect"] for model in self.model_changes if model["change"] == "kept")
        sentences = [_of_graphs(self.edits, compared["mlir"])] if compared["mlir"] or self.edits else []
        # Targets are never added together.
        for target, rows in grouped(self.time_changes, itemgetter("target")).items():
            models = len({row["model"] for row in rows})
            whose = (f" of {models:,} models" if models > 1 else "") + (f" on {target}" if target else "")
            sentences.append(f"Kernel time{whose}: {_time_change(rows)}.")
        return " ".join(sentences) or ("No graph or profile was compared." if self.model_changes else "")

    @property
    def left_out(self) -> list[str]:
        """Warnings of the models that were not compared in full."""
        models = grouped(self.model_changes, itemgetter("dialect", "change"))
        warnings = [
            f"{reason.format(noun)} {first_few(list(map(model_of, models[dialect, change])))}."
            for dialect, noun in _NOUNS.items()
            for change, reason in _LEFT_OUT.items()
            if (dialect, change) in models
        ]
        if {model["change"] for model in self.model_changes} == {"absent", "new"}:
            warnings.append("If these are the same model, ingest both runs with one --model.")
        return warnings

    def sections(self, brief: bool = False, is_complete: bool = False) -> Iterator[Section]:
        most_rows, most_models = (_BRIEF_ROWS, _BRIEF_MODELS) if brief else (_ROWS, _MODELS)
        if is_complete:
            most_rows = most_models = sys.maxsize
        kinds = _edits(self.edits, is_complete), _times(self.time_changes, brief), _first_times(self.model_times)
        for tables in map(list, (*kinds, _failing(self.failing_calls))):
            for _, query, section in tables[:most_models]:
                yield section.cut(most_rows, f'optrace sql "{query}"')
            if others := tables[most_models:]:
                title = first_few([name for name, *_ in others])
                rows = sum(len(section.rows or section.entries) for *_, section in others)
                yield Section(f"Likewise for {title}", left_out=rows, rest=f'optrace sql "{others[0][1]}"')


def compare_workloads(snapshot: Snapshot, base: Row | None, head: Row, with_graphs: bool = True) -> Workloads:
    """The runs are rows of `runs_of_feed`. Without `base`, there is only the time of each model."""
    if not {"graph", "profile"} & {*head["contents"], *(base["contents"] if base else ())}:
        return Workloads()
    feed, earlier, later = map(quoted, (head["feed"], show_time((base or head)["run_at"]), show_time(head["run_at"])))
    with snapshot.narrowed_to([(base or head)["run_at"], head["run_at"]]):
        models = _rows(snapshot, f"from model_changes({feed}, {earlier}, {later})") if base else []
        has_graphs = with_graphs and any(one["dialect"] == "mlir" for one in models)
        graphs = graph_edits(snapshot, head["feed"], base["run_at"], head["run_at"]) if base and has_graphs else []
        has_times = "profile" in head["contents"]
        times = _rows(snapshot, f"from time_changes({feed}, {earlier}, {later})") if base and has_times else []
        shares = _rows(snapshot, f"from model_times({feed}, {later})") if has_times else []
    warnings = [
        f"The models {one['model_before'] or UNNAMED} and {one['model_after'] or UNNAMED} are much alike, and were "
        "compared as one. Give --model to `optrace ingest`, so that a model keeps its name from run to run."
        for one in models
        if one["change"] == "kept" and one["model_before"] != one["model_after"]
    ]
    # What lacks its time would look like a speed-up.
    if untimed := {model_of(row) for row in times if row["untimed_calls"] and row["change_ns"] < 0}:
        warnings.append(f"Times are not compared where some kernels have none: {first_few(sorted(untimed))}.")
    compared = {model_of(row) for row in times} - untimed
    times = [row for row in times if model_of(row) in compared]
    return Workloads(models, graphs, times, [row for row in shares if model_of(row) not in compared], [], warnings)


def workloads_of(snapshot: Snapshot, findings: Findings) -> Workloads:
    """Each graph that changed is compared with the last run that had it, and each profile with the run before."""
    found = compare_workloads(snapshot, findings.run_before, findings.run, with_graphs=False)
    return replace(found, edits=run_edits(snapshot, findings.graph_events))


def with_counts_by_op(snapshot: Snapshot, workloads: Workloads) -> Workloads:
    """Adds the `graph_changes` of the models that have edits."""
    rows = []
    for own in grouped(workloads.edits, itemgetter("query")).values():
        query = own[0]["query"].replace("graph_edits", "graph_changes", 1)[:-1] + ", with_attributes := true)"
        with snapshot.narrowed_to([own[0]["run_at_before"], own[0]["run_at"]]):
            models = set(map(model_of, own))
            rows += [row for row in _rows(snapshot, query) if row["dialect"] == "mlir" and model_of(row) in models]
    return replace(workloads, graph_changes=rows)


def with_failing_calls(snapshot: Snapshot, workloads: Workloads, run: Row) -> Workloads:
    """Ops that only move data are left out. They are in every model, and seldom fail by their own fault."""

    def question(whole: Snapshot) -> list[Row]:
        rows, at = [], show_time(run["run_at"])
        for other in whole.rows(_OTHER_FEEDS, run["feed"], run["run_at"]):
            query = with_literals("from failing_calls({}, {}, {})", run["feed"], other["feed"], at)
            found = whole.rows(f"{query} where not stored.is_plumbing(op) order by calls desc, model, config_id")
            rows += [row | {"other_feed": other["feed"], "query": query} for row in found]
        return rows

    if "graph" not in run["contents"] or len(snapshot.store.feeds()) < 2:
        return workloads
    try:
        return replace(workloads, failing_calls=ask(snapshot.store, question))
    except OptraceError as error:
        # A feed that needs a rebuild must not stop the others' triage.
        return replace(workloads, warnings=[*workloads.warnings, f"No call was looked up in other feeds. {error}"])


def _calls_change(row: Row) -> str:
    before, after = row["calls_before"], row["calls_after"]
    return f"{before:,}" if before == after else f"{before:,} → {after:,}"


def _rows(snapshot: Snapshot, query: str) -> list[Row]:
    return [row | {"query": query} for row in snapshot.rows(query)]


def _of_graphs(edits: list[Row], compared: int) -> str:
    if not edits:
        return f"No graph changed, of {counted(compared, 'model')} compared."
    changed, findings = len(set(map(model_of, edits))), folded(edits)
    in_inference = sum(not one["is_const_eval"] for one in findings)
    how = f"{counted(in_inference, 'edit')} of inference" if in_inference else "only in const-eval"
    models = f"{changed:,} of {compared:,} models" if compared > changed else counted(changed, "model")
    return f"The graph{'s' * (changed > 1)} of {models} changed: {how}."


def _signed(nanoseconds: int) -> str:
    return ("+" if nanoseconds > 0 else "") + show_duration(nanoseconds)


def _time_change(rows: Sequence[Row]) -> str:
    return value_change(sum(row["kernel_ns_before"] for row in rows), sum(row["kernel_ns_after"] for row in rows))


# What a table is about, the query that gives all of it, and the table.
_Tables = Iterator[tuple[str, str, Section]]


def _edits(edits: list[Row], is_complete: bool) -> _Tables:
    """A model stands where its most telling edit does. An edit that several models got is told once."""
    findings = folded(edits, any_sizes=not is_complete)
    for model, own in grouped(findings, lambda one: None if one["models"][1:] else one["models"][0]).items():
        shown = [one for one in own if is_complete or not one["is_const_eval"]]
        title = f"Graph of {model}" if model else "Graphs of several models"
        title += f": {counted(len(shown), 'edit')}"
        if hidden := own[len(shown) :]:
            ops = list(dict.fromkeys(op for one in hidden for op in one["ops_after"] or one["ops_before"]))
            title += f", and {len(hidden):,} of const-eval ({first_few(ops, 2)}) that `diff --all` lists"
        entries = [edit_entry(one, with_models=not model) for one in shown] or [Entry("Inference is unchanged.")]
        yield str(model or "several models"), own[0]["query"], Section(title, entries)


def _times(changes: list[Row], brief: bool) -> _Tables:
    # The rows come with the largest change first, and so do the models.
    for model, own in grouped(changes, model_of).items():
        least = _NOTABLE_SHARE * sum(row["kernel_ns_before"] for row in own) if brief else 0
        notable = (row for row in own if abs(row["change_ns"]) > least)
        rows = [(row["op"], _signed(row["change_ns"]), _time_change([row]), _calls_change(row)) for row in notable]
        on_host = [row for row in own if row["host_ns_before"] or row["host_ns_after"]]
        if on_host and (rows or any(row["calls_before"] != row["calls_after"] for row in on_host)):
            before, after = (sum(row[f"host_ns_{side}"] for row in on_host) for side in ("before", "after"))
            calls = {name: sum(row[name] for row in on_host) for name in ("calls_before", "calls_after")}
            name = f"on the host: {first_few([row['op'] for row in on_host], 1)}"
            host = name, _signed(after - before), value_change(before, after), _calls_change(calls)
            rows.insert(_BRIEF_ROWS - 1, host)
        if rows:
            title = f"Kernel time of {model}: {_time_change(own)}"
            yield str(model), own[0]["query"], table(title, ("op", "change", "time", "calls"), rows)


def _first_times(times: list[Row]) -> _Tables:
    for model, own in grouped(times, model_of).items():
        rows = [
            (row["op"], show_duration(row["kernel_ns"]), f"{row['share']:.1%}", f"{row['calls']:,}")
            for row in own
            if row["kernel_ns"]
        ]
        if rows:
            kernel_ns, host_ns = (sum(row[name] or 0 for row in own) for name in ("kernel_ns", "host_ns"))
            on_host = f", and {show_duration(host_ns)} on the host" if host_ns else ""
            title = f"Kernel time of {model}: {show_duration(kernel_ns)}{on_host}"
            yield str(model), own[0]["query"], table(title, ("op", "time", "share", "calls"), rows)


def _failing(calls: list[Row]) -> _Tables:
    def failure(row: Row) -> str:
        if row["error"]:
            return shortened(gist_of(row["error"]), 40)
        return "fail" if row["worst_pcc"] is None else f"PCC {show_pcc(row['worst_pcc'])}"

    for feed, own in grouped(calls, itemgetter("other_feed")).items():
        rows = [(model_of(row), f"{row['calls']:,}", row["config_id"], failure(row), row["signature"]) for row in own]
        title = f"Calls that fail in run {show_time(own[0]['failed_at'])} of feed {feed}"
        yield f"feed {feed}", own[0]["query"], table(title, ("model", "calls", "config", "result", "signature"), rows)
