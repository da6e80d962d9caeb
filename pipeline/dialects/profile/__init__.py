"""The CSV of tt-metal's profiler: a row for each call of a kernel on each device, with its time.

This file reads the rows. `calls.py` reads what a row calls, and `iterations.py` says which rows are measured.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from xxhash import xxh3_64

from pipeline.core.errors import PageError
from pipeline.core.page import COMPRESSED
from pipeline.core.phrases import counted
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.models import model_in_path
from pipeline.dialects.profile.calls import Header, is_header, op_name, read_call, whole_number
from pipeline.dialects.profile.iterations import Signpost, Step, measured_iteration
from pipeline.dialects.records import AboutPage, Call, OtherRows, Outcome, Trace, UnreadableError
from pipeline.dialects.syntax import NOTHING, signature
from pipeline.tables.cells import Reject, Row, cut_off
from pipeline.tables.delimited import csv_rows
from pipeline.tables.text import Text

_ON_DEVICE, _ON_HOST, _SIGNPOST = "tt_dnn_device", ("python_fallback", "tt_dnn_cpu"), "signpost"
_FILE_NAME = re.compile(r"(?i)ops_perf_results[^/]*\.csv$")
# ttrt writes the profile again without some of its rows: `ops_perf_results_minus_const_eval.csv`.
_PART_OF_PROFILE = re.compile(rf"(.*ops_perf_results)_minus_\w+(\.csv{COMPRESSED})")
# Each host of a run writes a file, and numbers its devices from 0.
_HOST = re.compile(r"(?i)(?:/|ops_perf_results_)rank[-_]?([0-9]+)(?=/|\.csv|_20)")
_BOOLEANS = {"true": True, "false": False}
# A title or a note may come before the header.
_LINES_BEFORE_HEADER = 20
# A stale start makes a kernel seem to begin long before the last one ended. The bound is tt-perf-report's.
_MOST_OVERLAP_NS = 1_000_000
# No kernel runs for an hour. A counter that wrapped says so.
_MOST_NS = 3600 * 10**9


def _delimiter(document: Document) -> str | None:
    first_lines = document.text.head.split("\n", _LINES_BEFORE_HEADER)[:_LINES_BEFORE_HEADER]
    # Every page is asked, so only a line that may have `OP CODE` in it is split.
    lines = [line for line in first_lines if "code" in line.lower()]
    return next((mark for line in lines for mark in ",;\t" if is_header(line.split(mark))), None)


def _claims(document: Document) -> bool:
    is_cut_in_header = _FILE_NAME.search(document.name) and "\n" not in document.text.head
    return bool(is_cut_in_header or _delimiter(document))


def _read(document: Document) -> Iterator[Trace | OtherRows | AboutPage | Reject]:
    if not (delimiter := _delimiter(document)) or "\n" not in document.text.head:
        raise PageError("it is cut off in its header" if document.text.head else "it is empty")
    if (part := _PART_OF_PROFILE.fullmatch(document.name)) and part[1] + part[2] in document.run_pages:
        raise SkippedPageError("its rows are all in ops_perf_results.csv beside it")
    with document.reopen() as text:
        steps, signposts, target = _outline(text, delimiter)
    is_measured, note = measured_iteration(steps, signposts)
    model = document.model or model_in_path(document.name)
    host = "".join(f"rank{int(rank)}:" for rank in _HOST.findall(f"{document.source}/{document.name}")[-1:])
    variants, stamps = xxh3_64(), xxh3_64()
    traces, impossible, signpost, is_empty = 0, [], "", True
    for row in _rows(document.text, delimiter):
        if isinstance(row, Reject):
            is_empty = False
            yield row
            continue
        header, (line, row_text, padded, _), op_type = row
        cells = list(map(str.strip, padded))
        if op_type == _SIGNPOST:
            signpost = header.cell(cells, "opcode")
            continue
        is_empty = False
        try:
            call, kernel_ns, host_ns = _call_and_times(header, cells, op_type)
        except UnreadableError as error:
            yield Reject(line, row_text.rstrip("\n"), str(error))
            continue
        extra = header.extra(cells)
        if signpost:
            extra["signpost"] = signpost
        if kernel_ns is not None and _is_impossible(kernel_ns, header.cell(cells, "optooplatencyns")):
            extra[header.names[header.kernel_ns]], kernel_ns = cells[header.kernel_ns], None
            impossible.append(line)
        device = host + header.cell(cells, "deviceid").removesuffix(".0")
        outcome = Outcome(
            models=[model] if model else [],
            kernel_ns=kernel_ns,
            # ttrt adds this column to the profile of a compiled graph.
            is_const_eval=_BOOLEANS.get(extra.get("CONST_EVAL_OP", "").lower()),
            target=header.cell(cells, "devicearch").lower() or target,
            device=device if device and op_type == _ON_DEVICE else None,
            host_ns=host_ns,
            is_repeat=not is_measured(line),
        )
        traces += 1
        stamps.update((header.cell(cells, "hoststartts") + header.cell(cells, "devicefwstartcycle")).encode())
        if not outcome.is_repeat:
            variants.update((call.signature + call.placement).encode())
        yield Trace(line, call, outcome, cells[header.op_code], extra)
    if is_empty:
        raise SkippedPageError("it is a profile in which no op ran")
    notes = [note] if note else []
    if impossible:
        notes.append(f"set aside {counted(len(impossible), 'impossible kernel time')}, from line {impossible[0]}")
    yield AboutPage(stamps.hexdigest() if stamps.digest() != xxh3_64().digest() else None, "; ".join(notes) or None)
    described = {"kind": "profile", "dialect": "profile", "model": model, "target": target}
    yield OtherRows("graphs", [described | {"traces": traces, "digest": variants.hexdigest()}])


def _rows(text: Text, delimiter: str) -> Iterator[tuple[Header, Row, str] | Reject]:
    """The ops and signposts, each with its header and its op type."""
    header = None
    for row in csv_rows(text, delimiter):
        if isinstance(row, Reject):
            yield row
            continue
        line, row_text, cells, _ = row
        op_type = header.cell(cells, "optype").lower() if header else ""
        is_known = op_type in (_ON_DEVICE, _SIGNPOST, *_ON_HOST)
        if not is_known and is_header(cells):
            header = Header([cell.strip() for cell in cells], line)
        elif header is None:
            continue
        elif not row_text.endswith("\n") and len(cells) < len(header.names) and not _is_note(row_text):
            yield cut_off(line, row_text)
        elif is_known or (op_type != "unknown" and sum(bool(cell.strip()) for cell in cells) > 2):
            yield header, row, op_type


def _is_note(text: str) -> bool:
    """Words under the table, as opposed to the start of a row that was cut."""
    return not text.strip() or bool(re.fullmatch(r"[^,;\t(]* [^\t]*", text) and "tt_dnn" not in text)


def _outline(text: Text, delimiter: str) -> tuple[list[Step], list[Signpost], str | None]:
    """What must be known before the first row: the calls on devices in brief, the signposts, and the chip."""
    steps: list[Step] = []
    signposts, target = [], None
    for row in _rows(text, delimiter):
        if isinstance(row, Reject):
            continue
        header, (line, _, cells, _), op_type = row
        if op_type == _SIGNPOST:
            signposts.append(Signpost(line, len(steps), header.cell(cells, "opcode")))
        elif op_type == _ON_DEVICE and len(cells) >= header.least_cells:
            target = target or header.cell(cells, "devicearch").lower() or None
            call = hash((cells[header.op_code], *(take(cells)[:4] for take in header.inputs[:2])))
            trace, replay = (header.cell(cells, key) for key in ("metaltraceid", "metaltracereplaysessionid"))
            is_timed = cells[header.kernel_ns].strip().lower() not in NOTHING
            steps.append(Step(line, call, is_timed, trace, "" if replay.lower() in NOTHING else replay))
    return steps, signposts, target


def _call_and_times(header: Header, cells: list[str], op_type: str) -> tuple[Call, int | None, int | None]:
    """The call, with its time on a device and on the host."""
    if op_type in _ON_HOST:
        op = op_name(header.cell(cells, "opcode"))
        call = Call(op, signature(op, [], [], []))
        # Torch's tensors and arguments are not written as a kernel's are. The op and its time are what matters.
        with suppress(UnreadableError, IndexError):
            call = read_call(header, cells)
        return call, None, _nanoseconds(header.cell(cells, "hostdurationns"), "a time on the host")
    if len(cells) < header.least_cells or any(cells[len(header.names) :]):
        raise UnreadableError(f"{len(cells)} cells", f"a row of the header's {len(header.names)} columns")
    if op_type != _ON_DEVICE:
        raise UnreadableError(cells[header.op_type], f"an OP TYPE such as `{_ON_DEVICE}`")
    kernel_ns = _nanoseconds(cells[header.kernel_ns], "a kernel's time")
    return read_call(header, cells), kernel_ns, None


def _nanoseconds(cell: str, what: str) -> int | None:
    if cell.lower() in NOTHING:
        return None
    if cell.isascii() and cell.isdigit():
        return min(int(cell[:20]), _MOST_NS)
    size = whole_number(cell.removeprefix("-"), f"{what} in nanoseconds")
    return -size if cell.startswith("-") else size


def _is_impossible(kernel_ns: int, gap: str) -> bool:
    overlap = 0
    # A spreadsheet may put the minus last, or write brackets.
    if (size := gap.strip("-()")) != gap:
        with suppress(UnreadableError):
            overlap = whole_number(size, "a gap")
    return not 0 <= kernel_ns < _MOST_NS or (overlap > _MOST_OVERLAP_NS and kernel_ns / 2 < overlap < kernel_ns * 2)


DIALECT = Dialect("profile", [RecordReader("csv", _claims, _read)], version=3, contents="profile", is_sharded=True)
