"""Cells or records to batches of traces, with the steps that all dialects share."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.schema import PARSED
from pipeline.core.vectors import arrow_schema, fill, integers, keep_items, positions, strings
from pipeline.dialects import outcome
from pipeline.dialects.base import Dialect
from pipeline.dialects.headers import Header, known_header
from pipeline.dialects.records import Outcome, TraceColumns, fault_in_op_name
from pipeline.dialects.rows import Calls, Origin, Rows, calls_of, distinct_objects
from pipeline.tables.cells import Cells, Reject, column_key

PARSED_SCHEMA = arrow_schema(PARSED)


def rows_of(parts: Sequence[tuple[Origin, Cells]]) -> tuple[Rows, list[pa.DictionaryArray]]:
    """Parts with one header as one batch, and all of its columns in their order."""
    names, clean = parts[0][1].names, parts[0][1].clean
    columns = [_encoded([cells.columns[place] for _, cells in parts], clean) for place in range(len(names))]
    by_role = {role: column for role, column in zip(known_header(names).roles, columns, strict=True) if role}
    return Rows(by_role, list(chain.from_iterable([origin] * len(cells.lines) for origin, cells in parts))), columns


def from_cells(
    with_origins: Sequence[tuple[Origin, Cells]], threshold: float
) -> Iterator[tuple[pa.RecordBatch, list[Reject]]]:
    """For each part, its traces and its rejects. Every row ends as one or the other.

    The parts have one header and are read as one batch: most pages are so small that calling a
    kernel costs more than its work.
    """
    rows, columns = rows_of(with_origins)
    parts = [cells for _, cells in with_origins]
    names = parts[0].names
    header = known_header(names)
    calls = header.reader.read(rows)
    rows.faults = _faults_in_op_names(calls.op) | rows.faults
    values = outcome.read_outcome(rows, threshold)
    values |= {"extra": _extra(names, columns, header), "line": pa.concat_arrays([part.lines for part in parts])}
    batch = _batch(header.dialect, calls, values)
    start = 0
    for part in parts:
        own = batch.slice(start, len(part.lines))
        faults = {row - start: why for row, why in rows.faults.items() if 0 <= row - start < own.num_rows}
        start += own.num_rows
        yield _without_faults(own, faults, part.text_of)


def from_records(dialect: Dialect, traces: TraceColumns) -> tuple[pa.RecordBatch, list[Reject]]:
    outcomes, places = distinct_objects(traces.outcomes)
    values = {
        name: pa.array(column, PARSED_SCHEMA.field(name).type).take(places)
        for name, column in zip(Outcome._fields, zip(*outcomes, strict=True), strict=True)
        if column.count(None) < len(column)
    }
    names, texts = strings(traces.extra_names), strings(traces.extra_texts)
    values["extra"] = pa.MapArray.from_arrays(integers(traces.extra_offsets), names, texts)
    values["line"] = integers(traces.lines)
    batch = _batch(dialect, calls_of(traces.calls), values)
    return _without_faults(batch, _faults_in_op_names(batch["op"]), lambda row: traces.texts[row])


def _batch(dialect: Dialect, calls: Calls, others: Mapping[str, pa.Array]) -> pa.RecordBatch:
    values = {**calls._asdict(), **others, "dialect": dialect.name}
    return pa.RecordBatch.from_arrays(fill(PARSED_SCHEMA, len(calls.op), values), schema=PARSED_SCHEMA)


def _without_faults(
    batch: pa.RecordBatch, faults: Mapping[int, str], text_of: Callable[[int], str]
) -> tuple[pa.RecordBatch, list[Reject]]:
    if not faults:
        return batch, []
    rejects = [Reject(batch["line"][row].as_py(), text_of(row), reason) for row, reason in faults.items()]
    return batch.take(integers([row for row in range(batch.num_rows) if row not in faults])), rejects


def unknown_columns(names: Sequence[str], header: Header) -> list[str]:
    return [
        name
        for name, role in zip(names, header.roles, strict=True)
        if not role and column_key(name) not in ("", *header.reader.known_extras)
    ]


def _encoded(pieces: list[pa.Array], clean: Callable[[pa.Array], pa.Array]) -> pa.DictionaryArray:
    chunks = pa.chunked_array(pieces).dictionary_encode().chunks
    indices = pa.concat_arrays([chunk.indices for chunk in chunks])
    return pa.DictionaryArray.from_arrays(indices, clean(chunks[-1].dictionary), safe=False)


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
        if (role is None and (name or place)) or role in outcome.ROLES_KEPT_AS_TEXT:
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
