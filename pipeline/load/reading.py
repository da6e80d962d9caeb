"""Reads pages on several threads, and records what became of each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, groupby
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from pipeline.core.errors import PageError
from pipeline.core.page import Page
from pipeline.core.parallel import HandOver, in_background, in_shares
from pipeline.core.progress import Progress
from pipeline.core.staging import Staging
from pipeline.core.vectors import table_of
from pipeline.dialects.names import op_in_name
from pipeline.dialects.parse import parse
from pipeline.dialects.reading import Reading
from pipeline.load.page import LoadedPage, LoadInfo, without_rows, write_traces

Openers = Mapping[str, Callable[[], IO[bytes]]]

_PAGES_WAITING_FOR_WRITER = 8
# The ids and results of the rows that are no traces.
_TOLD = {
    "tests": ["test", "target", "verdict", "is_expected", "pcc"],
    "measures": ["subject", "target", "metric", "value"],
}


def read_pages(
    pages: Sequence[Page], info: LoadInfo, openers: Openers, staging: Staging, progress: Progress
) -> list[LoadedPage]:
    """`openers` has every page of the run, by name."""
    started = count()

    def reported(page: Page) -> Page:
        progress("Reading pages", next(started), len(pages))
        return page

    # Pages of one form mostly have one header, and so share batches. Small ones come last, to even out the threads.
    in_order = sorted(pages, key=lambda page: (PurePosixPath(page.name).suffix, -(page.size or 0)))
    # Writing Parquet does not need the GIL, so one more thread uses the time in which the readers wait for it.
    with in_background(_PAGES_WAITING_FOR_WRITER) as hand_over:
        read = partial(_read_in_turn, info=info, openers=openers, staging=staging, hand_over=hand_over)
        return in_shares(lambda own: read(map(reported, own)), in_order, _cost)


def _cost(page: Page) -> int:
    """Writing a file, however small, takes about as long as reading 80 KB."""
    return (page.size or 0) + 80_000


def _read_in_turn(
    pages: Iterator[Page], info: LoadInfo, openers: Openers, staging: Staging, hand_over: HandOver
) -> Iterator[LoadedPage]:
    """One thread's work. Pages are taken one at a time, and small ones share their batches."""
    taken: list[Reading] = []

    def readings() -> Iterator[Reading]:
        for page in pages:
            taken.append(Reading(page, openers[page.name], openers))
            yield taken[-1]

    def write(reading: Reading, batches: Iterable[pa.RecordBatch]) -> LoadedPage:
        if not reading.dialect:
            return without_rows(reading.page, "missing", None)
        return write_traces(reading.page, reading.dialect, batches, info, staging, hand_over)

    written = {}
    for reading, pairs in groupby(parse(readings(), info.pcc_threshold), key=lambda pair: pair[0]):
        try:
            written[reading] = write(reading, (batch for _, batch in pairs))
        except PageError as error:
            reading.failure = str(error)
    for reading in taken:
        yield _with_status(reading, written.get(reading) or write(reading, []))


def _with_status(reading: Reading, loaded: LoadedPage) -> LoadedPage:
    page, dialect = reading.page, reading.dialect
    read_as: dict[str, Any] = {"form": reading.form or None}
    if dialect:
        read_as |= {"dialect": dialect.name, "reader_version": dialect.version, "contents": dialect.contents}
    rejects = sorted(reading.rejects, key=lambda reject: reject.line)
    cut = next((reject for reject in rejects if reject.cut_off), None)
    first = cut or next(iter(rejects), None)
    reason = f"line {first.line}: {first.reason}" if first else None
    # A download can be tried again, so half of one is not kept as if it were all there is.
    if reading.failure or (cut and page.url and not page.was_stored):
        return without_rows(page, "missing", reading.failure or reason, **read_as)
    if reading.skipped:
        return without_rows(page, "skipped", reading.skipped, **read_as)
    ops: list[str | None] = [*loaded.files] or [reading.title or op_in_name(page.name)]
    tables = {}
    for name, batches in reading.tables.items():
        rows = pa.Table.from_batches(batches)
        if rows.num_rows:
            tables[name] = table_of(rows.schema, rows, page=page.name, dialect=read_as["dialect"])
    told = [rows.select(_TOLD[name]).to_pydict() for name, rows in tables.items() if name in _TOLD]
    record = replace(
        loaded.record,
        **read_as,
        **reading.about._asdict(),
        digest=xxh3_64_hexdigest(f"{loaded.record.digest}{told}".encode()) if told else loaded.record.digest,
        status="stored" if not first else "partial" if loaded.files or tables else "missing",
        reason=reason,
        op=ops[0] if len(ops) == 1 and not (dialect and dialect.is_sharded) else op_in_name(page.name),
        rejects=len(rejects),
        errors=loaded.record.errors if reading.can_have_errors else None,
        is_cut_off=bool(cut),
        unknown_columns=sorted(reading.unknown_columns),
    )
    return replace(loaded, record=record, rejects=rejects, tables=tables)
