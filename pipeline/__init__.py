"""optrace: Tenstorrent's op traces as typed Parquet, and SQL that says what broke.

The public Python interface is what `__all__` names. It is imported on first use, so that a command
pays only for the libraries it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.core.errors import OptraceError

if TYPE_CHECKING:
    from pipeline.dialects.reading import read_page
    from pipeline.query import connect

__all__ = ["OptraceError", "connect", "read_page"]

_HOMES = {"connect": "pipeline.query", "read_page": "pipeline.dialects.reading"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
