"""A store in a local folder."""

import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pipeline.core.errors import LockedError
from pipeline.core.files import content_of
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.store.layout import ADAPTER_ROOT, CATALOG, unfinished_path
from pipeline.store.storage import Files, Storage, lock_path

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
