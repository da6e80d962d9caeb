"""TTNN MLIR: the compiled graph of a model, as tt-xla and tt-mlir print it. Each TTNN op is a trace."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import PurePosixPath

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.page import COMPRESSED
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.models import model_in_path
from pipeline.dialects.records import TraceColumns
from pipeline.tables.cells import Reject
from pipeline.tables.text import Chunk, Text, after_last_line

_MLIR_FILE = re.compile(rf"(?i)\.mlir(?:\.txt)?{COMPRESSED}$")
_LOG_FILE = re.compile(rf"(?i)(?:\.txt|\.log|\.out|(?:^|/)[^./]*){COMPRESSED}$")
# GitHub Actions puts the time before each line of a job's log.
_JOB_TIME = "[0-9-]{10}T[0-9:.]+Z "
_TIME = re.compile(f"(?m)^{_JOB_TIME}")
_FIRST_LINE = rf"(?:{_JOB_TIME})?(?:#\w+ = (?:#tt\w*\.\w+<|loc\()|module (?:@|attributes |\{{))"
_STARTS_AS_MLIR = re.compile(rf"(?:\s|//.*\n)*+{_FIRST_LINE}")
_HAS_MLIR = re.compile(rf"(?m)^{_FIRST_LINE}")
_OTHER_STAGE = re.compile(r"(?:vhlo|shlo|stablehlo|ttir)(?:[_.].*)?")
# tt-xla's name for a dump: `ttnn_MODEL_runHEX_gN_EPOCHMS.mlir`, of which the middle may be absent.
_END_OF_DUMP = r"(?:_[0-9]{9,})?\.mlir[^/]*"
_RUNTIME_DUMP = re.compile(rf"(?P<folder>(?:.*/)?)ttnn_runtime(?P<middle>[^/]*?){_END_OF_DUMP}")


def _claims(document: Document) -> bool:
    """A README or a test that only quotes MLIR is not claimed."""
    name, head = document.name, document.text.head
    return bool(
        _MLIR_FILE.search(name) or _STARTS_AS_MLIR.match(head) or (_LOG_FILE.search(name) and _HAS_MLIR.search(head))
    )


def _read(document: Document) -> Iterator[TraceColumns | Reject]:
    # Their many regexes are slow to compile, and most runs have no graph.
    from pipeline.dialects.mlir.graph import Graph
    from pipeline.dialects.mlir.locations import Locations

    if original := _original_of(document):
        raise SkippedPageError(f"it is the runtime's copy of {original}")
    file_name = PurePosixPath(document.name).name
    is_other_stage = _OTHER_STAGE.fullmatch(file_name)
    if not document.text.head.strip() and not is_other_stage:
        raise PageError("it is empty, or is not text")
    model = document.model or model_in_path(document.name, document.source)
    chunks = _chunks(document.text)
    start = list(islice(chunks, 2))
    # The locations need a pass of their own. Most files are one chunk, and need not be opened again for it.
    locations = Locations(start if len(start) == 1 else _chunks_again(document))
    graph = Graph(locations, [model] if model else [], is_named_ttnn="ttnn" in file_name)
    rows = graph.rows(_lines(chain(start, chunks)))
    first = next(rows, None)
    # No op is lost if the StableHLO of a graph is cut.
    if not first or (is_other_stage and not graph.has_ops and isinstance(first, Reject) and first.cut_off):
        raise SkippedPageError("it is MLIR with no TTNN op")
    return chain([first], rows)


def _chunks(text: Text) -> Iterator[Chunk]:
    chunks = text.chunks(after_last_line, limits.MLIR_LINE_CHARS)
    if _TIME.match(text.head):
        return (Chunk(first_line, _TIME.sub("", chunk)) for first_line, chunk in chunks)
    return chunks


def _chunks_again(document: Document) -> Iterator[Chunk]:
    with document.reopen() as text:
        yield from _chunks(text)


def _lines(chunks: Iterable[Chunk]) -> Iterator[str]:
    """Without their newlines. `Text.lines` takes several times as long, and most lines are only glanced at."""
    return chain.from_iterable(chunk.removesuffix("\n").split("\n") for _, chunk in chunks)


def _original_of(document: Document) -> str | None:
    """For `ttnn_runtime_….mlir`, the file beside it that has the same graph, if the run has it."""
    if not (own := _RUNTIME_DUMP.fullmatch(document.name)):
        return None
    original = re.compile(rf"{re.escape(own['folder'])}(ttnn{re.escape(own['middle'])}{_END_OF_DUMP})")
    return min((found[1] for found in map(original.fullmatch, document.run_pages) if found), default=None)


DIALECT = Dialect(
    "mlir", [RecordReader("mlir", _claims, _read)], contents="graph", extensions=["mlir"], is_sharded=True
)
