"""The pages that count, put together as a run: its trace files, its tables and its manifest.

A load writes one file for each op, with the rows in the order of their pages. An append leaves the run's files as
they are, unless one of their pages has gone, and reads them back only to sum the whole run up.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.commits import Commit
from pipeline.core.files import File, content_of
from pipeline.core.parallel import in_parallel
from pipeline.core.progress import Progress, silent
from pipeline.core.staging import Staging
from pipeline.core.times import now
from pipeline.core.vectors import literal, strings, table_of
from pipeline.load.page import LoadedPage, LoadInfo, joined
from pipeline.load.tally import TALLIED, Tally
from pipeline.store import layout, parquet
from pipeline.store.parquet import SCHEMAS, TRACE_SCHEMA, TraceWriter
from pipeline.store.records import Fingerprint, Manifest
from pipeline.store.staged_run import StagedRun

_ROWS_PER_GROUP = 16_000
# A page's rows of an op are never split, so a file can have more.
_ROWS_PER_FILE = 1_000_000
# The tables that pages fill, and the name of the run's own copy, in which an append finds each page's rows.
_FROM_PAGES = {"rejects": "rejects", "tests": "tests", "graphs": "page_graphs", "measures": "page_measures"}


@dataclass(frozen=True)
class Run:
    """What is known of a run before its pages are read."""

    feed: str
    run_at: datetime
    commit: str | None = None
    # The web page of the job that made it.
    link: str | None = None
    # Those between `since_commit` and `commit`, oldest first.
    since_commit: str | None = None
    commits: list[Commit] = field(default_factory=list)
    # The same for runs that one command or job stores together.
    arrival: str | None = None

    @classmethod
    def of(cls, stored: Manifest) -> "Run":
        return cls(**{one.name: getattr(stored, one.name) for one in fields(cls)})


class Earlier(NamedTuple):
    """The run that is appended to."""

    manifest: Manifest
    read_file: Callable[[str], bytes | None]

    def read(self, path: str) -> bytes:
        return self.manifest.files[path].check(path, self.read_file(path))


@dataclass
class _TraceFile:
    op: str
    pages: list[LoadedPage]
    rows: int = 0
    # The file of the earlier load that has its rows.
    source: str | None = None
    path: str = ""


def assemble(
    run: Run,
    pages: Sequence[LoadedPage],
    info: LoadInfo,
    staging: Staging,
    progress: Progress = silent,
    earlier: Earlier | None = None,
) -> StagedRun:
    # What the reading threads have freed is of no use to these, and would add to the peak.
    pa.default_memory_pool().release_unused()
    planned = _plan(pages, info, earlier)
    new = {file.path: staging.new_path() for file in planned if file.path != file.source}

    def write(file: _TraceFile) -> Tally:
        return _write(file, new.get(file.path), info, earlier)

    tally = Tally(in_parallel(write, planned, progress=progress, stage="Writing traces"))
    own = {_FROM_PAGES[name]: _rows_of_pages(name, pages, info, earlier) for name in _FROM_PAGES}
    calls, measures = tally.calls.tables()
    own |= {"results": tally.results(), "failures": tally.failures(), "calls": calls}
    files: dict[str, File] = dict(new)
    for name, rows in own.items():
        if rows.num_rows or name == "results":
            path = layout.history_path(run.feed, name, layout.time_key(run.run_at), info.load_id)
            files[path] = parquet.encode(_of_run(SCHEMAS.get(name, rows.schema), rows, info))
    paths: dict[str, dict[str, str]] = defaultdict(dict)
    for file in planned:
        for page in file.pages:
            paths[page.record.name][file.op] = file.path
    kept = {file.path: earlier.manifest.files[file.path] for file in planned if earlier and file.path not in new}
    manifest = Manifest(
        **vars(run),
        load_id=info.load_id,
        pcc_threshold=info.pcc_threshold,
        ingested_at=now(),
        pages=[replace(page.record, files=paths[page.record.name]) for page in pages],
        files=kept | {path: Fingerprint.of(content_of(staged)) for path, staged in files.items()},
    )
    every_measure = (own["page_measures"], pa.Table.from_pylist(measures, SCHEMAS["measures"]), _pccs(own["tests"]))
    tables = own | {
        "graphs": own["page_graphs"],
        "measures": pa.concat_tables(_of_run(SCHEMAS["measures"], rows, info) for rows in every_measure),
    }
    return StagedRun(manifest, files, tables)


def _of_run(schema: pa.Schema, rows: pa.Table, info: LoadInfo) -> pa.Table:
    return table_of(schema, rows, feed=info.feed, run_at=info.run_at)


def _plan(pages: Sequence[LoadedPage], info: LoadInfo, earlier: Earlier | None) -> list[_TraceFile]:
    """The largest come first, to even out the threads."""
    by_op: dict[str, list[_TraceFile]] = defaultdict(list)
    stored: dict[str, _TraceFile] = {}
    for page in pages:
        for op, path in page.record.files.items() if page.is_kept else ():
            stored.setdefault(path, _TraceFile(op, [], source=path)).pages.append(page)
        for op, pieces in page.pieces.items():
            if not by_op[op] or by_op[op][-1].rows >= _ROWS_PER_FILE:
                by_op[op].append(_TraceFile(op, []))
            by_op[op][-1].pages.append(page)
            by_op[op][-1].rows += sum(piece.rows for piece in pieces)
    kept = {page.record.name for page in pages if page.is_kept}
    gone = [old for old in earlier.manifest.pages if old.name not in kept] if earlier else []
    outdated = {path for old in gone for path in old.files.values()}
    planned = [*stored.values(), *(file for own in by_op.values() for file in own)]
    for number, file in enumerate(planned):
        is_unchanged = file.source and file.source not in outdated
        file.path = (is_unchanged and file.source) or layout.trace_path(file.op, info.run_at, info.load_id, number)
    return sorted(planned, key=lambda file: -file.rows)


def _write(file: _TraceFile, staged: Path | None, info: LoadInfo, earlier: Earlier | None) -> Tally:
    """With no `staged`, it only sums the rows up."""
    tally = Tally()
    if file.source and earlier:
        batches = _stored_rows(file, earlier.read(file.source), None if staged else TALLIED)
    else:
        batches = joined(_new_rows(file), _ROWS_PER_GROUP)
    rows = 0
    with closing(TraceWriter(staged, file.rows or None)) if staged else nullcontext() as writer:
        for batch in batches:
            if writer:
                writer.write(table_of(TRACE_SCHEMA, batch, **vars(info)))
            tally.add(batch, info.pcc_threshold)
            rows += batch.num_rows
    if rows >= _ROWS_PER_GROUP:
        tally.shrink()
    return tally


def _new_rows(file: _TraceFile) -> Iterator[pa.RecordBatch]:
    for page in file.pages:
        name = pa.scalar(page.record.name, pa.string())
        for piece in page.pieces[file.op]:
            yield piece.read().append_column("page", pa.repeat(name, piece.rows))


def _stored_rows(file: _TraceFile, content: bytes, columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
    """They have no signatures, which the feed's history has had since they were stored."""
    names = strings(page.record.name for page in file.pages)
    for batch in parquet.batches_in(content, columns, _ROWS_PER_GROUP):
        is_kept = pc.is_in(batch["page"], names)
        if rows := batch.filter(is_kept) if is_kept.false_count else batch:
            with_op = rows.append_column("op", pa.repeat(literal(file.op), rows.num_rows))
            yield with_op.append_column("signature", pa.nulls(rows.num_rows, pa.string()))


def _rows_of_pages(table: str, pages: Sequence[LoadedPage], info: LoadInfo, earlier: Earlier | None) -> pa.Table:
    schema = SCHEMAS[table] if "page" in SCHEMAS[table].names else SCHEMAS[table].append(pa.field("page", pa.string()))
    parts = [table_of(schema, page.tables[table], page=page.record.name) for page in pages if table in page.tables]
    for path in earlier.manifest.files if earlier else ():
        if earlier and layout.table_of(path) == _FROM_PAGES[table]:
            rows = parquet.decode(earlier.read(path), schema)
            parts.append(rows.filter(pc.is_in(rows["page"], strings(one.record.name for one in pages if one.is_kept))))
    return _of_run(schema, pa.concat_tables(parts), info) if parts else schema.empty_table()


def _pccs(tests: pa.Table) -> pa.Table:
    """The worst PCC of each test that ran, on each target."""
    if not tests.num_rows:
        return SCHEMAS["measures"].empty_table()
    ran = tests.filter(pc.and_(tests["pcc"].is_valid(), pc.is_in(tests["verdict"], strings(["pass", "fail"]))))
    worst = ran.group_by(["test", "target"], use_threads=False).aggregate([("pcc", "min"), ("model", "min")])
    values = {"subject": worst["test"], "model": worst["model_min"], "value": worst["pcc_min"]}
    return table_of(SCHEMAS["measures"], worst, **values, metric="pcc", better="higher")
