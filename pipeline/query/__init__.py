"""DuckDB connections that see one committed state of a store."""

import logging
import os
from collections.abc import Callable
from typing import TypeVar

import duckdb

from pipeline.core.errors import DamagedStoreError, StoreError
from pipeline.query.snapshot import Snapshot, interruptible
from pipeline.store import Store, layout, open_store

T = TypeVar("T")

_ATTEMPTS = 20
_log = logging.getLogger(__name__)


def connect(store: str | os.PathLike[str] | None = None) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB connection with the views and macros.

    It sees the store as it is now. Connect again to see later runs.
    """
    return ask(open_store(store), Snapshot.connection_with_views)


def ask(store: Store, question: Callable[[Snapshot], T], feed: str | None = None) -> T:
    """Put a question to the store, or to one feed. It is put again if a writer takes a file away meanwhile."""
    for _ in range(_ATTEMPTS):
        version = store.version()
        source = store
        try:
            source = readable(store)
            snapshot = Snapshot(store, feed, source)
            if not snapshot.feeds:
                _log.warning("The store %s has no runs yet.", store.root)
            with interruptible(snapshot.connection), snapshot.ending:
                answer = question(snapshot)
            snapshot.release()
            return answer
        except DamagedStoreError:
            if store.version() == version:
                raise
        except duckdb.Error as error:
            root = source.storage.read_root()
            if not any(f"{root}/{folder}/" in str(error) for folder in (layout.HISTORY, layout.TRACES)):
                raise
            if store.version() == version:
                cause = str(error).partition("\n")[0].replace(root, source.root)
                advice = "Run `optrace verify` to see what is damaged" if source is store else f"Delete {source.root}"
                raise DamagedStoreError(f"{cause}\n{advice}.") from None
    raise StoreError("The store kept changing during the query. Try again.")


def readable(store: Store) -> Store:
    """The store itself or, if it has an older format, a copy in the current one."""
    if not store.needs_upgrade():
        return store
    # It needs the readers and pyarrow, which other queries do without.
    from pipeline.query.old_stores import cached_copy

    return cached_copy(store)
