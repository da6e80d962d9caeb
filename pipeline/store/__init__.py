"""Everything that is kept, in a folder or on S3."""

import os

from pipeline.core.settings import load_settings
from pipeline.store.layout import is_store_folder
from pipeline.store.store import Store

__all__ = ["Store", "is_store_folder", "open_store"]


def open_store(location: str | os.PathLike[str] | None = None) -> Store:
    """By default the store that `OPTRACE_STORE` or `optrace.toml` names. Opening writes nothing."""
    return Store(load_settings(location))
