"""What every table reader yields: batches of cells, and the rows that it could not split."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.vectors import integers, strings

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
