"""A page that has been read. Its traces wait, compressed and by op, until it is known whether it counts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import PageError
from pipeline.core.files import File, content_of
from pipeline.core.page import Page
from pipeline.core.schema import PARSED
from pipeline.core.vectors import arrow_schema
from pipeline.dialects.names import op_in_name
from pipeline.store.records import FetchRecord, PageRecord, Status

_PARSED = arrow_schema(PARSED)
_ROWS_PER_PIECE = 8_000


@dataclass(frozen=True)
class LoadInfo:
    """What every row of a load has in common."""

    feed: str
    run_at: datetime
    load_id: str
    pcc_threshold: float


class Piece(NamedTuple):
    """Some traces of one op, as compressed Arrow. They do not say which page or run they are of."""

    file: File
    size: int
    rows: int

    def read(self) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(pa.decompress(content_of(self.file), self.size, "lz4_raw"), _PARSED)


@dataclass(frozen=True)
class LoadedPage:
    """Plain data, which one process can hand to another."""

    record: PageRecord
    page: Page
    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    # Its rows of `rejects`, `tests`, `graphs` and `measures`, without the page's name.
    tables: dict[str, pa.Table] = field(default_factory=dict)
    # It is part of the run that is appended to, and has not been read again. Its rows are in that run's files.
    is_kept: bool = False

    def columns(self, *names: str) -> list[pa.ChunkedArray]:
        """Of its traces, op by op."""
        # Copies, so that the other columns can be freed.
        parts = [pa.concat_batches([one.read().select(names)]) for op in sorted(self.pieces) for one in self.pieces[op]]
        columns: list[pa.ChunkedArray] = pa.Table.from_batches(parts, pa.schema(map(_PARSED.field, names))).columns
        return columns

    def as_page(self, page: Page) -> "LoadedPage":
        """The same rows, as those of a copy or under another name."""
        return replace(self, page=page, record=replace(self.record, **vars(FetchRecord.of(page))))


def without_rows(page: Page, status: Status, reason: str | None, **more: Any) -> LoadedPage:
    more.setdefault("op", op_in_name(page.name) if status == "missing" else None)
    return LoadedPage(PageRecord.of(page, **more, status=status, reason=reason), page)


def in_pieces(
    batches: Iterable[pa.RecordBatch], most_ops: int, set_aside: Callable[[bytes], File]
) -> dict[str, list[Piece]]:
    pieces: dict[str, list[Piece]] = {}
    for batch in joined(batches, _ROWS_PER_PIECE):
        counts = sorted((one["values"], one["counts"]) for one in batch["op"].value_counts().to_pylist())
        if len({*pieces, *dict(counts)}) > most_ops:
            raise PageError(f"it has more than the limit of {most_ops:,} different ops")
        rest = batch.take(pc.sort_indices(batch["op"])) if len(counts) > 1 else batch
        for op, count in counts:
            content, rest = rest.slice(0, count).serialize(), rest.slice(count)
            file = set_aside(pa.compress(content, "lz4_raw", asbytes=True))
            pieces.setdefault(op, []).append(Piece(file, content.size, count))
    return pieces


def joined(batches: Iterable[pa.RecordBatch], least_rows: int) -> Iterator[pa.RecordBatch]:
    """Each step has a cost for every batch, whatever its size."""
    waiting: list[pa.RecordBatch] = []

    def as_one() -> pa.RecordBatch:
        batch = pa.concat_batches(waiting) if len(waiting) > 1 else waiting[0]
        waiting.clear()
        return batch

    rows = 0
    for batch in batches:
        rows = batch.num_rows + (rows if waiting else 0)
        waiting.append(batch)
        if rows >= least_rows:
            yield as_one()
    if waiting:
        yield as_one()
