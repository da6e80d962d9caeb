"""The changes as short tables of text that is not yet escaped, for a terminal or markdown."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from pipeline.core.escaping import shortened
from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_time
from pipeline.outputs.wording import gist_of, show_duration, show_pcc
from pipeline.outputs.workloads import wording
from pipeline.query.snapshot import Row
from pipeline.query.workloads import UNNAMED, WorkloadChanges

# Rows of a table and tables of a kind: in `diff`, and where all must fit on a screen.
_ROWS, _BRIEF_ROWS = 20, 5
_MODELS, _BRIEF_MODELS = 10, 2
# On a screen, a model is listed only if some op's change is this much of its time. Times always wobble a little.
_NOTABLE_SHARE = 0.02
_LONGEST_ERROR = 40


class Section(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]
    # How many rows are not shown, and the query that lists them all.
    left_out: int
    query: str
    # The model or the feed that it is about.
    subject: str = ""


def sections(changes: WorkloadChanges, brief: bool = False) -> list[Section]:
    most_rows, most_models = (_BRIEF_ROWS, _BRIEF_MODELS) if brief else (_ROWS, _MODELS)
    shown = []
    kinds = (_slowdowns(changes), _graphs(changes), _times(changes, brief), _first_times(changes), _failing(changes))
    for tables in map(list, kinds):
        for table in tables[:most_models]:
            shown.append(table._replace(rows=table.rows[:most_rows], left_out=len(table.rows[most_rows:])))
        if others := tables[most_models:]:
            title = f"Likewise for {first_few([table.subject for table in others])}"
            shown.append(Section(title, (), [], sum(len(table.rows) for table in others), others[0].query))
    return shown


def has_notable_times(changes: WorkloadChanges) -> bool:
    """Whether some op's time changed by more than a wobble."""
    return any(_times(changes, brief=True))


def _slowdowns(changes: WorkloadChanges) -> Iterator[Section]:
    rows: list[tuple[str, ...]] = [
        (
            one.config_id,
            wording.time_change(one.baseline_ns, one.kernel_ns),
            wording.runs_around(one),
            first_few(changes.callers.get(one.config_id, []), 2),
            one.mark_reason or "",
            one.signature,
        )
        for one in changes.slowdowns
    ]
    if rows:
        columns = ("config", "time of a call", "between runs", "models", "mark", "signature")
        yield _section(f"Slowdowns: {len(rows):,}", columns, rows, changes.queries.get("slowdowns", "from slowdowns"))


def _graphs(changes: WorkloadChanges) -> Iterator[Section]:
    # A model stands where its most telling change does.
    for model, own in _by_model(sorted(changes.graph_changes, key=most_telling_first)).items():
        rows: list[tuple[str, ...]] = [
            (row["op"], wording.calls_change(row), wording.what_moved(row), wording.shapes_example(row)) for row in own
        ]
        title = f"Graph of {model}: {counted(len(rows), 'op')} changed"
        yield _section(title, ("op", "calls", "change", "for example"), rows, changes.queries["graph_changes"], model)


def most_telling_first(row: Row) -> tuple[bool, int, int]:
    other_calls = abs(row["calls_after"] - row["calls_before"]) + row["other_shapes"] + row["other_dtypes"]
    return row["change"] == "changed", -row["left_l1"] - row["no_longer_sharded"], -other_calls - row["other_placement"]


def _times(changes: WorkloadChanges, brief: bool) -> Iterator[Section]:
    # The rows come with the largest change first, and so do the models.
    for model, own in _by_model(changes.time_changes).items():
        before, after = (sum(row[f"kernel_ns_{side}"] for row in own) for side in ("before", "after"))
        least = _NOTABLE_SHARE * before if brief else 0
        rows: list[tuple[str, ...]] = [
            (
                row["op"],
                ("+" if row["change_ns"] > 0 else "") + show_duration(row["change_ns"]),
                wording.time_change(row["kernel_ns_before"], row["kernel_ns_after"]),
                wording.calls_change(row),
            )
            for row in own
            if abs(row["change_ns"]) > least
        ]
        if rows:
            title = f"Kernel time of {model}: {wording.time_change(before, after)}"
            yield _section(title, ("op", "change", "time", "calls"), rows, changes.queries["time_changes"], model)


def _first_times(changes: WorkloadChanges) -> Iterator[Section]:
    for model, own in _by_model(changes.model_times).items():
        rows: list[tuple[str, ...]] = [
            (row["op"], show_duration(row["kernel_ns"]), f"{row['share']:.1%}", f"{row['calls']:,}")
            for row in own
            if row["kernel_ns"]
        ]
        if rows:
            title = f"Kernel time of {model}: {show_duration(sum(row['kernel_ns'] or 0 for row in own))}"
            yield _section(title, ("op", "time", "share", "calls"), rows, changes.queries["model_times"], model)


def _failing(changes: WorkloadChanges) -> Iterator[Section]:
    for (feed, run_at, query), own in groupby(changes.failing_calls, itemgetter("other_feed", "failed_at", "query")):
        rows: list[tuple[str, ...]] = [
            (row["model"] or UNNAMED, f"{row['calls']:,}", row["config_id"], _failure(row), row["signature"])
            for row in own
        ]
        title = f"Calls that fail in run {show_time(run_at)} of feed {feed}"
        yield _section(title, ("model", "calls", "config", "result", "signature"), rows, query, f"feed {feed}")


def _failure(row: Row) -> str:
    if row["error"]:
        return shortened(gist_of(row["error"]), _LONGEST_ERROR)
    return "fail" if row["worst_pcc"] is None else f"PCC {show_pcc(row['worst_pcc'])}"


def _by_model(rows: list[Row]) -> dict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["model"] or UNNAMED].append(row)
    return grouped


def _section(
    title: str, columns: tuple[str, ...], rows: list[tuple[str, ...]], query: str, subject: str = ""
) -> Section:
    """Without the columns that no row fills."""
    used = [place for place in range(len(columns)) if any(row[place] for row in rows)]
    header, *cells = (tuple(row[place] for place in used) for row in (columns, *rows))
    return Section(title, header, cells, 0, query, subject)
