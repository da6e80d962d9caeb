"""The schema in Arrow's terms, and the few array operations that Arrow has no kernel for."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.schema import Column, ListOf, MapOf, Type

_SCALARS = {
    "varchar": pa.string(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "timestamp": pa.timestamp("us"),
    "date": pa.date32(),
}

# A Python value given to a kernel has its type guessed on every call, which costs more than the kernel.
ZERO, ONE = pa.scalar(0, pa.int32()), pa.scalar(1, pa.int32())
NO_INDEX, NO_TEXT = pa.scalar(None, pa.int32()), pa.scalar(None, pa.string())
_NOT_MEASURED = pa.scalar(-9.0, pa.float64())


@cache
def literal(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.string())


def arrow_type(kind: Type) -> pa.DataType:
    if isinstance(kind, str):
        return _SCALARS[kind]
    if isinstance(kind, ListOf):
        return pa.list_(_item("element", kind.item))
    if isinstance(kind, MapOf):
        return pa.map_(pa.string(), _item("value", kind.value))
    return pa.struct([(field.name, arrow_type(field.type)) for field in kind])


def _item(name: str, kind: Type) -> pa.Field:
    # A struct in a list or a map is never null. Saying so makes each of its fields faster to write.
    return pa.field(name, arrow_type(kind), nullable=not isinstance(kind, tuple))


def arrow_schema(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema([(column.name, arrow_type(column.type)) for column in columns])


def fill(fields: pa.Schema | pa.StructType, length: int, values: Mapping[str, Any]) -> list[pa.Array]:
    """One array per field: the one given, a constant repeated, or nulls."""
    arrays = []
    for field in fields:
        value = values.get(field.name)
        if value is None:
            value = pa.nulls(length, field.type)
        elif not isinstance(value, pa.Array | pa.ChunkedArray):
            value = pa.repeat(pa.scalar(value, field.type), length)
        arrays.append(value)
    return arrays


def table_of(schema: pa.Schema, rows: pa.Table | pa.RecordBatch, **values: Any) -> pa.Table:
    """The rows in the given schema, with `values` for the columns that they lack."""
    given = dict(zip(rows.schema.names, rows.columns, strict=True)) | values
    return pa.Table.from_arrays(fill(schema, rows.num_rows, given), schema=schema)


def rows_where(rows: pa.Table, mask: pa.ChunkedArray) -> pa.Table:
    """`filter`, without its copy if every row stays."""
    return rows if pc.all(mask, skip_nulls=False, min_count=0).as_py() else rows.filter(mask)


def strings(values: Iterable[str | None]) -> pa.Array:
    return pa.array(values, pa.string())


def integers(values: Iterable[int | None]) -> pa.Array:
    return pa.array(values, pa.int32())


def sequence(start: int, length: int) -> pa.Array:
    return pa.arange(start, start + length).cast(pa.int32())


def concat(*parts: pa.Array | str) -> pa.Array:
    """Row by row, the parts as one string; null if any is."""
    arguments = (literal(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*arguments, literal(""))


def or_null(texts: pa.Array) -> pa.Array:
    """Null in place of each empty text."""
    return pc.if_else(pc.binary_length(texts).cast(pa.bool_()), texts, NO_TEXT)


def pieces(texts: pa.Array, separator: str, count: int) -> list[pa.Array]:
    """Each text cut into `count` pieces. Every one must have that many."""
    split = pc.split_pattern(texts, separator, max_splits=count - 1)
    return [split.values.take(pc.add(split.offsets[:-1], place)) for place in integers(range(count))]


def with_items(lists: pa.ListArray, items: pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(lists.offsets, items)


def keep_items(lists: pa.ListArray, keep: pa.Array) -> pa.ListArray:
    """The lists without the items for which `keep`, a mask over all their values, is false."""
    if keep.false_count == 0:
        return lists
    kept_before = pa.concat_arrays([integers([0]), pc.cumulative_sum(keep.cast(pa.int32()))])
    return pa.ListArray.from_arrays(kept_before.take(lists.offsets), lists.values.filter(keep))


def as_map(columns: Mapping[str, pa.Array]) -> pa.MapArray:
    """Each row's texts by their columns' names, without the nulls."""
    cells, width = pa.concat_arrays(list(columns.values())), pa.scalar(len(columns), pa.int32())
    # The cells lie column by column, and are taken row by row.
    places, height = sequence(0, len(cells)), pa.scalar(len(cells) // len(columns), pa.int32())
    rows = pc.divide(places, width)
    order = pc.add(pc.multiply(pc.subtract(places, pc.multiply(rows, width)), height), rows)
    by_row = pa.ListArray.from_arrays(pa.arange(0, len(cells) + 1, len(columns)), order)
    filled = keep_items(by_row, cells.is_valid().take(order))
    names = strings(list(columns)).take(pc.divide(filled.values, height))
    return pa.MapArray.from_arrays(filled.offsets, names, cells.take(filled.values))


def positions(mask: pa.Array) -> list[int]:
    found: list[int] = pc.indices_nonzero(mask).to_pylist() if mask.true_count else []
    return found


def value_bytes(array: pa.Array) -> pa.Buffer:
    """The values of an array of numbers, or of strings with no nulls. They do not depend on how it was batched."""
    if pa.types.is_string(array.type):
        _, offsets, text = array.buffers()
        bounds = memoryview(offsets).cast("B")[4 * array.offset : 4 * (array.offset + len(array) + 1)].cast("i")
        return text[bounds[0] : bounds[-1]]
    filled = pc.coalesce(array.cast(pa.float64(), safe=False), _NOT_MEASURED)
    return filled.buffers()[1].slice(8 * filled.offset, 8 * len(filled))
