"""A page that has been read. Its traces wait, by op, until it is known whether it counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple

import pyarrow as pa

from pipeline.core.page import FetchRecord, Page
from pipeline.core.work import in_groups
from pipeline.dialects.reading import BATCH_SCHEMA, op_in_name
from pipeline.store.records import PageRecord, Status


class Slice(NamedTuple):
    """Rows of a batch that it shares with others, and that is therefore pickled once."""

    batch: pa.RecordBatch
    start: int
    num_rows: int


class Packed(NamedTuple):
    """A batch as compressed Arrow."""

    # Itself, or a file that it shares with others, and its start and length there.
    content: bytes | tuple[str, int, int]
    size: int
    num_rows: int


# Some traces of one op. They do not say which page or run they are of.
Piece = Slice | Packed


def packed(batch: pa.RecordBatch, start: int, rows: int, aside: IO[bytes] | None) -> Packed:
    """With no file to put it `aside` in, it stays in memory."""
    plain = batch.slice(start, rows).serialize()
    content = pa.compress(plain, "lz4_raw", asbytes=True)
    return Packed((aside.name, aside.tell(), aside.write(content)) if aside else content, plain.size, rows)


def unpacked(piece: Piece) -> pa.RecordBatch:
    if isinstance(piece, Slice):
        return piece.batch.slice(piece.start, piece.num_rows)
    if isinstance(content := piece.content, tuple):
        with pa.OSFile(content[0]) as file:
            content = file.read_at(content[2], content[1])
    return pa.ipc.read_record_batch(pa.decompress(content, piece.size, "lz4_raw"), BATCH_SCHEMA)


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
    # The page of a stored run, in whose files its rows are: itself if it is kept, or the same graph a night earlier.
    stored_as: PageRecord | None = None

    def columns(self, *names: str) -> list[pa.ChunkedArray]:
        """Of its traces, op by op."""
        pieces = (one for op in sorted(self.pieces) for one in self.pieces[op])
        # Copies, so that the other columns can be freed.
        parts = [pa.concat_batches([unpacked(one).select(names)]) for one in pieces]
        return list(pa.Table.from_batches(parts, pa.schema(map(BATCH_SCHEMA.field, names))).columns)

    def as_page(self, page: Page) -> "LoadedPage":
        """The same rows, as those of a copy or under another name."""
        return replace(self, page=page, record=replace(self.record, **vars(FetchRecord.of(page))))


def without_rows(page: Page, status: Status, reason: str | None, **more: Any) -> LoadedPage:
    more.setdefault("op", op_in_name(page.name) if status == "missing" else None)
    return LoadedPage(PageRecord.of(page, **more, status=status, reason=reason), page)


def joined(batches: Iterable[pa.RecordBatch], least_rows: int) -> Iterator[pa.RecordBatch]:
    for group in in_groups(batches, len, least_rows):
        batch = pa.concat_batches(group) if len(group) > 1 else group[0]
        group.clear()
        yield batch
