"""One config, drawn run by run."""

from collections.abc import Callable, Hashable, Iterator
from itertools import groupby
from textwrap import indent

from pipeline.core.errors import DamagedStoreError, PageError
from pipeline.core.escaping import for_terminal, shortened
from pipeline.core.phrases import counted, first_few
from pipeline.core.text import decoded
from pipeline.core.times import show_time
from pipeline.outputs.formats import table_lines
from pipeline.outputs.published_row import published_row
from pipeline.outputs.wording import RAISED, one_line, show_duration, show_pcc
from pipeline.query.config_history import ConfigHistory, history_of
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.targets import Target
from pipeline.store import Store

_SYMBOLS = {"pass": "✓", "fail": "✗", "mixed": "±", "fallback": "h", "unknown": "?", "absent": "·", "page missing": "_"}
_BAR_WIDTH = 20
_RUNS_LISTED_ONE_BY_ONE = 40
_ROW_CHARS_SHOWN = 4000


def config_text(snapshot: Snapshot, target: Target, format: str, columns: int | None) -> str:
    histories = [history_of(snapshot, feed, target.name) for feed in target.feeds]
    if format != "markdown":
        return "\n".join(_config_lines(snapshot.store, histories, columns))
    # An indented block is code, whatever a page's text holds.
    return indent("\n".join(_config_lines(snapshot.store, histories, None)), "    ")


def _config_lines(store: Store, histories: list[ConfigHistory], columns: int | None) -> Iterator[str]:
    """`histories` are those of one config, in each feed that has it."""
    yield f"{histories[0].config['config_id']}  {for_terminal(histories[0].config['signature'])}"
    for history in histories:
        runs, heading = history.runs, f"\nFeed {history.config['feed']}"
        if any(run["has_verdicts"] for run in runs):
            yield f"{heading}  {''.join(_SYMBOLS[run['verdict']] for run in runs)}"
            yield from _table(["verdict", "PCC", "", "note"], runs, _verdict_cells, _verdict_of, columns)
        elif not history.timings:
            yield heading
            yield from _table(["calls"], runs, _call_cells, lambda run: run["traces"], columns)
        for variant, timings in groupby(history.timings, lambda timing: timing["variant_id"]):
            yield f"{heading}, variant {variant}"
            yield from _timing_table(list(timings), columns)
        yield from _source_lines(store, history)


def _table(
    names: list[str],
    runs: list[Row],
    cells_of: Callable[[Row], list[str]],
    likeness: Callable[[Row], Hashable],
    columns: int | None,
) -> Iterator[str]:
    """In a long history, a stretch of like runs is shown by its first and last."""
    rows = []
    for _, stretch in groupby(runs, likeness):
        own = [[show_time(run["run_at"]), (run["commit"] or "")[:10], *cells_of(run)] for run in stretch]
        if len(own) > 3 and len(runs) > _RUNS_LISTED_ONE_BY_ONE:
            own[1:-1] = [[f"… {len(own) - 2} more like it", "", *[""] * len(names)]]
        rows += own
    return table_lines(["run", "commit", *names], rows, columns)


def _verdict_of(run: Row) -> Hashable:
    return run["verdict"], show_pcc(run["pcc"])


def _verdict_cells(run: Row) -> list[str]:
    error = RAISED if run["has_raised"] and not run["error"] else one_line(run["error"] or "", 240)
    return [
        f"{_SYMBOLS[run['verdict']]} {run['verdict']}",
        "" if run["pcc"] is None else show_pcc(run["pcc"]),
        "" if run["pcc"] is None else _bar(run["pcc"]),
        ": ".join(filter(None, (run["flip"], error))),
    ]


def _call_cells(run: Row) -> list[str]:
    return [f"{run['traces']:,}" if run["traces"] else run["verdict"]]


def _timing_table(timings: list[Row], columns: int | None) -> Iterator[str]:
    slowest = max(1, *(timing["kernel_ns"] for timing in timings))

    def bar_of(timing: Row) -> str:
        return _bar(timing["kernel_ns"] / slowest)

    def cells_of(timing: Row) -> list[str]:
        return [show_duration(timing["kernel_ns"]), bar_of(timing)]

    return _table(["kernel time", ""], timings, cells_of, bar_of, columns)


def _bar(share: float) -> str:
    filled = int(max(0, min(1, share)) * _BAR_WIDTH)
    return "█" * filled + "░" * (_BAR_WIDTH - filled)


def _source_lines(store: Store, history: ConfigHistory) -> Iterator[str]:
    source = history.source
    yield ""
    if source["models"]:
        yield for_terminal(f"Models: {first_few(source['models'], 10)}")
    among = f" (one of its {counted(source['traces'], 'row')})" if source["traces"] > 1 else ""
    yield f"As published in run {show_time(source['run_at'])}{among}"
    yield for_terminal(f"  {source['page']}, line {source['line']}, from {source['origin']}")
    for line in _row_text(store, source).splitlines():
        yield f"  {for_terminal(line.expandtabs())}"


def _row_text(store: Store, source: Row) -> str:
    try:
        with store.open_page(source["sha256"]) as page:
            row = published_row(decoded(page), source)
    except (DamagedStoreError, PageError) as error:
        # The history does not need the page, and is still worth showing.
        return f"The stored page cannot be read: {error}. Run `optrace verify`."
    return shortened(row, _ROW_CHARS_SHOWN) if row else "The row cannot be told from the others on that line."
