"""A tensor of a profile, which takes seven columns: four dimensions, its layout, its data type and its memory."""

import math
import re
from functools import lru_cache
from typing import Any

from pipeline.dialects.profile.numbers import whole_number
from pipeline.dialects.records import UnreadableError
from pipeline.dialects.syntax import dtype_named

FIELDS = ("w", "z", "y", "x", "layout", "datatype", "memory")

_PADDED_AND_LOGICAL = re.compile(r"(.+)\[(.+)\]")
# The number after `DEV` is left out: it changes from run to run, and need not be the row's device.
_MEMORY = re.compile(r"(?:dev_-?[0-9]+_)?(dram|l1_small|l1|trace|system_memory)_(\w+)")
_TILE = 32


@lru_cache(maxsize=4096)
def read_tensor(cells: tuple[str, ...]) -> dict[str, Any]:
    """From the cells of `FIELDS`."""
    *dimensions, layout, dtype, memory = cells
    padded, logical = zip(*map(_dimension, dimensions), strict=True)
    if layout.lower() not in ("tile", "row_major", "invalid", ""):
        raise UnreadableError(layout, "the layout TILE or ROW_MAJOR")
    placed = _MEMORY.fullmatch(memory.lower())
    is_on_host = bool(re.search(r"(?i)host|owned|borrowed", memory))
    tensor = {
        "shape": list(logical),
        "dtype": dtype_named(dtype) or None,
        "layout": layout.lower() or None,
        "memory_space": placed[1] if placed else "system_memory" if is_on_host else memory.lower() or None,
        "memory_layout": placed[2] if placed else None,
    }
    return tensor | _in_memory(tensor, padded)


def placement(tensor: dict[str, Any]) -> str:
    """Without the padding, which older profiles do not give."""
    return "|".join(tensor[name] or "" for name in ("layout", "memory_space", "memory_layout"))


def _dimension(cell: str) -> tuple[int, int]:
    """Padded and logical. Newer profiles write `32[19]`, and older ones a single number."""
    found = _PADDED_AND_LOGICAL.fullmatch(cell)
    padded, logical = (whole_number(text, "a dimension") for text in (found.groups() if found else (cell, cell)))
    return padded, logical


def _in_memory(tensor: dict[str, Any], padded: tuple[int, ...]) -> dict[str, Any]:
    """The size of the whole tensor, since a profile does not say how a sharded one is divided."""
    *outer, height, width = padded
    if math.prod(outer) * height >= 1 << 63:
        raise UnreadableError(str(list(padded)), "the shape of a real tensor")
    if tensor["layout"] == "row_major":
        sizes = {"memory_rows": math.prod(outer) * height, "memory_columns": width}
    elif tensor["layout"] == "tile":
        rows, columns = math.prod(outer) * math.ceil(height / _TILE), math.ceil(width / _TILE)
        sizes = {"memory_rows": rows, "memory_columns": columns, "tile_height": _TILE, "tile_width": _TILE}
    else:
        return {}
    return {**sizes, "element_type": tensor["dtype"]}
