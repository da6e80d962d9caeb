"""One page being read: which reader it goes to, and what is found in it besides traces."""

import io
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.page import Page
from pipeline.core.schema import TABLES
from pipeline.core.vectors import arrow_schema
from pipeline.dialects import DIALECTS
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.names import (
    TABLE_ROW_TEXT,
    TRACE_TEXT,
    TraceHeaders,
    has_page_extension,
    is_tabular,
    known_header,
    op_in_name,
    rows_of,
    unknown_columns,
)
from pipeline.dialects.records import AboutPage, OtherRows, Trace, TraceColumns, UnknownColumns
from pipeline.dialects.rows import Look, Origin
from pipeline.tables import read_tables
from pipeline.tables.cells import Cells, Reject
from pipeline.tables.json_rows import is_json
from pipeline.tables.text import Text

NO_TABLE = "it has no trace table"
_JSON_AFTER_TEXT = re.compile(r'\s*(?:```|//|/\*|#).*\n\s*\[?\s*\{\s*"')
# Results in a form that no reader knows: JUnit within other XML, NUnit, xUnit, TRX, TestNG, CTest's own XML and Catch2;
# the JSON of gtest, lit and Google Benchmark.
_OTHER_RESULTS = {
    "xml": r"<(?:\w+:)?(?:test(?:suite|case|-run|-results|ng-results)|assemblies|TestRun|TestCase|Testing)[\s>]",
    "json": r'"(?:testsuites|measurement_name|run_type|real_time)"\s*:|"code"\s*:\s*"(?:PASS|FAIL)"',
}
_REJECT_CHARS = 10_000
# Prose may mention a shape or two. More than this are rows in a form that is not understood.
_SHAPES_IN_PROSE = 20


@dataclass(eq=False)
class Reading:
    page: Page
    open: Callable[[], IO[bytes]]
    run_pages: Mapping[str, Callable[[], IO[bytes]]] = field(default_factory=dict)
    # If the page's `essence` is one of these, its rows are not wanted. With None, it is not worked out.
    known: Container[str] | None = None
    essence: str | None = None
    form: str = ""
    dialect: Dialect | None = None
    title: str | None = None
    # A markdown twin has no column for errors, so it does not say that its rows had none.
    can_have_errors: bool = False
    rejects: list[Reject] = field(default_factory=list)
    unknown_columns: set[str] = field(default_factory=set)
    # Its rows of tables other than `traces`. They lack the feed, the run and the page.
    tables: dict[str, list[pa.RecordBatch]] = field(default_factory=dict)
    about: AboutPage = field(default_factory=AboutPage)
    # Why the page as a whole cannot be read. Traces that it has already given must be discarded.
    failure: str | None = None
    # Why there is nothing in it to store.
    skipped: str | None = None
    _surveys: dict[Look[Any], set[Any]] = field(default_factory=dict)

    def rows(self) -> Iterator[Cells | Trace | TraceColumns]:
        """The cells of its trace tables, or the records of the reader that claims it."""
        head = None
        try:
            with self._text() as text:
                head = text.head
                document = Document(self.page.name, text, self._text, self.page.source, self.page.model, self.run_pages)
                reader = self._reader_that_claims(document)
                yield from self._records(reader, document) if reader else self._tables(text)
                if not (self.dialect or self.rejects):
                    self._judge_without_table(text.head)
        except SkippedPageError as reason:
            self.skipped = str(reason)
        except PageError as error:
            if head is not None and self._is_other_file(head):
                self.skipped = f"{NO_TABLE}: {error}"
            else:
                self.failure = str(error)

    def _is_other_file(self, head: str) -> bool:
        """Weights or a minified script are past the limit on a line, but are no page that the run lacks."""
        return not (self.dialect or self.rejects or has_page_extension(self.page.name) or TRACE_TEXT.search(head))

    def keep(self, rejects: list[Reject]) -> None:
        self.rejects += [replace(reject, text=reject.text[:_REJECT_CHARS]) for reject in rejects]
        if len(self.rejects) > limits.REJECTS_PER_PAGE:
            first = self.rejects[0]
            self.failure = (
                f"more than the limit of {limits.REJECTS_PER_PAGE:,} rows cannot be read; "
                f"line {first.line}: {first.reason}"
            )

    def origin_of(self, cells: Cells) -> Origin:
        return Origin(cells.title or op_in_name(self.page.name) or "", self._survey)

    def _survey(self, look: Look[Any]) -> set[Any]:
        if look not in self._surveys:
            again = Reading(self.page, self.open)
            tables = (part for part in again.rows() if isinstance(part, Cells))
            batches = (rows_of([(again.origin_of(cells), cells)])[0] for cells in tables)
            self._surveys[look] = {seen for rows in batches for seen in look(rows)}
        return self._surveys[look]

    @contextmanager
    def _text(self) -> Iterator[Text]:
        with self.open() as stream:
            yield Text(stream)

    def _reader_that_claims(self, document: Document) -> RecordReader | None:
        for dialect in DIALECTS:
            for reader in dialect.readers:
                if isinstance(reader, RecordReader) and reader.claims(document):
                    self.dialect, self.form, self.can_have_errors = dialect, reader.form, True
                    return reader
        return None

    def _records(self, reader: RecordReader, document: Document) -> Iterator[Trace | TraceColumns]:
        if reader.essence and self.known is not None:
            with self.open() as stream:
                self.essence = reader.essence(document, stream)
            if self.essence and self.essence in self.known:
                return
        for item in reader.read(document):
            if isinstance(item, Reject):
                self.keep([item])
            elif isinstance(item, OtherRows):
                rows = pa.RecordBatch.from_pylist(item.rows, arrow_schema(TABLES[item.table]))
                self.tables.setdefault(item.table, []).append(rows)
                # An empty batch, so that whoever only wants to know what the page is can stop here.
                yield TraceColumns()
            elif isinstance(item, AboutPage):
                self.about = item
            elif isinstance(item, UnknownColumns):
                self.unknown_columns.update(item.names)
            else:
                yield item
            if self.failure:
                return

    def _tables(self, text: Text) -> Iterator[Cells]:
        self.form, found = read_tables(text, TraceHeaders())
        for item in found:
            if isinstance(item, Reject):
                self.keep([item])
            else:
                header = known_header(item.names)
                self.dialect, self.title = header.dialect, self.title or item.title
                self.can_have_errors |= "error" in header.roles
                self.unknown_columns.update(unknown_columns(item.names, header))
            if self.failure:
                return
            if isinstance(item, Cells):
                yield item

    def _judge_without_table(self, head: str) -> None:
        """Such a page is skipped, unless its name or its text says that it should have had rows."""
        reason = NO_TABLE if self.page.size != 0 else "it is empty"
        has_results = _seems_to_hold_results(self.page.name, head)
        if _JSON_AFTER_TEXT.match(head) and (has_results or TRACE_TEXT.search(head)):
            self.failure = "its JSON has a comment or a code fence above it; remove that"
        elif op_in_name(self.page.name) or (self.page.size == 0 and self.page.name.lower().endswith(".json")):
            self.failure = reason
        elif has_results:
            self.failure = "it seems to hold results, but is no JUnit XML or benchmark report that can be read"
        elif len(TABLE_ROW_TEXT.findall(head)) > _SHAPES_IN_PROSE:
            self.failure = f"it seems to hold traces, but {NO_TABLE} that can be read"
        else:
            self.skipped = reason


def _seems_to_hold_results(name: str, head: str) -> bool:
    """A README may quote a report, so only a file that is XML or JSON by its name or its start counts."""
    suffixes = PurePosixPath(name.lower()).suffixes
    is_xml = ".xml" in suffixes or head.lstrip().startswith("<?xml")
    form = "xml" if is_xml else "json" if ".json" in suffixes or is_json(head) else None
    return bool(form and re.search(_OTHER_RESULTS[form], head))


def twin_name(name: str) -> str | None:
    """The file that a site may publish beside this page without listing it."""
    op, path = op_in_name(name), PurePosixPath(name)
    twin = op and next(filter(None, (dialect.twin_name(op) for dialect in DIALECTS)), None)
    return str(path.with_name(twin)) if twin and twin != path.name else None


def is_trace_page(name: str, stream: IO[bytes]) -> bool:
    return _first_look(name, stream) is not None


def is_table_page(name: str, stream: IO[bytes]) -> bool:
    """Whether it is a trace page of a dialect that is published as tables, unlike a graph or a profile."""
    reading = _first_look(name, stream)
    return reading is not None and (not reading.dialect or is_tabular(reading.dialect.name))


def _first_look(name: str, stream: IO[bytes]) -> Reading | None:
    """Reads as far as the first trace, test or measure. None if the file is no page.

    The stream cannot be opened again, so a second pass finds nothing.
    """
    streams = iter([stream])
    reading = Reading(Page(name=name, source=""), lambda: next(streams, io.BytesIO()))
    has_rows = next(reading.rows(), None) is not None
    return reading if has_rows or ((reading.dialect or reading.rejects) and not reading.skipped) else None
