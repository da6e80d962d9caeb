"""What a table reader is given, a batch of rows by column, and what it gives back.

How a row ended is read here for all of them, since those columns mean the same in every dialect.
"""

import math
import re
import secrets
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from pipeline.core import vectors
from pipeline.core.schema import COLUMNS
from pipeline.core.vectors import ZERO, arrow_type, as_map, concat, integers, positions, sequence, strings
from pipeline.dialects.records import Call, UnreadableError, Value
from pipeline.dialects.syntax import NOTHING, bare, items
from pipeline.tables.cells import Cells

T = TypeVar("T")
_Tensors = Sequence[Mapping[str, Any]]

TENSORS = arrow_type(COLUMNS["inputs"].type)
ATTRIBUTES = arrow_type(COLUMNS["attributes"].type)
# Looks at a batch of rows, and returns what it saw.
Look = Callable[["Rows"], set[Any]]
# The columns `op`, `signature`, `config_id`, `variant_id`, `inputs`, `outputs` and `attributes`.
Calls = dict[str, pa.Array]
DESCRIBING = ["inputs", "outputs", "attributes"]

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
_ROLES_KEPT_AS_TEXT = ("runs", "isolated", "success", "skipped", "host")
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
    survey: Callable[[Look], set[Any]]


class Rows:
    """A batch of rows with their columns by role. It collects the reasons to reject some."""

    def __init__(self, roles: Sequence[str | None], parts: Sequence[tuple[Origin, Cells]]) -> None:
        """The parts have one header."""
        self._names, self._roles, clean = parts[0][1].names, roles, parts[0][1].clean
        self._all = [_encoded([cells.columns[place] for _, cells in parts], clean) for place in range(len(roles))]
        self.columns = {role: column for role, column in zip(roles, self._all, strict=True) if role}
        self.origins = list(chain.from_iterable([origin] * len(cells.lines) for origin, cells in parts))
        self.count = len(self.origins)
        self.faults: dict[int, str] = {}

    def column(self, role: str) -> pa.DictionaryArray:
        """The role's cells; empty ones if the table has no such column."""
        if role in self.columns:
            return self.columns[role]
        return pa.DictionaryArray.from_arrays(pa.repeat(ZERO, self.count), strings([""]))

    def reject(self, mask: pa.Array, reason: str) -> None:
        for row in positions(mask):
            self.faults.setdefault(row, reason)

    def typed(self, role: str, read: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
        """Each distinct cell is read once."""
        column = self.column(role)
        return pa.array(self._read(column, column.dictionary, read, None), kind).take(column.indices)

    def rewrite(self, role: str, which: pa.Array, change: Callable[[str], str]) -> None:
        """Changes the distinct cells that a mask marks. One that cannot be read is left empty."""
        if which.true_count:
            column = self.column(role)
            changed = strings(self._read(column, column.dictionary.filter(which), change, ""))
            cells = pc.replace_with_mask(column.dictionary, which, changed)
            self.columns[role] = pa.DictionaryArray.from_arrays(column.indices, cells, safe=False)

    def _read(self, column: pa.DictionaryArray, cells: pa.Array, read: Callable[[str], T], instead: T) -> list[T]:
        """It rejects each row whose cell cannot be read."""
        values, faults = [], {}
        for cell in cells.to_pylist():
            try:
                values.append(read(cell))
            except UnreadableError as error:
                values.append(instead)
                faults[cell] = str(error)
        for row, cell in enumerate(column.dictionary_decode().to_pylist() if faults else ()):
            if cell in faults:
                self.faults.setdefault(row, faults[cell])
        return values

    def extra(self) -> pa.Array:
        """The cells that are kept as text, unless they are empty."""
        kept = {}
        for place, (name, role, column) in enumerate(zip(self._names, self._roles, self._all, strict=True), 1):
            # An unnamed first column only numbers the rows.
            if (role is None and (name or place > 1)) or role in _ROLES_KEPT_AS_TEXT:
                name = name or f"column {place}"
                kept[f"{name} (column {place})" if name in kept else name] = vectors.or_null(column.dictionary_decode())
        return as_map(kept) if kept else pa.MapArray.from_arrays(pa.repeat(ZERO, self.count + 1), *[strings([])] * 2)


def _encoded(pieces: list[pa.Array], clean: Callable[[pa.Array], pa.Array]) -> pa.DictionaryArray:
    chunks = pa.chunked_array(pieces).dictionary_encode().chunks
    indices = pa.concat_arrays([chunk.indices for chunk in chunks])
    return pa.DictionaryArray.from_arrays(indices, clean(chunks[-1].dictionary), safe=False)


def identities(ops: pa.Array, signatures: pa.Array, *placement: pa.Array | str) -> Calls:
    """The parts of `placement` are whatever tells two variants of one config apart."""
    config_ids = _hashes(signatures)
    variant_ids = _hashes(concat(config_ids, " @ ", *placement))
    return {"op": ops, "signature": signatures, "config_id": config_ids, "variant_id": variant_ids}


def calls_of(of_rows: Sequence[Call], once: bool = False) -> Calls:
    """A reader may share an object among rows: a call, a tensor, attributes or a value. It is converted once.

    With `once`, only the first row of a call has its signature, tensors and attributes. Its rows share a `call`.
    """
    calls, places = distinct_objects(of_rows)
    ops, signatures, inputs, outputs, attributes, placements = zip(*calls, strict=True)
    named = identities(strings(ops), strings(signatures), strings(placements))
    columns = {name: named[name].take(places) for name in ("op", "config_id", "variant_id")}
    if once and len(calls) < len(of_rows):
        # The numbers of two batches must differ.
        columns["call"] = pc.add(places, pa.scalar(secrets.randbits(62), pa.int64()))
        places = pc.if_else(pc.equal(pc.index_in(places, places), sequence(0, len(places))), places, vectors.NO_INDEX)
    columns["inputs"], columns["outputs"] = _tensors(inputs, outputs, places)
    return columns | {"signature": named["signature"].take(places), "attributes": _attributes(attributes, places)}


def filled_in(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Gives every row the tensors and attributes of its `call`."""
    if (calls := rows["call"]).null_count == len(calls):
        return rows
    first = pc.if_else(calls.is_valid(), pc.index_in(calls, calls), sequence(0, len(calls)))
    columns = [rows[name].take(first) if name in DESCRIBING else rows[name] for name in rows.schema.names]
    return pa.RecordBatch.from_arrays(columns, schema=rows.schema)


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
    lists = _lists(distinct, sequence(0, len(names))).take(places.take(call_of_row))
    typed = pa.array(values, ATTRIBUTES.item_type).take(numbers.take(lists.values))
    return pa.MapArray.from_arrays(lists.offsets, names.take(lists.values), typed, ATTRIBUTES)


def _tensors(inputs: Sequence[_Tensors], outputs: Sequence[_Tensors], call_of_row: pa.Array) -> list[pa.Array]:
    """Each row's inputs and outputs. Tensors are slow to copy, so the lists hold their numbers until the last step."""
    tensors, numbers = distinct_objects(list(chain(*inputs, *outputs)))
    complete = [one if "is_destination" in one else {"is_destination": False, **one} for one in tensors]
    values = pa.array(complete, TENSORS.value_type)
    numbered = _lists([*inputs, *outputs], numbers)
    sides = (side.take(call_of_row) for side in (numbered[: len(inputs)], numbered[len(inputs) :]))
    return [pa.ListArray.from_arrays(side.offsets, values.take(side.values), TENSORS) for side in sides]


def _lists(like: Sequence[Sized], items: pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(integers(list(accumulate(map(len, like), initial=0))), items)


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

    in_order_of_precedence: list[tuple[str, Callable[[str], str | None]]] = [
        ("skipped", lambda cell: "unknown" if read_truth(cell) else None),
        ("error", lambda cell: read_error(cell) and "fail"),
        ("runs", lambda cell: "fail" if read_truth(cell) is False else None),
        ("success", lambda cell: "fail" if read_truth(cell) is False else None),
        ("isolated", lambda cell: _one_of(_ISOLATED, cell, "Done, Fallback, Failed or Unknown")),
        ("pcc", measured),
        ("success", lambda cell: "pass" if read_truth(cell) else None),
    ]
    verdicts = [rows.typed(role, read, pa.string()) for role, read in in_order_of_precedence if role in rows.columns]
    values = {name: rows.typed(role, read, kind) for name, role, read, kind in _OUTCOME if role in rows.columns}
    values |= {f"{role}_text": rows.column(role).dictionary_decode() for role in ("pcc", "atol") if role in values}
    values.setdefault("models", pa.ListArray.from_arrays(pa.repeat(ZERO, rows.count + 1), strings([])))
    return values | {"verdict": pc.coalesce(*verdicts, pa.repeat(pa.scalar("unknown", pa.string()), rows.count))}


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
    return _one_of(_TRUTH, cell, "yes, no, true or false")


def _one_of(meanings: Mapping[str, T], cell: str, expected: str) -> T | None:
    text = bare(cell).lower()
    if text not in meanings and text not in NOTHING:
        raise UnreadableError(cell, expected)
    return meanings.get(text)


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


# A column of `traces`, the role that it is read from, how, and its type.
_OUTCOME: list[tuple[str, str, Callable[[str], Any], pa.DataType]] = [
    ("pcc", "pcc", _pcc, pa.float64()),
    ("atol", "atol", _atol, pa.float64()),
    ("error", "error", read_error, pa.string()),
    ("models", "models", _models, pa.list_(pa.string())),
    ("models", "joined_models", split_models, pa.list_(pa.string())),
    ("stage", "stage", _stage, pa.int32()),
    ("host_fallbacks", "host", _host_fallbacks, pa.int32()),
]
