"""A year of nights: the views beside a window query, and commands on a year beside the same on two nights."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

import pipeline
from benchmarks.inputs import FIRST_NIGHT, Night, evolving_nights, prepare_night, store_of, write_night
from benchmarks.timing import OPTRACE, Measure, command, growth, link_copy, listed, median_seconds, require_same

_NIGHTS = 365
_SIZES = {"two nights": 2, "a year": _NIGHTS}
_ONE_OP = "select count(*), max(config_id), min(pcc) from traces where op = 'ttnn.add' and date = '{date}'"
_BY_HAND = """
    with results as (
        select feed, run_at, op, config_id, bool_or(verdict = 'pass') as passes, bool_or(verdict = 'fail') as fails
        from read_parquet('{store}/traces/*/*/*.parquet', hive_partitioning = true)
        group by all
    ), flips as (
        from results where passes <> fails
        qualify fails <> lag(fails) over (partition by feed, config_id order by run_at)
    )
"""
# The view's query, and the same answer from the plain files.
_QUESTIONS = {
    "regressions": ("select run_at, config_id from regressions", "select run_at, config_id from flips where fails"),
    "flaky": (
        "select config_id, flips from flaky",
        "select config_id, count(*) from flips group by feed, config_id having count(*) >= 3",
    ),
    "op_trend": (
        "select run_at, op, pass, fail from op_trend",
        "select run_at, op, count(*) filter (passes and not fails), "
        "count(*) filter (fails and not passes) from results group by all",
    ),
}


def measure_year(scratch: Path) -> Iterator[Measure]:
    night = prepare_night(scratch)
    stores = {name: store_of(night, count) for name, count in _SIZES.items()}
    for view, queries in _QUESTIONS.items():
        yield _against_a_window_query(view, *queries, stores["a year"])

    for name in ("diff", "triage"):
        commands = {size: partial(command, OPTRACE, name, "--store", store) for size, store in stores.items()}
        yield growth(f"`optrace {name}`, a year against two nights", median_seconds(commands, 7), 2)
    yield _size_of_report(stores["a year"], scratch / "year.html")
    yield growth("ingesting night 366 against night 2", _next_night(night, scratch), 1.5)

    by_command, connecting, connected = {}, {}, {}
    for name, store in stores.items():
        query = _ONE_OP.format(date=(FIRST_NIGHT + timedelta(_SIZES[name] - 1)).date())
        by_command[name] = partial(command, OPTRACE, "sql", query, "--store", store)
        connecting[name] = partial(_rows_of_store, store, query)
        connected[name] = partial(_rows, pipeline.connect(store), query)
    require_same("one op on one date", {name: ask() for name, ask in connected.items()})
    yield growth("one op on one date, with `optrace sql`", median_seconds(by_command, 7), 3)
    yield growth("the same from Python, with connecting", median_seconds(connecting, 7), 3)
    yield growth("the same on a connection that is already open", median_seconds(connected, 21), 3)
    query = _ONE_OP.format(date=FIRST_NIGHT.date())
    oldest = {name: partial(_rows, pipeline.connect(store), query) for name, store in stores.items()}
    yield growth("the same for the oldest date", median_seconds(oldest, 21), None)


def _size_of_report(store: Path, report: Path) -> Measure:
    seconds = median_seconds({"drawn in": partial(command, OPTRACE, "report", "--out", report, "--store", store)}, 1)
    megabytes = report.stat().st_size / 1e6
    return Measure("a year's report, against 10 MB", f"{megabytes:.1f} MB, {listed(seconds)}", megabytes / 10, 1, False)


def _rows(connection: duckdb.DuckDBPyConnection, query: str) -> object:
    return connection.execute(query).fetchall()


def _rows_of_store(store: Path, query: str) -> object:
    return _rows(pipeline.connect(store), query)


def _against_a_window_query(view: str, ours: str, by_hand: str, store: Path) -> Measure:
    """The view's time includes connecting."""
    answers: dict[str, object] = {}

    def ask(name: str) -> None:
        connection = pipeline.connect(store) if name == "view" else duckdb.connect()
        query = ours if name == "view" else _BY_HAND.format(store=store) + by_hand
        answers[name] = connection.execute(f"select count(*), sum(hash(answer)) from ({query}) as answer").fetchall()

    seconds = median_seconds({"view": partial(ask, "view")}, 5) | median_seconds({"window": partial(ask, "window")}, 1)
    require_same(view, answers)
    return Measure(
        f"`{view}` over a year, against a window query", listed(seconds), seconds["window"] / seconds["view"], 50
    )


def _next_night(night: Night, scratch: Path) -> dict[str, float]:
    held = {"night 2": 1, "night 366": _NIGHTS}
    ingests = {}
    for name, count in held.items():
        pages = write_night(next(islice(evolving_nights(night), count, None)), scratch / f"pages of {name}")
        day = (FIRST_NIGHT + timedelta(count)).date()
        ingests[name] = partial(
            command, OPTRACE, "ingest", pages, "--date", day, "--store", store_of(night, count).with_name("copy")
        )

    def fresh_copy(name: str) -> None:
        store = store_of(night, held[name])
        link_copy(store, store.with_name("copy"))

    return median_seconds(ingests, 5, fresh_copy)
