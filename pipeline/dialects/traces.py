"""One batch of cells to one batch of traces, with the steps that all dialects share."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from pipeline import limits
from pipeline.dialects import outcome
from pipeline.dialects.base import Rows
from pipeline.dialects.headers import Header
from pipeline.schema import PARSED
from pipeline.tables.cells import Cells, Reject, column_key
from pipeline.vectors import arrow_schema, concat, fill, integers, strings

PARSED_SCHEMA = arrow_schema(PARSED)


def read_traces(
    cells: Cells, header: Header, page_op: str | None, threshold: float
) -> tuple[pa.RecordBatch, list[Reject]]:
    """Every row ends in the batch or among the rejects."""
    count = len(cells.lines)
    by_role = {role: column for role, column in zip(header.roles, cells.columns, strict=True) if role}
    rows = Rows(by_role, count, cells.title or page_op)
    calls = header.dialect.read(rows)
    _check_op_names(rows, calls.op)
    values = {
        **calls._asdict(),
        **outcome.read_outcome(rows, threshold),
        "config_id": _hashes(calls.signature),
        "variant_id": _hashes(concat(calls.signature, " @ ", calls.placement)),
        "extra": _extra(cells, header),
        "dialect": header.dialect.name,
        "line": cells.lines,
    }
    batch = pa.RecordBatch.from_arrays(fill(PARSED_SCHEMA, count, values), schema=PARSED_SCHEMA)
    if not rows.faults:
        return batch, []
    rejects = [Reject(cells.lines[row].as_py(), cells.text_of(row), why) for row, why in rows.faults.items()]
    return batch.take(integers([row for row in range(count) if row not in rows.faults])), rejects


def unknown_columns(names: Sequence[str], header: Header) -> list[str]:
    return [
        name
        for name, role in zip(names, header.roles, strict=True)
        if not role and column_key(name) not in ("", *header.dialect.known_extras)
    ]


def _hashes(texts: pa.Array) -> pa.Array:
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary.cast(pa.binary()).to_pylist()
    return strings(list(map(xxh3_64_hexdigest, distinct))).take(encoded.indices)


def _check_op_names(rows: Rows, ops: pa.Array) -> None:
    for op in ops.unique().to_pylist():
        if not op:
            reason = "neither the row, the page's title nor its file name says which op this is"
        elif len(op.encode()) > limits.OP_NAME_BYTES:
            reason = f"the op's name is longer than the limit of {limits.OP_NAME_BYTES} bytes"
        elif not op.isprintable():
            reason = "the op's name has a control character"
        else:
            continue
        rows.reject(pc.equal(ops, op), reason)


def _extra(cells: Cells, header: Header) -> pa.Array:
    kept, seen = {}, Counter[str]()
    for place, (name, role, column) in enumerate(zip(cells.names, header.roles, cells.columns, strict=True)):
        # An unnamed first column only numbers the rows.
        if (role is None and (name or place)) or role in outcome.ROLES_KEPT_AS_TEXT:
            name = name or f"column {place + 1}"
            seen[name] += 1
            kept[name if seen[name] == 1 else f"{name} (column {place + 1})"] = column
    if not kept:
        offsets = pa.repeat(pa.scalar(0, pa.int32()), len(cells.lines) + 1)
        return pa.MapArray.from_arrays(offsets, strings([]), strings([]))
    by_row = zip(*(column.dictionary_decode().to_pylist() for column in kept.values()), strict=True)
    entries = [[(name, cell) for name, cell in zip(kept, row, strict=True) if cell] for row in by_row]
    return pa.array(entries, PARSED_SCHEMA.field("extra").type)
