"""Text to cells. A page's form is recognised by its content, never by its name.

mdBook takes `<f32>` and `<tile>` in a cell for tags and passes them through, closed at the end of the
cell or not at all. An HTML parser would swallow them, so every tag that is not formatting stays text.

Plain text is searched with the regex kernels, which are several times faster than the others.
"""

import csv
import html
import io
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, tee

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.vectors import ONE, ZERO, integers, sequence, strings
from pipeline.tables import json_rows
from pipeline.tables.cells import TITLE, Found, Grid, Headers, Reject, Row, Tables, cut_off, in_batches, trim
from pipeline.tables.text import Comments, Text, after_last_line, as_typed, in_chunks

_HTML = re.compile(r"(?i)\s*<(?:!doctype|html|\?xml)")
_HTML_ROW = re.compile(r"(?i)<tr[\s>]")
_WEB_ARCHIVE = re.compile(r"(?im)^content-type: multipart/related")
_LINES_BEFORE_HEADER = 500


def read_tables(text: Text, headers: Headers) -> tuple[str, Iterator[Found]]:
    """The page's form, and its trace tables. Nothing is yielded for a page that has none."""
    head = text.head
    if json_rows.is_json(head):
        return "json", json_rows.read(text, headers)
    if _WEB_ARCHIVE.search(head, 0, 2048):
        return "html", _read_web_archive(text, headers)
    # A browser wraps a markdown file that it saves in <html><pre>.
    if _HTML.match(head) and (_HTML_ROW.search(head) or "<pre" not in head[:2048]):
        return "html", _read_html(text, headers)
    lines = head.split("\n", _LINES_BEFORE_HEADER)[:_LINES_BEFORE_HEADER]
    if not any(headers.of(line.split("|")) for line in lines if "|" in line):
        if _HTML_ROW.search(head):
            return "html", _read_html(text, headers)
        delimiters = (mark for line in lines for mark in "\t;," if mark in line and headers.of(line.split(mark)))
        if delimiter := next(delimiters, None):
            return "csv", _read_csv(text, headers, delimiter)
    return "markdown", _read_markdown(text, headers)


def _read_web_archive(text: Text, headers: Headers) -> Iterator[Found]:
    """The HTML in a page that a browser saved as a single file (MHTML)."""
    import email.parser  # slow to import, and seldom needed

    whole = text.read(limits.JSON_VALUE_CHARS)
    if text.read(1):
        raise PageError(f"the web archive is over the limit of {limits.mib(limits.JSON_VALUE_CHARS)}")
    for part in email.parser.BytesParser().parsebytes(whole.encode()).walk():
        content = part.get_payload(decode=True)
        if part.get_content_type() == "text/html" and isinstance(content, bytes):
            yield from _read_html(Text(io.BytesIO(content)), headers)
            return


_UNSEEN = re.compile(r"(?is)(?P<opening><(?:!--|(script|style)(?=[\s>]))).*?(?:(?P<end>(?(2)</\2>|-->))|\Z)")
# Nearly every tag is a row's or a cell's, and the lookahead passes over those quickly.
_LANDMARK = re.compile(r"<(?!t[dr]>|/t[dr]>)(?i:(/?(?:table|h[1-6])))(?:\s[^<>]*)?>")
_ODD_TAG = re.compile(r"<(?!t[dr]>|/t[dhr]>)(?i:(t[dhr]|/tr))(?:\s[^<>]*)?>")
# The last tag of a cut page has no end.
_TAG = re.compile(r"<[^<>]*(?:>|$)")
_ENTITY = re.compile(r"&#?\w{1,8};")
_FORMATTING = r"(?i)</[\w:]+>|<(a|b|i|u|p|div|span|code|strong|font|tt|nobr|wbr|small|mark|o:p)(\s[^<>]*)?/?>"


def _read_html(text: Text, headers: Headers) -> Iterator[Found]:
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
                    yield from tables.read(_html_grid(rows, line))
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


def _unescape(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring(pc.replace_substring(cells, "&lt;", "<"), "&gt;", ">")
    if (rare := pc.match_substring_regex(cells, "&")).true_count:
        read = [_ENTITY.sub(lambda entity: html.unescape(entity[0]), cell) for cell in cells.filter(rare).to_pylist()]
        cells = pc.replace_with_mask(cells, rare, strings(map(as_typed, read)))
    return trim(cells)


def _plain_tag(match: re.Match[str]) -> str:
    return f"<{match[1].lower().replace('th', 'td')}>" + "\n" * match[0].count("\n")


def _html_grid(rows: str, first_line: int) -> Grid:
    texts = pc.split_pattern(strings([rows]), "<tr>").values
    lines = pc.cumulative_sum(pc.count_substring_regex(texts, "\n"), start=first_line)
    # What lies between two rows belongs to neither.
    texts = pc.list_element(pc.split_pattern(texts[1:], "</tr>", max_splits=1), 0)
    split = pc.split_pattern(texts, "<td>")
    first = pc.add(split.offsets[:-1], ONE)
    return Grid(texts, lines[:-1], split.values, first, pc.subtract(split.offsets[1:], first), _html_cells)


def _html_cells(cells: pa.Array) -> pa.Array:
    # Markdown reads the product in `s0*s1*s2` as emphasis.
    cells = pc.replace_substring_regex(cells, "</?em>", "*")
    cells = trim(pc.replace_substring_regex(cells, _FORMATTING, ""))
    if pc.match_substring_regex(cells, "\n").true_count:
        cells = pc.replace_substring_regex(cells, r"\s+", " ")
    return _unescape(cells)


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


def _read_markdown(text: Text, headers: Headers) -> Iterator[Found]:
    """Pipe tables, which a scraper's copy of a web page has too."""
    comments = Comments(_COMMENT, headers.row_text, mark="!--")
    shown = comments.removed_from(text, may_end="\n")
    # These hold for the whole page, so that no row reads differently for the chunk that it is in.
    has_breaks = "<br" in text.head.lower()
    looks_scraped = not has_breaks and bool(_SCRAPED.search(text.head, 0, _SAMPLE_CHARS))
    tables = Tables(headers, may_be_scraped=lambda has_heading: looks_scraped or not (has_breaks or has_heading))
    line_above, last, last_line = "", "", 1
    for first_line, chunk in in_chunks(shown, _before_last_row):
        grid, end = _markdown_grid(chunk, first_line), chunk.rfind("\n")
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
        yield from tables.read_last_line(_markdown_grid(text + "\n", line), is_row)


def _markdown_grid(chunk: str, first_line: int) -> Grid:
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
        _without_backslashes if has_escapes else _unescape if "&" in chunk else trim,
        is_row=lambda text: bool(_OPENS_ROW.match(text) or _FIRST_CELL.match(text)),
    )


def _without_backslashes(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring(cells, _ESCAPED_PIPE, "|")
    return _unescape(pc.replace_substring_regex(cells, r"\\([[:punct:]])", r"\1"))


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.binary_length(trim(cells)), ZERO)


csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARS))


def _read_csv(text: Text, headers: Headers, delimiter: str) -> Iterator[Found]:
    tables, line_above = Tables(headers), ""
    for batch in in_batches(csv_rows(text, delimiter), lambda row: row.text.endswith("\n")):
        if isinstance(batch, Reject):
            yield batch
        elif batch[0].text.endswith("\n"):
            yield from tables.read(_csv_grid(batch, headers, delimiter))
            line_above = batch[-1].text
        else:
            is_row = tables.starts_row("".join(batch[0].cells), line_above)
            yield from tables.read_last_line(_csv_grid(batch, headers, delimiter), is_row)


def csv_rows(text: Text, delimiter: str) -> Iterator[Row | Reject]:
    lines, number = text.lines(), 1
    for first in lines:
        # A profile's rows are long and have no quotes, and `split` is five times as fast as `csv`.
        if '"' not in first and first != "\n":
            yield Row(number, first, first.removesuffix("\n").split(delimiter))
            number += 1
            continue
        source, consumed = tee(chain([first], lines))
        reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            yield Row(cells=next(reader), line=number, text="".join(islice(consumed, reader.line_num)))
        except csv.Error as error:
            row = "".join(islice(consumed, reader.line_num))
            yield (cut_off(number, row) if "end of data" in str(error) else Reject(number, row, f"bad CSV: {error}"))
        number += reader.line_num


def _csv_grid(rows: Sequence[Row], headers: Headers, delimiter: str) -> Grid:
    def unpadded(cells: list[str]) -> list[str]:
        """A spreadsheet pads a line of prose to the width of the table."""
        is_prose = cells and not "".join(cells[1:]).strip() and not TITLE.fullmatch(cells[0].strip())
        return cells[:1] if is_prose and not headers.row_text.search(cells[0]) else cells

    split = [unpadded(row.cells) for row in rows]
    widths = [len(cells) for cells in split]
    return Grid(
        pc.utf8_rtrim(strings([row.text for row in rows]), "\n"),
        integers([row.line for row in rows]),
        strings([cell for cells in split for cell in cells]),
        integers(list(accumulate(widths, initial=0))[:-1]),
        integers(widths),
        is_row=lambda text: sum(map(bool, next(csv.reader([text], delimiter=delimiter), []))) > 1,
    )
