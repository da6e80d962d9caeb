"""Plain records: what a reader gives for one row of a page."""

import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from pipeline.core import limits
from pipeline.core.vectors import integers

Verdict = Literal["pass", "fail", "fallback", "unknown"]
TRACES_PER_BATCH = 8192


class UnreadableError(Exception):
    """A value is not what its place calls for. Its row is rejected with this message."""

    def __init__(self, text: str, expected: str) -> None:
        shown = text if len(text) <= 120 else text[:120] + "…"
        super().__init__(f"'{shown}' is not {expected}")


class Value(NamedTuple):
    """The fields of `schema.ATTRIBUTE`."""

    text: str
    int: builtins.int | None = None
    float: builtins.float | None = None
    bool: builtins.bool | None = None
    word: str | None = None
    ints: Sequence[builtins.int] | None = None
    floats: Sequence[builtins.float | None] | None = None
    words: Sequence[str] | None = None


class Call(NamedTuple):
    """What was called. A tensor is a dict of `schema.TENSOR` fields.

    The hash of `signature` is the `config_id`. `placement` is whatever tells two variants of one config apart.
    """

    op: str
    signature: str
    inputs: Sequence[Mapping[str, Any]] = ()
    outputs: Sequence[Mapping[str, Any]] = ()
    attributes: Mapping[str, Value] = MappingProxyType({})
    placement: str = ""


def fault_in_op_name(op: str | None) -> str | None:
    if not op:
        return "neither the row, the page's title nor its file name says which op this is"
    if len(op.encode()) > limits.OP_NAME_BYTES:
        return f"the op's name is longer than the limit of {limits.OP_NAME_BYTES} bytes"
    return None if op.isprintable() else "the op's name has a control character"


class Outcome(NamedTuple):
    """How the call ended. Each field is the column of that name in `core/schema.py`."""

    verdict: Verdict = "unknown"
    error: str | None = None
    models: Sequence[str] = ()
    pcc: float | None = None
    pcc_text: str | None = None
    atol: float | None = None
    atol_text: str | None = None
    stage: int | None = None
    kernel_ns: int | None = None
    is_const_eval: bool | None = None
    target: str | None = None
    graph: str | None = None
    device: str | None = None
    host_ns: int | None = None
    is_repeat: bool | None = None
    is_expected: bool | None = None


class Trace(NamedTuple):
    line: int
    call: Call
    outcome: Outcome = Outcome()
    # The row as published. It is kept only if the row fails a check that all dialects share.
    text: str = ""
    # The row's other cells, by name.
    extra: dict[str, str] = {}  # noqa: RUF012 - nothing changes it


class Traces(NamedTuple):
    """Many of `Trace`, by column. A graph's ops are too many to be an object each."""

    lines: pa.Array
    calls: Sequence[Call]
    outcomes: Sequence[Outcome]
    texts: Sequence[str]
    extra: pa.MapArray
    fed_by: pa.ListArray | None = None

    @classmethod
    def of(cls, traces: Sequence[Trace]) -> "Traces":
        lines, calls, outcomes, texts, extras = list(zip(*traces, strict=True)) or [()] * 5
        return cls(integers(lines), calls, outcomes, texts, pa.array(extras, pa.map_(pa.string(), pa.string())))


class OtherRows(NamedTuple):
    """Rows of `tests`, `measures` or `graphs` in `schema.TABLES`. A column that they leave out is NULL."""

    table: str
    rows: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class AboutPage:
    """The fields of the same names of the page's record."""

    stamp: str | None = None
    note: str | None = None
    # Fields that the dialect does not know. The user is told that they are only kept in `extra`.
    unknown_columns: list[str] = field(default_factory=list)
