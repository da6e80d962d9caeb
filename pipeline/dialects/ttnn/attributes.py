"""TTNN attributes: typed, and reduced to those that say what is computed."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.dialects.base import ATTRIBUTES, Rows, UnreadableError
from pipeline.dialects.ttnn.spelling import USUAL_ATTRIBUTE, respell_attributes
from pipeline.dialects.values import Value, read_value
from pipeline.vectors import keep_items, literal, positions, strings, with_items

_NOT_COMPUTED = ("operandSegmentSizes", "dtype", "memory_config")
_DEFAULTS = ("transpose_a=False", "transpose_b=False", "mesh_offset=0x0")
_HEIGHTS = {
    f"{prefix}_height": (f"{prefix}_width", "kernel_size" if prefix == "kernel" else prefix)
    for prefix in ("kernel", "stride", "padding", "dilation")
}
_SPACES = ("dram", "l1", "l1_small", "system_memory", "trace")
# A scraper drops these two words, so only a placement other than this one tells variants apart.
_USUAL_PLACEMENT = ("dram", "interleaved")


class Attributes(NamedTuple):
    """One value a row."""

    typed: pa.Array
    settings: pa.Array
    placement: pa.Array
    segments_end_in_one: pa.Array


class _Item(NamedTuple):
    name: str
    value: Value
    # `name=value` if it is part of the config.
    setting: str = ""
    fault: str = ""


def read_attributes(rows: Rows) -> Attributes:
    texts, cells, (cell_of_row,) = rows.items(["attributes"], USUAL_ATTRIBUTE, respell_attributes)
    cells = keep_items(cells, pc.binary_length(texts).cast(pa.bool_()).take(cells.values))
    items = _Items([_read_item(text) for text in texts.to_pylist()])
    indices = cells.to_pylist()
    settings = strings([items.settings(cell) for cell in indices])
    for row in positions(settings.is_null().take(cell_of_row)):
        rows.faults.setdefault(row, items.fault(indices[cell_of_row[row].as_py()]))
    if items.merged:
        cells = pa.array(indices, cells.type)
    names, values = strings(items.names), pa.array(items.values, ATTRIBUTES.item_type)
    of_row = cells.take(cell_of_row)

    def from_attribute(name: str, spell: Callable[[Value], str]) -> pa.Array:
        spelled = strings(
            [spell(value) if own == name else "" for own, value in zip(items.names, items.values, strict=True)]
        )
        return pc.binary_join(with_items(cells, spelled.take(cells.values)), literal("")).take(cell_of_row)

    return Attributes(
        pa.MapArray.from_arrays(of_row.offsets, names.take(of_row.values), values.take(of_row.values)),
        pc.coalesce(settings, literal("")).take(cell_of_row),
        from_attribute("memory_config", _unusual_placement),
        pc.equal(from_attribute("operandSegmentSizes", _last_segment), literal("1")),
    )


class _Items:
    """A batch's distinct items. A cell is a list of indices into them."""

    def __init__(self, items: list[_Item]) -> None:
        self.names, self.values, self._settings, self._faults = map(list, zip(*items, strict=True))
        self._halves = {index for index, name in enumerate(self.names) if name in _HEIGHTS}
        self._bad = {index for index, fault in enumerate(self._faults) if fault}
        self.merged: dict[tuple[str, int, int], int] = {}

    def settings(self, cell: list[int]) -> str | None:
        """The cell's part of the signature; None if it has a fault. Merged pairs are appended to `cell`."""
        by_name = {self.names[index]: index for index in cell}
        if len(by_name) < len(cell) or not self._bad.isdisjoint(cell):
            return None
        if not self._halves.isdisjoint(cell):
            cell += self._merge_pairs(by_name)
        return ", ".join(sorted(filter(None, map(self._settings.__getitem__, by_name.values()))))

    def fault(self, cell: list[int]) -> str:
        twice = Counter(self.names[index] for index in cell).most_common(1)[0][0]
        return next(filter(None, (self._faults[index] for index in cell)), f"the attribute `{twice}` stands twice")

    def _merge_pairs(self, by_name: dict[str, int]) -> Iterator[int]:
        """Older pages write `kernel_height` and `kernel_width` where newer ones write `kernel_size`."""
        for height_name, (width_name, name) in _HEIGHTS.items():
            if height_name in by_name and width_name in by_name and name not in by_name:
                height, width = self.values[by_name[height_name]].int, self.values[by_name[width_name]].int
                if height is None or width is None:
                    continue
                if (name, height, width) not in self.merged:
                    self.merged[name, height, width] = len(self.names)
                    self.names.append(name)
                    self.values.append(Value(f"[{height}, {width}]", ints=[height, width]))
                    self._settings.append(f"{name}=[{height},{width}]")
                del by_name[height_name], by_name[width_name]
                by_name[name] = self.merged[name, height, width]
                yield by_name[name]


def _read_item(item: str) -> _Item:
    name, colon, text = item.partition(":")
    name, text = name.strip(), text.strip()
    if not colon or not name.replace(".", "_").isidentifier():
        return _Item("", Value(item), fault=str(UnreadableError(item, "an attribute such as `dim: 3 : si32`")))
    if name == "memory_config":
        return _Item(name, _memory_config(text))
    value, spelling = read_value(text)
    if name == "dtype" and value.word in ("i32", "ui32"):
        value = value._replace(word="u32")
    setting = f"{name}={spelling}"
    repeats_output = name == "shape" and text.startswith("#ttnn.shape")
    return _Item(name, value, "" if name in _NOT_COMPUTED or repeats_output or setting in _DEFAULTS else setting)


def _unusual_placement(memory_config: Value) -> str:
    return "".join([f" {word}" for word in memory_config.words or () if word not in _USUAL_PLACEMENT])


def _last_segment(sizes: Value) -> str:
    return str(sizes.ints[-1]) if sizes.ints else ""


def _memory_config(text: str) -> Value:
    """Its three spellings differ in the order of the space, the layout and the grid."""
    inner = text.partition("<")[2]
    found = sorted(set(re.findall(r"(?<![\w.])[a-z]\w*", inner)), key=lambda word: (word not in _SPACES, word))
    grid = re.search(r"<([0-9]{1,18}(?:x[0-9]{1,18})+)>", inner)
    return Value(
        text,
        word=found[0] if found and found[0] in _SPACES else None,
        ints=[int(size) for size in grid[1].split("x")] if grid else None,
        words=found or None,
    )
