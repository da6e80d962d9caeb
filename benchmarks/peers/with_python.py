"""A graph's ops with typed shapes and layouts, in plain Python.

It expects one module whose layouts are aliases, and computes no ids, typed attributes or locations.
"""

import re
import sys
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_LAYOUT = re.compile(
    r"(#ttnn_layout\d*) = #ttnn\.ttnn_layout<\((.*?)\) -> \((.*?)\), <([\dx]+).*?"
    r"memref<(\d+)x(\d+)x(?:!\w+\.tile<(\d+)x(\d+), (\w+)>|(\w+)), #(\w+)>(?:, <(\w+)>)?"
)
_OP = re.compile(r'"(ttnn\.\w+)"\(.*?\)(?: <\{(.*)\}>)? : \((.*)\) -> (.*)')
_TENSOR = re.compile(r"tensor<((?:\d+x)*)(?:!\w+\.tile<\w+, (\w+)>|(\w+))(?:, (#[\w.]+))?>")


def from_mlir(path: Path) -> pa.Table:
    layouts: dict[str, dict[str, Any]] = {}
    rows = []

    def tensors(types: str) -> list[dict[str, Any]]:
        return [
            {"shape": [int(size) for size in sizes.split("x")[:-1]], "dtype": tiled or dtype, **layouts.get(alias, {})}
            for sizes, tiled, dtype, alias in _TENSOR.findall(types)
        ]

    with path.open() as lines:
        for number, line in enumerate(lines, 1):
            if layout := _LAYOUT.match(line):
                layouts[layout[1]] = _layout(*layout.groups()[1:])
            elif '"ttnn.deallocate"' not in line and (found := _OP.search(line)):
                op, attributes, inputs, outputs = found.groups()
                row = {"op": op, "line": number, "attributes": attributes}
                rows.append(row | {"inputs": tensors(inputs), "outputs": tensors(outputs)})
    return pa.Table.from_pylist(rows)


def _layout(*parts: str) -> dict[str, Any]:
    source, target, grid, rows, columns, height, width, tiled, bare, space, memory_layout = parts
    return {
        "mapping_from": source,
        "mapping_to": target,
        "grid": [int(size) for size in grid.split("x")],
        "memory_rows": int(rows),
        "memory_columns": int(columns),
        "tile_height": int(height) if height else None,
        "tile_width": int(width) if width else None,
        "element_type": tiled or bare,
        "memory_space": space,
        "memory_layout": memory_layout,
    }


def _to_parquet(path: Path, out: Path) -> None:
    pq.write_table(from_mlir(path), out / f"{path.stem}.parquet")


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.mkdir()
    with Pool() as pool:
        pool.starmap(_to_parquet, [(path, out) for path in source.rglob("*.mlir")], 1)
