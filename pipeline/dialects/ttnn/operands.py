"""A column of shapes and its column of layouts, paired into typed tensors.

Until 2025-02-14 most ops were passed their output as last input. That destination is no part of the config. Equal
shapes alone do not prove one: both real inputs of an `add` may have the output's shape.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import vectors
from pipeline.core.vectors import NO_TEXT, ONE, ZERO, concat, keep_items, literal, pieces, strings
from pipeline.dialects.rows import TENSORS, Rows
from pipeline.dialects.syntax import bare
from pipeline.dialects.ttnn.attributes import Attributes, read_attributes
from pipeline.dialects.ttnn.spelling import LAYOUT_ITEMS, SHAPE_ITEMS, SPELLINGS_OF_U32, items_in

_TENSOR = TENSORS.value_type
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


class Operands(NamedTuple):
    """Row `i` has operands `offsets[i]` to `offsets[i + 1]`."""

    offsets: pa.Array
    # One value a row.
    counts: pa.Array
    # One value an operand: its row, and the fields of its tensor with its `text` and its `placement`.
    row_of: pa.Array
    fields: dict[str, pa.Array]

    def last(self) -> pa.Array:
        """Each row's last operand; null if it has none."""
        return pc.if_else(pc.equal(self.counts, ZERO), vectors.NO_INDEX, pc.subtract(self.offsets[1:], ONE))

    def by_row(self, values: pa.Array) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.offsets, values)

    def assemble(self, has_destination: pa.Array = None, memory_layout: pa.Array = None) -> tuple[pa.Array, ...]:
        """Each row's tensors, and its shapes and layouts as texts that leave out the destination."""
        count = len(self.row_of)
        last = vectors.integers([]) if has_destination is None else self.last().filter(has_destination)
        is_destination = pc.is_in(vectors.sequence(0, count), last)
        values = self.fields | {"is_destination": is_destination}
        values["memory_layout"] = None if memory_layout is None else memory_layout.take(self.row_of)
        tensors = pa.StructArray.from_arrays(vectors.fill(_TENSOR, count, values), fields=list(_TENSOR))

        def joined(texts: pa.Array, separator: str) -> pa.Array:
            return pc.binary_join(keep_items(self.by_row(texts), pc.invert(is_destination)), literal(separator))

        shapes, layouts = joined(values["text"], ", "), joined(values["placement"].fill_null(literal("")), "; ")
        return pa.ListArray.from_arrays(self.offsets, tensors, TENSORS), shapes, layouts


def read_operands(rows: Rows) -> Iterator[Operands]:
    """The inputs and the outputs. They share most of their items, so they are read together."""
    shape_items, shape_cells = items_in(rows, [f"{side}_shapes" for side in _SIDES], SHAPE_ITEMS)
    layout_items, layout_cells = items_in(rows, [f"{side}_layouts" for side in _SIDES], LAYOUT_ITEMS)
    of_shapes, of_layouts = _shapes(shape_items), _layouts(layout_items)
    for side, shapes, layouts in zip(_SIDES, shape_cells, layout_cells, strict=True):
        shapes = shapes.take(rows.column(f"{side}_shapes").indices)
        layouts = layouts.take(rows.column(f"{side}_layouts").indices)
        counts, layout_counts = pc.list_value_length(shapes), pc.list_value_length(layouts)
        row_of, paired = pc.list_parent_indices(shapes), pc.equal(counts, layout_counts)
        layout_of = layouts.values
        if paired.false_count:
            reason = f"the {side} shapes and their layouts differ in number"
            rows.reject(pc.and_not(pc.greater(layout_counts, ZERO), paired), reason)
            none = pa.nulls(len(row_of), pa.int32())
            layout_of = pc.replace_with_mask(none, paired.take(row_of), layouts.filter(paired).values)
        fields = {name: column.take(shapes.values) for name, column in of_shapes.items()}
        fields |= {name: column.take(layout_of) for name, column in of_layouts.items()}
        yield Operands(shapes.offsets, counts, row_of, fields)


def _shapes(items: pa.Array) -> dict[str, pa.Array]:
    parts = pc.split_pattern(_cut(items, len("tensor<["), -len("]>")), ",")
    dtype = _dtypes(parts.values.take(pc.subtract(parts.offsets[1:], ONE)))
    sizes = keep_items(parts, pc.ascii_is_decimal(parts.values))
    text = concat(dtype, "[", pc.binary_join(sizes, literal(",")), "]")
    return {"shape": sizes.cast(pa.list_(pa.int64())), "dtype": dtype, "text": text}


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
    given = {name: pc.if_else(pc.equal(text, literal("")), NO_TEXT, text) for name, text in texts.items()}
    return {name: text.cast(_TENSOR.field(name).type) for name, text in given.items()}


def _dtypes(names: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(names, strings(SPELLINGS_OF_U32)), literal("u32"), names)


def is_destination(op: str, inputs: Shapes, dim: int | None = None) -> bool | None:
    """Whether the last input is a destination, given that it has the shape and dtype of the only output.

    None if it may as well be a bias. `dim` is that of a `concat`.
    """
    if op == _CONCAT:
        if dim is None or len(inputs) < 2 or not -(rank := min(map(len, inputs))) <= dim < rank:
            return False
        return sum([shape[dim] for shape in inputs[:-1]]) == inputs[-1][dim]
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
    unclear, decided = found.is_null(), []
    for row, name in zip(vectors.positions(unclear), op.filter(unclear).to_pylist(), strict=True):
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
    expected = pc.or_(
        attributes.segments_end_in_one, pc.equal(inputs.counts, vectors.integers(one_more).take(ops.indices))
    )
    varies = pc.is_in(op, strings([_CONCAT, *_WITH_BIAS]))
    given, made = (side.fields["text"].take(side.last()) for side in (inputs, outputs))
    same = pc.and_(pc.equal(given, made).fill_null(False), pc.equal(outputs.counts, ONE))
    undecided = pc.and_not(pc.and_(same, varies), expected)
    if undecided.true_count:
        dims = pc.map_lookup(attributes.typed.filter(undecided), literal("dim"), "first").field("int").to_pylist()
        shapes = inputs.by_row(inputs.fields["shape"]).filter(undecided).to_pylist()
        found = list(map(is_destination, op.filter(undecided).to_pylist(), shapes, dims))
        expected = pc.replace_with_mask(expected, undecided, pa.array(found, pa.bool_()))
    return pc.and_(same, expected)
