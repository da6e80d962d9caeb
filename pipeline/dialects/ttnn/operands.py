"""A column of shapes and its column of layouts, paired into typed tensors."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.dialects.base import TENSORS, Rows
from pipeline.dialects.ttnn import spelling
from pipeline.tables.cells import ITEM_SEPARATOR
from pipeline.vectors import (
    NO_INDEX,
    NO_TEXT,
    ONE,
    ZERO,
    concat,
    fill,
    keep_items,
    literal,
    sequence,
    strings,
    with_items,
)

_LAYOUT_FIELDS = (
    r"^mapping_from: \((?P<mapping_from>[^:]*)\), mapping_to: \((?P<mapping_to>[^:]*)\), memory_config: "
    r"\((?P<memory_rows>\d*), (?P<memory_columns>\d*), '(?:tile<(?P<tile_height>\d+)x(?P<tile_width>\d+), )?"
    r"(?P<element_type>\w*)>?', '(?P<memory_space>\w*)'\)$"
)
_SPELLINGS_OF_U32 = strings(["i32", "ui32"])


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

    def dimensions(self, row: int) -> list[list[int]]:
        operands = self.shape_of[self.offsets[row].as_py() : self.offsets[row + 1].as_py()]
        found: list[list[int]] = self.shapes["shape"].take(operands).to_pylist()
        return found

    def assemble(self, has_destination: pa.Array | None) -> Assembled:
        count = len(self.shape_of)
        is_destination = pa.repeat(False, count)
        if has_destination is not None and has_destination.true_count:
            destination = pc.if_else(has_destination, self.last(), NO_INDEX).take(self.row_of)
            is_destination = pc.coalesce(pc.equal(destination, sequence(0, count)), is_destination)
        values = {
            **{name: column.take(self.shape_of) for name, column in self.shapes.items()},
            **{name: column.take(self.layout_of) for name, column in self.layouts.items()},
            "is_destination": is_destination,
        }
        fields = TENSORS.value_type
        tensors = pa.StructArray.from_arrays(fill(fields, count, values), fields=list(fields))

        def joined(texts: pa.Array, separator: str) -> pa.Array:
            real = keep_items(pa.ListArray.from_arrays(self.offsets, texts), pc.invert(is_destination))
            return pc.binary_join(real, literal(separator))

        return Assembled(
            pa.ListArray.from_arrays(self.offsets, tensors),
            joined(values["text"], ", "),
            joined(pc.coalesce(values["placement"], literal("")), "; "),
        )


def read_operands(rows: Rows, shapes_role: str, layouts_role: str) -> Operands:
    cells, cell_of_row = rows.respelled(shapes_role, spelling.USUAL_SHAPES, spelling.respell_shapes)
    shapes, shapes_of_row = _distinct_items(cells, "tensor<", cell_of_row)
    cells, cell_of_row = rows.respelled(layouts_role, spelling.USUAL_LAYOUTS, spelling.respell_layouts)
    layouts, layouts_of_row = _distinct_items(cells, "mapping_from", cell_of_row)

    counts, layout_counts = pc.list_value_length(shapes_of_row), pc.list_value_length(layouts_of_row)
    row_of = pc.list_parent_indices(shapes_of_row)
    layout_of = layouts_of_row.values
    paired = pc.equal(counts, layout_counts)
    if paired.false_count:
        reason = f"the {shapes_role.replace('_', ' ')} and their layouts differ in number"
        rows.reject(pc.and_not(pc.greater(layout_counts, ZERO), paired), reason)
        shift = pc.if_else(paired, pc.subtract(layouts_of_row.offsets, shapes_of_row.offsets)[:-1], NO_INDEX)
        layout_of = layout_of.take(pc.add(sequence(0, len(row_of)), shift.take(row_of)))
    return Operands(
        shapes_of_row.offsets,
        counts,
        row_of,
        _shapes(shapes),
        shapes_of_row.values,
        _layouts(layouts),
        layout_of,
    )


def _distinct_items(cells: pa.Array, prefix: str, cell_of_row: pa.Array) -> tuple[pa.Array, pa.ListArray]:
    """The distinct items that start with `prefix`, and each row's list of indices into them."""
    lists = pc.split_pattern(cells, ITEM_SEPARATOR)
    lists = keep_items(lists, pc.starts_with(lists.values, prefix))
    encoded = lists.values.dictionary_encode()
    return encoded.dictionary, with_items(lists, encoded.indices).take(cell_of_row)


def _shapes(items: pa.Array) -> dict[str, pa.Array]:
    parts = pc.split_pattern(pc.utf8_slice_codeunits(items, len("tensor<["), -len("]>")), ",")
    dtype = _dtypes(parts.values.take(pc.subtract(parts.offsets[1:], ONE)))
    sizes = keep_items(parts, pc.ascii_is_decimal(parts.values))
    return {
        "shape": with_items(sizes, sizes.values.cast(pa.int64())),
        "dtype": dtype,
        "text": concat(dtype, "[", pc.binary_join(sizes, literal(",")), "]"),
    }


def _layouts(items: pa.Array) -> dict[str, pa.Array]:
    found = pc.extract_regex(items, _LAYOUT_FIELDS)
    texts = {field.name: column for field, column in zip(found.type, found.flatten(), strict=True)}
    texts["element_type"] = _dtypes(texts["element_type"])
    fields = {name: _or_null(text).cast(TENSORS.value_type.field(name).type) for name, text in texts.items()}
    untiled = pc.if_else(fields["element_type"].is_valid(), literal("row_major"), NO_TEXT)
    fields["layout"] = pc.if_else(fields["tile_height"].is_valid(), literal("tile"), untiled)
    # A layout with every field unknown reads as no layout.
    fields["placement"] = pc.utf8_rtrim(pc.binary_join_element_wise(*texts.values(), literal("|")), "|")
    return fields


def _dtypes(names: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(names, _SPELLINGS_OF_U32), literal("u32"), names)


def _or_null(texts: pa.Array) -> pa.Array:
    empty = pc.equal(texts, literal(""))
    return pc.if_else(empty, NO_TEXT, texts) if empty.true_count else texts
