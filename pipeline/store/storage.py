"""The few file operations that a store needs. Each raises `StoreError` if it cannot be done."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from pipeline.core.escaping import for_terminal
from pipeline.core.files import File

Files = Mapping[str, File]


class Storage(Protocol):
    # An absolute path, or an s3:// URL.
    root: str
    # A listing is cheap, and a lock is never taken from a writer that is still alive.
    is_local: bool

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""

    def list(self, prefix: str) -> list[str]:
        """Every path that starts with the prefix."""

    def sizes(self, prefix: str) -> dict[str, int]:
        """The same paths, each with its number of bytes."""

    def finished_name(self, path: str) -> str:
        """The name that a file which a killed `put` left was to get. Any other path stays as it is."""

    def was_begun(self, path: str) -> bool:
        """Whether the file is there, or what an unfinished `put` of it left."""

    def put(self, files: Files) -> None:
        """Each file appears whole or not at all. All are durable on return."""

    def delete(self, paths: Iterable[str]) -> None:
        """Also removes what an unfinished `put` of these paths left."""

    def lock(self, purpose: str = "", name: str = "", wait: bool = True) -> AbstractContextManager[None]:
        """The store's lock, or the one of this name. A writer that dies gives it up, and one that waits is told
        the holder's `purpose`. Without `wait` it raises `LockedError` instead."""

    def replace_catalog(self, expected: bytes | None, content: bytes) -> None:
        """Under the lock. Fails if the lock was lost and the catalog is no longer `expected`."""

    def read_root(self) -> str:
        """`root`, spelled so that DuckDB's error for a file that a writer has since removed says to reconnect.

        It is `layout.ADAPTER_ROOT` if DuckDB needs `duckdb_files.StoreFiles` to read the store.
        """


# A commit takes less than this, so the usual turn-taking is silent.
PATIENCE_SECONDS = 2
_log = logging.getLogger(__name__)


def lock_path(name: str) -> str:
    return f".lock.{name}" if name else ".lock"


def say_waiting(root: str, purpose: bytes) -> None:
    """`purpose` is what the writer that has the lock left in it. An earlier release leaves nothing."""
    busy = f" It is busy with {purpose[:200].decode(errors='replace')}." if purpose else ""
    _log.warning("%s", for_terminal(f"Waiting for another writer of the store {root}.{busy}"))
