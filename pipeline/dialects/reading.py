"""One page being read: which reader it goes to, and what is found in it besides traces."""

import io
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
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
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError, TableReader
from pipeline.dialects.names import HEADERS, TRACE_TEXT, has_page_extension, known_header, op_in_name
from pipeline.dialects.records import TRACES_PER_BATCH, AboutPage, OtherRows, Trace
from pipeline.dialects.rows import Look, Origin, Rows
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
    # Its rows of tables other than `traces`. They lack the feed, the run and the page.
    tables: dict[str, list[pa.RecordBatch]] = field(default_factory=dict)
    about: AboutPage = field(default_factory=AboutPage)
    # Why the page as a whole cannot be read. Traces that it has already given must be discarded.
    failure: str | None = None
    # Why there is nothing in it to store.
    skipped: str | None = None
    _surveys: dict[Look, set[Any]] = field(default_factory=dict)

    def rows(self) -> Iterator[Cells | list[Trace]]:
        """The cells of its trace tables, or the records of the reader that claims it."""
        head = None
        try:
            with self._text() as text:
                head = text.head
                yield from self._sorted_out(self._found_in(text))
                if not (self.dialect or self.rejects):
                    self._judge_without_table(head)
        except SkippedPageError as reason:
            self.skipped = str(reason)
        except PageError as error:
            # Weights or a minified script are past the limit on a line, but are no page that the run lacks.
            is_page = self.dialect or self.rejects or has_page_extension(self.page.name)
            if is_page or head is None or TRACE_TEXT.search(head):
                self.failure = str(error)
            else:
                self.skipped = f"{NO_TABLE}: {error}"

    def keep(self, rejects: list[Reject]) -> None:
        self.rejects += [replace(reject, text=reject.text[:_REJECT_CHARS]) for reject in rejects]
        if len(self.rejects) > limits.REJECTS_PER_PAGE:
            first = f"line {self.rejects[0].line}: {self.rejects[0].reason}"
            self.failure = f"more than the limit of {limits.REJECTS_PER_PAGE:,} rows cannot be read; {first}"

    def origin_of(self, cells: Cells) -> Origin:
        return Origin(cells.title or op_in_name(self.page.name) or "", self._survey)

    def _survey(self, look: Look) -> set[Any]:
        if look not in self._surveys:
            tables = (part for part in Reading(self.page, self.open).rows() if isinstance(part, Cells))
            batches = (Rows(known_header(cells).roles, [(self.origin_of(cells), cells)]) for cells in tables)
            self._surveys[look] = set().union(*map(look, batches))
        return self._surveys[look]

    @contextmanager
    def _text(self) -> Iterator[Text]:
        with self.open() as stream:
            yield Text(stream)

    def _found_in(self, text: Text) -> Iterable[object]:
        document = Document(self.page.name, text, self._text, self.page.source, self.page.model, self.run_pages)
        for dialect in DIALECTS:
            for reader in dialect.readers:
                if isinstance(reader, RecordReader) and reader.claims(document):
                    self.dialect, self.form, self.can_have_errors = dialect, reader.form, True
                    if reader.essence and self.known is not None:
                        with self.open() as stream:
                            self.essence = reader.essence(document, stream)
                    return () if self.essence and self.essence in (self.known or ()) else reader.read(document)
        self.form, found = read_tables(text, HEADERS)
        return found

    def _sorted_out(self, found: Iterable[object]) -> Iterator[Cells | list[Trace]]:
        """Traces go on in batches, and all else is noted."""
        traces: list[Trace] = []
        for item in found:
            match item:
                case Trace():
                    traces.append(item)
                case list():
                    yield item
                case Reject():
                    self.keep([item])
                case AboutPage():
                    self.about = item
                case OtherRows(table, rows):
                    batch = pa.RecordBatch.from_pylist(rows, arrow_schema(TABLES[table]))
                    self.tables.setdefault(table, []).append(batch)
                case Cells(names, title):
                    header = known_header(item)
                    self.dialect, self.title = header.dialect, self.title or title
                    self.can_have_errors |= "error" in header.roles
                    unknown = {*self.about.unknown_columns, *header.unknown(names)}
                    self.about = AboutPage(unknown_columns=sorted(unknown))
                    yield from [item] if item.columns else ()
            if self.failure:
                return
            # After other rows even an empty batch is given: whoever only asks what the page is can stop there.
            if len(traces) == TRACES_PER_BATCH or isinstance(item, OtherRows):
                yield traces
                traces = []
        if traces:
            yield traces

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
        elif len(HEADERS.row_text.findall(head)) > _SHAPES_IN_PROSE:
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
    if reading and reading.dialect:
        return any(isinstance(reader, TableReader) for reader in reading.dialect.readers)
    return reading is not None


def _first_look(name: str, stream: IO[bytes]) -> Reading | None:
    """Reads as far as the first trace, test or measure. None if the file is no page.

    The stream cannot be opened again, so a second pass finds nothing.
    """
    streams = iter([stream])
    reading = Reading(Page(name=name, source=""), lambda: next(streams, io.BytesIO()))
    has_rows = next(reading.rows(), None) is not None
    return reading if has_rows or ((reading.dialect or reading.rejects) and not reading.skipped) else None
