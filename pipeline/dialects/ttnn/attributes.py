"""TTNN attributes: typed, and reduced to those that say what is computed."""

import re
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from pipeline.dialects.base import ATTRIBUTES, Rows, UnreadableError
from pipeline.dialects.syntax import NOTHING, items
from pipeline.dialects.values import Value, read_value
from pipeline.vectors import strings

_ATTRIBUTE = re.compile(r"([A-Za-z_][\w.]*)\s*:\s*(.*)", re.DOTALL)
_NOT_COMPUTED = ("operandSegmentSizes", "dtype", "memory_config")
_DEFAULTS = ("transpose_a=False", "transpose_b=False", "mesh_offset=0x0")
_PAIRS = {"kernel": "kernel_size", "stride": "stride", "padding": "padding", "dilation": "dilation"}
_SPACES = ("dram", "l1", "l1_small", "system_memory", "trace")
# A scraper drops these two words, so only a placement other than this one tells variants apart.
_USUAL_PLACEMENT = ("dram", "interleaved")


class Attributes(NamedTuple):
    """One value a row."""

    typed: pa.Array
    settings: pa.Array
    placement: pa.Array
    segments_end_in_one: pa.Array


class _Cell(NamedTuple):
    entries: list[tuple[str, Value]]
    settings: str = ""
    placement: str = ""
    segments_end_in_one: bool = False


def read_attributes(rows: Rows) -> Attributes:
    cells, of_row = rows.distinct("attributes", _read_cell, _Cell([]))
    entries, settings, placements, segments = zip(*cells, strict=True)
    return Attributes(
        pa.array(entries, ATTRIBUTES).take(of_row),
        strings(settings).take(of_row),
        strings(placements).take(of_row),
        pa.array(segments, pa.bool_()).take(of_row),
    )


def _read_cell(cell: str) -> _Cell:
    if cell.lower() in NOTHING or cell == "{}":
        return _Cell([])
    values, settings = {}, {}
    for item in items(cell):
        name, value, setting = _read_item(item) if len(item) < 256 else _read_item.__wrapped__(item)
        if name in values:
            raise UnreadableError(cell, f"a list of attributes: it has `{name}` twice")
        values[name] = value
        if setting:
            settings[name] = setting
    if "_height" in cell:
        _merge_pairs(values, settings)
    memory, segments = values.get("memory_config"), values.get("operandSegmentSizes")
    return _Cell(
        list(values.items()),
        "; " + ", ".join(sorted(settings.values())) if settings else "",
        "".join([f" {word}" for word in memory.words or () if word not in _USUAL_PLACEMENT])
        if memory
        else "",
        bool(segments and segments.ints and segments.ints[-1] == 1),
    )


@lru_cache(maxsize=1 << 14)
def _read_item(item: str) -> tuple[str, Value, str]:
    """The name, the value, and `name=value` if it is part of the config."""
    attribute = _ATTRIBUTE.fullmatch(item)
    if not attribute:
        raise UnreadableError(item, "an attribute such as `dim: 3 : si32`")
    name, text = attribute.groups()
    if name == "memory_config":
        return name, _memory_config(text), ""
    value, spelling = read_value(text)
    if name == "dtype" and value.word in ("i32", "ui32"):
        value = value._replace(word="u32")
    setting = f"{name}={spelling}"
    repeats_output = name == "shape" and text.startswith("#ttnn.shape")
    return name, value, "" if name in _NOT_COMPUTED or repeats_output or setting in _DEFAULTS else setting


def _memory_config(text: str) -> Value:
    """Its three spellings differ in the order of the space, the layout and the grid."""
    inner = text.partition("<")[2]
    found = sorted(
        set(re.findall(r"(?<![\w.])[a-z]\w*", inner)), key=lambda word: (word not in _SPACES, word)
    )
    grid = re.search(r"<([0-9]{1,18}(?:x[0-9]{1,18})+)>", inner)
    return Value(
        text,
        word=found[0] if found and found[0] in _SPACES else None,
        ints=[int(size) for size in grid[1].split("x")] if grid else None,
        words=found or None,
    )


def _merge_pairs(values: dict[str, Value], settings: dict[str, str]) -> None:
    """Older pages write `kernel_height` and `kernel_width` where newer ones write `kernel_size`."""
    for prefix, name in _PAIRS.items():
        height, width = values.get(f"{prefix}_height"), values.get(f"{prefix}_width")
        if height and width and height.int is not None and width.int is not None and name not in values:
            del settings[f"{prefix}_height"], settings[f"{prefix}_width"]
            values[name] = Value(f"[{height.int}, {width.int}]", ints=[height.int, width.int])
            settings[name] = f"{name}=[{height.int},{width.int}]"
