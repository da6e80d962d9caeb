"""A query's rows as a table, CSV, JSON or markdown."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import IO, Any

from pipeline.core.text import for_markdown, for_spreadsheet, for_terminal, shortened

Rows = Iterable[Sequence[Any]]

_NARROWEST_COLUMN = 16


def write_csv(names: Sequence[str], rows: Rows, out: IO[str]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(for_spreadsheet, names))
    for row in rows:
        writer.writerow([for_spreadsheet(value) if isinstance(value, str) else _text(value) for value in row])


def write_json(names: Sequence[str], rows: Rows, out: IO[str]) -> None:
    keys: list[str] = []
    for name in names:
        keys.append(name if name not in keys else f"{name}_{len(keys) + 1}")
    out.write("[")
    for number, row in enumerate(rows):
        out.write(("," if number else "") + "\n" + json.dumps(dict(zip(keys, map(_plain, row), strict=True))))
    out.write("\n]\n")


def markdown_lines(names: Sequence[str], rows: Rows) -> Iterator[str]:
    yield f"| {' | '.join(map(for_markdown, names))} |"
    yield "|---" * len(names) + "|"
    for row in rows:
        yield f"| {' | '.join(for_markdown(_text(value)) for value in row)} |"


def table_lines(
    names: Sequence[str], rows: Sequence[Sequence[Any]], width: int | None = None, rule: bool = True
) -> list[str]:
    """One line a row, so that grep and awk work on it. With a width, the widest columns are cut to fit."""
    # Importing it takes longer than a small query.
    import tabulate

    texts = [[for_terminal("NULL" if value is None else _text(value)) for value in row] for row in (names, *rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    while width and sum(widths) + 2 * len(widths) - 2 > width and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] = min(max(widths) - 1, width)
    cells = [list(map(shortened, row, widths)) for row in texts]
    cells[1:1] = [["─" * size for size in widths]] * rule
    is_number = [any(type(row[place]) in (int, float, Decimal) for row in rows) for place in range(len(names))]
    sides = ["right" if right else "left" for right in is_number]
    lines = tabulate.tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True)
    # A line loses its padding, but a value keeps the spaces that it ends with.
    return [line + row[-1][len(row[-1].rstrip()) :] for line, row in zip(lines.split("\n"), cells, strict=True)]


def _text(value: Any) -> str:
    if isinstance(value, list | dict | tuple | bool):
        return for_terminal(json.dumps(_plain(value), ensure_ascii=False))
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers.
        return json.dumps(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, datetime | date | time) else str(value)
