"""A page's bytes to batches of traces, in memory that does not grow with the page."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.errors import PageError, cause_of
from pipeline.core.page import Page
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD, PARSED
from pipeline.core.streams import page_stream
from pipeline.core.vectors import arrow_schema, fill, integers, keep_items, positions, strings
from pipeline.dialects.base import Dialect
from pipeline.dialects.names import Header, known_header, rows_of
from pipeline.dialects.reading import Reading
from pipeline.dialects.records import Outcome, TraceColumns, fault_in_op_name
from pipeline.dialects.rows import ROLES_KEPT_AS_TEXT, Calls, calls_of, distinct_objects, read_outcome
from pipeline.tables.cells import Cells, Reject

_BYTES_PER_BATCH = 5 * limits.MIB
# What a part holds on to besides its cells.
_BYTES_PER_PART = 20_000

PARSED_SCHEMA = arrow_schema(PARSED)
_Batches = Iterator[tuple[Reading, pa.RecordBatch]]


def parse(pages: Iterable[Reading], threshold: float) -> _Batches:
    """Each page's traces, in order."""
    tables = _SharedBatch(threshold)
    for page in pages:
        records = TraceColumns()
        for part in page.rows():
            if isinstance(part, Cells):
                yield from tables.add(page, part)
                continue
            if not records.lines:
                yield from tables.flush()
            if isinstance(part, TraceColumns):
                yield from _from_records(page, part)
                continue
            records.add(*part)
            if len(records.lines) == records.FULL:
                yield from _from_records(page, records)
                records = TraceColumns()
        yield from _from_records(page, records)
    yield from tables.flush()


class _SharedBatch:
    """Collects the cells of neighbouring pages that have one header, so that they are typed together."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._parts: list[tuple[Reading, Cells]] = []
        self._size = 0

    def add(self, page: Reading, cells: Cells) -> _Batches:
        if self._parts and (cells.names, cells.clean) != (self._parts[0][1].names, self._parts[0][1].clean):
            yield from self.flush()
        self._parts.append((page, cells))
        self._size += _BYTES_PER_PART + sum(column.get_total_buffer_size() for column in cells.columns)
        if self._size > _BYTES_PER_BATCH:
            yield from self.flush()

    def flush(self) -> _Batches:
        parts, self._parts, self._size = self._parts, [], 0
        if parts:
            yield from _from_cells(parts, self._threshold)


def read_page(
    path: str | PathLike[str],
    *,
    pcc_threshold: float = DEFAULT_PCC_THRESHOLD,
    on_reject: Callable[[Reject], object] | None = None,
) -> pa.RecordBatchReader:
    """Stream the traces of one page, in any form and dialect.

    A row that cannot be read raises `PageError` once the other rows have been read, unless
    `on_reject` is given: then it is called with each such row's `line`, `text` and `reason`.
    """

    def batches() -> Iterator[pa.RecordBatch]:
        file, has_traces = Path(path), False
        try:
            with ExitStack() as files:
                described = Page(name=file.name, source=str(file.absolute()))
                page = Reading(described, lambda: page_stream(files.enter_context(file.open("rb"))))
                for _, batch in parse([page], pcc_threshold):
                    has_traces = True
                    yield batch
        except OSError as error:
            raise PageError(f"{path}: {cause_of(error)}") from None
        if page.failure or page.skipped:
            raise PageError(f"{path}: {page.failure or page.skipped}")
        if (views := page.tables.keys() & {"tests", "measures"}) and not (has_traces or page.rejects):
            raise PageError(f"{path}: it has no traces. Ingest it, and query the view `{min(views)}`")
        for reject in sorted(page.rejects, key=lambda reject: reject.line):
            if on_reject is None:
                raise PageError(f"{path}, line {reject.line}: {reject.reason}")
            on_reject(reject)

    rest = batches()
    # Reading ahead makes a missing file or a page with no table fail at the call.
    first = [batch] if (batch := next(rest, None)) else []
    return pa.RecordBatchReader.from_batches(PARSED_SCHEMA, (one for part in (first, rest) for one in part))


def _from_cells(parts: Sequence[tuple[Reading, Cells]], threshold: float) -> _Batches:
    """Parts with one header are read as one batch: most pages are so small that a kernel's call outweighs its work."""
    rows, columns = rows_of([(page.origin_of(cells), cells) for page, cells in parts])
    names = parts[0][1].names
    header = known_header(names)
    calls = header.reader.read(rows)
    rows.faults = _faults_in_op_names(calls.op) | rows.faults
    values = read_outcome(rows, threshold)
    values |= {"extra": _extra(names, columns, header), "line": pa.concat_arrays([part.lines for _, part in parts])}
    batch = _batch(header.dialect, calls, values)
    start = 0
    for page, part in parts:
        own = batch.slice(start, len(part.lines))
        faults = {row - start: why for row, why in rows.faults.items() if 0 <= row - start < own.num_rows}
        start += own.num_rows
        yield from _accepted(page, own, faults, part.text_of)


def _from_records(page: Reading, traces: TraceColumns) -> _Batches:
    if not (traces.lines and page.dialect):
        return
    outcomes, places = distinct_objects(traces.outcomes)
    values = {
        name: pa.array(column, PARSED_SCHEMA.field(name).type).take(places)
        for name, column in zip(Outcome._fields, zip(*outcomes, strict=True), strict=True)
        if column.count(None) < len(column)
    }
    names, texts = strings(traces.extra_names), strings(traces.extra_texts)
    values["extra"] = pa.MapArray.from_arrays(integers(traces.extra_offsets), names, texts)
    values["line"] = integers(traces.lines)
    if traces.fed_by:
        values["fed_by"] = pa.array(traces.fed_by, PARSED_SCHEMA.field("fed_by").type)
    batch = _batch(page.dialect, calls_of(traces.calls), values)
    yield from _accepted(page, batch, _faults_in_op_names(batch["op"]), lambda row: traces.texts[row])


def _batch(dialect: Dialect, calls: Calls, others: Mapping[str, pa.Array]) -> pa.RecordBatch:
    values = {**calls._asdict(), **others, "dialect": dialect.name}
    return pa.RecordBatch.from_arrays(fill(PARSED_SCHEMA, len(calls.op), values), schema=PARSED_SCHEMA)


def _accepted(
    page: Reading, batch: pa.RecordBatch, faults: Mapping[int, str], text_of: Callable[[int], str]
) -> _Batches:
    """Every row ends as a trace or as a reject."""
    if faults:
        page.keep([Reject(batch["line"][row].as_py(), text_of(row), reason) for row, reason in faults.items()])
        batch = batch.take(integers([row for row in range(batch.num_rows) if row not in faults]))
    if batch.num_rows:
        yield page, batch


def _faults_in_op_names(ops: pa.Array) -> dict[int, str]:
    faults: dict[int, str] = {}
    for op in ops.unique().to_pylist():
        if reason := fault_in_op_name(op):
            faults |= dict.fromkeys(positions(pc.equal(ops, op)), reason)
    return faults


def _extra(names: Sequence[str], columns: Sequence[pa.DictionaryArray], header: Header) -> pa.Array:
    kept, seen = {}, Counter[str]()
    for place, (name, role, column) in enumerate(zip(names, header.roles, columns, strict=True)):
        # An unnamed first column only numbers the rows.
        if (role is None and (name or place)) or role in ROLES_KEPT_AS_TEXT:
            name = name or f"column {place + 1}"
            seen[name] += 1
            kept[name if seen[name] == 1 else f"{name} (column {place + 1})"] = column
    if not kept:
        offsets = pa.repeat(pa.scalar(0, pa.int32()), len(columns[0]) + 1)
        return pa.MapArray.from_arrays(offsets, strings([]), strings([]))
    # Number the cells column by column, and then take them row by row.
    count, width = len(columns[0]), len(kept)
    numbers = pa.arange(0, count * width)
    rows = pc.divide(numbers, width)
    places = pc.subtract(numbers, pc.multiply(rows, width))
    cells = pa.concat_arrays([column.dictionary_decode() for column in kept.values()])
    cells = cells.take(pc.add(pc.multiply(places, count), rows))
    by_row = pa.ListArray.from_arrays(pa.arange(0, count * width + 1, width).cast(pa.int32()), numbers)
    filled = keep_items(by_row, pc.binary_length(cells).cast(pa.bool_()).fill_null(False))
    keys = strings(list(kept)).take(places.take(filled.values))
    return pa.MapArray.from_arrays(filled.offsets, keys, cells.take(filled.values), PARSED_SCHEMA.field("extra").type)
