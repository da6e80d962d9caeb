"""Finds the trace tables among rows of cells, whichever format the rows were split from.

Nearly every row is an ordinary one and stays in Arrow. Only the others, and rows of the wrong width, are looked at
in Python.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.page import stem_of
from pipeline.core.vectors import ONE, integers, positions, sequence
from pipeline.tables.cells import Cells, Found, Headers, Realign, Reject, TableStart, cells_of, cut_off, trim
from pipeline.tables.text import too_long


@dataclass(frozen=True)
class Grid:
    """Row `i` is `texts[i]`, and its cells are `values[first[i] : first[i] + widths[i]]`."""

    texts: pa.Array
    lines: pa.Array
    values: pa.Array
    first: pa.Array
    widths: pa.Array
    clean: Callable[[pa.Array], pa.Array] = trim
    # Tells a row of the wrong width, which is rejected, from prose around the table.
    is_row: Callable[[str], bool] = lambda _: True

    def cells(self, rows: pa.Array) -> list[list[str]]:
        widths = self.widths.take(rows)
        lists = pa.ListViewArray.from_arrays(self.first.take(rows), widths, self.values)
        flat = iter(self.clean(lists.flatten()).to_pylist())
        return [list(islice(flat, width)) for width in widths.to_pylist()]

    def reject(self, row: int, reason: str) -> Reject:
        return Reject(self.lines[row].as_py(), self.texts[row].as_py(), reason)

    def rows_without(self, pattern: str) -> dict[int, list[str]]:
        """The cells of each row in which the regex finds nothing."""
        rows = pc.indices_nonzero(pc.invert(pc.match_substring_regex(self.texts, pattern)))
        return dict(zip(rows.to_pylist(), self.cells(rows), strict=True))

    def check_line_length(self) -> None:
        if self.texts.get_total_buffer_size() > limits.LINE_CHARS:
            for row in positions(pc.greater(pc.utf8_length(self.texts), limits.LINE_CHARS)):
                raise too_long(self.lines[row].as_py())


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
        self._names: list[str] | None = None
        self._fault: str | None = None
        self._title: str | None = None
        self._title_is_used = False
        self._has_markdown_heading = False
        # The width of a trace table that another table has interrupted.
        self._interrupted_width = 0

    @property
    def in_trace_table(self) -> bool:
        return self._names is not None

    def end_table(self) -> None:
        self._names = None

    def starts_row(self, text: str, line_above: str) -> bool:
        """Whether the end of a page is the start of a trace or a title, and not a note under the table."""
        is_first_cell = text.isdigit() or self._headers.op_name.fullmatch(text.rstrip("."))
        repeats_above = text and line_above.startswith(text)
        is_first_row = not self._has_rows and re.fullmatch(r"[\w.]+", text)
        return self.in_trace_table and bool(is_first_cell or repeats_above or is_first_row)

    def heading(self, text: str) -> None:
        text = text.replace("\\", "").strip()
        if known := re.search(rf"(?<![\w.]){self._headers.op_name.pattern}", text):
            self._title, self._title_is_used = stem_of(known[0]), False
        elif match := TITLE.fullmatch(text):
            self._title, self._title_is_used = stem_of(match[1]), False
        elif self._title_is_used:
            self._title = None

    def read(self, grid: Grid) -> Iterator[Found]:
        grid.check_line_length()
        spans: list[range] = []
        start = 0
        unusual = grid.rows_without(self._ordinary_row)
        for row, cells in unusual.items():
            kind = self._kind_of(cells, unusual.get(row + 1, []))
            if kind == "title" and self._names and grid.is_row(grid.texts[row].as_py()):
                kind = "body"
            if kind == "body":
                continue
            if row > start:
                spans.append(range(start, row))
            start = row + 1
            if kind == "filler":
                continue
            yield from self._body(grid, spans)
            spans = []
            if kind == "title":
                title = "".join(cells)
                self._has_markdown_heading |= title.startswith("#")
                self.heading(title)
            else:
                yield from self._set_header(cells if kind == "header" else None)
        spans.append(range(start, len(grid.texts)))
        yield from self._body(grid, spans)
        if len(grid.texts):
            self.ends_in_header = unusual.get(len(grid.texts) - 1, []) == self._names

    def read_last_line(self, grid: Grid, is_row: bool) -> Iterator[Found]:
        """A line that no newline ends is cut, unless it is a whole trace or has nothing to do with the table."""
        found = list(self.read(grid))
        yield from (item for item in found if not isinstance(item, Reject))
        if (found or is_row or self.ends_in_header) and not any(isinstance(item, Cells) for item in found):
            yield cut_off(grid.lines[0].as_py(), grid.texts[0].as_py())

    def _kind_of(
        self, cells: list[str], below: list[str]
    ) -> Literal["body", "filler", "title", "header", "other header"]:
        filled = [cell for cell in cells if cell]
        if not filled or cells == self._names:
            return "filler"
        if _is_rule(cells):
            # Without outer pipes an unnamed first column leaves no trace in the header.
            if self._names and len(cells) == len(self._names) + 1 and self._names[0]:
                self._names = ["", *self._names]
            return "filler"
        if len(filled) == 1:
            stands_alone = len(cells) == 1 or not self._names
            # Without a `#`, a host's or a file's name would pass for an op.
            is_op = (dotted := TITLE.fullmatch(filled[0])) and self._headers.op_name.fullmatch(dotted[1].lower())
            if stands_alone and (filled[0].startswith("#") or is_op):
                return "title"
        if self._headers.resembles(cells):
            return "header"
        is_other_width = len(cells) not in (1, len(self._names or ()))
        return "other header" if is_other_width and _is_rule(below) else "body"

    def _set_header(self, names: list[str] | None) -> Iterator[TableStart]:
        if names and len(names) > limits.COLUMNS:
            raise PageError(f"a table has more than the limit of {limits.COLUMNS} columns")
        self._interrupted_width = 0 if names else len(self._names or ()) or self._interrupted_width
        self._names, self._has_rows = names, False
        self._fault = self._headers.fault(names) if names else None
        if names and not self._fault:
            self.has_begun = self._title_is_used = True
            yield TableStart(tuple(names), self._title)

    def _body(self, grid: Grid, spans: list[range]) -> Iterator[Cells | Reject]:
        spans = [span for span in spans if span]
        if not spans:
            return
        numbers = sequence(0, spans[-1].stop)
        rows = pa.concat_arrays([numbers[span.start : span.stop] for span in spans])
        if self._names is None:
            stray = pc.and_(
                pc.match_substring_regex(grid.texts.take(rows), self._headers.row_text.pattern),
                pc.greater(grid.widths.take(rows), pa.scalar(2, pa.int32())),
            )
            stray = pc.or_(stray, pc.equal(grid.widths.take(rows), integers([self._interrupted_width or -1])[0]))
            for row in rows.filter(stray).to_pylist():
                yield grid.reject(row, "the row has no header of a trace table above it")
            return
        self._has_rows = True
        scraped = not self._fault and self._may_be_scraped(self._has_markdown_heading)
        if scraped and (realign := self._headers.realigner(self._names)):
            yield from self._one_by_one(grid, rows, realign)
            return
        fits = pc.equal(grid.widths.take(rows), pa.scalar(-1 if self._fault else len(self._names), pa.int32()))
        misfits = list(self._one_by_one(grid, rows.filter(pc.invert(fits)), self._unpadded)) if fits.false_count else []
        if any(isinstance(item, Cells) for item in misfits):
            # Padded rows keep their places among the others.
            yield from self._one_by_one(grid, rows, self._unpadded)
            return
        if fits.true_count:
            yield self._columns(grid, rows.filter(fits), self._names)
        yield from misfits

    def _columns(self, grid: Grid, rows: pa.Array, names: list[str]) -> Cells:
        # The cells outlive the grid, and must not keep all of it.
        columns, position, texts = [], grid.first.take(rows), grid.texts
        for _ in names:
            columns.append(grid.values.take(position))
            position = pc.add(position, ONE)
        return Cells(
            tuple(names),
            self._title,
            columns,
            grid.lines.take(rows),
            lambda i: texts[rows[i].as_py()].as_py(),
            grid.clean,
        )

    def _unpadded(self, cells: list[str]) -> list[str] | None:
        width = len(self._names or ())
        return cells[:width] if len(cells) >= width and not any(cells[width:]) and not self._fault else None

    def _one_by_one(self, grid: Grid, rows: pa.Array, fit: Realign) -> Iterator[Cells | Reject]:
        assert self._names is not None
        fitted = []
        texts, lines = grid.texts.take(rows).to_pylist(), grid.lines.take(rows).to_pylist()
        for line, text, cells in zip(lines, texts, grid.cells(rows), strict=True):
            if (aligned := fit(cells)) is not None:
                fitted.append((line, text, aligned))
            elif grid.is_row(text) or len(cells) == len(self._names) or self._headers.row_text.search(text):
                yield Reject(line, text, self._fault or _misfit(len(cells), len(self._names)))
        if fitted:
            yield cells_of(self._names, fitted, self._title)


def _misfit(width: int, expected: int) -> str:
    if width == expected:
        return "the row's cells are not in their columns"
    return f"the row has {width} cells, and its header has {expected}"


def _is_rule(cells: list[str]) -> bool:
    return bool(cells) and all(_RULE.fullmatch(cell) for cell in cells)
