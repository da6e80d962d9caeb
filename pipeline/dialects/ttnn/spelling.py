"""Takes cells that are lists apart, so that each distinct item is read once.

Items in the usual spelling are taken apart by Arrow alone. Only the rest come through Python, to be respelled.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import ONE, keep_items, rewrite, with_items
from pipeline.dialects.records import UnreadableError
from pipeline.dialects.rows import Rows
from pipeline.dialects.syntax import NOTHING, items
from pipeline.tables.cells import ITEM_SEPARATOR

SPELLINGS_OF_U32 = ("i32", "ui32")

_SIZE = "(?:0|[1-9][0-9]{0,14})"
_USUAL_SHAPE = rf"tensor<\[(?:{_SIZE},)*[a-z][a-z0-9_]*\]>"
_USUAL_DEVICE = r"![a-z]+\.device(?:<#device>)?(?: loc\(#loc[0-9]*\))?"
_TERM = "[a-z0-9]+(?: [-+*a-z]+ [a-z0-9]+)*"
_USUAL_MAPPING = rf"(?:{_TERM}(?:, {_TERM})*)?"
_USUAL_ELEMENT = r"(?:tile<[1-9][0-9]{0,3}x[1-9][0-9]{0,3}, [a-z0-9_]+>|[a-z0-9_]*)"
_USUAL_LAYOUT = (
    rf"mapping_from: \({_USUAL_MAPPING}\), mapping_to: \({_USUAL_MAPPING}\), "
    rf"memory_config: \({_SIZE}?, {_SIZE}?, '{_USUAL_ELEMENT}', '(?:dram|l1|system_memory|)'\)"
)
_USUAL_ATTRIBUTE = r"^(?:[A-Za-z_][\w.]*: (?:[^<\n`]|<+[^<bB/\n`]|<+[bB][^rR<\n`])*|)$"

_ATTRIBUTE = re.compile(r"([A-Za-z_][A-Za-z0-9_.]*)\s*:\s*(.*)")
_LOCATION = re.compile(r"loc\(.*\)$")
_DEVICE = re.compile(r"!\w+\.device(?:<[^<>]*>)?")
_LAYOUT_KEYS = ("mapping_from", "mapping_to", "memory_config")
_LAYOUT_KEY = re.compile(rf"(?:^|,)({'|'.join(_LAYOUT_KEYS)}):")
_MEMORY = re.compile(r"[(\[]([^,]*),([^,]*),(?:tile<([1-9]\d{0,3}x[1-9]\d{0,3}),([\w/]+)>|([\w/]*)),([\w/]*)[)\]]")
_MAPPING_TOKEN = re.compile(r"floordiv|ceildiv|mod|[a-z]?[0-9]+|[-+*(),]")


class Spelling(NamedTuple):
    """How one kind of item is written."""

    # A regex for an item that Arrow can take apart as it is.
    usual: str
    # Brings a cell that has any other item to the usual spelling, or raises `UnreadableError`.
    respell: Callable[[str], str]
    # A regex for the items to keep. A device is in the usual spelling, but is no tensor.
    wanted: str = "."


class Items(NamedTuple):
    # Each distinct item.
    texts: pa.Array
    # Each distinct cell, as indices into `texts`.
    cells: pa.ListArray
    # For each column, every row's index into `cells`.
    cell_of_row: list[pa.Array]


def items_in(rows: Rows, roles: Sequence[str], spelling: Spelling) -> Items:
    """The items of these columns. A row with a cell that cannot be respelled is rejected."""
    distinct_cells: list[pa.Array] = []
    cell_of_row = []
    for column in map(rows.column, roles):
        cell_of_row.append(pc.add(column.indices, sum(map(len, distinct_cells))))
        distinct_cells.append(column.dictionary)
    cell_texts = pa.concat_arrays(distinct_cells)
    texts, cells = _split(cell_texts)
    is_unusual = pc.invert(pc.match_substring_regex(texts, spelling.usual))
    if is_unusual.true_count:
        has_unusual = pc.list_value_length(keep_items(cells, is_unusual.take(cells.values))).cast(pa.bool_())
        respelled, faults = _respelled(cell_texts, has_unusual, spelling)
        texts, cells = _split(respelled)
        for role in roles:
            rows.reject_cells(role, faults)
    return Items(*_only(pc.match_substring_regex(texts, f"(?s)^{spelling.wanted}"), texts, cells), cell_of_row)


def _split(cell_texts: pa.Array) -> tuple[pa.Array, pa.ListArray]:
    lists = pc.split_pattern(cell_texts, ITEM_SEPARATOR)
    encoded = lists.values.dictionary_encode()
    return encoded.dictionary, with_items(lists, encoded.indices)


def _respelled(cell_texts: pa.Array, which: pa.Array, spelling: Spelling) -> tuple[pa.Array, dict[str, str]]:
    """The cells, with those that cannot be read left empty, and the reason for each of those."""
    faults = {}

    @cache
    def respell(cell: str) -> str:
        try:
            return spelling.respell(cell)
        except UnreadableError as error:
            faults[cell] = str(error)
            return ""

    return rewrite(cell_texts, which, respell), faults


def _only(wanted: pa.Array, texts: pa.Array, cells: pa.ListArray) -> tuple[pa.Array, pa.ListArray]:
    """The wanted items, and the cells with their indices renumbered to match."""
    if not wanted.false_count:
        return texts, cells
    new_index = pc.subtract(pc.cumulative_sum(wanted.cast(pa.int32())), ONE)
    renumbered = with_items(cells, new_index.take(cells.values))
    return texts.filter(wanted), keep_items(renumbered, wanted.take(cells.values))


def dtype_name(published: str) -> str:
    return "u32" if published in SPELLINGS_OF_U32 else published


def _respell_shapes(cell: str) -> str:
    if cell.lower() in NOTHING or cell == "[]":
        return ""
    found = []
    for item in items(cell):
        packed = _LOCATION.sub("", "".join(item.lower().split()))
        if _DEVICE.fullmatch(packed):
            continue
        if not re.fullmatch(_USUAL_SHAPE, packed):
            raise UnreadableError(item, "a shape such as `tensor<[1,32,bf16]>`")
        found.append(packed)
    return ITEM_SEPARATOR.join(found)


def _respell_attributes(cell: str) -> str:
    if cell.lower() in NOTHING or cell == "{}":
        return ""
    found = []
    for item in items(cell):
        if not (attribute := _ATTRIBUTE.fullmatch(item)):
            raise UnreadableError(item, "an attribute such as `dim: 3 : si32`")
        found.append(f"{attribute[1]}: {attribute[2].removeprefix('`')}")
    return ITEM_SEPARATOR.join(found)


def _respell_layouts(cell: str) -> str:
    """A field that the page does not give (`N/A`, `None`) is left empty."""
    if cell.lower() in NOTHING or cell == "[]":
        return ""
    return ITEM_SEPARATOR.join(map(_respell_layout, items(cell)))


def _respell_layout(item: str) -> str:
    packed = re.sub(r"""[\s'"\u201c\u201d]""", "", item.lower())
    # A JSON tool may have put the keys in any order.
    before, *pairs = _LAYOUT_KEY.split(packed)
    if packed not in NOTHING and (before or sorted(pairs[::2]) != sorted(_LAYOUT_KEYS)):
        raise UnreadableError(item, "a layout")
    source, target, placed = (dict(zip(pairs[::2], pairs[1::2], strict=True)).get(key, "") for key in _LAYOUT_KEYS)
    if not (memory := _MEMORY.fullmatch("(,,,)" if placed in NOTHING else placed)):
        raise UnreadableError(item, "a layout")
    rows, columns, tile, tiled, bare, space = ("" if part in NOTHING else part for part in memory.groups(""))
    if not re.fullmatch(f"{_SIZE}?,{_SIZE}?,[a-z0-9_]*,[a-z0-9_]*", f"{rows},{columns},{tiled or bare},{space}"):
        raise UnreadableError(item, "a layout")
    return (
        f"mapping_from: ({_mapping(source, item)}), mapping_to: ({_mapping(target, item)}), "
        f"memory_config: ({rows}, {columns}, '{f'tile<{tile}, {tiled}>' if tile else bare}', "
        f"'{'system_memory' if space == 'system' else space}')"
    )


def _mapping(packed: str, item: str) -> str:
    if packed in NOTHING:
        return ""
    inner = packed[1:-1].removesuffix(",")
    tokens = _MAPPING_TOKEN.findall(inner)
    if packed[0] + packed[-1] not in ("()", "[]") or "".join(tokens) != inner:
        raise UnreadableError(item, "a layout with an affine mapping")
    return " ".join(tokens).replace(" ,", ",").replace("( ", "(").replace(" )", ")")


SHAPE_ITEMS = Spelling(f"^(?:{_USUAL_SHAPE}|{_USUAL_DEVICE}|)$", _respell_shapes, wanted="tensor<")
LAYOUT_ITEMS = Spelling(f"^(?:{_USUAL_LAYOUT}|)$", _respell_layouts)
ATTRIBUTE_ITEMS = Spelling(_USUAL_ATTRIBUTE, _respell_attributes)
