"""A table as a spreadsheet saves it: CSV with commas or semicolons, or TSV."""

import csv
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.vectors import integers, strings
from pipeline.tables.cells import CHARS_PER_BATCH, ROWS_PER_BATCH, Found, Headers, Reject, cut_off
from pipeline.tables.grid import TITLE, Grid, Tables
from pipeline.tables.text import Text

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARS))


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


def delimiter_of(lines: Sequence[str], headers: Headers) -> str | None:
    """The delimiter that makes a trace table's header of one of these lines."""
    for line in lines:
        for delimiter in "\t;,":
            if delimiter in line and headers.resembles(line.split(delimiter)):
                return delimiter
    return None


def read(text: Text, headers: Headers, delimiter: str) -> Iterator[Found]:
    tables = Tables(headers)
    batch: list[Row] = []
    chars, line_above = 0, ""
    unended: Row | None = None
    for row in csv_rows(text, delimiter):
        if isinstance(row, Reject):
            yield row
        elif not row.text.endswith("\n"):
            unended = row
        else:
            batch.append(row)
            chars, line_above = chars + len(row.text), row.text
            if len(batch) == ROWS_PER_BATCH or chars > CHARS_PER_BATCH:
                yield from tables.read(_grid(batch, headers, delimiter))
                batch, chars = [], 0
    yield from tables.read(_grid(batch, headers, delimiter))
    if unended:
        yield from tables.read_last_line(
            _grid([unended], headers, delimiter), tables.starts_row("".join(unended.cells), line_above)
        )


def csv_rows(text: Text, delimiter: str) -> Iterator[Row | Reject]:
    lines, number = text.lines(), 1
    for first in lines:
        # A profile's rows are long and have no quotes, and `split` is five times as fast as `csv`.
        if '"' not in first and first != "\n":
            yield Row(number, first, first.removesuffix("\n").split(delimiter))
            number += 1
            continue
        consumed = [first]
        source = chain([first], _noted(lines, consumed))
        try:
            cells = next(csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True))
        except csv.Error as error:
            row = "".join(consumed)
            yield (cut_off(number, row) if "end of data" in str(error) else Reject(number, row, f"bad CSV: {error}"))
        else:
            yield Row(number, "".join(consumed), cells)
        number += len(consumed)


def _noted(lines: Iterator[str], consumed: list[str]) -> Iterator[str]:
    for line in lines:
        consumed.append(line)
        yield line


def _grid(rows: Sequence[Row], headers: Headers, delimiter: str) -> Grid:
    def unpadded(cells: list[str]) -> list[str]:
        """A spreadsheet pads a line of prose to the width of the table."""
        is_prose = cells and not "".join(cells[1:]).strip() and not TITLE.fullmatch(cells[0].strip())
        return cells[:1] if is_prose and not headers.row_text.search(cells[0]) else cells

    split = [unpadded(row.cells) for row in rows]
    widths = [len(cells) for cells in split]
    return Grid(
        pc.utf8_rtrim(strings([text for _, text, _ in rows]), "\n"),
        integers([line for line, _, _ in rows]),
        strings([cell for cells in split for cell in cells]),
        integers(list(accumulate(widths, initial=0))[:-1]),
        integers(widths),
        is_row=lambda text: sum(map(bool, next(csv.reader([text], delimiter=delimiter), []))) > 1,
    )
