"""Text to cells. A page's form is recognised by its content, never by its name."""

import io
import re
from collections.abc import Iterator

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.tables import delimited, html, json_rows, markdown
from pipeline.tables.cells import Found, Headers
from pipeline.tables.text import Text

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
        return "html", html.read(text, headers)
    lines = head.split("\n", _LINES_BEFORE_HEADER)[:_LINES_BEFORE_HEADER]
    if not any(headers.of(line.split("|")) for line in lines if "|" in line):
        if _HTML_ROW.search(head):
            return "html", html.read(text, headers)
        delimiters = (mark for line in lines for mark in "\t;," if mark in line and headers.of(line.split(mark)))
        if delimiter := next(delimiters, None):
            return "csv", delimited.read(text, headers, delimiter)
    return "markdown", markdown.read(text, headers)


def _read_web_archive(text: Text, headers: Headers) -> Iterator[Found]:
    """The HTML in a page that a browser saved as a single file (MHTML)."""
    import email.parser  # slow to import, and seldom needed

    whole = text.read(limits.JSON_VALUE_CHARS)
    if text.read(1):
        raise PageError(f"the web archive is over the limit of {limits.mib(limits.JSON_VALUE_CHARS)}")
    for part in email.parser.BytesParser().parsebytes(whole.encode()).walk():
        content = part.get_payload(decode=True)
        if part.get_content_type() == "text/html" and isinstance(content, bytes):
            yield from html.read(Text(io.BytesIO(content)), headers)
            return
