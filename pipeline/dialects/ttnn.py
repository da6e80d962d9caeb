"""TTNN pages of tt-torch, in every era. A night has 58,000 rows, so they are read a column at a time.

Most cells are lists, and each distinct item is read once. Items in the usual spelling are taken apart by Arrow alone.
Only the rest come through Python, to be respelled.

Until 2025-02-14 most ops were passed their output as last input. That destination is no part of the config. Equal
shapes alone do not prove one: both real inputs of an `add` may have the output's shape.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import vectors
from pipeline.core.vectors import NO_TEXT, ONE, ZERO, concat, keep_items, literal, pieces, strings, with_items
from pipeline.dialects.base import Dialect, TableReader
from pipeline.dialects.records import UnreadableError, Value
from pipeline.dialects.rows import ATTRIBUTES, TENSORS, Calls, Rows, identities
from pipeline.dialects.syntax import BRACKETED_SHAPE, NOTHING, bare, items, read_value
from pipeline.tables.cells import ITEM_SEPARATOR, Realign

_SPELLINGS_OF_U32 = ("i32", "ui32")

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


def _items_in(rows: Rows, roles: Sequence[str], spelling: Spelling) -> tuple[pa.Array, list[pa.ListArray]]:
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
    return "u32" if published in _SPELLINGS_OF_U32 else published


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


_SHAPE_ITEMS = Spelling(f"{_USUAL_SHAPE}|{_USUAL_DEVICE}", _respell_shape, wanted="tensor<")
_LAYOUT_ITEMS = Spelling(_USUAL_LAYOUT, _respell_layout)
_ATTRIBUTE_ITEMS = Spelling(_USUAL_ATTRIBUTE, _respell_attribute, empty="{}")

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
_LONG_SIZE = "(?:0|[1-9][0-9]{0,17})"
_SHAPE = rf"^#ttnn\.shape<{_LONG_SIZE}(?:x{_LONG_SIZE})*>$"
_GRID = rf"<(?P<grid>{_LONG_SIZE}(?:x{_LONG_SIZE})+)>"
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
    items, (cells,) = _items_in(rows, ["attributes"], _ATTRIBUTE_ITEMS)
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
    for row in vectors.positions(pc.list_value_length(repeats).cast(pa.bool_())):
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


def _operands(rows: Rows) -> Iterator[Operands]:
    """The inputs and the outputs. They share most of their items, so they are read together."""
    shape_items, shape_cells = _items_in(rows, [f"{side}_shapes" for side in _SIDES], _SHAPE_ITEMS)
    layout_items, layout_cells = _items_in(rows, [f"{side}_layouts" for side in _SIDES], _LAYOUT_ITEMS)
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
    return {name: vectors.or_null(text).cast(_TENSOR.field(name).type) for name, text in texts.items()}


def _dtypes(names: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(names, strings(_SPELLINGS_OF_U32)), literal("u32"), names)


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


def _destinations(rows: Rows, op: pa.Array, inputs: Operands, outputs: Operands, attributes: Attributes) -> pa.Array:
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
    op, (inputs, outputs) = rows.typed("name", bare, pa.string()), _operands(rows)
    found = _told_by_row(op, inputs, outputs, read_attributes(rows))
    told = zip(op.to_pylist(), found.to_pylist(), inputs.counts.to_pylist(), strict=True)
    return {(name, has_one) for row, (name, has_one, count) in enumerate(told) if count and row not in rows.faults}


def _told_by_row(op: pa.Array, inputs: Operands, outputs: Operands, attributes: Attributes) -> pa.Array:
    """`is_destination` for a column at a time. Only ops that take no fixed number of tensors go through Python."""
    ops = op.dictionary_encode()
    one_more = [_TENSORS_TAKEN.get(name, -2) + 1 for name in ops.dictionary.to_pylist()]
    has_one_more = pc.equal(inputs.counts, vectors.integers(one_more).take(ops.indices))
    expected = pc.or_(attributes.segments_end_in_one, has_one_more)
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
    inputs, outputs = _operands(rows)
    shapeless = pc.equal(pc.add(inputs.counts, outputs.counts), ZERO)
    if shapeless.true_count:
        named = pc.match_substring_regex(op, r"^\w+(\.\w+)+$")
        rows.reject(pc.and_not(shapeless, named), "the row has neither shapes nor the name of an op")
    given, given_shapes, given_layouts = inputs.assemble(_destinations(rows, op, inputs, outputs, attributes))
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
