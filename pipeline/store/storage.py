"""The few file operations that a store needs, and how a folder does them. Each raises `StoreError` if it fails."""

import fcntl
import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from pipeline.core.errors import LockedError, StoreError, cause_of
from pipeline.core.staging import File, content_of
from pipeline.core.text import for_terminal, without_secrets
from pipeline.core.work import CONNECTIONS, in_parallel
from pipeline.store.layout import ADAPTER_ROOT, CATALOG, REBUILD_MARKER, is_raw, unfinished_path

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


# DuckDB's error for a missing file shows only its path. Paths go through this folder so that the error gives advice.
_HINT = ".if-the-store-has-changed-reconnect"


class Folder(Storage):
    is_local = True

    def __init__(self, path: Path) -> None:
        self._root = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 - leaves an unknown ~user as it is
        self.root = str(self._root)

    def read(self, path: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return (self._root / path).read_bytes()
        return None

    def sizes(self, prefix: str) -> dict[str, int]:
        folder, _, start = prefix.rpartition("/")
        found: dict[str, int] = {}
        with self._explained("read"), suppress(FileNotFoundError), os.scandir(self._root / folder) as entries:
            for entry in entries:
                if entry.name.startswith(start):
                    path = f"{folder}/{entry.name}".lstrip("/")
                    with suppress(FileNotFoundError):
                        found |= self.sizes(f"{path}/") if entry.is_dir() else {path: entry.stat().st_size}
        return found

    def put(self, files: Files) -> None:
        with self._explained("write to"):
            changed_folders = {folder for path in files for folder in _make_folder((self._root / path).parent)}
            unfinished = {path: self._root / unfinished_path(path) for path in files}
            for path, file in files.items():
                unfinished[path].write_bytes(content_of(file))
            _flush(unfinished.values())
            for path, file in unfinished.items():
                file.replace(self._root / path)
            _flush(changed_folders)

    def delete(self, paths: Iterable[str]) -> None:
        with self._explained("write to"):
            files = [self._root / one for path in paths for one in (path, unfinished_path(path))]
            for file in files:
                file.unlink(missing_ok=True)
            emptied = {file.parent for file in files}
            # The next catalog forgets these files, so they must not come back after a power cut.
            with suppress(FileNotFoundError):
                _flush(filter(Path.is_dir, emptied))
            for folder in emptied:
                with suppress(OSError):
                    while folder != self._root:
                        with suppress(FileNotFoundError):
                            folder.rmdir()
                        folder = folder.parent

    @contextmanager
    def lock(self, purpose: str = "", name: str = "", wait: bool = True) -> Iterator[None]:
        with ExitStack() as held:
            with self._explained("write to"):
                _flush(_make_folder(self._root / _HINT)[1:])
                held.callback(os.close, file := os.open(self._root / lock_path(name), os.O_RDWR | os.O_CREAT, 0o666))
                self._acquire(file, wait)
            held.callback(_leave_note, file, "")
            _leave_note(file, purpose)
            if not name:
                held.callback(self._discard_unfinished_catalog)
            yield

    def replace_catalog(self, expected: bytes | None, content: bytes) -> None:
        self.put({CATALOG: content})

    def read_root(self) -> str:
        # DuckDB's globs take a backslash for a separator, and its SQL must be valid UTF-8.
        if "\\" in self.root or not self.root.isprintable():
            return ADAPTER_ROOT
        return f"{self.root}/{_HINT}/.." if (self._root / _HINT).is_dir() else self.root

    def _discard_unfinished_catalog(self) -> None:
        """Only the holder of the store's lock writes the catalog, so this is of a write that failed or was killed."""
        if (file := self._root / unfinished_path(CATALOG)).exists():
            with suppress(OSError):
                file.unlink()

    def _acquire(self, file: int, wait: bool) -> None:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not wait:
            raise LockedError
        reminder = threading.Timer(self.patience_seconds, lambda: self.say_waiting(os.pread(file, 1024, 0)))
        reminder.start()
        try:
            return fcntl.flock(file, fcntl.LOCK_EX)
        finally:
            reminder.cancel()
            reminder.join()


def _leave_note(lock: int, purpose: str) -> None:
    # It only informs those who wait, so a full disk is no reason to stop here.
    with suppress(OSError):
        os.ftruncate(lock, os.pwrite(lock, purpose.encode(), 0))


def _make_folder(folder: Path) -> list[Path]:
    """Returns the folder, and each folder above it that gained an entry."""
    if folder.is_dir():
        return [folder]
    above = _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    return [folder, *above]


def _flush(paths: Iterable[Path]) -> None:
    """A flush mostly waits for the disk, and those that overlap share the wait."""

    def flush(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    in_parallel(flush, list(paths), CONNECTIONS)


class Layer(Folder):
    """Nothing in it has to outlast the process, so it flushes nothing, deletes nothing and keeps no raw page."""

    # The store below may gain runs meanwhile, so its listings are no measure of this catalog.
    is_local = False

    def __init__(self, folder: Path, below: Storage | None) -> None:
        super().__init__(folder)
        self._below = below
        if below and (catalog := below.read(CATALOG)):
            self.put({CATALOG: catalog})

    def read(self, path: str) -> bytes | None:
        own = super().read(path)
        is_shared = not is_raw(path) and path != REBUILD_MARKER
        return self._below.read(path) if own is None and self._below and is_shared else own

    def list(self, prefix: str) -> list[str]:
        return sorted({*super().list(prefix), *(self._below.list(prefix) if self._below else ())})

    def put(self, files: Files) -> None:
        for path, content in files.items():
            if not is_raw(path):
                (target := Path(self.root, path)).parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content) if isinstance(content, bytes) else content.replace(target)

    def delete(self, paths: Iterable[str]) -> None:
        pass

    def read_root(self) -> str:
        return ADAPTER_ROOT if self._below else super().read_root()
