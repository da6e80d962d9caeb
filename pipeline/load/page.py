"""One page's traces, written to staged Parquet and summed up on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_64

from pipeline import limits
from pipeline.errors import PageError
from pipeline.load.tally import Tally
from pipeline.parse import NO_TABLE, PageParser
from pipeline.sources.page import Page, op_in_name
from pipeline.staging import Staging
from pipeline.store.manifest import PageRecord, Status, as_fetched
from pipeline.store.parquet import TRACE_SCHEMA, trace_writer
from pipeline.tables.cells import Reject
from pipeline.vectors import literal, table_of, value_bytes

_BYTES_PER_ROW_GROUP = 16 * limits.MIB
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Stamp:
    """What every row of a load has in common."""

    feed: str
    run_at: datetime
    load_id: str
    pcc_threshold: float


@dataclass
class LoadedPage:
    record: PageRecord
    tally: Tally = field(default_factory=Tally)
    rejects: list[Reject] = field(default_factory=list)
    # The staged Parquet file of each op.
    files: dict[str, Path] = field(default_factory=dict)
    # These three decide between twins.
    form: str = ""
    calls_digest: str = ""
    pccs: list[pa.Array] = field(default_factory=list)


def without_rows(page: Page, status: Status, reason: str | None, **more: Any) -> LoadedPage:
    op = op_in_name(page.name) if status == "missing" else None
    return LoadedPage(PageRecord(**vars(as_fetched(page)) | {"op": op} | more, status=status, reason=reason))


def load_page(page: Page, stamp: Stamp, staging: Staging) -> LoadedPage:
    if page.sha256 is None:
        return without_rows(page, "skipped" if page.is_binary else "missing", page.problem)
    try:
        with staging.open(page.sha256) as stream:
            parser = PageParser(stream, page.name, stamp.pcc_threshold)
            loaded = write_traces(page, parser, stamp, staging)
    except PageError as error:
        return without_rows(page, "missing", str(error))
    cut = next((reject for reject in parser.rejects if reject.cut_off), None)
    first = cut or next(iter(parser.rejects), None)
    reason = first and f"line {first.line}: {first.reason}"
    if not parser.dialect and not first:
        with staging.open(page.sha256) as stream:
            is_pointer = stream.read(len(_LFS_POINTER)) == _LFS_POINTER
        if is_pointer:
            return without_rows(page, "missing", "it is a Git LFS pointer, not the page")
        return without_rows(
            page, "missing" if op_in_name(page.name) else "skipped", NO_TABLE if page.size else "it is empty"
        )
    if cut and page.url:
        return without_rows(page, "missing", reason)
    ops = list(loaded.files) or [parser.title or op_in_name(page.name)]
    loaded.form, loaded.rejects = parser.form, parser.rejects
    loaded.record = replace(
        loaded.record,
        status="stored" if not first else "partial" if loaded.files else "missing",
        reason=reason,
        # A shard of a report that happens to hold one op is not that op's page.
        op=ops[0] if len(ops) == 1 and parser.dialect != "op_by_op" else op_in_name(page.name),
        dialect=parser.dialect,
        rejects=len(parser.rejects),
        is_cut_off=bool(cut),
        unknown_columns=sorted(parser.unknown_columns),
    )
    return loaded


def write_traces(page: Page, batches: Iterable[pa.RecordBatch], stamp: Stamp, staging: Staging) -> LoadedPage:
    loaded = without_rows(page, "stored", None)
    digests = {name: xxh3_64() for name in ("variant_id", "verdict", "pcc", "atol")}
    files = _FilesByOp(staging)
    count = 0
    try:
        for batch in batches:
            files.add(batch["op"], table_of(TRACE_SCHEMA, batch, **vars(stamp), page=page.name))
            loaded.tally.add(batch)
            loaded.pccs.append(batch["pcc"])
            count += batch.num_rows
            for name, digest in digests.items():
                digest.update(value_bytes(batch[name]))
        files.flush(closing=True)
    finally:
        files.close()
    loaded.files, loaded.calls_digest = files.paths, digests["variant_id"].hexdigest()
    whole = xxh3_64(b"".join(digest.digest() for digest in digests.values()))
    loaded.record = replace(loaded.record, traces=count, digest=whole.hexdigest())
    return loaded


class _FilesByOp:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self.paths: dict[str, Path] = {}
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._waiting: dict[str, list[pa.Table]] = {}
        self._bytes_waiting = 0

    def add(self, op_of_row: pa.Array, rows: pa.Table) -> None:
        ops = op_of_row.unique().to_pylist()
        if len({*self.paths, *ops}) > limits.OPS_PER_PAGE:
            raise PageError(f"it has more than the limit of {limits.OPS_PER_PAGE} different ops")
        for op in ops:
            self.paths.setdefault(op, self._staging.new_path())
            own = rows if len(ops) == 1 else rows.filter(pc.equal(op_of_row, literal(op)))
            self._waiting.setdefault(op, []).append(own)
        self._bytes_waiting += rows.get_total_buffer_size()
        if self._bytes_waiting > _BYTES_PER_ROW_GROUP:
            self.flush()

    def flush(self, closing: bool = False) -> None:
        for op, tables in self._waiting.items():
            if op not in self._writers:
                self._writers[op] = trace_writer(self.paths[op])
            self._writers[op].write_table(pa.concat_tables(tables))
            if closing:
                self._writers.pop(op).close()
        self._waiting, self._bytes_waiting = {}, 0

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
