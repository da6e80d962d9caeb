"""JSON: an array of rows, JSON Lines, or an object that has such an array in it.

A row's values are written as the markdown would have them, so that one dialect reads both.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.tables.cells import (
    CHARS_PER_BATCH,
    CUT_OFF,
    ITEM_SEPARATOR,
    ROWS_PER_BATCH,
    Found,
    Headers,
    Reject,
    cells_of,
    cut_off,
)
from pipeline.tables.text import CHUNK_CHARS, Text, as_typed

_START = re.compile(r'\s*(?:\[\s*(?:\{|\[\s*[\[{]|\]\s*$)|\{\s*"|[\[{]\s*$)')
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_LONGEST_WORD = 16
_DECODER = json.JSONDecoder()


class JsonValue(NamedTuple):
    line: int
    text: str
    value: Any


def is_json(head: str) -> bool:
    return bool(_START.match(head))


def values_in(text: Text) -> Iterator[JsonValue | Reject]:
    window = _Window(text)
    in_array = False
    while opening := window.next_character():
        if opening == ("]" if in_array else "["):
            in_array = not in_array
            window.take(window.start + 1)
            continue
        value = _next_value(window)
        yield value
        if isinstance(value, Reject) and value.cut_off:
            return
    if in_array:
        yield cut_off(window.line, "")


class _Window:
    """The part of the text that has been read and not yet taken."""

    def __init__(self, text: Text) -> None:
        self.buffer, self.start, self.line = "", 0, 1
        self._text = text

    def grow(self) -> bool:
        rest = self.buffer[self.start :]
        if len(rest) > limits.JSON_VALUE_CHARS:
            limit = limits.mib(limits.JSON_VALUE_CHARS)
            raise PageError(f"the JSON value on line {self.line} is longer than the limit of {limit}")
        more = self._text.read(max(CHUNK_CHARS, len(rest)))
        if more:
            self.buffer, self.start = rest + more, 0
        return bool(more)

    def take(self, end: int) -> str:
        taken = self.buffer[self.start : end]
        self.start, self.line = end, self.line + taken.count("\n")
        return taken

    def next_character(self) -> str:
        while True:
            gap = _BETWEEN_VALUES.match(self.buffer, self.start)
            assert gap
            self.take(gap.end())
            if self.start < len(self.buffer) or not self.grow():
                return self.buffer[self.start : self.start + 1]


def _next_value(window: _Window) -> JsonValue | Reject:
    line = window.line
    while True:
        try:
            value, end = _DECODER.raw_decode(window.buffer, window.start)
        except RecursionError:
            raise PageError(f"the JSON is nested deeper than the limit of {limits.NESTING}") from None
        except json.JSONDecodeError as error:
            newline = window.buffer.find("\n", window.start)
            # What follows this line decides whether only the line is lost.
            if newline in (-1, len(window.buffer) - 1) and len(window.buffer) < limits.LINE_CHARS and window.grow():
                continue
            if newline >= 0 and window.buffer.startswith("{", newline + 1) and error.pos <= newline + 1:
                return Reject(line, window.take(newline), f"bad JSON: {error.msg}")
            # If it is only cut, all that follows the error is the start of a string, a number or a word.
            rest = window.buffer[error.pos : error.pos + _LONGEST_WORD + 1]
            if (len(rest) > _LONGEST_WORD or rest.startswith(("]", "}"))) and "Unterminated" not in error.msg:
                bad_line = line + window.buffer.count("\n", window.start, error.pos)
                reason = f"bad JSON, so the rest of the page was not read: {error.msg}"
                return Reject(bad_line, window.take(error.pos + len(rest)), reason, cut_off=True)
            if not window.grow():
                return cut_off(line, window.buffer[window.start :])
        except ValueError as error:
            raise PageError(f"the JSON value on line {line} cannot be read: {error}") from None
        else:
            # A number at the end of the buffer may go on.
            if end == len(window.buffer) and isinstance(value, int | float) and window.grow():
                continue
            return JsonValue(line, window.take(end), value)


def read(text: Text, headers: Headers) -> Iterator[Found]:
    names: tuple[str, ...] = ()
    rows: list[tuple[int, str, list[str]]] = []
    chars = 0
    for found in _rows(text, headers):
        if isinstance(found, Reject):
            yield found
            continue
        line, row_text, record = found
        if rows and (tuple(record) != names or len(rows) == ROWS_PER_BATCH or chars > CHARS_PER_BATCH):
            yield cells_of([_plain(name) for name in names], rows)
            rows, chars = [], 0
        names = tuple(record)
        chars += len(row_text)
        rows.append((line, row_text, [cell_of(value) for value in record.values()]))
    if rows:
        yield cells_of([_plain(name) for name in names], rows)


def _rows(text: Text, headers: Headers) -> Iterator[tuple[int, str, dict[str, Any]] | Reject]:
    # Other values count as rejects only once the file has shown itself to be a trace page.
    not_traces: list[Reject] | None = []
    for value in values_in(text):
        found = [value] if isinstance(value, Reject) else list(_rows_in(value, headers))
        for item in found:
            # A file that is cut before its first trace may have had thousands.
            if (
                not_traces is not None
                and isinstance(item, Reject)
                and not (headers.row_text.search(item.text) or item.reason == CUT_OFF)
            ):
                not_traces.append(item)
                if len(not_traces) > limits.REJECTS_PER_PAGE:
                    return
                continue
            yield from not_traces or ()
            not_traces = None
            yield item


def _rows_in(value: JsonValue, headers: Headers) -> Iterator[tuple[int, str, dict[str, Any]] | Reject]:
    records = list(_records(value.value, headers, 0))
    if not records:
        yield Reject(value.line, value.text, "the JSON value is no trace")
    for record in records:
        line = value.line
        row_text = value.text if record is value.value else json.dumps(record)
        if not isinstance(record, dict) or not headers.resembles(tuple(record)):
            yield Reject(line, row_text, "the JSON value is no trace")
        elif fault := headers.fault(tuple(record)):
            yield Reject(line, row_text, fault)
        else:
            yield line, row_text, record


def _records(value: Any, headers: Headers, depth: int) -> Iterator[Any]:
    check_depth(depth)
    if isinstance(value, list):
        found = [list(_records(item, headers, depth + 1)) for item in value]
        # In a list of rows, an item that is no row must not vanish.
        holds_rows = any(inner and inner[0] is item for inner, item in zip(found, value, strict=True))
        for inner, item in zip(found, value, strict=True):
            yield from inner or ([item] if holds_rows else [])
    elif isinstance(value, dict):
        if headers.resembles(tuple(value)):
            yield value
            return
        for inner in value.values():
            yield from _records(inner, headers, depth + 1)


def cell_of(value: Any) -> str:
    return _plain(_spelled(value)).strip()


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return ITEM_SEPARATOR.join([_item(item, 1) for item in value])
    if isinstance(value, dict):
        return ITEM_SEPARATOR.join([f"{key}: {_item(item, 1)}" for key, item in value.items()])
    return "" if value is None else str(value)


def _item(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return value
    check_depth(depth)
    if isinstance(value, dict):
        return ", ".join([f"{key}: {_item(item, depth + 1)}" for key, item in value.items()])
    if isinstance(value, list):
        return f"({', '.join([repr(item) if isinstance(item, str) else _item(item, depth + 1) for item in value])})"
    return str(value)


def check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise PageError(f"the JSON is nested deeper than the limit of {limits.NESTING}")


def _plain(text: str) -> str:
    """JSON can spell typography with escapes, and half a surrogate pair too, which UTF-8 cannot."""
    return text if text.isascii() else as_typed(text).encode(errors="replace").decode()
