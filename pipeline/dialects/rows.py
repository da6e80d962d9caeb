"""What a table reader is given, a batch of rows by column, and what it gives back.

How a row ended is read here for all of them, since those columns mean the same in every dialect.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from pipeline.core.schema import COLUMNS
from pipeline.core.vectors import NO_TEXT, arrow_type, concat, integers, literal, positions, rewrite, sequence, strings
from pipeline.dialects.records import Call, UnreadableError
from pipeline.dialects.syntax import NOTHING, bare, items
from pipeline.dialects.values import Value

T = TypeVar("T")
_Tensors = Sequence[Mapping[str, Any]]

TENSORS = arrow_type(COLUMNS["inputs"].type)
ATTRIBUTES = arrow_type(COLUMNS["attributes"].type)


# Looks at a batch of rows, and returns what it saw.
Look = Callable[["Rows"], set[T]]

ROLES = {
    "pcc": "pcc",
    "atol": "atol",
    "runsonttnn": "runs",
    "isolated": "isolated",
    "success": "success",
    "compileerror": "error",
    "errormessage": "error",
    "modelnames": "models",
    "modelname": "joined_models",
    "compilationstatus": "stage",
}
# The text of these is kept in `extra` too.
ROLES_KEPT_AS_TEXT = ("runs", "isolated", "success", "skipped", "host")
# A table reader may give a column one of the last two.
ALL_ROLES = {*ROLES.values(), "skipped", "host"}

_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_ISOLATED = {"failed": "fail", "fallback": "fallback", "done": None, "unknown": None}
_LAST_STAGE = 7


class Origin(NamedTuple):
    """The page that a row is on."""

    # The op that the page's title or file name gives.
    op: str
    # All that a look sees on the whole page. It costs a second pass, so it is for what one row cannot tell.
    survey: Callable[[Look[Any]], set[Any]]


class Rows:
    """A batch of rows with their columns by role. It collects the reasons to reject some."""

    def __init__(self, columns: dict[str, pa.DictionaryArray], origins: Sequence[Origin]) -> None:
        self.columns, self.origins, self.count = columns, origins, len(origins)
        self.faults: dict[int, str] = {}

    def column(self, role: str) -> pa.DictionaryArray:
        """The role's cells; empty ones if the table has no such column."""
        if role in self.columns:
            return self.columns[role]
        return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), self.count), strings([""]))

    def reject(self, mask: pa.Array, reason: str) -> None:
        for row in positions(mask):
            self.faults.setdefault(row, reason)

    def typed(self, role: str, read: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
        """Each distinct cell is read once."""
        if role not in self.columns:
            return pa.nulls(self.count, kind)
        column = self.columns[role]
        values, faults = [], {}
        for cell in column.dictionary.to_pylist():
            try:
                values.append(read(cell))
            except UnreadableError as error:
                faults[cell] = str(error)
                values.append(None)
        self.reject_cells(role, faults)
        return pa.array(values, kind).take(column.indices)

    def rewrite(self, role: str, pattern: str, change: Callable[[str], str]) -> None:
        """Change the cells that match a regex."""
        column = self.column(role)
        cells = rewrite(column.dictionary, pc.match_substring_regex(column.dictionary, pattern), change)
        self.columns[role] = pa.DictionaryArray.from_arrays(column.indices, cells, safe=False)

    def reject_cells(self, role: str, faults: Mapping[str, str]) -> None:
        """Rejects each row whose cell is a key of `faults`."""
        if faults:
            for row, cell in enumerate(self.column(role).dictionary_decode().to_pylist()):
                if cell in faults:
                    self.faults.setdefault(row, faults[cell])


class Calls(NamedTuple):
    """One value a row."""

    op: pa.Array
    signature: pa.Array
    config_id: pa.Array
    variant_id: pa.Array
    inputs: pa.Array
    outputs: pa.Array
    attributes: pa.Array


def identities(signatures: pa.Array, placements: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """The signatures, config ids and variant ids. A placement is whatever tells two variants of one config apart."""
    config_ids = _hashes(signatures)
    return signatures, config_ids, _hashes(concat(config_ids, " @ ", placements))


def calls_of(of_rows: Sequence[Call]) -> Calls:
    """A reader may share an object among rows: a call, a tensor, attributes or a value. It is converted once."""
    calls, places = distinct_objects(of_rows)
    ops, signatures, inputs, outputs, attributes, placements = zip(*calls, strict=True)
    names = (strings(ops), *identities(strings(signatures), strings(placements)))
    op, signature, config_id, variant_id = (texts.take(places) for texts in names)
    given, made = _tensors(inputs, outputs, places)
    return Calls(op, signature, config_id, variant_id, given, made, _attributes(attributes, places))


def row_by_row(read: Callable[..., Call], *roles: str) -> Callable[[Rows], Calls]:
    """A table's reader from `read(page_op, *cells)`, which may raise `UnreadableError`."""

    def read_rows(rows: Rows) -> Calls:
        calls = []
        columns = [rows.column(role).dictionary_decode().to_pylist() for role in roles]
        for row, cells in enumerate(zip(*columns, strict=True)):
            try:
                calls.append(read(rows.origins[row].op, *cells))
            except UnreadableError as error:
                rows.faults.setdefault(row, str(error))
                calls.append(Call("", ""))
        return calls_of(calls)

    return read_rows


def _hashes(texts: pa.Array) -> pa.Array:
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary.cast(pa.binary()).to_pylist()
    return strings(list(map(xxh3_64_hexdigest, distinct))).take(encoded.indices)


def _attributes(of_calls: Sequence[Mapping[str, Value]], call_of_row: pa.Array) -> pa.Array:
    """Each row's attributes. As with tensors, the lists hold numbers until the last step."""
    distinct, places = distinct_objects(of_calls)
    names = strings(list(chain.from_iterable(distinct)))
    values, numbers = distinct_objects([value for one in distinct for value in one.values()])
    lists = pa.ListArray.from_arrays(_offsets(distinct), sequence(0, len(names))).take(places.take(call_of_row))
    typed = pa.array(values, ATTRIBUTES.item_type).take(numbers.take(lists.values))
    return pa.MapArray.from_arrays(lists.offsets, names.take(lists.values), typed, ATTRIBUTES)


def _tensors(inputs: Sequence[_Tensors], outputs: Sequence[_Tensors], call_of_row: pa.Array) -> list[pa.Array]:
    """Each row's inputs and outputs. Tensors are slow to copy, so the lists hold their numbers until the last step."""
    lists = [*inputs, *outputs]
    tensors, numbers = distinct_objects(list(chain.from_iterable(lists)))
    complete = [one if "is_destination" in one else {"is_destination": False, **one} for one in tensors]
    values = pa.array(complete, TENSORS.value_type)
    numbered = pa.ListArray.from_arrays(_offsets(lists), numbers)
    sides = (side.take(call_of_row) for side in (numbered[: len(inputs)], numbered[len(inputs) :]))
    return [pa.ListArray.from_arrays(side.offsets, values.take(side.values), TENSORS) for side in sides]


def _offsets(lists: Sequence[Sized]) -> pa.Array:
    return integers(list(accumulate(map(len, lists), initial=0)))


def distinct_objects(objects: Sequence[T]) -> tuple[list[T], pa.Array]:
    """Each object once, and the place among those of each of `objects`."""
    ids = list(map(id, objects))
    by_id = dict(zip(ids, objects, strict=True))
    return list(by_id.values()), pa.array(ids, pa.uint64()).dictionary_encode().indices


def read_outcome(rows: Rows, threshold: float) -> dict[str, pa.Array]:
    def measured(cell: str) -> str | None:
        passed = _TRUTH.get(bare(cell).lower())
        if passed is None and (pcc := _pcc(cell)) is not None:
            passed = pcc >= threshold
        return None if passed is None else "pass" if passed else "fail"

    def verdicts(role: str, read: Callable[[str], str | None]) -> list[pa.Array]:
        return [rows.typed(role, read, pa.string())] if role in rows.columns else []

    succeeded = verdicts("success", lambda cell: {True: "pass", False: "fail", None: None}[read_truth(cell)])
    in_order_of_precedence = [
        *verdicts("skipped", lambda cell: "unknown" if read_truth(cell) else None),
        *verdicts("error", lambda cell: read_error(cell) and "fail"),
        *verdicts("runs", lambda cell: "fail" if read_truth(cell) is False else None),
        *(pc.if_else(pc.equal(one, literal("fail")), one, NO_TEXT) for one in succeeded),
        *verdicts("isolated", _isolated),
        *verdicts("pcc", measured),
        *succeeded,
        pa.repeat(literal("unknown"), rows.count),
    ]
    models_role, read_models = (
        ("joined_models", split_models) if "joined_models" in rows.columns else ("models", _models)
    )
    return {
        "pcc": rows.typed("pcc", _pcc, pa.float64()),
        "pcc_text": _text(rows, "pcc"),
        "atol": rows.typed("atol", _atol, pa.float64()),
        "atol_text": _text(rows, "atol"),
        "verdict": pc.coalesce(*in_order_of_precedence),
        "error": rows.typed("error", read_error, pa.string()),
        "models": _lists_of_text(rows, models_role, read_models),
        "stage": rows.typed("stage", _stage, pa.int32()),
        "host_fallbacks": rows.typed("host", _host_fallbacks, pa.int32()),
    }


def _text(rows: Rows, role: str) -> pa.Array:
    return rows.columns[role].dictionary_decode() if role in rows.columns else pa.nulls(rows.count, pa.string())


def _lists_of_text(rows: Rows, role: str, read: Callable[[str], list[str]]) -> pa.Array:
    if role in rows.columns:
        return rows.typed(role, read, pa.list_(pa.string()))
    return pa.ListArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), rows.count + 1), strings([]))


def _number(cell: str, expected: str) -> float | None:
    text = bare(cell).lower()
    if text in NOTHING:
        return None
    if not _NUMBER.fullmatch(text):
        raise UnreadableError(cell, expected)
    return float(text.replace(",", "."))


# A cell is read for its verdict and for its value, and ATen's come back in every run.
@lru_cache(maxsize=1 << 14)
def _pcc(cell: str) -> float | None:
    if bare(cell).lower() in _TRUTH:
        return None
    pcc = _number(cell, "a PCC")
    if pcc is None or math.isinf(pcc):
        return None
    # Rounding takes real values a little past 1; a percentage or a shifted cell goes much further.
    if abs(pcc) > 1.1:
        raise UnreadableError(cell, "a PCC, which lies between -1 and 1")
    return pcc


def _atol(cell: str) -> float | None:
    if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
        raise UnreadableError(cell, "a clear ATOL: its comma may mark thousands or decimals")
    return _number(cell, "an ATOL")


def read_truth(cell: str) -> bool | None:
    text = bare(cell).lower()
    if text not in _TRUTH and text not in NOTHING:
        raise UnreadableError(cell, "yes, no, true or false")
    return _TRUTH.get(text)


def _isolated(cell: str) -> str | None:
    text = bare(cell).lower()
    if text not in _ISOLATED and text not in NOTHING:
        raise UnreadableError(cell, "Done, Fallback, Failed or Unknown")
    return _ISOLATED.get(text)


def read_error(cell: str) -> str | None:
    return None if cell.lower() in NOTHING else cell


def split_models(cell: str) -> list[str]:
    """`googlenet, OFT` is two models."""
    return [name for name in dict.fromkeys(map(str.strip, cell.split(", "))) if name.lower() not in NOTHING]


def _models(cell: str) -> list[str]:
    """`2:googlenet, OFT` is a count, then the names."""
    listed = ",".join(items(re.sub(r"^[0-9]+:", "", cell)))
    return [name for name in map(str.strip, listed.split(",")) if name.lower() not in NOTHING]


def _host_fallbacks(cell: str) -> int | None:
    """The count decides no verdict, so an odd one costs no row. Its text stays in `extra`."""
    count = re.fullmatch(r"(-1|[0-9]{1,9})(?:[.,]0+)?", bare(cell))
    return int(count[1]) if count else None


def _stage(cell: str) -> int | None:
    stage = _number(cell, "a compile stage")
    if stage is not None and stage not in range(_LAST_STAGE + 1):
        raise UnreadableError(cell, f"a compile stage from 0 to {_LAST_STAGE}")
    return None if stage is None else int(stage)
