"""A page's bytes to batches of traces, in memory that does not grow with the page.

What the dialects declare says which of them a file's name, a text or a header belongs to.
"""

import io
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.errors import PageError, cause_of
from pipeline.core.page import COMPRESSED, Page, has_table_extension, stem_of
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD, PARSED, TABLES
from pipeline.core.streams import page_stream
from pipeline.core.vectors import arrow_schema, fill, integers, positions
from pipeline.core.work import uncollected
from pipeline.dialects import DIALECTS
from pipeline.dialects.base import Dialect, Document, RecordReader, RunPages, SkippedPageError, TableReader
from pipeline.dialects.records import TRACES_PER_BATCH, AboutPage, OtherRows, Outcome, Trace, Traces, fault_in_op_name
from pipeline.dialects.rows import ALL_ROLES, ROLES, Look, Origin, Rows, calls_of, distinct_objects, read_outcome
from pipeline.tables import read_tables
from pipeline.tables.cells import Cells, Header, Headers, Reject, column_key
from pipeline.tables.json_rows import is_json
from pipeline.tables.text import Text

_PREFIXES = "|".join(prefix for dialect in DIALECTS for prefix in dialect.op_prefixes)
_EXTENSIONS = "|".join(extension for dialect in DIALECTS for extension in dialect.extensions)
_OWN_EXTENSION = re.compile(rf"(?i)\.(?:{_EXTENSIONS}){COMPRESSED}$")
_TABLE_READERS = [(one, reader) for one in DIALECTS for reader in one.readers if isinstance(reader, TableReader)]
_LONGEST_NAME = 100

OP_NAME = re.compile(rf"(?:{_PREFIXES})(?:\.\w+)+")
TRACE_TEXT = re.compile("(?i)" + "|".join(dialect.row_pattern for dialect in DIALECTS if dialect.row_pattern))
TABLE_ROW_TEXT = re.compile("(?i)" + "|".join(one.row_pattern for one, _ in _TABLE_READERS if one.row_pattern))


def dialect_named(name: str | None) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.name == name), None)


def has_page_extension(name: str) -> bool:
    return has_table_extension(name) or bool(_OWN_EXTENSION.search(name))


@lru_cache(maxsize=4096)
def op_in_name(name: str) -> str | None:
    """`ttnn.add` for `ops/ttnn.add.md`, but nothing for `tensor.cpp`."""
    stem = stem_of(name)
    is_op = has_table_extension(name) and OP_NAME.fullmatch(stem.lower()) and len(stem.encode()) <= limits.OP_NAME_BYTES
    return stem if is_op else None


@dataclass(frozen=True)
class TraceHeader(Header):
    dialect: Dialect
    reader: TableReader
    # One a column; None for a column that is only kept as text.
    roles: tuple[str | None, ...]

    def unknown(self, names: Sequence[str]) -> list[str]:
        known = ("", *self.reader.known_extras)
        return [one for one, role in zip(names, self.roles, strict=True) if not role and column_key(one) not in known]


def header_of(names: Sequence[str]) -> TraceHeader | None:
    # Rows are tried as headers too, and must not fill the cache.
    unpadded = map(str.strip, names[: limits.COLUMNS + 1])
    return _header_of(tuple([name if len(name) < _LONGEST_NAME else "" for name in unpadded]))


def known_header(cells: Cells) -> TraceHeader:
    header = header_of(cells.names)
    assert header
    return header


@lru_cache(maxsize=256)
def _header_of(names: tuple[str, ...]) -> TraceHeader | None:
    keys = [column_key(name) for name in names]
    for dialect, reader in _TABLE_READERS:
        if len({reader.roles[key] for key in keys if key in reader.roles} - ALL_ROLES) >= reader.roles_to_recognise:
            roles = tuple(reader.roles.get(key) or ROLES.get(key) for key in keys)
            return TraceHeader(_fault(names, roles, reader.required), reader.realigner(roles), dialect, reader, roles)
    return None


def _fault(names: Sequence[str], roles: Sequence[str | None], required: Sequence[str]) -> str | None:
    if len(names) > limits.COLUMNS:
        return f"the table has more than the limit of {limits.COLUMNS} columns"
    if lacking := [role.replace("_", " ") for role in required if role not in roles]:
        return f"the table has no column for {' or '.join(lacking)}"
    if twice := [name for name, role in zip(names, roles, strict=True) if role and roles.count(role) > 1]:
        return f"the table has several columns for one thing: {', '.join(twice)}"
    return None


HEADERS = Headers(OP_NAME, TABLE_ROW_TEXT, header_of)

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
    run_pages: RunPages = dict
    # If the page's `essence` is one of these, its rows are not wanted. With None, it is not worked out.
    known: Container[str] | None = None
    essence: str | None = None
    # Its reader has asked for `run_pages`, so its rows depend on them.
    looks_at_others: bool = False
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

    def rows(self) -> Iterator[Cells | Traces]:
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
        def run_pages() -> Mapping[str, Callable[[], IO[bytes]]]:
            self.looks_at_others = True
            return self.run_pages()

        document = Document(self.page.name, text, self._text, self.page.source, self.page.model, run_pages)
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

    def _sorted_out(self, found: Iterable[object]) -> Iterator[Cells | Traces]:
        """Traces go on in batches, and all else is noted."""
        traces: list[Trace] = []
        for item in found:
            match item:
                case Trace():
                    traces.append(item)
                case Traces():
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
                yield Traces.of(traces)
                traces = []
        if traces:
            yield Traces.of(traces)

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


def is_trace_page(name: str, stream: IO[bytes], as_table: bool = False) -> bool:
    """Reads as far as the first trace, test or measure. With `as_table`, a graph, a report or a profile is none.

    The stream cannot be opened again, so a second pass finds nothing.
    """
    streams = iter([stream])
    reading = Reading(Page(name=name, source=""), lambda: next(streams, io.BytesIO()))
    has_rows = next(reading.rows(), None) is not None
    is_wanted = not as_table or reading.dialect in (None, *(dialect for dialect, _ in _TABLE_READERS))
    return is_wanted and (has_rows or bool((reading.dialect or reading.rejects) and not reading.skipped))


_BYTES_PER_BATCH = 5 * limits.MIB
# What a part holds on to besides its cells.
_BYTES_PER_PART = 20_000

PARSED_SCHEMA = arrow_schema(PARSED)
# A graph makes each call many times, and its rows take a third of the room until they are `filled_in`.
BATCH_SCHEMA = PARSED_SCHEMA.append(pa.field("call", pa.int64()))
_Batches = Iterator[tuple[Reading, pa.RecordBatch]]
# By row, the reason to reject it.
_Faults = dict[int, str]


def parse(pages: Iterable[Reading], threshold: float, once: bool = False) -> _Batches:
    """Each page's traces, in order. `once` is that of `calls_of`."""
    # Most pages are so small that a kernel's call outweighs its work, so neighbours with one header share a batch.
    shared: list[tuple[Reading, Cells]] = []
    size = 0
    for page, part in ((one, part) for one in pages for part in uncollected(one.rows())):
        kind = (part.names, part.clean) if isinstance(part, Cells) else None
        if shared and (size > _BYTES_PER_BATCH or kind != (shared[0][1].names, shared[0][1].clean)):
            yield from _from_cells(shared, threshold)
            shared, size = [], 0
        if isinstance(part, Cells):
            shared.append((page, part))
            size += _BYTES_PER_PART + sum(column.get_total_buffer_size() for column in part.columns)
        elif part.calls and page.dialect:
            yield from _from_records(page, page.dialect, part, once)
    if shared:
        yield from _from_cells(shared, threshold)


def read_page(
    path: str | PathLike[str],
    *,
    pcc_threshold: float = DEFAULT_PCC_THRESHOLD,
    on_reject: Callable[[Reject], object] | None = None,
) -> pa.RecordBatchReader:
    """Stream the traces of one page, in any form and dialect.

    A row that cannot be read raises `PageError` once the other rows have been read, unless
    `on_reject` is given: then it is called with each such row's `line`, `text` and `reason`.
    """

    def batches() -> Iterator[pa.RecordBatch]:
        file, has_traces = Path(path), False
        try:
            with ExitStack() as files:
                described = Page(name=file.name, source=str(file.absolute()))
                page = Reading(described, lambda: page_stream(files.enter_context(file.open("rb"))))
                for _, batch in parse([page], pcc_threshold):
                    has_traces = True
                    yield batch.drop_columns("call")
        except OSError as error:
            raise PageError(f"{path}: {cause_of(error)}") from None
        if page.failure or page.skipped:
            raise PageError(f"{path}: {page.failure or page.skipped}")
        if (views := page.tables.keys() & {"tests", "measures"}) and not (has_traces or page.rejects):
            raise PageError(f"{path}: it has no traces. Ingest it, and query the view `{min(views)}`")
        for reject in sorted(page.rejects, key=lambda reject: reject.line):
            if on_reject is None:
                raise PageError(f"{path}, line {reject.line}: {reject.reason}")
            on_reject(reject)

    rest = batches()
    # Reading ahead makes a missing file or a page with no table fail at the call.
    first = [batch] if (batch := next(rest, None)) else []
    return pa.RecordBatchReader.from_batches(PARSED_SCHEMA, chain(first, rest))


def _from_cells(parts: Sequence[tuple[Reading, Cells]], threshold: float) -> _Batches:
    header = known_header(parts[0][1])
    rows = Rows(header.roles, [(page.origin_of(cells), cells) for page, cells in parts])
    values = header.reader.read(rows) | read_outcome(rows, threshold)
    values |= {"extra": rows.extra(), "line": pa.concat_arrays([part.lines for _, part in parts])}
    batch, faults = _checked(header.dialect, values, rows.faults)
    start = 0
    for page, part in parts:
        own = batch.slice(start, len(part.lines))
        own_faults = {row - start: why for row, why in faults.items() if 0 <= row - start < own.num_rows}
        start += own.num_rows
        yield from _accepted(page, own, own_faults, part.text_of)


def _from_records(page: Reading, dialect: Dialect, traces: Traces, once: bool) -> _Batches:
    outcomes, places = distinct_objects(traces.outcomes)
    values = calls_of(traces.calls, once) | {
        name: pa.array(column, PARSED_SCHEMA.field(name).type).take(places)
        for name, column in zip(Outcome._fields, zip(*outcomes, strict=True), strict=True)
        if column.count(None) < len(column)
    }
    values |= {"line": traces.lines, "extra": traces.extra, "fed_by": traces.fed_by}
    yield from _accepted(page, *_checked(dialect, values, {}), traces.texts.__getitem__)


def _checked(dialect: Dialect, values: dict[str, pa.Array], faults: _Faults) -> tuple[pa.RecordBatch, _Faults]:
    """The batch, and its faults with those in the names of its ops."""
    ops = values["op"]
    for op in ops.unique().to_pylist():
        if reason := fault_in_op_name(op):
            faults = dict.fromkeys(positions(pc.equal(ops, op)), reason) | faults
    columns = fill(BATCH_SCHEMA, len(ops), values | {"dialect": dialect.name})
    return pa.RecordBatch.from_arrays(columns, schema=BATCH_SCHEMA), faults


def _accepted(page: Reading, batch: pa.RecordBatch, faults: _Faults, text_of: Callable[[int], str]) -> _Batches:
    """Every row ends as a trace or as a reject."""
    if faults:
        page.keep([Reject(batch["line"][row].as_py(), text_of(row), reason) for row, reason in faults.items()])
        batch = batch.take(integers([row for row in range(batch.num_rows) if row not in faults]))
    if batch.num_rows:
        yield page, batch
