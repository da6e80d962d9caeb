"""A trace's row as its page has it, found again in the page's text by the line on which it starts."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from typing import TextIO

from pipeline.dialects.junit.cases import full_name
from pipeline.query.snapshot import Row

# How far a row may reach beyond its first line.
_ROW_CHARS = 1 << 20
_ELEMENT = re.compile(r"(?is)<(tr|testcase)\b(?:[^<>]*/>|.*?(?:</\1>|(?=<\1\b)|\Z))")
_ATTRIBUTE = re.compile(r"""(?s)\s+([\w:-]+)\s*=\s*(["'])(.*?)\2""")
_START_TAG = re.compile(r"""<testcase(?:[^<>"']|"[^"]*"|'[^']*')*""")
_JSON_START = re.compile(r'\s*[\[{"]')
_DECODER = json.JSONDecoder()


def published_row(page: TextIO, trace: Row) -> str | None:
    """None if it cannot be told. The trace is the `place`th of the `traces_on_line` that its op has on its line."""
    op, first = trace["op"], next(islice(page, trace["line"] - 1, None), "")
    text = first + page.read(_ROW_CHARS)
    if trace["dialect"] == "junit":
        return next((case for case in _elements(text, len(first)) if _test_of(case) == trace["extra"]["test"]), None)
    if first.lstrip().startswith("<"):
        rows = list(_elements(text, len(first)))
        rows = rows if len(rows) == 1 else [row for row in rows if re.search(rf">\s*{re.escape(op)}\s*<", row)]
    elif _JSON_START.match(first) and "{" in first:
        rows = list(_objects_naming(op, text, len(first))) or [first.strip()]
    else:
        rows = [first.strip()]
    return rows[trace["place"] - 1] if len(rows) == trace["traces_on_line"] else None


def _elements(text: str, before: int) -> Iterator[str]:
    """The table rows or test cases that start before an offset."""
    return (found[0] for found in takewhile(lambda found: found.start() < before, _ELEMENT.finditer(text)))


def _test_of(case: str) -> str:
    start = _START_TAG.match(case)
    given = {name: html.unescape(value) for name, _, value in _ATTRIBUTE.findall(start[0] if start else "")}
    return full_name(given.get("classname", ""), given.get("name", ""))


def _objects_naming(op: str, text: str, before: int) -> Iterator[str]:
    """The JSON objects that start before an offset, and have the op as one of their own values."""
    for brace in re.compile(r'\{\s*"').finditer(text):
        if brace.start() >= before:
            return
        with suppress(ValueError, RecursionError):
            fields, end = _DECODER.raw_decode(text, brace.start())
            if any(isinstance(value, str) and value.strip("\"'") == op for value in fields.values()):
                yield text[brace.start() : end]
