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
from pipeline.outputs.wording import RAISED, model_of, on_targets, one_line, show_duration, show_pcc
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.targets import Target
from pipeline.store import Store

_SYMBOLS = {"pass": "✓", "fail": "✗", "mixed": "±", "fallback": "h", "unknown": "?", "absent": "·", "page missing": "_"}
_BAR_WIDTH = 20
_RUNS_LISTED_ONE_BY_ONE = 40
_ROW_CHARS_SHOWN = 4000
_RUNS = """
    select run.run_at, run.commit, stored.has_verdicts(run.contents) as has_verdicts,
        coalesce(result.verdict, if(in_full.op is null, 'page missing', 'absent')) as verdict,
        result.worst_pcc as pcc, coalesce(result.traces, 0) as traces,
        flip, failure.error, failure.has_raised
    from stored.runs as run
    left join (from stored.results where config_id = {1} and target is not distinct from {4}) as result
        using (feed, run_at)
    left join (from stored.ops_read_in_full where op = {2}) as in_full using (feed, run_at)
    left join (from stored.flips where identity = stored.name_of({1}, {4})) as flip using (feed, run_at)
    left join (
        select feed, run_at, min(error) as error, bool_or(has_raised) as has_raised
        from stored.failures where config_id = {1} and target is not distinct from {4} group by all
    ) as failure using (feed, run_at)
    where run.feed = {0} and run.run_at >= {3}
    order by run.run_at"""

_TIMINGS = """
    select subject as variant_id, model, target, run_at, commit, value as kernel_ns
    from stored.measures join stored.runs using (feed, run_at)
    where feed = {} and config_id = {}
    order by all"""
_TARGETS = "select distinct target from stored.steps where feed = {} and config_id = {} and test is null order by all"

# Of several traces, the one that fails worst says most.
_SOURCE = """
    with numbered as (
        select feed, run_at, op, config_id, verdict, pcc, models, extra, dialect, page, line,
            row_number() over () as number
        from stored.traces where feed = {0} and op = {2} and date = {3}::date and run_at = {3}
    ), placed as (
        select *, row_number() over (partition by page, line order by number) as place,
            count(*) over (partition by page, line) as traces_on_line
        from numbered
    )
    select run_at, placed.op, placed.dialect, extra, page, line, place, traces_on_line, origin, sha256,
        count(*) over () as traces,
        list_sort(list_distinct(flatten(list(models) over ()))) as models
    from placed join stored.pages using (feed, run_at, page)
    where config_id = {1}
    order by verdict <> 'fail', pcc nulls first, page, line, place limit 1"""


def config_text(snapshot: Snapshot, target: Target, format: str, columns: int | None) -> str:
    text = "\n".join(_config_lines(snapshot, target, None if format == "markdown" else columns))
    # An indented block is code, whatever a page's text holds.
    return indent(text, "    ") if format == "markdown" else text


def _config_lines(snapshot: Snapshot, config: Target, columns: int | None) -> Iterator[str]:
    for feed in config.feeds:
        (life,) = snapshot.rows("from configs where feed = {} and config_id = {}", feed, config.name)
        if feed == config.feeds[0]:
            yield f"{config.name}  {for_terminal(life['signature'])}"
        timings = snapshot.rows(_TIMINGS, feed, config.name)
        for target in (row["target"] for row in snapshot.rows(_TARGETS, feed, config.name)):
            runs = snapshot.rows(_RUNS, feed, config.name, config.op, life["first_seen"], target)
            heading = "\n" + for_terminal(on_targets(f"Feed {feed}", target))
            if any(run["has_verdicts"] for run in runs):
                yield f"{heading}  {''.join(_SYMBOLS[run['verdict']] for run in runs)}"
                yield from _table(["verdict", "PCC", "", "note"], runs, _verdict_cells, _verdict_of, columns)
            elif not timings:
                yield heading
                yield from _table(["calls"], runs, _call_cells, lambda run: run["traces"], columns)
        for (variant, model), own in groupby(timings, lambda timing: (timing["variant_id"], model_of(timing))):
            yield "\n" + for_terminal(f"Feed {feed}, variant {variant} in {model}")
            yield from _timing_table(list(own), columns)
        with snapshot.narrowed_to([life["last_seen"]]):
            source = snapshot.rows(_SOURCE, feed, config.name, config.op, life["last_seen"])[0]
        yield from _source_lines(snapshot.store, source)


def _table(
    names: list[str],
    runs: list[Row],
    cells_of: Callable[[Row], list[str]],
    likeness: Callable[[Row], Hashable],
    columns: int | None,
) -> list[str]:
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


def _timing_table(timings: list[Row], columns: int | None) -> list[str]:
    slowest = max(1, *(timing["kernel_ns"] for timing in timings))

    def bar_of(timing: Row) -> str:
        return _bar(timing["kernel_ns"] / slowest)

    def cells_of(timing: Row) -> list[str]:
        return [show_duration(timing["kernel_ns"]), bar_of(timing)]

    return _table(["kernel time", ""], timings, cells_of, bar_of, columns)


def _bar(share: float) -> str:
    filled = int(max(0, min(1, share)) * _BAR_WIDTH)
    return "█" * filled + "░" * (_BAR_WIDTH - filled)


def _source_lines(store: Store, source: Row) -> Iterator[str]:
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
