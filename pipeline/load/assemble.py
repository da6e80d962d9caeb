"""The pages that count, put together as a run: its trace files, its tables and its manifest.

A load writes one file for each op, with the rows in the order of their pages. An append leaves the run's files as
they are, unless one of their pages has gone, and reads them back only to sum the whole run up. The rows of a graph that
has not changed are copied from the files of the run before.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise
from operator import itemgetter
from statistics import median
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core.staging import File, Staging, content_of
from pipeline.core.times import now
from pipeline.core.vectors import strings, table_of
from pipeline.core.work import Progress, grouped, in_groups, in_parallel, silent
from pipeline.dialects.reading import BATCH_SCHEMA
from pipeline.dialects.rows import filled_in
from pipeline.load.page import LoadedPage, joined, unpacked
from pipeline.load.tally import TALLIED, Calls, Tally
from pipeline.store import layout, parquet
from pipeline.store.history import StagedRun
from pipeline.store.parquet import SCHEMAS, TRACE_SCHEMA, TraceWriter
from pipeline.store.records import Fingerprint, Manifest, Run

_ROWS_PER_GROUP = 16_000
# A file takes as long as so many rows, even if it has none.
_ROWS_LIKE_A_FILE = 1000
_COPIED = [*(name for name in BATCH_SCHEMA.names if name in TRACE_SCHEMA.names), "page"]
# A page's rows of an op are never split, so a file can have more.
_ROWS_PER_FILE = 1_000_000
# The tables that pages fill, and the name of the run's own copy, in which an append finds each page's rows.
_FROM_PAGES = {"rejects": "rejects", "tests": "tests", "graphs": "page_graphs", "measures": "page_measures"}


class Earlier(NamedTuple):
    """The run that is appended to, or else the run before."""

    manifest: Manifest
    read_file: Callable[[str], bytes | None]

    def read(self, path: str) -> bytes:
        return self.manifest.files[path].check(path, self.read_file(path))


@dataclass
class _TraceFile:
    op: str
    pages: list[LoadedPage] = field(default_factory=list)
    # A guess for those that are copied.
    rows: int = 0
    path: str = ""
    is_new: bool = True


def assemble(
    run: Run,
    pages: Sequence[LoadedPage],
    threshold: float,
    staging: Staging,
    progress: Progress = silent,
    earlier: Earlier | None = None,
) -> StagedRun:
    load_id = secrets.token_hex(8)
    # It gets its pages and files at the end.
    load = Manifest.of(run, load_id=load_id, pcc_threshold=threshold, ingested_at=now(), pages=[], files={})
    planned = _plan(pages, load, earlier)
    # The largest come first, to even out the threads.
    by_op = sorted(grouped(planned, lambda file: file.op).values(), key=_cost, reverse=True)
    tasks = [list(chain(*ops)) for ops in in_groups(by_op, _cost, _ROWS_PER_GROUP)] or [[]]
    write = partial(_write, load=load, staging=staging, earlier=earlier)
    results, failures, parts, written = zip(
        *in_parallel(write, tasks, progress=progress, stage="Writing traces"), strict=True
    )
    files = {path: file for some in written for path, file in some.items()}
    own = {_FROM_PAGES[name]: _rows_of_pages(name, pages, load, earlier) for name in _FROM_PAGES}
    calls, measures = Calls(parts).tables()
    own |= {"results": pa.concat_tables(results), "failures": pa.concat_tables(failures), "calls": calls}
    path_of = partial(layout.HISTORY_FILE.format, feed=run.feed, part=layout.time_key(run.run_at), write_id=load_id)
    for name, rows in own.items():
        if rows.num_rows or name == "results":
            files[path_of(table=name)] = parquet.encode(_of_run(SCHEMAS.get(name, rows.schema), rows, load))
    paths: dict[str, dict[str, str]] = defaultdict(dict)
    for file in planned:
        for page in file.pages:
            paths[page.record.name][file.op] = file.path
    kept = {file.path: earlier.manifest.files[file.path] for file in planned if earlier and not file.is_new}
    written_files = {path: Fingerprint.of(content_of(staged)) for path, staged in files.items()}
    records = [replace(page.record, files=paths[page.record.name]) for page in pages]
    manifest = replace(load, ingested_at=now(), pages=records, files=kept | written_files)
    every_measure = (pa.Table.from_pylist([*_benchmarks(own), *measures], SCHEMAS["measures"]), _pccs(own["tests"]))
    tables = own | {
        "graphs": own["page_graphs"],
        "measures": pa.concat_tables(_of_run(SCHEMAS["measures"], rows, load) for rows in every_measure),
    }
    is_copied = any(page.stored_as and not page.is_kept for page in pages)
    return StagedRun(manifest, files, tables, earlier.manifest if earlier and is_copied else None)


def _of_run(schema: pa.Schema, rows: pa.Table, load: Manifest) -> pa.Table:
    return table_of(schema, rows, feed=load.feed, run_at=load.run_at)


def _plan(pages: Sequence[LoadedPage], load: Manifest, earlier: Earlier | None) -> list[_TraceFile]:
    by_op: dict[str, list[_TraceFile]] = defaultdict(list)
    stored: dict[str, _TraceFile] = {}
    for page in pages:
        for op, path in page.record.files.items():
            if not page.is_kept and (not by_op[op] or by_op[op][-1].rows >= _ROWS_PER_FILE):
                by_op[op].append(_TraceFile(op))
            file = stored.setdefault(path, _TraceFile(op, path=path)) if page.is_kept else by_op[op][-1]
            file.pages.append(page)
            guess = page.record.traces // len(page.record.files)
            file.rows += guess if page.stored_as else sum(piece.num_rows for piece in page.pieces[op])
    kept = {page.record.name for page in pages if page.is_kept}
    gone = [old for old in earlier.manifest.pages if old.name not in kept] if earlier else []
    outdated = {path for old in gone for path in old.files.values()}
    planned = [*stored.values(), *(file for own in by_op.values() for file in own)]
    for number, file in enumerate(planned):
        file.is_new = not file.path or file.path in outdated
        file.path = layout.trace_path(file.op, load.run_at, load.load_id, number) if file.is_new else file.path
    return planned


def _cost(files: Sequence[_TraceFile]) -> int:
    return sum(file.rows + _ROWS_LIKE_A_FILE for file in files)


def _write(
    files: Sequence[_TraceFile], load: Manifest, staging: Staging, earlier: Earlier | None
) -> tuple[pa.Table, pa.Table, Calls, dict[str, File]]:
    """Sums up the rows of all, and writes those that are new."""
    tally, written = Tally(), dict[str, File]()

    def passing(file: _TraceFile) -> Iterator[pa.RecordBatch]:
        new = (_of_page(unpacked(one), page.record.name) for page in file.pages for one in page.pieces.get(file.op, ()))
        batches = map(filled_in, joined(chain(_stored_rows(file, earlier), new), _ROWS_PER_GROUP))
        if not file.is_new:
            yield from batches
            return
        with closing(TraceWriter(staging.new_path(), file.rows)) as writer:
            for batch in batches:
                writer.write(table_of(TRACE_SCHEMA, batch, feed=load.feed, run_at=load.run_at, load_id=load.load_id))
                yield batch
        written[file.path] = writer.file

    for batch in joined(chain.from_iterable(map(passing, files)), _ROWS_PER_GROUP // 2):
        tally.add(batch, load.pcc_threshold)
    return tally.results(), tally.failures(), tally.calls, written


def _stored_rows(file: _TraceFile, earlier: Earlier | None) -> Iterator[pa.RecordBatch]:
    """They have no signatures, which the feed's history has had since they were stored."""
    names = _names_today(file.pages)
    for path in dict.fromkeys(page.stored_as.files[file.op] for page in file.pages if page.stored_as):
        assert earlier
        stored, columns = pq.ParquetFile(pa.BufferReader(earlier.read(path))), _COPIED if file.is_new else TALLIED
        for batch in stored.iter_batches(_ROWS_PER_GROUP, columns=columns, use_threads=False):
            (rows,) = table_of(BATCH_SCHEMA, batch, op=file.op).to_batches()
            pages = pc.run_end_encode(batch["page"])
            bounds = pairwise([0, *pages.run_ends.to_pylist()])
            for old, (start, end) in zip(pages.values.to_pylist(), bounds, strict=True):
                yield from (_of_page(rows[start:end], name) for name in names.get(old, ()))


def _names_today(pages: Sequence[LoadedPage]) -> dict[str, list[str]]:
    """For each stored page, those that have its rows."""
    names = defaultdict(list)
    for page in pages:
        if page.stored_as:
            names[page.stored_as.name].append(page.record.name)
    return names


def _of_page(rows: pa.RecordBatch, name: str) -> pa.RecordBatch:
    return rows.append_column("page", pa.repeat(pa.scalar(name, pa.string()), rows.num_rows))


def _rows_of_pages(table: str, pages: Sequence[LoadedPage], load: Manifest, earlier: Earlier | None) -> pa.Table:
    schema = SCHEMAS[table] if "page" in SCHEMAS[table].names else SCHEMAS[table].append(pa.field("page", pa.string()))
    parts = [table_of(schema, page.tables[table], page=page.record.name) for page in pages if table in page.tables]
    names = _names_today(pages)
    for path in earlier.manifest.files if earlier and names else ():
        if earlier and layout.table_of(path) == _FROM_PAGES[table]:
            rows = parquet.decode(earlier.read(path), schema)
            today = pa.array([names.get(old, ()) for old in rows["page"].to_pylist()], pa.list_(pa.string()))
            parts.append(table_of(schema, rows.take(pc.list_parent_indices(today)), page=today.flatten()))
    return _of_run(schema, pa.concat_tables(parts), load) if parts else schema.empty_table()


def _benchmarks(tables: dict[str, pa.Table]) -> list[dict[str, Any]]:
    """Two reports of one benchmark, as from a job that ran again, are repeats."""
    repeats = grouped(tables["page_measures"].to_pylist(), itemgetter("subject", "model", "target", "metric"))
    return [own[0] | {"value": median(row["value"] for row in own)} for own in repeats.values()]


def _pccs(tests: pa.Table) -> pa.Table:
    """The worst PCC of each test that ran, on each target."""
    if not tests.num_rows:
        return SCHEMAS["measures"].empty_table()
    ran = tests.filter(pc.and_(tests["pcc"].is_valid(), pc.is_in(tests["verdict"], strings(["pass", "fail"]))))
    worst = ran.group_by(["test", "target"], use_threads=False).aggregate([("pcc", "min"), ("model", "min")])
    values = {"subject": worst["test"], "model": worst["model_min"], "value": worst["pcc_min"]}
    return table_of(SCHEMAS["measures"], worst, **values, metric="pcc", better="higher")
