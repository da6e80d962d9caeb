"""Finds the trace tables among rows of any form. It gives batches of cells, and the rows that it could not split.

Nearly every row is an ordinary one and stays in Arrow. Python looks at the others, and at a table that has
rows of the wrong width.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.page import stem_of
from pipeline.core.vectors import integers, positions, sequence, strings
from pipeline.tables.text import too_long

ITEM_SEPARATOR = " <br> "
CUT_OFF = "the page is cut off here"
ROWS_PER_BATCH = 8192
_CHARS_PER_BATCH = 4 * limits.MIB
_NOT_IN_KEY = re.compile(r"</?\w+ ?/?>|&nbsp;|[\W_]")

trim = pc.utf8_trim_whitespace
Realign = Callable[[list[str]], list[str] | None]


@dataclass(frozen=True)
class Header:
    # Why rows under it cannot be read, if they cannot.
    fault: str | None
    # Puts the cells of a scraped row back in their columns.
    realign: Realign | None


class Headers(NamedTuple):
    """What a reader must be told about trace tables. The dialects know it."""

    # The name of an op that has a page of its own.
    op_name: re.Pattern[str]
    # Text that only a trace holds. It is never passed over as prose.
    row_text: re.Pattern[str]
    # None unless these cells are meant as the header of a trace table.
    of: Callable[[Sequence[str]], Header | None]


class Cells(NamedTuple):
    """Rows under one header. Real cells repeat a lot, so `clean` is left for the distinct ones.

    A header alone has no columns. It shows that the page is a trace page even if no row follows.
    """

    names: tuple[str, ...]
    title: str | None
    columns: Sequence[pa.Array] = ()
    lines: pa.Array = None
    text_of: Callable[[int], str] = str
    clean: Callable[[pa.Array], pa.Array] = trim


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]
    # Of a row that names its own columns, as one in JSON does.
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reject:
    line: int
    text: str
    reason: str
    cut_off: bool = False


Found = Cells | Reject


def cut_off(line: int, text: str) -> Reject:
    return Reject(line, text, CUT_OFF, cut_off=True)


def cells_of(names: Sequence[str], rows: Sequence[Row], title: str | None = None) -> Cells:
    columns = list(map(strings, zip(*(row.cells for row in rows), strict=True)))
    return Cells(tuple(names), title, columns, integers([row.line for row in rows]), lambda i: rows[i].text)


def in_batches(rows: Iterable[Row | Reject], kind: Callable[[Row], object]) -> Iterator[list[Row] | Reject]:
    """A batch has neighbours of one kind."""
    batch: list[Row] = []
    chars = 0
    for row in rows:
        if isinstance(row, Reject):
            yield row
            continue
        if batch and (kind(row) != kind(batch[0]) or len(batch) == ROWS_PER_BATCH or chars > _CHARS_PER_BATCH):
            yield batch
            batch, chars = [], 0
        batch.append(row)
        chars += len(row.text)
    if batch:
        yield batch


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """A column's name without case, spacing or emphasis: `**Input Shapes**` is `inputshapes`."""
    return _NOT_IN_KEY.sub("", name).lower()


class Grid(NamedTuple):
    """Row `i` is `texts[i]`, and its cells are `values[first[i] : first[i] + widths[i]]`."""

    texts: pa.Array
    lines: pa.Array
    values: pa.Array
    first: pa.Array
    widths: pa.Array
    clean: Callable[[pa.Array], pa.Array] = trim
    # Tells a row of the wrong width, which is rejected, from prose around the table.
    is_row: Callable[[str], bool] = lambda _: True

    def rows(self, places: pa.Array) -> list[Row]:
        widths = self.widths.take(places)
        lists = pa.ListViewArray.from_arrays(self.first.take(places), widths, self.values)
        flat = iter(self.clean(lists.flatten()).to_pylist())
        cells = [list(islice(flat, width)) for width in widths.to_pylist()]
        return list(map(Row, self.lines.take(places).to_pylist(), self.texts.take(places).to_pylist(), cells))


_RULE = re.compile(r"\s*:?-+:?\s*")
TITLE = re.compile(r"(?:#+\s*)?[*`]*([A-Za-z_]\w*(?:\.\w+)+)(?:::\S*?)?[*`]*(?:\s*#+)?")


class Tables:
    """Follows the titles and headers of one page from grid to grid."""

    def __init__(self, headers: Headers, may_be_scraped: Callable[[bool], bool] = lambda _: False) -> None:
        """`may_be_scraped` is told whether the page has a markdown heading, which a scraped one seldom has."""
        self._headers, self._may_be_scraped = headers, may_be_scraped
        # A row with a shape, or with an op in one cell and a number in a later one, is no title, header or rule.
        self._ordinary_row = rf"{headers.row_text.pattern}|{headers.op_name.pattern} *(?:\||</td>).*[0-9]"
        # Whether the page has had a trace table so far.
        self.has_begun = False
        # Whether the last row so far is a trace table's header, and whether that table has had a row.
        self.ends_in_header = self._has_rows = False
        # The header of the trace table that the page is in, if it is in one.
        self.names: list[str] | None = None
        self._header = Header(None, None)
        self._title: str | None = None
        self._title_is_used = False
        self._has_markdown_heading = False
        # The width of a trace table that another table has interrupted.
        self._interrupted_width: int | None = None

    def starts_row(self, text: str, line_above: str) -> bool:
        """Whether the end of a page is the start of a trace or a title, and not a note under the table."""
        is_first_cell = text.isdigit() or self._headers.op_name.fullmatch(text.rstrip("."))
        repeats_above = text and line_above.startswith(text)
        is_first_row = not self._has_rows and re.fullmatch(r"[\w.]+", text)
        return bool(self.names and (is_first_cell or repeats_above or is_first_row))

    def heading(self, text: str) -> None:
        text = text.replace("\\", "").strip()
        if op := re.search(rf"(?<![\w.])({self._headers.op_name.pattern})", text) or TITLE.fullmatch(text):
            self._title, self._title_is_used = stem_of(op[1]), False
        elif self._title_is_used:
            self._title = None

    def read(self, grid: Grid) -> Iterator[Found]:
        if grid.texts.get_total_buffer_size() > limits.LINE_CHARS:
            for place in positions(pc.greater(pc.utf8_length(grid.texts), limits.LINE_CHARS)):
                raise too_long(grid.lines[place].as_py())
        places = pc.indices_nonzero(pc.invert(pc.match_substring_regex(grid.texts, self._ordinary_row)))
        unusual = {place: row.cells for place, row in zip(places.to_pylist(), grid.rows(places), strict=True)}
        start, count = 0, len(grid.texts)
        fillers: list[int] = []
        for place, cells in unusual.items():
            kind = self._kind_of(cells, unusual.get(place + 1, []))
            if kind == "body" or (kind == "title" and self.names and grid.is_row(grid.texts[place].as_py())):
                continue
            if kind == "filler":
                fillers.append(place)
                continue
            yield from self._body(grid, start, place, fillers)
            start, fillers = place + 1, []
            if kind == "title":
                self._has_markdown_heading |= "".join(cells).startswith("#")
                self.heading("".join(cells))
            else:
                yield from self._set_header(cells)
        yield from self._body(grid, start, count, fillers)
        if count:
            self.ends_in_header = unusual.get(count - 1, []) == self.names

    def read_last_line(self, grid: Grid, is_row: bool) -> Iterator[Found]:
        """A line that no newline ends is cut, unless it is a whole trace or has nothing to do with the table."""
        found = list(self.read(grid))
        yield from (item for item in found if not isinstance(item, Reject))
        is_whole = any(isinstance(item, Cells) and item.columns for item in found)
        if (found or is_row or self.ends_in_header) and not is_whole:
            yield cut_off(grid.lines[0].as_py(), grid.texts[0].as_py())

    def _kind_of(self, cells: list[str], below: list[str]) -> Literal["body", "filler", "title", "header"]:
        filled = [cell for cell in cells if cell]
        if not filled or cells == self.names:
            return "filler"
        if _is_rule(cells):
            # Without outer pipes an unnamed first column leaves no trace in the header.
            if self.names and len(cells) == len(self.names) + 1 and self.names[0]:
                self.names, self._header = ["", *self.names], Header(self._header.fault, None)
            return "filler"
        if len(filled) == 1:
            stands_alone = len(cells) == 1 or not self.names
            # Without a `#`, a host's or a file's name would pass for an op.
            is_op = (dotted := TITLE.fullmatch(filled[0])) and self._headers.op_name.fullmatch(dotted[1].lower())
            if stands_alone and (filled[0].startswith("#") or is_op):
                return "title"
        is_other_width = len(cells) not in (1, len(self.names or ()))
        return "header" if self._headers.of(cells) or (is_other_width and _is_rule(below)) else "body"

    def _set_header(self, names: list[str]) -> Iterator[Cells]:
        """Of a trace table, or of any other."""
        self._has_rows = False
        if not (header := self._headers.of(names)):
            self.names, self._interrupted_width = None, len(self.names or ()) or self._interrupted_width
            return
        if len(names) > limits.COLUMNS:
            raise PageError(f"a table has more than the limit of {limits.COLUMNS} columns")
        self.names, self._header, self._interrupted_width = names, header, None
        if not header.fault:
            self.has_begun = self._title_is_used = True
            yield Cells(tuple(names), self._title)

    def _body(self, grid: Grid, start: int, stop: int, fillers: list[int]) -> Iterator[Found]:
        if stop - start == len(fillers):
            return
        places = sequence(start, stop - start)
        places = places.filter(pc.invert(pc.is_in(places, integers(fillers))))
        if self.names is None:
            for line, text, cells, _ in grid.rows(places):
                if len(cells) == self._interrupted_width or (len(cells) > 2 and self._headers.row_text.search(text)):
                    yield Reject(line, text, "the row has no header of a trace table above it")
            return
        self._has_rows, names, fault = True, self.names, self._header.fault
        realign = self._header.realign if self._may_be_scraped(self._has_markdown_heading) else None
        if fault or realign or grid.widths.take(places).unique().to_pylist() != [len(names)]:
            yield from self._one_by_one(grid, places, names, realign)
            return
        # The cells outlive the grid, and must not keep all of it.
        first, texts, lines = grid.first.take(places), grid.texts, grid.lines.take(places)
        columns = [grid.values.take(pc.add(first, column)) for column in sequence(0, len(names))]
        yield Cells(tuple(names), self._title, columns, lines, lambda i: texts[places[i].as_py()].as_py(), grid.clean)

    def _one_by_one(self, grid: Grid, places: pa.Array, names: list[str], realign: Realign | None) -> Iterator[Found]:
        fitted, width, fault = [], len(names), self._header.fault
        for line, text, cells, _ in grid.rows(places):
            # A spreadsheet may have padded the row.
            aligned = realign(cells) if realign else None if any(cells[width:]) else cells[:width]
            if aligned and len(aligned) == width and not fault:
                fitted.append(Row(line, text, aligned))
            elif len(cells) == width:
                yield Reject(line, text, fault or "the row's cells are not in their columns")
            elif grid.is_row(text) or self._headers.row_text.search(text):
                yield Reject(line, text, fault or f"the row has {len(cells)} cells, and its header has {width}")
        if fitted:
            yield cells_of(names, fitted, self._title)


def _is_rule(cells: list[str]) -> bool:
    return bool(cells) and all(_RULE.fullmatch(cell) for cell in cells)
