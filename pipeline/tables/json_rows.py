"""JSON: an array of rows, JSON Lines, or an object that has such an array in it.

A row's values are written as the markdown would have them, so that one dialect reads both.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.tables.cells import CUT_OFF, ITEM_SEPARATOR, Found, Headers, Reject, Row, cells_of, cut_off, in_batches
from pipeline.tables.text import CHUNK_CHARS, Text, as_typed

_START = re.compile(r'\s*(?:\[\s*(?:\{|\[\s*[\[{]|\]\s*$)|\{\s*"|[\[{]\s*$)')
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_LONGEST_WORD = 16
_DECODER = json.JSONDecoder()


class JsonValue(NamedTuple):
    line: int
    text: str
    value: Any

    def lines_with(self, key: str) -> Iterator[int]:
        """The line of each string that starts so, since the decoder keeps no places."""
        line = self.line
        for before in self.text.split(f'"{key}')[:-1]:
            line += before.count("\n")
            yield line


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
            if gap := _BETWEEN_VALUES.match(self.buffer, self.start):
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
    for batch in in_batches(_rows(text, headers), lambda row: row.names):
        yield batch if isinstance(batch, Reject) else cells_of(list(map(_plain, batch[0].names)), batch)


def _rows(text: Text, headers: Headers) -> Iterator[Row | Reject]:
    # Other values count as rejects only once the file has shown itself to be a trace page.
    not_traces: list[Reject] = []
    rows = _values_as_rows(text, headers)
    for row in rows:
        # A file that is cut before its first trace may have had thousands.
        if isinstance(row, Row) or headers.row_text.search(row.text) or row.reason == CUT_OFF:
            yield from chain(not_traces, [row], rows)
        elif len(not_traces) == limits.REJECTS_PER_PAGE:
            return
        else:
            not_traces.append(row)


def _values_as_rows(text: Text, headers: Headers) -> Iterator[Row | Reject]:
    for found in values_in(text):
        if isinstance(found, Reject):
            yield found
            continue
        for record in list(_records(found.value, headers, 0)) or [found.value]:
            row_text, names = found.text if record is found.value else json.dumps(record), tuple(as_dict(record))
            header = headers.of(names)
            if fault := header.fault if header else "the JSON value is no trace":
                yield Reject(found.line, row_text, fault)
            else:
                yield Row(found.line, row_text, list(map(cell_of, record.values())), names)


def _records(value: Any, headers: Headers, depth: int) -> Iterator[Any]:
    check_depth(depth)
    if isinstance(value, list):
        found = [list(_records(item, headers, depth + 1)) for item in value]
        # In a list of rows, an item that is no row must not vanish.
        holds_rows = any(inner and inner[0] is item for inner, item in zip(found, value, strict=True))
        for inner, item in zip(found, value, strict=True):
            yield from inner or ([item] if holds_rows else [])
    elif isinstance(value, dict) and headers.of(tuple(value)):
        yield value
    else:
        for inner in as_dict(value).values():
            yield from _records(inner, headers, depth + 1)


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def cell_of(value: Any) -> str:
    if isinstance(value, list):
        value = ITEM_SEPARATOR.join([_item(item, 1) for item in value])
    elif isinstance(value, dict):
        value = ITEM_SEPARATOR.join([f"{key}: {_item(item, 1)}" for key, item in value.items()])
    return "" if value is None else _plain(str(value)).strip()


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
