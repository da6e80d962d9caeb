"""Pipe tables: markdown, and a scraper's copy of a web page."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import ONE, ZERO, sequence, strings
from pipeline.tables.cells import Found, Headers, cut_off, trim
from pipeline.tables.grid import Grid, Tables
from pipeline.tables.html import unescape
from pipeline.tables.text import Comments, Text, after_last_line, in_chunks

# Stands for an escaped pipe while the row is split. Unicode keeps it out of real text.
_ESCAPED_PIPE = "\ufdd0"
_OPENS_ROW = re.compile(r"[\s>]*\|")
_FIRST_CELL = re.compile(r"[\s>]*(?:\d+|\w+\.[\w.]+)\s*\|")
# Items that only a space divides, a tag that is lost, or a row that is padded at its end.
_SCRAPED = re.compile(r" (?:(?<=> )(?:tensor<|!)|(?<![,|] )[A-Za-z_]\w*: |#ttnn\.layout |\| \|\n)")
_SAMPLE_CHARS = 1 << 15
# It opens a line. The look behind comes last so that the search can skip to the next `<`.
_COMMENT = re.compile(r"(?s)(?P<opening><!--)(?<![^\n]<!--).*?(?:(?P<end>-->)|\Z)")
_RULE = re.compile(r"[\s>|:]*-[\s|:-]*")


def read(text: Text, headers: Headers) -> Iterator[Found]:
    comments = Comments(_COMMENT, headers.row_text, mark="!--")
    shown = comments.removed_from(text, may_end="\n")
    # These hold for the whole page, so that no row reads differently for the chunk that it is in.
    has_breaks = "<br" in text.head.lower()
    looks_scraped = not has_breaks and bool(_SCRAPED.search(text.head, 0, _SAMPLE_CHARS))
    tables = Tables(headers, may_be_scraped=lambda has_heading: looks_scraped or not (has_breaks or has_heading))
    line_above, last, last_line = "", "", 1
    for first_line, chunk in in_chunks(shown, _before_last_row):
        grid, end = _grid(chunk, first_line), chunk.rfind("\n")
        yield from tables.read(grid)
        line_above = chunk[chunk.rfind("\n", 0, end) + 1 : end] if end >= 0 else line_above
        last, last_line = chunk[end + 1 :].rstrip(), first_line + len(grid.texts)
    if comments.hides_rows:
        # Nobody can tell which of the rows in a comment that never ends were meant.
        yield cut_off(last_line - comments.open_lines, "<!--")
    elif last:
        yield from _unended_line(tables, last, last_line, line_above)
    elif tables.ends_in_header:
        # The rule under it is missing.
        yield cut_off(last_line - 1, line_above)


def _before_last_row(text: str) -> int:
    """A header is known by the rule under it, so no chunk starts with a rule, or with a line that may become one."""
    end = after_last_line(text)
    while end:
        start = text.rfind("\n", 0, end - 1) + 1
        if not _RULE.fullmatch(text, start, end):
            return start
        end = start
    return 0


def _unended_line(tables: Tables, text: str, line: int, line_above: str) -> Iterator[Found]:
    """A last line with no newline is whole only if it looks as whole as the line above."""
    is_row = bool(tables.names and _OPENS_ROW.match(text))
    if is_row and line_above.rstrip().endswith("|") and not text.endswith("|"):
        yield cut_off(line, text)
    elif "|" in text and not text.strip(">|:- "):
        # A rule or an empty row.
        if tables.names and text.count("|") < max(line_above.count("|"), 2):
            yield cut_off(line, text)
    else:
        is_row = is_row or tables.starts_row(text.strip("#>| "), line_above.lstrip("> "))
        yield from tables.read_last_line(_grid(text + "\n", line), is_row)


def _grid(chunk: str, first_line: int) -> Grid:
    """Of the lines that a newline ends."""
    has_escapes = "\\" in chunk
    texts = pc.split_pattern(strings([chunk]), "\n").values[:-1]
    openings = pc.binary_slice(texts.view(pa.binary()), 0, 1).unique().to_pylist()
    lines = pc.replace_substring(texts, "\\|", _ESCAPED_PIPE) if has_escapes else texts
    if {b">", b" ", b"\t"} & set(openings):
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
        _unescaped if has_escapes else unescape if "&" in chunk else trim,
        is_row=lambda text: bool(_OPENS_ROW.match(text) or _FIRST_CELL.match(text)),
    )


def _unescaped(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring(cells, _ESCAPED_PIPE, "|")
    return unescape(pc.replace_substring_regex(cells, r"\\([[:punct:]])", r"\1"))


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.binary_length(trim(cells)), ZERO)
