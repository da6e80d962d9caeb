"""What the dialects declare about names and text, put together."""

import re
from functools import lru_cache

from pipeline.core import limits
from pipeline.core.page import COMPRESSED, has_table_extension, stem_of
from pipeline.dialects import DIALECTS
from pipeline.dialects.base import Dialect, TableReader

_PREFIXES = "|".join(prefix for dialect in DIALECTS for prefix in dialect.op_prefixes)
_EXTENSIONS = "|".join(extension for dialect in DIALECTS for extension in dialect.extensions)
_OWN_EXTENSION = re.compile(rf"(?i)\.(?:{_EXTENSIONS}){COMPRESSED}$")
_TABULAR = [dialect for dialect in DIALECTS if any(isinstance(reader, TableReader) for reader in dialect.readers)]

OP_NAME = re.compile(rf"(?:{_PREFIXES})(?:\.\w+)+")
TRACE_TEXT = re.compile("(?i)" + "|".join(dialect.row_pattern for dialect in DIALECTS if dialect.row_pattern))
TABLE_ROW_TEXT = re.compile("(?i)" + "|".join(dialect.row_pattern for dialect in _TABULAR if dialect.row_pattern))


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
