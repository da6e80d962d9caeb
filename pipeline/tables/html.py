"""HTML tables, as mdBook renders them and as browsers save them.

mdBook takes `<f32>` and `<tile>` in a cell for tags and passes them through, closed at the end of the
cell or not at all. An HTML parser would swallow them, so every tag that is not formatting stays text.

Plain text is searched with the regex kernels, which are several times faster than the others.
"""

import html
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import ONE, strings
from pipeline.tables.cells import Found, Headers, cut_off, trim
from pipeline.tables.grid import Grid, Tables
from pipeline.tables.text import Comments, Text, as_typed, in_chunks

_UNSEEN = re.compile(r"(?is)(?P<opening><(?:!--|(script|style)(?=[\s>]))).*?(?:(?P<end>(?(2)</\2>|-->))|\Z)")
# Nearly every tag is a row's or a cell's, and the lookahead passes over those quickly.
_LANDMARK = re.compile(r"<(?!t[dr]>|/t[dr]>)(?i:(/?(?:table|h[1-6])))(?:\s[^<>]*)?>")
_ODD_TAG = re.compile(r"<(?!t[dr]>|/t[dhr]>)(?i:(t[dhr]|/tr))(?:\s[^<>]*)?>")
# The last tag of a cut page has no end.
_TAG = re.compile(r"<[^<>]*(?:>|$)")
_ENTITY = re.compile(r"&#?\w{1,8};")
_FORMATTING = r"(?i)</[\w:]+>|<(a|b|i|u|p|div|span|code|strong|font|tt|nobr|wbr|small|mark|o:p)(\s[^<>]*)?/?>"


def read(text: Text, headers: Headers) -> Iterator[Found]:
    tables = Tables(headers)
    comments = Comments(_UNSEEN, headers.row_text)
    shown = comments.removed_from(text, may_end=">")
    open_row, line, tag = "", 1, "table"
    is_table_open = False
    for line, chunk in in_chunks(shown, _after_last_row):
        start = 0
        for landmark in (*_LANDMARK.finditer(chunk), None):
            content = chunk[start : landmark.start() if landmark else None]
            if tag == "table":
                rows = _ODD_TAG.sub(_plain_tag, content)
                # A row that nothing ends may have been cut anywhere.
                last = rows.rfind("<tr>")
                is_open = not landmark and last >= 0 and "</tr>" not in rows[last:]
                rows, open_row = (rows[:last], rows[last:]) if is_open else (rows, "")
                if "<tr>" in rows:
                    yield from tables.read(_grid(rows, line))
            elif tag == "/table":
                tables.names = None
            elif tag.startswith("h"):
                tables.heading(html.unescape(_TAG.sub("", content)))
            line += chunk.count("\n", start, landmark.end() if landmark else None)
            if landmark:
                tag, start = landmark[1].lower(), landmark.end()
                is_table_open = tag == "table"
    is_in_header = is_table_open and headers.of([_TAG.sub("", cell) for cell in open_row.split("<td>")])
    if tables.names or is_in_header or (tables.has_begun and is_table_open):
        yield cut_off(line - open_row.count("\n"), open_row)


def _after_last_row(text: str) -> int:
    return next((found + len(tag) for tag in ("</tr>", "</TR>") if (found := text.rfind(tag)) >= 0), 0)


def unescape(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring(pc.replace_substring(cells, "&lt;", "<"), "&gt;", ">")
    if (rare := pc.match_substring_regex(cells, "&")).true_count:
        read = [_ENTITY.sub(lambda entity: html.unescape(entity[0]), cell) for cell in cells.filter(rare).to_pylist()]
        cells = pc.replace_with_mask(cells, rare, strings(map(as_typed, read)))
    return trim(cells)


def _plain_tag(match: re.Match[str]) -> str:
    return f"<{match[1].lower().replace('th', 'td')}>" + "\n" * match[0].count("\n")


def _grid(rows: str, first_line: int) -> Grid:
    texts = pc.split_pattern(strings([rows]), "<tr>").values
    lines = pc.cumulative_sum(pc.count_substring_regex(texts, "\n"), start=first_line)
    # What lies between two rows belongs to neither.
    texts = pc.list_element(pc.split_pattern(texts[1:], "</tr>", max_splits=1), 0)
    split = pc.split_pattern(texts, "<td>")
    first = pc.add(split.offsets[:-1], ONE)
    return Grid(texts, lines[:-1], split.values, first, pc.subtract(split.offsets[1:], first), _clean)


def _clean(cells: pa.Array) -> pa.Array:
    # Markdown reads the product in `s0*s1*s2` as emphasis.
    cells = pc.replace_substring_regex(cells, "</?em>", "*")
    cells = trim(pc.replace_substring_regex(cells, _FORMATTING, ""))
    if pc.match_substring_regex(cells, "\n").true_count:
        cells = pc.replace_substring_regex(cells, r"\s+", " ")
    return unescape(cells)
