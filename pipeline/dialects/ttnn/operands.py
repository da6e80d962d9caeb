"""A column of shapes and its column of layouts, paired into typed tensors.

Until 2025-02-14 most ops were passed their output as last input. That destination is no part of the config. Equal
shapes alone do not prove one: both real inputs of an `add` may have the output's shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import (
    NO_INDEX,
    NO_TEXT,
    ONE,
    ZERO,
    concat,
    fill,
    integers,
    keep_items,
    literal,
    pieces,
    positions,
    sequence,
    strings,
    with_items,
)
from pipeline.dialects.rows import TENSORS, Rows
from pipeline.dialects.syntax import bare
from pipeline.dialects.ttnn.attributes import Attributes, read_attributes
from pipeline.dialects.ttnn.spelling import LAYOUT_ITEMS, SHAPE_ITEMS, SPELLINGS_OF_U32, items_in

_SIDES = ("input", "output")
_ELEMENT_FIELDS = (
    r"^'(?:tile<(?P<tile_height>\d+)x(?P<tile_width>\d+), )?"
    r"(?P<element_type>\w*)>?', '(?P<memory_space>\w*)'\)$"
)


_TAKING = {
    1: """abs acos asin atan bitwise_not cbrt ceil clamp cos erf erfc exp expm1 floor gelu isfinite leaky_relu
        log log1p logical_not logit neg reciprocal relu rsqrt sigmoid sign silu sin sqrt tan tanh typecast
        slice max_pool2d moreh_cumsum""",
    2: """add atan2 bitwise_and bitwise_or bitwise_xor div divide eq ge gt le logical_and logical_or logical_xor
        lt maximum minimum multiply ne pow power remainder subtract matmul embedding""",
    3: "where scatter",
}
_TENSORS_TAKEN = {f"ttnn.{name}": count for count, names in _TAKING.items() for name in names.split()}
# These take two tensors, and then a bias or none.
_WITH_BIAS = ("ttnn.conv2d", "ttnn.conv_transpose2d", "ttnn.linear")
_CONCAT = "ttnn.concat"

Shapes = Sequence[Sequence[int]]


class Assembled(NamedTuple):
    """One value a row. The texts leave out the destination."""

    tensors: pa.Array
    shapes: pa.Array
    layouts: pa.Array


@dataclass(frozen=True)
class Operands:
    """Row `i` has operands `offsets[i]` to `offsets[i + 1]`. Each points at a distinct shape and layout."""

    offsets: pa.Array
    counts: pa.Array
    row_of: pa.Array
    shapes: dict[str, pa.Array]
    shape_of: pa.Array
    layouts: dict[str, pa.Array]
    layout_of: pa.Array

    def last(self) -> pa.Array:
        """Each row's last operand; null if it has none."""
        return pc.if_else(pc.equal(self.counts, ZERO), NO_INDEX, pc.subtract(self.offsets[1:], ONE))

    def last_shape(self) -> pa.Array:
        return self.shapes["text"].take(self.shape_of.take(self.last()))

    def dimensions(self, rows: pa.Array) -> list[list[list[int]]]:
        """The shapes of the rows that the mask selects."""
        operands = pa.ListArray.from_arrays(self.offsets, self.shape_of).filter(rows)
        # Each distinct shape is converted once.
        used = operands.values.dictionary_encode()
        distinct = self.shapes["shape"].take(used.dictionary).to_pylist()
        shapes = (distinct[place] for place in used.indices.to_pylist())
        return [list(islice(shapes, count)) for count in pc.list_value_length(operands).to_pylist()]

    def assemble(self, has_destination: pa.Array | None = None, memory_layout: pa.Array | None = None) -> Assembled:
        """Both arguments have one value a row."""
        count = len(self.shape_of)
        is_destination = pa.repeat(False, count)
        if has_destination is not None and has_destination.true_count:
            destination = pc.if_else(has_destination, self.last(), NO_INDEX).take(self.row_of)
            is_destination = pc.coalesce(pc.equal(destination, sequence(0, count)), is_destination)
        values = {
            **{name: column.take(self.shape_of) for name, column in self.shapes.items()},
            **{name: column.take(self.layout_of) for name, column in self.layouts.items()},
            "is_destination": is_destination,
            "memory_layout": None if memory_layout is None else memory_layout.take(self.row_of),
        }
        fields = TENSORS.value_type
        tensors = pa.StructArray.from_arrays(fill(fields, count, values), fields=list(fields))

        def joined(texts: pa.Array, separator: str) -> pa.Array:
            real = keep_items(pa.ListArray.from_arrays(self.offsets, texts), pc.invert(is_destination))
            return pc.binary_join(real, literal(separator))

        return Assembled(
            pa.ListArray.from_arrays(self.offsets, tensors, TENSORS),
            joined(values["text"], ", "),
            joined(pc.coalesce(values["placement"], literal("")), "; "),
        )


def read_operands(rows: Rows) -> list[Operands]:
    """The inputs and the outputs. They share most of their items, so they are read together."""
    roles = [f"{side}_shapes" for side in _SIDES]
    items, cells, of_rows = items_in(rows, roles, SHAPE_ITEMS)
    shapes, shapes_by_side = _shapes(items), map(cells.take, of_rows)
    roles = [f"{side}_layouts" for side in _SIDES]
    items, cells, of_rows = items_in(rows, roles, LAYOUT_ITEMS)
    layouts, layouts_by_side = _layouts(items), map(cells.take, of_rows)
    sides = []
    for side, shapes_of_row, layouts_of_row in zip(_SIDES, shapes_by_side, layouts_by_side, strict=True):
        counts, layout_counts = pc.list_value_length(shapes_of_row), pc.list_value_length(layouts_of_row)
        row_of = pc.list_parent_indices(shapes_of_row)
        layout_of = layouts_of_row.values
        paired = pc.equal(counts, layout_counts)
        if paired.false_count:
            reason = f"the {side} shapes and their layouts differ in number"
            rows.reject(pc.and_not(pc.greater(layout_counts, ZERO), paired), reason)
            shift = pc.if_else(paired, pc.subtract(layouts_of_row.offsets, shapes_of_row.offsets)[:-1], NO_INDEX)
            layout_of = layout_of.take(pc.add(sequence(0, len(row_of)), shift.take(row_of)))
        sides.append(Operands(shapes_of_row.offsets, counts, row_of, shapes, shapes_of_row.values, layouts, layout_of))
    return sides


def _shapes(items: pa.Array) -> dict[str, pa.Array]:
    parts = pc.split_pattern(_cut(items, len("tensor<["), -len("]>")), ",")
    dtype = _dtypes(parts.values.take(pc.subtract(parts.offsets[1:], ONE)))
    sizes = keep_items(parts, pc.ascii_is_decimal(parts.values))
    return {
        "shape": with_items(sizes, sizes.values.cast(pa.int64())),
        "dtype": dtype,
        "text": concat(dtype, "[", pc.binary_join(sizes, literal(",")), "]"),
    }


def _layouts(items: pa.Array) -> dict[str, pa.Array]:
    # Splitting is five times faster than a regex with groups, which is left for the few distinct endings.
    _, source, target, memory = pieces(items, ": (", 4)
    rows, columns, ending = pieces(memory, ", ", 3)
    endings = ending.dictionary_encode()
    found = pc.extract_regex(endings.dictionary, _ELEMENT_FIELDS)
    element = {field.name: column for field, column in zip(found.type, found.flatten(), strict=True)}
    element["element_type"] = _dtypes(element["element_type"])
    texts = {
        "mapping_from": _cut(source, 0, -len("), mapping_to")),
        "mapping_to": _cut(target, 0, -len("), memory_config")),
        "memory_rows": rows,
        "memory_columns": columns,
    }
    by_ending = _typed(element)
    untiled = pc.if_else(by_ending["element_type"].is_valid(), literal("row_major"), NO_TEXT)
    by_ending["layout"] = pc.if_else(by_ending["tile_height"].is_valid(), literal("tile"), untiled)
    spelled = pc.binary_join_element_wise(*element.values(), literal("|")).take(endings.indices)
    return {
        **_typed(texts),
        **{name: column.take(endings.indices) for name, column in by_ending.items()},
        # A layout with every field unknown reads as no layout.
        "placement": pc.ascii_rtrim(pc.binary_join_element_wise(*texts.values(), spelled, literal("|")), "|"),
    }


def _cut(texts: pa.Array, start: int, stop: int) -> pa.Array:
    """A slice by bytes, which is faster than by characters and safe on the usual spelling."""
    return pc.binary_slice(texts.view(pa.binary()), start, stop).view(pa.string())


def _typed(texts: dict[str, pa.Array]) -> dict[str, pa.Array]:
    return {name: _or_null(text).cast(TENSORS.value_type.field(name).type) for name, text in texts.items()}


def _dtypes(names: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(names, strings(SPELLINGS_OF_U32)), literal("u32"), names)


def _or_null(texts: pa.Array) -> pa.Array:
    empty = pc.equal(texts, literal(""))
    return pc.if_else(empty, NO_TEXT, texts) if empty.true_count else texts


def is_destination(op: str, inputs: Shapes, dim: int | None = None) -> bool | None:
    """Whether the last input is a destination, given that it has the shape and dtype of the only output.

    None if it may as well be a bias. `dim` is that of a `concat`.
    """
    if op == _CONCAT:
        return _adds_up(inputs, dim)
    if op not in _WITH_BIAS:
        return len(inputs) - 1 == _TENSORS_TAKEN.get(op)
    if len(inputs) != 3:
        return len(inputs) == 4
    # A convolution's bias has one value a channel. That of `linear` may be as large as the output.
    may_be_bias = op == "ttnn.linear" or all(size == 1 for size in inputs[-1][:-1])
    return None if may_be_bias else True


def destinations(rows: Rows, op: pa.Array, inputs: Operands, outputs: Operands, attributes: Attributes) -> pa.Array:
    """Whether each row has one. Where a row cannot tell, it has one if the page's other rows of its op all do."""
    found = _told_by_row(op, inputs, outputs, attributes)
    unclear = found.is_null()
    if not unclear.true_count:
        return found
    decided = []
    for row, name in zip(positions(unclear), op.filter(unclear).to_pylist(), strict=True):
        seen = rows.origins[row].survey(_ops_with_and_without)
        decided.append((name, True) in seen and (name, False) not in seen)
    return pc.replace_with_mask(found, unclear, pa.array(decided, pa.bool_()))


def _ops_with_and_without(rows: Rows) -> set[tuple[str, bool | None]]:
    # The shapes tell, and reading the other columns would take most of the time.
    for role in ("attributes", "input_layouts", "output_layouts"):
        rows.columns.pop(role, None)
    op, (inputs, outputs) = rows.typed("name", bare, pa.string()), read_operands(rows)
    found = _told_by_row(op, inputs, outputs, read_attributes(rows))
    told = zip(op.to_pylist(), found.to_pylist(), inputs.counts.to_pylist(), strict=True)
    return {(name, has_one) for row, (name, has_one, count) in enumerate(told) if count and row not in rows.faults}


def _told_by_row(op: pa.Array, inputs: Operands, outputs: Operands, attributes: Attributes) -> pa.Array:
    """`is_destination` for a column at a time. Only ops that take no fixed number of tensors go through Python."""
    ops = op.dictionary_encode()
    one_more = [_TENSORS_TAKEN.get(name, -2) + 1 for name in ops.dictionary.to_pylist()]
    expected = pc.or_(attributes.segments_end_in_one, pc.equal(inputs.counts, integers(one_more).take(ops.indices)))
    varies = pc.is_in(op, strings([_CONCAT, *_WITH_BIAS]))
    if not expected.true_count and not varies.true_count:
        return expected
    same = pc.equal(inputs.last_shape(), outputs.last_shape()).fill_null(False)
    same = pc.and_(same, pc.equal(outputs.counts, ONE))
    undecided = pc.and_not(pc.and_(same, varies), expected)
    if undecided.true_count:
        dims = pc.map_lookup(attributes.typed.filter(undecided), literal("dim"), "first").field("int").to_pylist()
        found = list(map(is_destination, op.filter(undecided).to_pylist(), inputs.dimensions(undecided), dims))
        expected = pc.replace_with_mask(expected, undecided, pa.array(found, pa.bool_()))
    return pc.and_(same, expected)


def _adds_up(shapes: Shapes, dim: int | None) -> bool:
    *parts, whole = shapes
    if dim is None or not parts or not all(-len(shape) <= dim < len(shape) for shape in shapes):
        return False
    return sum(part[dim] for part in parts) == whole[dim]
