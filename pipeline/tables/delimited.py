"""A table as a spreadsheet saves it: CSV with commas or semicolons, or TSV."""

import csv
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.vectors import integers, strings
from pipeline.tables.cells import Found, Headers, Reject, Row, cut_off, in_batches
from pipeline.tables.grid import TITLE, Grid, Tables
from pipeline.tables.text import Text

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARS))


def read(text: Text, headers: Headers, delimiter: str) -> Iterator[Found]:
    tables, line_above = Tables(headers), ""
    for batch in in_batches(csv_rows(text, delimiter), lambda row: row.text.endswith("\n")):
        if isinstance(batch, Reject):
            yield batch
        elif batch[0].text.endswith("\n"):
            yield from tables.read(_grid(batch, headers, delimiter))
            line_above = batch[-1].text
        else:
            is_row = tables.starts_row("".join(batch[0].cells), line_above)
            yield from tables.read_last_line(_grid(batch, headers, delimiter), is_row)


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
        pc.utf8_rtrim(strings([row.text for row in rows]), "\n"),
        integers([row.line for row in rows]),
        strings([cell for cells in split for cell in cells]),
        integers(list(accumulate(widths, initial=0))[:-1]),
        integers(widths),
        is_row=lambda text: sum(map(bool, next(csv.reader([text], delimiter=delimiter), []))) > 1,
    )
