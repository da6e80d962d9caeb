"""Takes cells that are lists apart, so that each distinct item is read once.

Items in the usual spelling are taken apart by Arrow alone. Only the rest come through Python, to be respelled.
"""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import keep_items, with_items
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
_USUAL_ATTRIBUTE = r"[A-Za-z_][\w.]*: (?:[^<\n`]|<+[^<bB/\n`]|<+[bB][^rR<\n`])*"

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
    # Brings any other item to the usual spelling, or raises `UnreadableError`.
    respell: Callable[[str], str]
    # A regex for the items to keep. A device is in the usual spelling, but is no tensor.
    wanted: str = "."
    # A cell with no item.
    empty: str = "[]"

    def respell_cell(self, cell: str) -> str:
        is_empty = cell.lower() in NOTHING or cell == self.empty
        return "" if is_empty else ITEM_SEPARATOR.join(map(self.respell, items(cell)))


def items_in(rows: Rows, roles: Sequence[str], spelling: Spelling) -> tuple[pa.Array, list[pa.ListArray]]:
    """The distinct items of these columns, and each column's distinct cells as indices into those.

    A row with a cell that cannot be respelled is rejected.
    """
    texts, cells = _split(rows, roles)
    item = f"(?:{spelling.usual})?"
    if pc.match_substring_regex(texts, f"^{item}$").false_count:
        for role in roles:
            is_usual = pc.match_substring_regex(rows.column(role).dictionary, f"^{item}(?:{ITEM_SEPARATOR}{item})*$")
            rows.rewrite(role, pc.invert(is_usual), spelling.respell_cell)
        texts, cells = _split(rows, roles)
    cells = keep_items(cells, pc.match_substring_regex(texts, f"^{spelling.wanted}").take(cells.values))
    kept = cells.values.dictionary_encode()
    ends = accumulate((len(rows.column(role).dictionary) for role in roles), initial=0)
    return texts.take(kept.dictionary), [with_items(cells, kept.indices)[start:end] for start, end in pairwise(ends)]


def _split(rows: Rows, roles: Sequence[str]) -> tuple[pa.Array, pa.ListArray]:
    lists = pc.split_pattern(pa.concat_arrays([rows.column(role).dictionary for role in roles]), ITEM_SEPARATOR)
    encoded = lists.values.dictionary_encode()
    return encoded.dictionary, with_items(lists, encoded.indices)


def dtype_name(published: str) -> str:
    return "u32" if published in SPELLINGS_OF_U32 else published


def _respell_shape(item: str) -> str:
    packed = _LOCATION.sub("", "".join(item.lower().split()))
    if _DEVICE.fullmatch(packed):
        return ""
    if not re.fullmatch(_USUAL_SHAPE, packed):
        raise UnreadableError(item, "a shape such as `tensor<[1,32,bf16]>`")
    return packed


def _respell_attribute(item: str) -> str:
    if not (attribute := _ATTRIBUTE.fullmatch(item)):
        raise UnreadableError(item, "an attribute such as `dim: 3 : si32`")
    return f"{attribute[1]}: {attribute[2].removeprefix('`')}"


def _respell_layout(item: str) -> str:
    """A field that the page does not give (`N/A`, `None`) is left empty."""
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


SHAPE_ITEMS = Spelling(f"{_USUAL_SHAPE}|{_USUAL_DEVICE}", _respell_shape, wanted="tensor<")
LAYOUT_ITEMS = Spelling(_USUAL_LAYOUT, _respell_layout)
ATTRIBUTE_ITEMS = Spelling(_USUAL_ATTRIBUTE, _respell_attribute, empty="{}")
