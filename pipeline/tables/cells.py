"""What every table reader yields: batches of cells, and the rows that it could not split."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import pyarrow as pa

from pipeline.vectors import integers, strings

ITEM_SEPARATOR = " <br> "
ROWS_PER_BATCH = 8192
# Text that only a trace holds. It is never passed over as prose.
TRACE_TEXT = re.compile(r"(?i)tensor(?:<|&lt;)\[|OpTest model for")


class Headers(Protocol):
    """What a reader must be told about trace tables. The dialects know it."""

    def resembles(self, names: Sequence[str]) -> bool:
        """Whether these cells are meant as the header of a trace table."""

    def fault(self, names: Sequence[str]) -> str | None:
        """Why rows under this header cannot be read, if they cannot."""

    def realigner(self, names: Sequence[str]) -> Callable[[list[str]], list[str] | None] | None:
        """A function that puts the cells of a scraped row back in their columns."""


@dataclass(frozen=True)
class Cells:
    """Rows under one header. Each column is dictionary-encoded, since real cells repeat a lot."""

    names: Sequence[str]
    columns: Sequence[pa.DictionaryArray]
    lines: pa.Array
    text_of: Callable[[int], str]
    title: str | None = None


@dataclass(frozen=True)
class Reject:
    line: int
    text: str
    reason: str
    cut_off: bool = False


def cut_off(line: int, text: str) -> Reject:
    return Reject(line, text, "the page is cut off here", cut_off=True)


def cells_of(
    names: Sequence[str], rows: Sequence[tuple[int, str, Sequence[str]]], title: str | None = None
) -> Cells:
    """Cells from rows of (line, text, cells)."""
    columns = [strings([row[2][i] for row in rows]).dictionary_encode() for i in range(len(names))]
    return Cells(names, columns, integers([row[0] for row in rows]), lambda i: rows[i][1], title)


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """A column's name without case, spacing or emphasis: `**Input Shapes**` is `inputshapes`."""
    return re.sub(r"</?\w+ ?/?>|&nbsp;|[\W_]", "", name).lower()
