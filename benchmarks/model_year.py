"""The report of a year of tt-xla's size. To ingest one would take hours, so `model_year.sql` makes up its rows."""

import time
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

from benchmarks.timing import Measure
from pipeline.core.schema import TABLES, sql_type
from pipeline.outputs.report import as_html
from pipeline.outputs.report.gathering import gather
from pipeline.query.binder import Files
from pipeline.query.snapshot import Snapshot
from pipeline.store import layout, open_store


def measure_model_year(scratch: Path) -> Iterator[Measure]:
    snapshot = Snapshot(open_store(scratch / "empty"), None)
    snapshot.connection.execute("set memory_limit = '3GB'; set temp_directory = ''")
    snapshot.connection.execute("create schema given;" + Path(__file__).with_suffix(".sql").read_text())
    listed = "select table_name, list(column_name) from information_schema.columns where table_schema = 'given'"
    given = dict(snapshot.connection.execute(f"{listed} group by all").fetchall())

    def rows(_: Files, table: str, only_runs: Collection[datetime] | None = None) -> str | None:
        values = {"feed": "'nightly'"} | {name: f'"{name}"' for name in given.get(table, ())}
        typed = (f'{values.get(one.name, "null")}::{sql_type(one.type)} as "{one.name}"' for one in TABLES[table])
        is_narrowed = only_runs is not None and table in layout.LISTED_IN
        where = f"run_at in {[*map(str, only_runs or ())]}::timestamp[]" if is_narrowed else "true"
        return f"select {', '.join(typed)} from given.{table} where {where}" if table in given else None

    start = time.process_time()
    with patch.object(Files, "rows", rows):
        feeds = gather(snapshot)
    megabytes = (scratch / "year.html").write_text(as_html(feeds)) / 1e6
    incidents = len(feeds["nightly"]["incidents"]["incident_id"])
    measured = f"{megabytes:.1f} MB with {incidents:,} incidents, in {time.process_time() - start:.0f} CPU seconds"
    yield Measure("the report of a year of tt-xla's size, against 10 MB", measured, megabytes / 10, 1, False)
