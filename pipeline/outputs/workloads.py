"""Two runs' graphs and profiles, compared op by op."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import itemgetter

from pipeline.core.errors import OptraceError
from pipeline.core.escaping import quoted, shortened
from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_time
from pipeline.outputs.document import Section, table
from pipeline.outputs.findings import Findings, grouped
from pipeline.outputs.wording import UNNAMED, gist_of, model_of, show_duration, show_pcc, value_change
from pipeline.query import ask
from pipeline.query.snapshot import Row, Snapshot

# Rows of a table and tables of a kind: in `diff`, and where all must fit on a screen.
_ROWS, _BRIEF_ROWS = 20, 5
_MODELS, _BRIEF_MODELS = 10, 2
# On a screen, a model is listed only if some op's change is this much of its time. Times always wobble a little.
_NOTABLE_SHARE = 0.02
_NOUNS = {"mlir": "graph", "profile": "profile"}
_LEFT_OUT = {
    "absent": "only the earlier run has a {} of",
    "new": "only the later run has a {} of",
    "incomplete": "one of the runs lacks a part of the {} of",
}
_MOVES = {
    "left_l1": "left L1",
    "no_longer_sharded": "no longer sharded",
    "entered_l1": "moved to L1",
    "newly_sharded": "newly sharded",
}
_DIFFERENCES = {
    "other_shapes": "other shapes",
    "other_dtypes": "other dtypes",
    "other_placement": "another layout, padding or memory",
    "other_attributes": "other attributes",
}
_OTHER_FEEDS = """
    select distinct feed from stored.ops
    where feed <> {0} and fail > 0 and (feed, run_at) in (select (feed, max(run_at)) from stored.runs group by feed)
        and op in (select op from stored.ops where feed = {0} and run_at = {1})
    order by feed"""


@dataclass(frozen=True)
class Workloads:
    """Each list has rows of the macro of its name, and each of those the `query` that gave it."""

    model_changes: list[Row] = field(default_factory=list)
    graph_changes: list[Row] = field(default_factory=list)
    time_changes: list[Row] = field(default_factory=list)
    # Of the profiles that the earlier run has none of.
    model_times: list[Row] = field(default_factory=list)
    # In the latest run of each other feed, with `other_feed`.
    failing_calls: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        compared = Counter(model["dialect"] for model in self.model_changes if model["change"] == "kept")
        sentences = [_of_graphs(self.graph_changes, compared["mlir"])] if compared["mlir"] or self.graph_changes else []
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
            f"Not compared: {reason.format(noun)} {first_few(list(map(model_of, models[dialect, change])))}."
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
        kinds = _graphs(self.graph_changes), _times(self.time_changes, brief), _first_times(self.model_times)
        for tables in map(list, (*kinds, _failing(self.failing_calls))):
            for _, query, section in tables[:most_models]:
                yield section.cut(most_rows, f'optrace sql "{query}"')
            if others := tables[most_models:]:
                title, rows = first_few([name for name, *_ in others]), sum(len(one[2].rows) for one in others)
                yield Section(f"Likewise for {title}", left_out=rows, rest=f'optrace sql "{others[0][1]}"')


def compare_workloads(snapshot: Snapshot, base: Row | None, head: Row, with_graphs: bool = True) -> Workloads:
    """The runs are rows of `runs_of_feed`. Without `base`, there is only the time of each model."""
    if not {"graph", "profile"} & {*head["contents"], *(base["contents"] if base else ())}:
        return Workloads()
    feed, runs = quoted(head["feed"]), _arguments(base or head, head)
    with snapshot.narrowed_to([(base or head)["run_at"], head["run_at"]]):
        models = _rows(snapshot, f"from model_changes({runs})") if base else []
        graphs = _graph_changes(snapshot, base, head) if base and with_graphs else []
        has_times = "profile" in head["contents"]
        times = _rows(snapshot, f"from time_changes({runs})") if base and has_times else []
        shares = _rows(snapshot, f"from model_times({feed}, {quoted(show_time(head['run_at']))})") if has_times else []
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
    found, head = compare_workloads(snapshot, findings.run_before, findings.run, with_graphs=False), findings.run
    bases: dict[str, datetime] = {}
    for event in sorted(findings.graph_events, key=itemgetter("run_at_before")):
        bases.setdefault(model_of(event), event["run_at_before"])
    for base in (run for run in findings.runs if run["run_at"] in bases.values()):
        rows = _graph_changes(snapshot, base, head)
        found.graph_changes.extend(row for row in rows if bases.get(model_of(row)) == base["run_at"])
    return found


def with_failing_calls(snapshot: Snapshot, workloads: Workloads, run: Row) -> Workloads:
    """Ops that only move data are left out. They are in every model, and seldom fail by their own fault."""

    def question(whole: Snapshot) -> list[Row]:
        rows = []
        for other in whole.rows(_OTHER_FEEDS, run["feed"], run["run_at"]):
            query = (
                f"from failing_calls({', '.join(map(quoted, (run['feed'], other['feed'], show_time(run['run_at']))))})"
            )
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


def calls_change(row: Row) -> str:
    before, after = row["calls_before"], row["calls_after"]
    return f"{before:,}" if before == after else f"{before:,} → {after:,}"


def what_differs(row: Row) -> str:
    """Of a row of `graph_changes`: what differs, beside the number of calls."""
    facts = [] if row["change"] == "changed" else [row["change"]]
    moves = [f"{counted(row[column], 'tensor')} {words}" for column, words in _MOVES.items() if row[column]]
    facts += moves
    for column, words in _DIFFERENCES.items():
        if row[column] and not (moves and column == "other_placement"):
            facts.append(f"{words} in {counted(row[column], 'call')}")
    if row["attribute_names"]:
        facts[-1] += f" ({first_few(row['attribute_names'], 3)})"
    return "; ".join(facts) or ("more calls" if row["calls_after"] > row["calls_before"] else "fewer calls")


def shapes_example(row: Row) -> str:
    """The shapes that lost most calls, and those that gained most. Of like calls, only the tensors that differ."""
    if row["shapes_before"] and row["shapes_after"]:
        before, after = _by_place(row["shapes_before"][0]), _by_place(row["shapes_after"][0])
        places = [place for place in before if before[place] != after.get(place)]
        if before.keys() == after.keys() and len(places) < len(before):
            return "; ".join(f"{place}: {before[place]} → {after[place]}" for place in places)
    sides = [("was", row["shapes_before"]), ("now", row["shapes_after"])]
    return "; ".join(f"{word} {shapes[0]}" for word, shapes in sides if shapes and shapes[0])


def most_telling_first(row: Row) -> tuple[bool, int, int]:
    other_calls = abs(row["calls_after"] - row["calls_before"]) + row["other_shapes"] + row["other_dtypes"]
    return row["change"] == "changed", -row["left_l1"] - row["no_longer_sharded"], -other_calls - row["other_placement"]


def _arguments(base: Row, head: Row) -> str:
    return ", ".join(map(quoted, (head["feed"], show_time(base["run_at"]), show_time(head["run_at"]))))


def _rows(snapshot: Snapshot, query: str) -> list[Row]:
    return [row | {"query": query} for row in snapshot.rows(query)]


def _graph_changes(snapshot: Snapshot, base: Row, head: Row) -> list[Row]:
    if not all("graph" in run["contents"] for run in (base, head)):
        return []
    with snapshot.narrowed_to([base["run_at"], head["run_at"]]):
        rows = _rows(snapshot, f"from graph_changes({_arguments(base, head)}, with_attributes := true)")
    return [row for row in rows if _NOUNS[row["dialect"]] == "graph"]


def _of_graphs(rows: list[Row], compared: int) -> str:
    if not rows:
        return f"No graph changed, of {counted(compared, 'model')} compared."
    changed = len(set(map(model_of, rows)))
    if changed > 1:
        return f"The graphs of {changed:,} of {max(changed, compared):,} models changed."
    ops = {change: [row["op"] for row in rows if row["change"] == change] for change in ("gone", "new", "changed")}
    facts = [
        f"{first_few(ops[change], 3)} {verb}" for change, verb in [("gone", "went"), ("new", "came")] if ops[change]
    ]
    if ops["changed"]:
        facts.append(f"the calls of {counted(len(ops['changed']), 'other op' if facts else 'op')} differ")
    return f"The graph of 1 {f'of {compared:,} models' if compared > 1 else 'model'} changed: {'; '.join(facts)}."


def _by_place(types: str) -> dict[str, str]:
    """The tensors in `bf16[2,3], f32[3] -> bf16[2,3]`. Without an arrow they are all inputs or all outputs."""
    roles = ("input", "output") if " -> " in types else ("tensor",)
    return {
        f"{role} {number}": tensor
        for role, listed in zip(roles, types.split(" -> "), strict=False)
        for number, tensor in enumerate(listed.split(", "), 1)
    }


def _signed(nanoseconds: int) -> str:
    return ("+" if nanoseconds > 0 else "") + show_duration(nanoseconds)


def _time_change(rows: Sequence[Row]) -> str:
    return value_change(sum(row["kernel_ns_before"] for row in rows), sum(row["kernel_ns_after"] for row in rows))


# What a table is about, the query that gives all of it, and the table.
_Tables = Iterator[tuple[str, str, Section]]


def _graphs(changes: list[Row]) -> _Tables:
    # A model stands where its most telling change does.
    for model, own in grouped(sorted(changes, key=most_telling_first), model_of).items():
        rows = [(row["op"], calls_change(row), what_differs(row), shapes_example(row)) for row in own]
        title = f"Graph of {model}: {counted(len(rows), 'op')} changed"
        yield str(model), own[0]["query"], table(title, ("op", "calls", "change", "for example"), rows)


def _times(changes: list[Row], brief: bool) -> _Tables:
    # The rows come with the largest change first, and so do the models.
    for model, own in grouped(changes, model_of).items():
        least = _NOTABLE_SHARE * sum(row["kernel_ns_before"] for row in own) if brief else 0
        rows = [
            (
                row["op"],
                _signed(row["change_ns"]),
                _time_change([row]),
                calls_change(row),
            )
            for row in own
            if abs(row["change_ns"]) > least
        ]
        on_host = [row for row in own if row["host_ns_before"] or row["host_ns_after"]]
        if on_host and (rows or any(row["calls_before"] != row["calls_after"] for row in on_host)):
            before, after = (sum(row[f"host_ns_{side}"] for row in on_host) for side in ("before", "after"))
            calls = {name: sum(row[name] for row in on_host) for name in ("calls_before", "calls_after")}
            name = f"on the host: {first_few([row['op'] for row in on_host], 1)}"
            rows.insert(
                _BRIEF_ROWS - 1, (name, _signed(after - before), value_change(before, after), calls_change(calls))
            )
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
