"""TTNN pages of tt-torch, in every era. A night has 58,000 rows, so they are read a column at a time."""

import re
from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import ZERO, concat, literal
from pipeline.dialects.base import Dialect, TableReader
from pipeline.dialects.rows import Calls, Rows, identities
from pipeline.dialects.syntax import BRACKETED_SHAPE, bare
from pipeline.dialects.ttnn.attributes import read_attributes
from pipeline.dialects.ttnn.operands import destinations, read_operands
from pipeline.tables.cells import ITEM_SEPARATOR, Realign

_CALL = ("name", "input_shapes", "input_layouts", "attributes", "output_shapes", "output_layouts")
# Shapes, layouts, attributes, shapes, layouts.
_KINDS = "slasl"
_ORDER = re.compile("".join(f"({kind}?)" for kind in reversed(_KINDS)))
_NEXT_ITEM = {
    "s": re.compile(r" (?=tensor<|!)"),
    "l": re.compile(r" (?=mapping_from:)"),
    "a": re.compile(r" (?=[A-Za-z_]\w*: )"),
}
_OUTPUT_DTYPE = re.compile(r"(\w+)\]>")


def _realigner(roles: Sequence[str | None]) -> Realign | None:
    """Repairs a scraper's copy of a row. None unless the columns are in the published order.

    The scraper drops empty cells, so later cells shift left. It turns `<br>` into a space, and loses
    whatever mdBook passed through as a tag: `<tile>`, `<f32>`, `<interleaved>`.
    """
    is_published = tuple(roles[: len(_CALL)]) == _CALL and set(roles[len(_CALL) :]) <= {"runs", "pcc", "atol"}
    return partial(_realign, results=len(roles) - len(_CALL)) if is_published else None


def _realign(cells: list[str], results: int) -> list[str] | None:
    in_place = len(cells) == len(_CALL) + results and all(
        not cell or _kind(cell) == kind for cell, kind in zip(cells[1:], _KINDS, strict=False)
    )
    if not in_place:
        filled = [cell for cell in cells if cell]
        call = filled[1 : len(filled) - results]
        # From the right, since a row may lack inputs but hardly outputs.
        order = _ORDER.fullmatch("".join(map(_kind, reversed(call))))
        if len(filled) <= results or not order or any(_kind(cell) != "a" for cell in filled[1 + len(call) :]):
            return None
        placed = [call.pop() if kind else "" for kind in order.groups()]
        cells = [filled[0], *reversed(placed), *filled[len(filled) - results :]]
    split = [_NEXT_ITEM[kind].sub(ITEM_SEPARATOR, cell) for kind, cell in zip(_KINDS, cells[1:], strict=False)]
    split[2] = re.sub(r"#ttnn\.layout(?![<\w])", "#ttnn.layout<tile>", split[2])
    if dtype := _OUTPUT_DTYPE.search(split[3]):
        split[2] = re.sub(r"(\.supportedDataTypes)(?!<)", rf"\1<{dtype[1]}>", split[2])
    return [cells[0], *split, *cells[len(_CALL) :]]


def _kind(cell: str) -> str:
    return "s" if cell.startswith(("tensor<", "!")) else "l" if cell.startswith("mapping_from:") else "a"


def _read(rows: Rows) -> Calls:
    op = rows.typed("name", bare, pa.string())
    attributes = read_attributes(rows)
    inputs, outputs = read_operands(rows)
    shapeless = pc.equal(pc.add(inputs.counts, outputs.counts), ZERO)
    if shapeless.true_count:
        named = pc.match_substring_regex(op, r"^\w+(\.\w+)+$")
        rows.reject(pc.and_not(shapeless, named), "the row has neither shapes nor the name of an op")
    given, given_shapes, given_layouts = inputs.assemble(destinations(rows, op, inputs, outputs, attributes))
    made, made_shapes, made_layouts = outputs.assemble(memory_layout=attributes.memory_layout)
    arrow = pc.if_else(pc.equal(outputs.counts, ZERO), literal(")"), literal(") -> "))
    has_both = pc.and_(*(pc.binary_length(part).cast(pa.bool_()) for part in (given_shapes, attributes.spelled)))
    between = pc.if_else(has_both, literal("; "), literal(""))
    # The same spelling as `syntax.signature`.
    signatures = concat(op, "(", given_shapes, between, attributes.spelled, arrow, made_shapes)
    typed = {"inputs": given, "outputs": made, "attributes": attributes.typed}
    return identities(op, signatures, given_layouts, " -> ", made_layouts, attributes.placement) | typed


_TABLE = TableReader(
    roles={role.replace("_", ""): role for role in _CALL},
    roles_to_recognise=3,
    required=["name", "input_shapes", "attributes", "output_shapes"],
    read=_read,
    realigner=_realigner,
)
DIALECT = Dialect(
    "ttnn",
    [_TABLE],
    op_prefixes=["ttnn", "ttir"],
    row_pattern=BRACKETED_SHAPE,
    twin_name=lambda op: f"{op}.json" if op.startswith("ttnn.") else None,
)
