"""The views over given rows. Each story is a feed of its own, so that one query tries many."""

from datetime import datetime, timedelta

import duckdb
import pyarrow as pa

from pipeline.query.binder import bound, needed_for, script
from pipeline.store import layout, parquet
from pipeline.store.history import History, StagedRun
from pipeline.store.records import Manifest, Mark, PageRecord
from tests.support import parts_of

START = datetime(2025, 1, 1)
DAY = "datediff('day', '2025-01-01', run_at)"


def database(tables, query=None):
    """`tables` are queries or Arrow tables, and may leave columns out."""
    connection = duckdb.connect()
    wanted, needed = needed_for(query)
    connection.execute(script([], dict.fromkeys(needed)) + "".join(one.deferred_sql for one in wanted))
    for name in needed:
        if (rows := tables.get(name)) is not None:
            if not isinstance(rows, str):
                connection.register("given", rows)
                rows = "from given"
            connection.execute(f"create table given_{name} as from stored.{name} union all by name ({rows})")
            connection.execute(bound(name, f"from main.given_{name}"))
    for view in parts_of(query) if query else ():
        connection.execute(
            f"create table {view}_rows as from {view}; create or replace view {view} as from {view}_rows"
        )
    return connection


def history(feeds, marks=()):
    """The stored tables of feeds whose runs, one a day, are lists of rows of `tests`, or of `results` with an error."""
    tables = {}
    for feed, runs in feeds.items():
        kept = History(feed, {}, read={}.get, dropped=list)
        for day, rows in enumerate(runs):
            kept.add(_staged(feed, day, rows))
        kept.set_marks([_mark(number, *mark) for number, mark in enumerate(marks) if mark[0] == feed])
        for path, content in kept.save()[0].items():
            name = layout.table_of(path)
            tables.setdefault(name, []).append(parquet.decode(content, parquet.SCHEMAS[name]))
    return {name: pa.concat_tables(parts) for name, parts in tables.items()}


def _mark(number, feed, target, day):
    return Mark(feed, str(number), target, "op", "Made up", None, None, START, START + timedelta(day))


def _staged(feed, day, rows):
    configs = [{"traces": 1, "signature": row["config_id"], **row} for row in rows if "test" not in row]
    given = {
        "results": (configs, parquet.SCHEMAS["results"].append(pa.field("signature", pa.string()))),
        "failures": ([row for row in configs if row["verdict"] == "fail"], parquet.SCHEMAS["failures"]),
        "tests": ([row for row in rows if "test" in row], parquet.SCHEMAS["tests"]),
    }
    files = {row["op"]: "" for row in configs}
    page = PageRecord(name="made-up", source="", sha256=str(day), status="stored", files=files)
    at = START + timedelta(day)
    manifest = Manifest(
        feed=feed, run_at=at, load_id=str(day), ingested_at=at, pcc_threshold=0.99, pages=[page], files={}
    )
    return StagedRun(manifest, {}, {name: pa.Table.from_pylist(*own) for name, own in given.items()})
