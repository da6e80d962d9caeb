"""The few file operations that a store needs. Each raises `StoreError` if it cannot be done."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from pipeline.core.errors import StoreError, cause_of
from pipeline.core.escaping import for_terminal
from pipeline.core.files import File
from pipeline.core.urls import without_secrets
from pipeline.store.layout import ADAPTER_ROOT

Files = Mapping[str, File]


class Storage(ABC):
    # An absolute path, or an s3:// URL.
    root: str
    # A listing is cheap, and a lock is never taken from a writer that is still alive.
    is_local: bool
    # A commit takes less than this, so the usual turn-taking is silent.
    patience_seconds = 2.0
    # What its library raises.
    _errors: tuple[type[Exception], ...] = (OSError,)

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def sizes(self, prefix: str) -> dict[str, int]:
        """Every path that starts with the prefix, with its number of bytes."""

    @abstractmethod
    def put(self, files: Files) -> None:
        """Each file appears whole or not at all. All are durable on return."""

    @abstractmethod
    def delete(self, paths: Iterable[str]) -> None:
        """Also removes what an unfinished `put` of these paths left."""

    @abstractmethod
    def lock(self, purpose: str = "", name: str = "", wait: bool = True) -> AbstractContextManager[None]:
        """The store's lock, or the one of this name. A writer that dies gives it up, and one that waits is told
        the holder's `purpose`. Without `wait` it raises `LockedError` instead."""

    @abstractmethod
    def replace_catalog(self, expected: bytes | None, content: bytes) -> None:
        """Under the lock. Fails if the lock was lost and the catalog is no longer `expected`."""

    def list(self, prefix: str) -> list[str]:
        return sorted(self.sizes(prefix))

    def read_root(self) -> str:
        """Where DuckDB finds the files. Its error for one that a writer has since removed must say to reconnect."""
        return ADAPTER_ROOT

    def say_waiting(self, purpose: bytes) -> None:
        """`purpose` is what the writer that has the lock left in it."""
        busy = f" It is busy with {purpose[:200].decode(errors='replace')}." if purpose else ""
        logging.getLogger(__name__).warning(for_terminal(f"Waiting for another writer of the store {self.root}.{busy}"))

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            cause = without_secrets(cause_of(error)).rstrip(".")
            raise StoreError(f"Cannot {action} the store {self.root}: {cause}.") from error


def lock_path(name: str) -> str:
    return f".lock.{name}" if name else ".lock"
