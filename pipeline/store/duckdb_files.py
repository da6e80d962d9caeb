"""Lets DuckDB read a store on S3 with no extension to download, or one in a folder whose name it cannot spell.

A general file system would ask the server about each of a year's files before reading one. A store's
files are small and never change, so here each is fetched whole, once, when it is first needed.
"""

import io
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fsspec import AbstractFileSystem

from pipeline.core.errors import StoreError
from pipeline.store.layout import ADAPTER_PROTOCOL
from pipeline.store.storage import Storage


class StoreFiles(AbstractFileSystem):  # type: ignore[misc]
    protocol = ADAPTER_PROTOCOL
    cachable = False

    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self._storage = storage
        self._content = lru_cache(maxsize=128)(self._fetch)

    def glob(self, path: str, **_: Any) -> list[str]:
        return [self._strip_protocol(path)]

    def isfile(self, path: str) -> bool:
        return True

    def isdir(self, path: str) -> bool:
        return False

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": len(self._content(self._strip_protocol(path)))}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *_: Any, **__: Any) -> io.BytesIO:
        return io.BytesIO(self._content(path))

    def _fetch(self, path: str) -> bytes:
        try:
            content = self._storage.read(path.partition("/")[2])
        except StoreError as error:
            raise OSError(f"optrace://{path}: {error}") from None
        if content is None:
            raise OSError(f"optrace://{path} is missing. If the store has changed, reconnect.")
        return content
