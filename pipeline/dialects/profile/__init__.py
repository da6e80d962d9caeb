"""The CSV of tt-metal's profiler: a row for each call of a kernel on each device, with its time."""

import re
from collections.abc import Iterator

from pipeline.core.errors import PageError
from pipeline.core.page import COMPRESSED
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.models import model_in_path
from pipeline.dialects.profile.calls import read_call
from pipeline.dialects.profile.header import Header, is_header
from pipeline.dialects.profile.numbers import whole_number
from pipeline.dialects.records import Outcome, Trace, UnreadableError
from pipeline.dialects.syntax import NOTHING
from pipeline.tables.cells import Reject, cut_off
from pipeline.tables.delimited import csv_rows

_ON_DEVICE, _SIGNPOST = "tt_dnn_device", "signpost"
_OTHER_TYPES = re.compile(r"signpost|python_fallback|tt_dnn_cpu|unknown")
_FILE_NAME = re.compile(r"(?i)ops_perf_results[^/]*\.csv$")
# ttrt writes the profile again without some of its rows: `ops_perf_results_minus_const_eval.csv`.
_PART_OF_PROFILE = re.compile(rf"(.*ops_perf_results)_minus_\w+(\.csv{COMPRESSED})")
_BOOLEANS = {"true": True, "false": False}
# A title or a note may come before the header.
_LINES_BEFORE_HEADER = 20


def _delimiter(document: Document) -> str | None:
    first_lines = document.text.head.split("\n", _LINES_BEFORE_HEADER)[:_LINES_BEFORE_HEADER]
    # Every page is asked, so only a line that may have `OP CODE` in it is split.
    lines = [line for line in first_lines if "code" in line.lower()]
    return next((mark for line in lines for mark in ",;\t" if is_header(line.split(mark))), None)


def _claims(document: Document) -> bool:
    is_cut_in_header = _FILE_NAME.search(document.name) and "\n" not in document.text.head
    return bool(is_cut_in_header or _delimiter(document))


def _read(document: Document) -> Iterator[Trace | Reject]:
    if not (delimiter := _delimiter(document)) or "\n" not in document.text.head:
        raise PageError("it is cut off in its header" if document.text.head else "it is empty")
    if (part := _PART_OF_PROFILE.fullmatch(document.name)) and part[1] + part[2] in document.run_pages:
        raise SkippedPageError("its rows are all in ops_perf_results.csv beside it")
    model = document.model or model_in_path(document.name)
    models = [model] if model else []
    header, signpost, is_empty = None, "", True
    for row in csv_rows(document.text, delimiter):
        if isinstance(row, Reject):
            is_empty = False
            yield row
            continue
        line, text, cells = row[0], row[1], [cell.strip() for cell in row[2]]
        op_type = cells[header.op_type].lower() if header and header.op_type < len(cells) else ""
        if op_type != _ON_DEVICE and is_header(cells):
            header = Header(cells, line)
        elif header is None:
            continue
        elif not text.endswith("\n") and len(cells) < len(header.names) and not _is_note(text):
            is_empty = False
            yield cut_off(line, text)
        elif op_type == _SIGNPOST:
            signpost = cells[header.op_code] if header.op_code < len(cells) else ""
        elif op_type == _ON_DEVICE or not (_OTHER_TYPES.fullmatch(op_type) or sum(map(bool, cells)) <= 2):
            is_empty = False
            try:
                yield _trace(header, line, cells, models, signpost)
            except UnreadableError as error:
                yield Reject(line, text.rstrip("\n"), str(error))
    if is_empty:
        raise SkippedPageError("it is a profile in which no op ran on a device")


def _is_note(text: str) -> bool:
    """Words under the table, as opposed to the start of a row that was cut."""
    return not text.strip() or bool(re.fullmatch(r"[^,;\t(]* [^\t]*", text) and "tt_dnn" not in text)


def _trace(header: Header, line: int, cells: list[str], models: list[str], signpost: str) -> Trace:
    if len(cells) < header.least_cells or any(cells[len(header.names) :]):
        raise UnreadableError(f"{len(cells)} cells", f"a row of the header's {len(header.names)} columns")
    if cells[header.op_type].lower() != _ON_DEVICE:
        raise UnreadableError(cells[header.op_type], f"an OP TYPE such as `{_ON_DEVICE}`")
    duration = cells[header.kernel_ns]
    kernel_ns = None if duration.lower() in NOTHING else whole_number(duration, "a kernel's time in nanoseconds")
    extra = {name: cells[place] for name, place in header.extras.items() if place < len(cells) and cells[place]}
    if signpost:
        extra["signpost"] = signpost
    # ttrt adds this column to the profile of a compiled graph.
    is_const_eval = _BOOLEANS.get(extra.get("CONST_EVAL_OP", "").lower())
    outcome = Outcome(models=models, kernel_ns=kernel_ns, is_const_eval=is_const_eval)
    return Trace(line, read_call(header, cells), outcome, cells[header.op_code], extra)


DIALECT = Dialect("profile", [RecordReader("csv", _claims, _read)], version=2, contents="profile", is_sharded=True)
