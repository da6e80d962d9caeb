"""Pipe tables: markdown, and a scraper's copy of a web page."""

import re
from collections.abc import Iterator
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tables.cells import Cells, Headers, Reject, cut_off
from pipeline.tables.grid import Grid, Tables, trim
from pipeline.tables.html import unescape
from pipeline.tables.text import chunks
from pipeline.vectors import ONE, ZERO, sequence, strings

# Stands for an escaped pipe while the row is split. Unicode keeps it out of real text.
_ESCAPED_PIPE = "\ufdd0"
_OPENS_ROW = re.compile(r"[\s>]*\|")
_LINE_BREAK = re.compile("<br|<BR")


def read(head: str, text: TextIO, headers: Headers) -> Iterator[Cells | Reject]:
    tables = Tables(headers)
    line_above = ""
    for first_line, chunk in chunks(head, text):
        end = chunk.rfind("\n")
        scraped = not _LINE_BREAK.search(chunk)
        if end >= 0:
            yield from tables.read(_grid(chunk[:end], first_line, scraped))
            line_above = chunk[chunk.rfind("\n", 0, end) + 1 : end]
        if last := chunk[end + 1 :].rstrip():
            yield from _unended_line(tables, last, first_line + chunk.count("\n"), line_above, scraped)


def _unended_line(
    tables: Tables, text: str, line: int, line_above: str, scraped: bool
) -> Iterator[Cells | Reject]:
    """A last line with no newline is whole only if it looks as whole as the line above."""
    lacks_last_pipe = line_above.rstrip().endswith("|") and not text.endswith("|")
    if tables.in_trace_table and _OPENS_ROW.match(text) and (lacks_last_pipe or text.count("|") == 1):
        yield cut_off(line, text)
        return
    for item in tables.read(_grid(text, line, scraped)):
        yield cut_off(line, text) if isinstance(item, Reject) else item


def _grid(chunk: str, first_line: int, scraped: bool) -> Grid:
    has_escapes, has_entities = "\\" in chunk, "&" in chunk

    def clean(cells: pa.Array) -> pa.Array:
        if has_escapes:
            cells = pc.replace_substring(cells, _ESCAPED_PIPE, "|")
            cells = pc.replace_substring_regex(cells, r"\\([[:punct:]])", r"\1")
        return trim(unescape(cells) if has_entities else cells)

    texts = pc.split_pattern(strings([chunk]), "\n").values
    lines = pc.replace_substring(texts, "\\|", _ESCAPED_PIPE) if has_escapes else texts
    if pc.starts_with(lines, ">").true_count or pc.starts_with(lines, " ").true_count:
        lines = pc.replace_substring_regex(lines, r"^(\s*>)+", "")
    split = pc.split_pattern(lines, "|")
    starts, ends = split.offsets[:-1], split.offsets[1:]
    widths = pc.subtract(ends, starts)
    opens = pc.and_(_is_blank(split.values.take(starts)), pc.greater(widths, ONE))
    closes = pc.and_(opens, _is_blank(split.values.take(pc.subtract(ends, ONE))))
    opens, closes = opens.cast(pa.int32()), closes.cast(pa.int32())
    return Grid(
        texts,
        sequence(first_line, len(texts)),
        split.values,
        pc.add(starts, opens),
        pc.subtract(widths, pc.add(opens, closes)),
        clean,
        is_row=lambda text: bool(_OPENS_ROW.match(text)) or text.count("|") > 2,
        may_be_scraped=scraped,
    )


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.binary_length(trim(cells)), ZERO)
