"""TTNN attributes: typed, and reduced to those that say what is computed."""

import re
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import NO_TEXT, ZERO, concat, keep_items, literal, pieces, positions, strings, with_items
from pipeline.dialects.rows import ATTRIBUTES, Rows
from pipeline.dialects.ttnn.spelling import ATTRIBUTE_ITEMS, dtype_name, items_in
from pipeline.dialects.values import Value, read_value
from pipeline.tables.cells import ITEM_SEPARATOR

PAIRS = {"kernel": "kernel_size", "stride": "stride", "padding": "padding", "dilation": "dilation"}
_HALVES = ("height", "width")
_HALF = re.compile(rf"(?:^|[\s>`])({'|'.join(PAIRS)})_(height|width)\s*:\s*([^\s<]*)")
_halves_in = lru_cache(maxsize=1024)(_HALF.findall)
# They say where the result is kept, or repeat what the signature has elsewhere.
_NOT_COMPUTED = ("operandSegmentSizes", "dtype", "memory_config", *(f"{p}_{half}" for p in PAIRS for half in _HALVES))
_DEFAULTS = ("transpose_a=False", "transpose_b=False", "mesh_offset=0x0")
_OUTPUT_SHAPE = "#ttnn.shape"
# A scraper drops these two words, so only a placement other than this one tells variants apart.
_USUAL_PLACEMENT = ("dram", "interleaved")
_MEMORY_LAYOUT = re.compile(r"interleaved|single_bank|[a-z]+_sharded")

_INT = "(?:0|-?[1-9][0-9]{0,17})"
_LIST = rf"^(?:\[{_INT} : i32(?:, {_INT} : i32)*\]|array<i(?:32|64): {_INT}(?:, {_INT})*>)$"
_SIZE = "(?:0|[1-9][0-9]{0,17})"
_SHAPE = rf"^#ttnn\.shape<{_SIZE}(?:x{_SIZE})*>$"
_GRID = rf"<(?P<grid>{_SIZE}(?:x{_SIZE})+)>"
_SPACES = ("dram", "l1", "l1_small", "system_memory", "trace")


class Attributes(NamedTuple):
    """One value a row."""

    typed: pa.Array
    # Their part of the signature.
    spelled: pa.Array
    placement: pa.Array
    # That of the result, if a `memory_config` gives it.
    memory_layout: pa.Array
    segments_end_in_one: pa.Array


def is_in_config(name: str, text: str, spelling: str) -> bool:
    """Whether an attribute says what is computed. `read_attributes` decides the same for a column at a time."""
    repeats_output = name == "shape" and text.startswith(_OUTPUT_SHAPE)
    return not (name in _NOT_COMPUTED or f"{name}={spelling}" in _DEFAULTS or repeats_output)


def read_attributes(rows: Rows) -> Attributes:
    has_halves = pc.match_substring_regex(rows.column("attributes").dictionary, f"({'|'.join(PAIRS)})_(height|width)")
    rows.rewrite("attributes", has_halves, _with_pairs_merged)
    items, (cells,) = items_in(rows, ["attributes"], ATTRIBUTE_ITEMS)
    cell_of_row = rows.column("attributes").indices
    names, texts = pieces(items, ": ", 2)
    values, spellings = _read_values(texts)
    spelled = concat(names, "=", spellings)
    repeats_output = pc.and_(pc.equal(names, literal("shape")), pc.starts_with(texts, _OUTPUT_SHAPE))
    is_default = pc.is_in(spelled, strings(_DEFAULTS))
    left_out = pc.or_(pc.or_(pc.is_in(names, strings(_NOT_COMPUTED)), is_default), repeats_output)
    in_order = _sorted_by_name(rows, names, cells, cell_of_row)

    def joined(parts: pa.Array, wanted: pa.Array, separator: str = "") -> pa.Array:
        """For each cell, the parts of its wanted items."""
        own = keep_items(in_order, wanted.take(in_order.values))
        return pc.binary_join(with_items(own, parts.take(own.values)), literal(separator))

    words = pc.binary_join(values.field("words"), literal(" ")).fill_null(literal(""))
    memory = joined(words, pc.equal(names, literal("memory_config"))).dictionary_encode().take(cell_of_row)
    placements, layouts = zip(*(_memory(text.split()) for text in memory.dictionary.to_pylist()), strict=True)
    of_row = cells.take(cell_of_row)
    return Attributes(
        pa.MapArray.from_arrays(of_row.offsets, names.take(of_row.values), values.take(of_row.values), ATTRIBUTES),
        joined(spelled, pc.invert(left_out), ", ").take(cell_of_row),
        strings(placements).take(memory.indices),
        strings(layouts).take(memory.indices),
        pc.ends_with(joined(spellings, pc.equal(names, literal("operandSegmentSizes"))), ",1]").take(cell_of_row),
    )


def _memory(words: list[str]) -> tuple[str, str | None]:
    """The placement and the memory layout that a memory config gives."""
    # On the device there always is a layout. A scraper loses `<interleaved>`, and no other.
    layout = next(filter(_MEMORY_LAYOUT.fullmatch, words), "interleaved" if {"dram", "l1"} & set(words) else None)
    return "".join(f" {word}" for word in words if word not in _USUAL_PLACEMENT), layout


def _sorted_by_name(rows: Rows, names: pa.Array, cells: pa.ListArray, cell_of_row: pa.Array) -> pa.ListArray:
    """In the order of their `name=value` texts. A row that has a name twice is rejected."""
    ranks = pc.rank(concat(names, "="), tiebreaker="dense").cast(pa.int64()).take(cells.values)
    keys = pc.add(pc.multiply(pc.list_parent_indices(cells), len(names)), ranks)
    order = pc.sort_indices(keys)
    cells = with_items(cells, cells.values.take(order))
    repeats = keep_items(cells, pc.equal(pc.pairwise_diff(keys.take(order)), ZERO).fill_null(False)).take(cell_of_row)
    for row in positions(pc.list_value_length(repeats).cast(pa.bool_())):
        rows.faults.setdefault(row, f"the attribute `{names[repeats[row][0].as_py()]}` stands twice")
    return cells


def _with_pairs_merged(cell: str) -> str:
    """Older pages write `kernel_height` and `kernel_width` where newer ones write `kernel_size`. Both are kept."""
    halves = {(pair, half): size for item in cell.split(ITEM_SEPARATOR) for pair, half, size in _halves_in(item)}
    return cell + "".join(
        f"{ITEM_SEPARATOR}{PAIRS[pair]}: [{halves.get((pair, 'height'), '?')}, {halves.get((pair, 'width'), '?')}]"
        for pair in dict.fromkeys(pair for pair, _ in halves)
    )


def _read_values(texts: pa.Array) -> tuple[pa.StructArray, pa.Array]:
    """What `read_attribute` gives, for a column of distinct values.

    Nine in ten are a list of sizes, or a memory config that differs from others only in its grid. Arrow
    reads the numbers of those, which leaves Python a few hundred values a night.
    """
    lists, shapes = (pc.if_else(pc.match_substring_regex(texts, one), texts, NO_TEXT) for one in (_LIST, _SHAPE))
    for noise in (" : i32", "array<i32:", "array<i64:", " "):
        lists = pc.replace_substring(lists, noise, "")
    lists, shapes = pc.ascii_trim(lists, "[]>"), pc.ascii_trim(shapes, "#ttnn.shape<>")
    memory = pc.if_else(pc.match_substring(texts, "memory_config<"), texts, NO_TEXT)
    grids = pc.struct_field(pc.extract_regex(memory, _GRID), 0)
    split = pc.split_pattern(pc.coalesce(lists, pc.replace_substring(pc.coalesce(shapes, grids), "x", ",")), ",")

    spelled = pc.coalesce(concat("[", lists, "]"), shapes)
    rest = pc.coalesce(pc.replace_substring_regex(memory, _GRID, "<>"), texts)
    rest = pc.if_else(spelled.is_valid(), literal(""), rest).dictionary_encode()
    read = [read_attribute(text.strip()) for text in rest.dictionary.to_pylist()]
    values = pa.array([value for value, _ in read], ATTRIBUTES.item_type).take(rest.indices)

    fields = dict(zip(Value._fields, values.flatten(), strict=True))
    fields["text"] = pc.utf8_trim_whitespace(texts)
    fields["ints"] = pc.coalesce(split.cast(fields["ints"].type), fields["ints"])
    spelled = pc.coalesce(memory, spelled, strings([text for _, text in read]).take(rest.indices))
    return pa.StructArray.from_arrays(list(fields.values()), fields=list(ATTRIBUTES.item_type)), spelled


def read_attribute(text: str) -> tuple[Value, str]:
    """One value, and its spelling in a signature."""
    if "memory_config<" in text:
        # Its three spellings differ in the order of the space, the layout and the grid.
        found = set(re.findall(r"(?<![\w.])[a-z]\w*", text.partition("<")[2]))
        words = sorted(found, key=lambda word: (word not in _SPACES, word))
        return Value(text, word=words[0] if found & set(_SPACES) else None, words=words or None), text
    value, spelling = read_value(text)
    return value._replace(word=dtype_name(value.word)) if "DataType" in text and value.word else value, spelling
