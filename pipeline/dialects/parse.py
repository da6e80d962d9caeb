"""A page's bytes to batches of traces, in memory that does not grow with the page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate, chain
from os import PathLike
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.errors import PageError, cause_of
from pipeline.core.page import Page
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD, PARSED
from pipeline.core.streams import page_stream
from pipeline.core.vectors import arrow_schema, fill, integers, positions, strings
from pipeline.dialects.base import Dialect
from pipeline.dialects.names import known_header
from pipeline.dialects.reading import Reading
from pipeline.dialects.records import Outcome, Trace, fault_in_op_name
from pipeline.dialects.rows import Rows, calls_of, distinct_objects, read_outcome
from pipeline.tables.cells import Cells, Reject

_BYTES_PER_BATCH = 5 * limits.MIB
# What a part holds on to besides its cells.
_BYTES_PER_PART = 20_000

PARSED_SCHEMA = arrow_schema(PARSED)
_Batches = Iterator[tuple[Reading, pa.RecordBatch]]
# By row, the reason to reject it.
_Faults = dict[int, str]


def parse(pages: Iterable[Reading], threshold: float) -> _Batches:
    """Each page's traces, in order."""
    # Most pages are so small that a kernel's call outweighs its work, so neighbours with one header share a batch.
    shared: list[tuple[Reading, Cells]] = []
    size = 0
    for page, part in ((one, part) for one in pages for part in one.rows()):
        kind = (part.names, part.clean) if isinstance(part, Cells) else None
        if shared and (size > _BYTES_PER_BATCH or kind != (shared[0][1].names, shared[0][1].clean)):
            yield from _from_cells(shared, threshold)
            shared, size = [], 0
        if isinstance(part, Cells):
            shared.append((page, part))
            size += _BYTES_PER_PART + sum(column.get_total_buffer_size() for column in part.columns)
        elif part and page.dialect:
            yield from _from_records(page, page.dialect, part)
    if shared:
        yield from _from_cells(shared, threshold)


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
    return pa.RecordBatchReader.from_batches(PARSED_SCHEMA, chain(first, rest))


def _from_cells(parts: Sequence[tuple[Reading, Cells]], threshold: float) -> _Batches:
    header = known_header(parts[0][1])
    rows = Rows(header.roles, [(page.origin_of(cells), cells) for page, cells in parts])
    values = header.reader.read(rows) | read_outcome(rows, threshold)
    values |= {"extra": rows.extra(), "line": pa.concat_arrays([part.lines for _, part in parts])}
    batch, faults = _checked(header.dialect, values, rows.faults)
    start = 0
    for page, part in parts:
        own = batch.slice(start, len(part.lines))
        own_faults = {row - start: why for row, why in faults.items() if 0 <= row - start < own.num_rows}
        start += own.num_rows
        yield from _accepted(page, own, own_faults, part.text_of)


def _from_records(page: Reading, dialect: Dialect, traces: list[Trace]) -> _Batches:
    lines, calls, of_rows, texts, extras, fed_by = zip(*traces, strict=True)
    outcomes, places = distinct_objects(of_rows)
    values = calls_of(calls) | {
        name: pa.array(column, PARSED_SCHEMA.field(name).type).take(places)
        for name, column in zip(Outcome._fields, zip(*outcomes, strict=True), strict=True)
        if column.count(None) < len(column)
    }
    names, cells = strings(list(chain(*extras))), strings(list(chain(*[extra.values() for extra in extras])))
    values["extra"] = pa.MapArray.from_arrays(integers(list(accumulate(map(len, extras), initial=0))), names, cells)
    values |= {"line": integers(lines), "fed_by": pa.array(fed_by, PARSED_SCHEMA.field("fed_by").type)}
    yield from _accepted(page, *_checked(dialect, values, {}), texts.__getitem__)


def _checked(dialect: Dialect, values: dict[str, pa.Array], faults: _Faults) -> tuple[pa.RecordBatch, _Faults]:
    """The batch, and its faults with those in the names of its ops."""
    ops = values["op"]
    for op in ops.unique().to_pylist():
        if reason := fault_in_op_name(op):
            faults = dict.fromkeys(positions(pc.equal(ops, op)), reason) | faults
    columns = fill(PARSED_SCHEMA, len(ops), values | {"dialect": dialect.name})
    return pa.RecordBatch.from_arrays(columns, schema=PARSED_SCHEMA), faults


def _accepted(page: Reading, batch: pa.RecordBatch, faults: _Faults, text_of: Callable[[int], str]) -> _Batches:
    """Every row ends as a trace or as a reject."""
    if faults:
        page.keep([Reject(batch["line"][row].as_py(), text_of(row), reason) for row, reason in faults.items()])
        batch = batch.take(integers([row for row in range(batch.num_rows) if row not in faults]))
    if batch.num_rows:
        yield page, batch
