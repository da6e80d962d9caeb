"""A page's bytes to batches of traces, in memory that does not grow with the page."""

from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import IO

import pyarrow as pa

from pipeline import limits
from pipeline.dialects.headers import TraceHeaders, header_of
from pipeline.dialects.traces import PARSED_SCHEMA, read_traces, unknown_columns
from pipeline.errors import PageError, cause_of
from pipeline.schema import DEFAULT_PCC_THRESHOLD
from pipeline.sources.page import op_in_name
from pipeline.sources.streams import page_stream
from pipeline.tables import read_tables
from pipeline.tables.cells import Reject

_REJECT_CHARS = 10_000

NO_TABLE = "it has no trace table"


class PageParser:
    """Iterate to get the traces. What else the page held is in the attributes afterwards."""

    def __init__(self, stream: IO[bytes], name: str, threshold: float) -> None:
        self.form, self._tables = read_tables(stream, TraceHeaders())
        self._op_in_name, self._threshold = op_in_name(name), threshold
        self.dialect: str | None = None
        self.title: str | None = None
        self.rejects: list[Reject] = []
        self.unknown_columns: set[str] = set()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for item in self._tables:
            if isinstance(item, Reject):
                self._keep([item])
                continue
            header = header_of(item.names)
            assert header
            self.dialect, self.title = header.dialect.name, self.title or item.title
            self.unknown_columns.update(unknown_columns(item.names, header))
            if len(item.lines):
                batch, rejects = read_traces(item, header, self._op_in_name, self._threshold)
                self._keep(rejects)
                if batch.num_rows:
                    yield batch
        self.rejects.sort(key=lambda reject: reject.line)

    def _keep(self, rejects: list[Reject]) -> None:
        self.rejects += [
            Reject(one.line, one.text[:_REJECT_CHARS], one.reason, one.cut_off) for one in rejects
        ]
        if len(self.rejects) > limits.REJECTS_PER_PAGE:
            first = self.rejects[0]
            raise PageError(
                f"more than the limit of {limits.REJECTS_PER_PAGE:,} rows cannot be read; "
                f"line {first.line}: {first.reason}"
            )


def has_trace_table(stream: IO[bytes]) -> bool:
    try:
        return next(read_tables(stream, TraceHeaders())[1], None) is not None
    except PageError:
        return False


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
        try:
            with Path(path).open("rb") as file:
                parser = PageParser(page_stream(file), Path(path).name, pcc_threshold)
                yield from parser
        except (OSError, PageError) as error:
            raise PageError(f"{path}: {cause_of(error)}") from None
        for reject in parser.rejects:
            if on_reject is None:
                raise PageError(f"{path}, line {reject.line}: {reject.reason}")
            on_reject(reject)
        if parser.dialect is None:
            raise PageError(f"{path}: {NO_TABLE}")

    rest = batches()
    # Reading ahead makes a missing file or a page with no table fail at the call.
    first = [batch] if (batch := next(rest, None)) else []
    return pa.RecordBatchReader.from_batches(PARSED_SCHEMA, (one for part in (first, rest) for one in part))
