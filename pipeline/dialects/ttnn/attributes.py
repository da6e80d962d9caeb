"""TTNN attributes: typed, and reduced to those that say what is computed."""

import re
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import (
    NO_TEXT,
    ZERO,
    concat,
    integers,
    keep_items,
    literal,
    pieces,
    positions,
    strings,
    with_items,
)
from pipeline.dialects.rows import ATTRIBUTES, Rows
from pipeline.dialects.ttnn.spelling import ATTRIBUTE_ITEMS, dtype_name, items_in
from pipeline.dialects.values import Value, read_value
from pipeline.tables.cells import ITEM_SEPARATOR

PAIRS = {"kernel": "kernel_size", "stride": "stride", "padding": "padding", "dilation": "dilation"}
HALVES = ("height", "width")
_HALF = re.compile(rf"[\s>`]({'|'.join(PAIRS)})_(height|width)\s*:\s*([^\s<]*)")
# They say where the result is kept, or repeat what the signature has elsewhere.
_NOT_COMPUTED = ("operandSegmentSizes", "dtype", "memory_config", *(f"{p}_{half}" for p in PAIRS for half in HALVES))
_DEFAULTS = ("transpose_a=False", "transpose_b=False", "mesh_offset=0x0")
_OUTPUT_SHAPE = "#ttnn.shape"
# A scraper drops these two words, so only a placement other than this one tells variants apart.
_USUAL_PLACEMENT = strings(["dram", "interleaved"])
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
    rows.rewrite("attributes", r"(kernel|stride|padding|dilation)_(height|width)", _with_pairs_merged)
    items, cells, (cell_of_row,) = items_in(rows, ["attributes"], ATTRIBUTE_ITEMS)
    names, texts = pieces(items, ": ", 2)
    values, spellings = _read_values(texts)
    spelled = concat(names, "=", spellings)
    repeats_output = pc.and_(pc.equal(names, literal("shape")), pc.starts_with(texts, _OUTPUT_SHAPE))
    is_default = pc.is_in(spelled, strings(_DEFAULTS))
    left_out = pc.or_(pc.or_(pc.is_in(names, strings(_NOT_COMPUTED)), is_default), repeats_output)
    in_order = _sorted_by_name(rows, names, cells, cell_of_row)

    def joined(parts: pa.Array, wanted: pa.Array, separator: str = "") -> pa.Array:
        """For each row, the parts of its wanted items."""
        own = keep_items(in_order, wanted.take(in_order.values))
        return pc.binary_join(with_items(own, parts.take(own.values)), literal(separator)).take(cell_of_row)

    words = values.field("words")
    unusual_words = keep_items(words, pc.invert(pc.is_in(words.values, _USUAL_PLACEMENT)))
    placements = pc.binary_join(with_items(unusual_words, concat(" ", unusual_words.values)), literal(""))
    segments = joined(spellings, pc.equal(names, literal("operandSegmentSizes")))
    is_memory_config = pc.equal(names, literal("memory_config"))
    of_row = cells.take(cell_of_row)
    return Attributes(
        pa.MapArray.from_arrays(of_row.offsets, names.take(of_row.values), values.take(of_row.values), ATTRIBUTES),
        joined(spelled, pc.invert(left_out), ", "),
        joined(placements, is_memory_config),
        _memory_layouts(joined(pc.binary_join(words, literal(" ")).fill_null(literal("")), is_memory_config)),
        pc.ends_with(segments, ",1]"),
    )


def _memory_layouts(words_of_row: pa.Array) -> pa.Array:
    def layout_in(words: list[str]) -> str | None:
        named = next((word for word in words if _MEMORY_LAYOUT.fullmatch(word)), None)
        # On the device there always is one. A scraper loses `<interleaved>`, and no other.
        return named or ("interleaved" if {"dram", "l1"} & set(words) else None)

    encoded = words_of_row.dictionary_encode()
    return strings([layout_in(words.split()) for words in encoded.dictionary.to_pylist()]).take(encoded.indices)


def _sorted_by_name(rows: Rows, names: pa.Array, cells: pa.ListArray, cell_of_row: pa.Array) -> pa.ListArray:
    """In the order of their `name=value` texts. A row that has a name twice is rejected."""
    encoded = names.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    rank_of = {name: rank for rank, name in enumerate(sorted(distinct, key=lambda name: f"{name}="))}
    ranks = integers([rank_of[name] for name in distinct]).take(encoded.indices.take(cells.values))
    keys = pc.add(pc.multiply(pc.list_parent_indices(cells), len(distinct)), ranks)
    if pc.less_equal(pc.pairwise_diff(keys), ZERO).true_count:
        order = pc.sort_indices(keys)
        cells, keys = with_items(cells, cells.values.take(order)), keys.take(order)
        repeats = keep_items(cells, pc.equal(pc.pairwise_diff(keys), ZERO).fill_null(False)).take(cell_of_row)
        for row in positions(pc.list_value_length(repeats).cast(pa.bool_())):
            rows.faults.setdefault(row, f"the attribute `{names[repeats[row][0].as_py()]}` stands twice")
    return cells


def _with_pairs_merged(cell: str) -> str:
    """Older pages write `kernel_height` and `kernel_width` where newer ones write `kernel_size`. Both are kept."""
    return cell + _merged(tuple(chain.from_iterable(map(_halves_in, cell.split(ITEM_SEPARATOR)))))


@lru_cache(maxsize=1024)
def _halves_in(item: str) -> list[tuple[str, str, str]]:
    return _HALF.findall(f" {item}")


@lru_cache(maxsize=1024)
def _merged(found: tuple[tuple[str, str, str], ...]) -> str:
    halves = {(pair, half): value for pair, half, value in found}
    return "".join(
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
    return (
        pa.StructArray.from_arrays(list(fields.values()), fields=list(ATTRIBUTES.item_type)),
        pc.if_else(
            memory.is_valid(), texts, pc.coalesce(spelled, strings([text for _, text in read]).take(rest.indices))
        ),
    )


def read_attribute(text: str) -> tuple[Value, str]:
    """One value, and its spelling in a signature."""
    if "memory_config<" in text:
        # Its three spellings differ in the order of the space, the layout and the grid.
        found = set(re.findall(r"(?<![\w.])[a-z]\w*", text.partition("<")[2]))
        words = sorted(found, key=lambda word: (word not in _SPACES, word))
        return Value(text, word=words[0] if found & set(_SPACES) else None, words=words or None), text
    value, spelling = read_value(text)
    return value._replace(word=dtype_name(value.word)) if "DataType" in text and value.word else value, spelling
