"""TTNN MLIR: the compiled graph of a model, as tt-xla and tt-mlir print it. Each TTNN op is a trace.

This file says which pages are read and what their graphs are called. `lines.py` cuts a page into modules and ops,
`calls.py` reads one op, and `graph.py` works out a module's dataflow and locations.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

from xxhash import xxh3_128

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.page import COMPRESSED
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.paths import graph_numbers, model_in_path
from pipeline.dialects.records import OtherRows, Traces
from pipeline.tables.cells import Reject
from pipeline.tables.text import CHUNK_CHARS

_MLIR_FILE = re.compile(rf"(?i)\.mlir(?:\.txt)?{COMPRESSED}$")
_LOG_FILE = re.compile(rf"(?i)(?:\.txt|\.log(?:\.[0-9]+)?|\.(?:std)?(?:out|err)|(?:^|/)[^./]*){COMPRESSED}$")
# GitHub Actions puts the time before each line of a job's log.
_JOB_TIME = "[0-9-]{10}T[0-9:.]+Z "
_TIME = re.compile(f"^{_JOB_TIME}")
_FIRST_LINE = rf"(?:{_JOB_TIME})?(?:#\w+ = (?:#tt\w*\.\w+<|loc\()|module (?:@|attributes |\{{))"
_STARTS_AS_MLIR = re.compile(rf"(?:\s|//.*\n)*+{_FIRST_LINE}")
_HAS_MLIR = re.compile(rf"\n{_FIRST_LINE}")
_HAS_OP = re.compile(r'"ttnn\.')
_OTHER_STAGE = re.compile(r"(?:vhlo|shlo|stablehlo|ttir)(?:[_.].*)?")
# tt-xla's name for a dump: `STAGE_MODEL_runHEX_gN_EPOCHMS.mlir`, of which the middle may be absent.
_DUMP = re.compile(r".*_[0-9]{9,}\.mlir.*")
_END_OF_DUMP = r"(?:_[0-9]{9,})?\.mlir[^/]*"
_RUNTIME_DUMP = re.compile(rf"(?P<folder>(?:.*/)?)ttnn_runtime(?P<middle>[^/]*?){_END_OF_DUMP}")
# The machine's addresses and links differ from runner to runner, and only its chip is stored.
_MACHINE = re.compile(rb"\n(?:#system_desc = [^\r\n]*|module @[\w.]+)")
_NUMBER = re.compile(rb"(arch = <?\w+|meshShape = \w*|[#!][\w$-]+)|[0-9]+")
_NO_OP = "it is MLIR with no TTNN op"


def _claims(document: Document) -> bool:
    """A README or a test that only quotes MLIR is not claimed."""
    if _MLIR_FILE.search(document.name) or _STARTS_AS_MLIR.match(document.text.head):
        return True
    return bool(_LOG_FILE.search(document.name)) and _holds(document, _HAS_MLIR)


def _holds(document: Document, pattern: re.Pattern[str]) -> bool:
    """Searches the whole page, and leaves its text unread."""
    if pattern.search(document.text.head):
        return True
    with document.reopen() as text:
        block = ""
        while more := text.read(CHUNK_CHARS):
            # A match may span two blocks.
            if pattern.search(block := block[-200:] + more):
                return True
    return False


def _read(document: Document) -> Iterator[Traces | OtherRows | Reject]:
    file_name, head = document.name.rpartition("/")[2], document.text.head
    if original := _original_of(document):
        raise SkippedPageError(f"it is the runtime's copy of {original}")
    if _OTHER_STAGE.fullmatch(file_name) and "#ttnn." not in head:
        # A file that a person has named may hold later stages too.
        if _DUMP.fullmatch(file_name) or not _holds(document, _HAS_OP):
            raise SkippedPageError(_NO_OP)
    elif not head.strip():
        raise PageError("it is empty, or is not text")
    # Its many regexes are slow to compile, and most runs have no graph.
    from pipeline.dialects.mlir.lines import Reader

    model = document.model or model_in_path(document.name, document.source)
    lines = document.text.lines(limits.MLIR_LINE_CHARS, with_ends=False)
    lines = (_TIME.sub("", line) for line in lines) if _TIME.match(head) else lines
    rows = Reader(model, _graph_name(document), is_named_ttnn="ttnn" in file_name).rows(lines)
    if not (first := next(rows, None)):
        raise SkippedPageError(_NO_OP)
    return chain([first], rows)


def _essence(document: Document, content: IO[bytes]) -> str | None:
    """Most graphs are those of the night before, in a file of another name, from another machine."""
    folder, _, file_name = document.name.rpartition("/")
    if _OTHER_STAGE.fullmatch(file_name) or _original_of(document):
        return None
    model = document.model or model_in_path(document.name, document.source)
    named = (model, model or folder, graph_numbers(document.name), _graph_name(document), "ttnn" in file_name)
    digest = xxh3_128(ascii(named).encode())
    digest.update(_MACHINE.sub(lambda found: _NUMBER.sub(rb"\1", found[0]), content.read(limits.MIB), count=2))
    while block := content.read(limits.MIB):
        digest.update(block)
    return digest.hexdigest()


def _graph_name(document: Document) -> str:
    """By the number in the file's name, or else by its place among the model's dumps in its folder."""
    if numbers := graph_numbers(document.name):
        return f"g{numbers[-1]}"
    folder, model = document.name.rpartition("/")[0], model_in_path(document.name)
    earlier = (
        name
        for name in document.run_pages()
        if name < document.name
        and (parts := name.rpartition("/"))[0] == folder
        and _MLIR_FILE.search(name)
        and not (_OTHER_STAGE.fullmatch(parts[2]) or _RUNTIME_DUMP.fullmatch(name))
        and (document.model or model_in_path(name) == model)
    )
    return f"g{len(list(earlier))}"


def _original_of(document: Document) -> str | None:
    """For `ttnn_runtime_….mlir`, the file beside it that has the same graph, if the run has it."""
    if not (own := _RUNTIME_DUMP.fullmatch(document.name)):
        return None
    original = re.compile(rf"{re.escape(own['folder'])}(ttnn{re.escape(own['middle'])}{_END_OF_DUMP})")
    return min((found[1] for found in map(original.fullmatch, document.run_pages()) if found), default=None)


_READER = RecordReader("mlir", _claims, _read, _essence)
DIALECT = Dialect("mlir", [_READER], version=2, contents="graph", extensions=["mlir"], is_sharded=True)
