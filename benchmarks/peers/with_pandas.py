"""pandas, with a regex per cell. Run as a script: PAGES OUT."""

import io
import re
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.peers import COLUMNS, LAYOUT, LAYOUT_FIELDS, SHAPE

_SHAPE, _LAYOUT = re.compile(SHAPE), re.compile(LAYOUT)


def from_markdown(pages: Path, out: Path) -> None:
    rows = "".join(
        line
        for page in sorted(pages.glob("*.md"))
        for line in io.StringIO(page.read_text())
        if line.startswith("| ttnn.")
    )
    frame = pd.read_csv(io.StringIO(rows), sep="|", header=None, usecols=range(1, 9), dtype=str, na_filter=False)
    _write(frame.apply(lambda column: column.str.strip()), out)


def from_html(pages: Path, out: Path) -> None:
    tables = [
        table
        for page in sorted(pages.glob("ttnn.*.html"))
        for table in pd.read_html(page, flavor="lxml", encoding="utf-8", keep_default_na=False)
    ]
    frame = pd.concat(tables, ignore_index=True).astype(str)
    frame = frame[frame["Name"].str.startswith("ttnn.")]
    for name in ("Input Layouts", "Output Layouts"):
        frame[name] = frame[name].str.replace("[\u2018\u2019]", "'", regex=True)
    _write(frame, out)


def _write(frame: Any, out: Path) -> None:
    frame.columns = COLUMNS
    for side in ("input", "output"):
        frame[f"{side}_shapes"] = frame[f"{side}_shapes"].map(_shapes)
        frame[f"{side}_layouts"] = frame[f"{side}_layouts"].map(_layouts)
    for name in ("pcc", "atol"):
        frame[name] = pd.to_numeric(frame[name], errors="coerce")
    frame.to_parquet(out, partition_cols=["op"], compression="zstd", index=False)


def _shapes(cell: str) -> list[dict[str, Any]]:
    return [
        {"shape": [int(size) for size in sizes.split(",") if size], "dtype": dtype}
        for sizes, dtype in _SHAPE.findall(cell)
    ]


def _layouts(cell: str) -> list[dict[str, Any]]:
    return [
        dict(zip(LAYOUT_FIELDS, (source, target, int(rows), int(columns), element, space), strict=True))
        for source, target, rows, columns, element, space in _LAYOUT.findall(cell)
    ]
