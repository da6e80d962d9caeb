"""A comparison of verdicts as text or markdown."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from pipeline.core.escaping import as_markdown_code, for_markdown, for_terminal, shortened
from pipeline.core.phrases import counted
from pipeline.core.times import show_run, show_time
from pipeline.outputs.wording import gist_of, pcc_change
from pipeline.query.comparison import DIFF_RUNS_CHANGES, MEASURED, Comparison
from pipeline.query.snapshot import Row, with_literals

# Each kind of change: its title, the most ops listed, and the most configs listed for one op.
_KINDS = {
    "regressed": ("Regressed", 25, 8),
    "newly failing": ("Newly failing", 15, 5),
    "fell back": ("Fallen back to the host", 8, 3),
    "less accurate": ("Less accurate", 8, 5),
    "fixed": ("Fixed", 15, 5),
    "no longer measured": ("No longer measured", 8, 2),
    "lost": ("Coverage lost", 8, 2),
}


@dataclass(frozen=True)
class _Section:
    change: str
    heading: str
    # Each op with its number of configs, and the rows that are listed.
    ops: list[tuple[str, int, list[Row]]]
    left_out: int


def text_lines(comparison: Comparison, columns: int | None, is_complete: bool = False) -> Iterator[str]:
    """The sections, each after a blank line. Unless `is_complete`, long lists are cut."""
    for section in _sections(comparison, is_complete):
        yield f"\n{section.heading}"
        for op, count, rows in section.ops:
            yield f"  {for_terminal(op)} ({count:,})"
            for row in rows:
                start, note = f"    {row['config_id']}  {_outcome(row)}  ", _note(comparison, row)
                room = max(40, columns - len(start)) if columns else 200
                yield start + shortened(for_terminal(row["signature"]), room)
                if note:
                    yield f"      {note}"
        if section.left_out:
            yield f"  … and {section.left_out:,} more: {_command_for(comparison, section.change)}"


def markdown_lines(comparison: Comparison, is_complete: bool = False) -> Iterator[str]:
    for section in _sections(comparison, is_complete):
        yield f"\n### {section.heading}\n\n| op | config | signature | result | note |\n|---|---|---|---|---|"
        for op, _, rows in section.ops:
            for row in rows:
                signature = as_markdown_code(shortened(row["signature"], 200))
                note = for_markdown(_note(comparison, row))
                yield f"| {for_markdown(op)} | `{row['config_id']}` | {signature} | {_outcome(row)} | {note} |"
        if section.left_out:
            yield f"\n… and {section.left_out:,} more: `{_command_for(comparison, section.change)}`"


def _sections(comparison: Comparison, is_complete: bool) -> Iterator[_Section]:
    # In graphs and profiles, a call that went is a change of the graph and no loss of coverage.
    if not comparison.has_verdicts:
        return
    for change, (title, most_ops, most_configs) in _KINDS.items():
        if not (rows := comparison.that(change)):
            continue
        by_op = [(op, sorted(own, key=_was_unmeasured)) for op, own in groupby(rows, lambda row: row["op"])]
        by_op.sort(key=lambda pair: (-sum(not _was_unmeasured(row) for row in pair[1]), -len(pair[1])))
        if is_complete or len(rows) <= 2 * most_configs:
            most_ops = most_configs = len(rows)
        ops = [(op, len(own), own[:most_configs]) for op, own in by_op[:most_ops]]
        heading = f"{title}: {counted(len(rows), 'config')} of {counted(len(by_op), 'op')}"
        if change == "lost":
            unmeasured = sum(map(_was_unmeasured, rows))
            heading += f" ({len(rows) - unmeasured:,} measured, {unmeasured:,} not measured)"
        yield _Section(change, heading, ops, len(rows) - sum(len(listed) for _, _, listed in ops))


def _was_unmeasured(row: Row) -> bool:
    """Losing a config that said nothing about the device matters least, so those are listed last."""
    return row["change"] == "lost" and row["verdict_before"] not in MEASURED


def _command_for(comparison: Comparison, change: str) -> str:
    """The command that lists every config with this change."""
    base, head = (show_time(run["run_at"]) for run in (comparison.base, comparison.head))
    if change not in DIFF_RUNS_CHANGES:
        return f"optrace diff {base.replace(' ', 'T')} {head.replace(' ', 'T')} --feed {comparison.feed} --all"
    query = with_literals("from diff_runs({}, {}, {}) where change = {}", comparison.feed, base, head, change)
    return f'optrace sql "{query}"'


def _outcome(row: Row) -> str:
    if row["change"] in ("lost", "fell back", "no longer measured"):
        return f"was {row['verdict_before']}"
    # Some pages say only whether the PCC was good enough.
    has_verdict_only = row["pcc_after"] is None and not (row["error"] or row["has_raised"])
    return f"now {row['verdict_after']}" if has_verdict_only else pcc_change(row)


def _note(comparison: Comparison, row: Row) -> str:
    notes = ["flaky"] if row["is_flaky"] else []
    if row["verdict_in_base"] == "fallback" and row["verdict_after"] == "fail":
        notes.append("ran on the host before")
    if row["run_at_before"] not in (None, comparison.base["run_at"]):
        then = show_run(row["run_at_before"], row["commit_before"])
        notes.append(f"last {row['verdict_before']}ed in {then}")
    if row["error"]:
        notes.append(shortened(for_terminal(gist_of(row["error"])), 120))
    return "; ".join(notes)
