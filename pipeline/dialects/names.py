"""What the dialects declare, put together: which of them a file name, a text or a header belongs to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pipeline.core import limits
from pipeline.core.page import COMPRESSED, has_table_extension, stem_of
from pipeline.dialects import DIALECTS
from pipeline.dialects.base import Dialect, TableReader
from pipeline.dialects.rows import ALL_ROLES, ROLES
from pipeline.tables.cells import Cells, Header, Headers, column_key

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
