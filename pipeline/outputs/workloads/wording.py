"""Sentences about slowdowns, graphs and times. None of them is escaped."""

from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_run
from pipeline.outputs.wording import show_duration
from pipeline.query.slowdowns import Slowdown
from pipeline.query.snapshot import Row
from pipeline.query.workloads import WorkloadChanges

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


def headline(changes: WorkloadChanges) -> str:
    sentences = [_of_graphs(changes)] if changes.compared["mlir"] else []
    if changes.time_changes:
        before, after = (sum(row[f"kernel_ns_{side}"] for row in changes.time_changes) for side in ("before", "after"))
        models = changes.compared["profile"]
        whose = f" of {models:,} models" if models > 1 else ""
        sentences.append(f"Kernel time{whose}: {time_change(before, after)}.")
    if changes.slowdowns:
        marked = len(changes.slowdowns) - len(changes.new_slowdowns)
        sentences.append(counted(len(changes.slowdowns), "slowdown") + (f" ({marked:,} marked)." if marked else "."))
    return " ".join(sentences) or "No graph or profile was compared."


def _of_graphs(changes: WorkloadChanges) -> str:
    rows, compared = changes.graph_changes, changes.compared["mlir"]
    if not rows:
        return f"No graph changed, of {counted(compared, 'model')} compared."
    changed = len({row["model"] for row in rows})
    if changed > 1:
        return f"The graphs of {changed:,} of {compared:,} models changed."
    ops = {change: [row["op"] for row in rows if row["change"] == change] for change in ("gone", "new", "changed")}
    facts = [
        f"{first_few(ops[change], 3)} {verb}" for change, verb in [("gone", "went"), ("new", "came")] if ops[change]
    ]
    if ops["changed"]:
        facts.append(f"the calls of {counted(len(ops['changed']), 'other op' if facts else 'op')} differ")
    return f"The graph of 1 {f'of {compared:,} models' if compared > 1 else 'model'} changed: {'; '.join(facts)}."


def time_change(before: int, after: int) -> str:
    percent = f" ({after / before - 1:+.1%})" if before and after else ""
    return f"{show_duration(before)} → {show_duration(after)}{percent}"


def calls_change(row: Row) -> str:
    before, after = row["calls_before"], row["calls_after"]
    return f"{before:,}" if before == after else f"{before:,} → {after:,}"


def what_moved(row: Row) -> str:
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


def _by_place(types: str) -> dict[str, str]:
    """The tensors in `bf16[2,3], f32[3] -> bf16[2,3]`. Without an arrow they are all inputs or all outputs."""
    roles = ("input", "output") if " -> " in types else ("tensor",)
    return {
        f"{role} {number}": tensor
        for role, listed in zip(roles, types.split(" -> "), strict=False)
        for number, tensor in enumerate(listed.split(", "), 1)
    }


def runs_around(slowdown: Slowdown) -> str:
    before = show_run(slowdown.run_at_before, slowdown.commit_before)
    return f"{before} → {show_run(slowdown.run_at, slowdown.commit_after)}"


def slowdown_line(slowdown: Slowdown) -> str:
    times = time_change(slowdown.baseline_ns, slowdown.kernel_ns)
    return f"{slowdown.op} {slowdown.config_id}: {times}, in {runs_around(slowdown)}"
