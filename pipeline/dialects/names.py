"""What the dialects declare, put together: which of them a file name, a text or a header belongs to."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import pyarrow as pa

from pipeline.core import limits
from pipeline.core.page import COMPRESSED, has_table_extension, stem_of
from pipeline.dialects import DIALECTS
from pipeline.dialects.base import Dialect, TableReader
from pipeline.dialects.rows import ALL_ROLES, ROLES, Origin, Rows
from pipeline.tables.cells import Cells, Realign, column_key

_PREFIXES = "|".join(prefix for dialect in DIALECTS for prefix in dialect.op_prefixes)
_EXTENSIONS = "|".join(extension for dialect in DIALECTS for extension in dialect.extensions)
_OWN_EXTENSION = re.compile(rf"(?i)\.(?:{_EXTENSIONS}){COMPRESSED}$")
_TABULAR = [dialect for dialect in DIALECTS if any(isinstance(reader, TableReader) for reader in dialect.readers)]

OP_NAME = re.compile(rf"(?:{_PREFIXES})(?:\.\w+)+")
TRACE_TEXT = re.compile("(?i)" + "|".join(dialect.row_pattern for dialect in DIALECTS if dialect.row_pattern))
TABLE_ROW_TEXT = re.compile("(?i)" + "|".join(dialect.row_pattern for dialect in _TABULAR if dialect.row_pattern))


_LONGEST_NAME = 100


def dialect_named(name: str | None) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.name == name), None)


def is_tabular(dialect_name: str) -> bool:
    return any(dialect.name == dialect_name for dialect in _TABULAR)


def has_page_extension(name: str) -> bool:
    return has_table_extension(name) or bool(_OWN_EXTENSION.search(name))


@lru_cache(maxsize=4096)
def op_in_name(name: str) -> str | None:
    """`ttnn.add` for `ops/ttnn.add.md`, but nothing for `tensor.cpp`."""
    stem = stem_of(name)
    is_op = has_table_extension(name) and OP_NAME.fullmatch(stem.lower()) and len(stem.encode()) <= limits.OP_NAME_BYTES
    return stem if is_op else None


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    reader: TableReader
    # One a column; None for a column that is only kept as text.
    roles: tuple[str | None, ...]


def header_of(names: Sequence[str]) -> Header | None:
    # Rows are tried as headers too, and must not fill the cache.
    unpadded = map(str.strip, names[: limits.COLUMNS + 1])
    return _header_of(tuple(name if len(name) < _LONGEST_NAME else "" for name in unpadded))


def known_header(names: Sequence[str]) -> Header:
    """For names that a table reader has already taken for a header."""
    header = header_of(names)
    assert header
    return header


@lru_cache(maxsize=256)
def _header_of(names: tuple[str, ...]) -> Header | None:
    keys = [column_key(name) for name in names]
    for dialect in DIALECTS:
        for reader in (reader for reader in dialect.readers if isinstance(reader, TableReader)):
            own_roles = {reader.roles[key] for key in keys if key in reader.roles}
            if len(own_roles - ALL_ROLES) >= reader.roles_to_recognise:
                return Header(dialect, reader, tuple(reader.roles.get(key) or ROLES.get(key) for key in keys))
    return None


class TraceHeaders:
    """The dialects' answers to the table readers' questions (`tables.cells.Headers`)."""

    op_name = OP_NAME
    row_text = TABLE_ROW_TEXT

    def resembles(self, names: Sequence[str]) -> bool:
        return header_of(names) is not None

    def fault(self, names: Sequence[str]) -> str | None:
        header = known_header(names)
        if len(names) > limits.COLUMNS:
            return f"the table has more than the limit of {limits.COLUMNS} columns"
        counts = Counter(header.roles)
        if lacking := [role.replace("_", " ") for role in header.reader.required if not counts[role]]:
            return f"the table has no column for {' or '.join(lacking)}"
        if twice := [name for name, role in zip(names, header.roles, strict=True) if role and counts[role] > 1]:
            return f"the table has several columns for one thing: {', '.join(twice)}"
        return None

    def realigner(self, names: Sequence[str]) -> Realign | None:
        header = known_header(names)
        return header.reader.realigner and header.reader.realigner([role or "" for role in header.roles])


def rows_of(parts: Sequence[tuple[Origin, Cells]]) -> tuple[Rows, list[pa.DictionaryArray]]:
    """Parts with one header as one batch, and all of its columns in their order."""
    names, clean = parts[0][1].names, parts[0][1].clean
    columns = [_encoded([cells.columns[place] for _, cells in parts], clean) for place in range(len(names))]
    by_role = {role: column for role, column in zip(known_header(names).roles, columns, strict=True) if role}
    return Rows(by_role, list(chain.from_iterable([origin] * len(cells.lines) for origin, cells in parts))), columns


def _encoded(pieces: list[pa.Array], clean: Callable[[pa.Array], pa.Array]) -> pa.DictionaryArray:
    chunks = pa.chunked_array(pieces).dictionary_encode().chunks
    indices = pa.concat_arrays([chunk.indices for chunk in chunks])
    return pa.DictionaryArray.from_arrays(indices, clean(chunks[-1].dictionary), safe=False)


def unknown_columns(names: Sequence[str], header: Header) -> list[str]:
    return [
        name
        for name, role in zip(names, header.roles, strict=True)
        if not role and column_key(name) not in ("", *header.reader.known_extras)
    ]
