"""A store in a local folder."""

import fcntl
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.core.errors import LockedError, StoreError, cause_of
from pipeline.core.files import File
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.store.layout import ADAPTER_ROOT, CATALOG
from pipeline.store.storage import PATIENCE_SECONDS, lock_path, say_waiting

# DuckDB's error for a missing file shows only its path. Paths go through this folder so that the error gives advice.
_HINT = ".if-the-store-has-changed-reconnect"


class Folder:
    is_local = True

    def __init__(self, path: Path) -> None:
        self._root = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 - leaves an unknown ~user as it is
        self.root = str(self._root)

    def read(self, path: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return (self._root / path).read_bytes()
        return None

    def list(self, prefix: str) -> list[str]:
        folder, _, start = prefix.rpartition("/")
        found = []
        with self._explained("read"), suppress(FileNotFoundError), os.scandir(self._root / folder) as entries:
            for entry in entries:
                if entry.name.startswith(start):
                    path = f"{folder}/{entry.name}".lstrip("/")
                    found += self.list(f"{path}/") if entry.is_dir() else [path]
        return sorted(found)

    def sizes(self, prefix: str) -> dict[str, int]:
        found = {}
        for path in self.list(prefix):
            with self._explained("read"), suppress(FileNotFoundError):
                found[path] = (self._root / path).stat().st_size
        return found

    def finished_name(self, path: str) -> str:
        return re.sub(r"(?<=/)\.([^/]+)\.tmp$", r"\1", path)

    def was_begun(self, path: str) -> bool:
        with self._explained("read"):
            return _unfinished(self._root / path).exists() or (self._root / path).exists()

    def put(self, files: Mapping[str, File]) -> None:
        with self._explained("write to"):
            targets = [self._root / path for path in files]
            changed_folders = {folder for target in targets for folder in _make_folder(target.parent)}
            unfinished = [_unfinished(target) for target in targets]
            for file, content in zip(unfinished, files.values(), strict=True):
                if isinstance(content, bytes):
                    file.write_bytes(content)
                else:
                    shutil.copyfile(content, file)
            _flush_together(unfinished)
            for file, target in zip(unfinished, targets, strict=True):
                file.replace(target)
            _flush_together(list(changed_folders))

    def delete(self, paths: Iterable[str]) -> None:
        with self._explained("write to"):
            emptied = set()
            for target in (self._root / path for path in paths):
                for file in (target, _unfinished(target)):
                    with suppress(FileNotFoundError):
                        file.unlink()
                emptied.add(target.parent)
            # The next catalog forgets these files, so they must not come back after a power cut.
            with suppress(FileNotFoundError):
                _flush_together([folder for folder in emptied if folder.is_dir()])
            for folder in emptied:
                with suppress(OSError):
                    while folder != self._root:
                        with suppress(FileNotFoundError):
                            folder.rmdir()
                        folder = folder.parent

    @contextmanager
    def lock(self, purpose: str = "", name: str = "", wait: bool = True) -> Iterator[None]:
        with self._explained("write to"):
            for folder in _make_folder(self._root / _HINT)[1:]:
                _flush(folder)
            file = os.open(self._root / lock_path(name), os.O_RDWR | os.O_CREAT, 0o666)
        try:
            with self._explained("lock"):
                self._acquire(file, wait)
            try:
                _leave_note(file, purpose)
                # Only the holder of the store's lock writes the catalog, so an unfinished one is a killed writer's.
                if not name and _unfinished(self._root / CATALOG).exists():
                    self._discard_unfinished_catalog()
                yield
            finally:
                _leave_note(file, "")
        finally:
            os.close(file)

    def replace_catalog(self, expected: bytes | None, content: bytes) -> None:
        try:
            self.put({CATALOG: content})
        except BaseException:
            self._discard_unfinished_catalog()
            raise

    def read_root(self) -> str:
        if not self._is_readable_by_duckdb:
            return ADAPTER_ROOT
        return f"{self.root}/{_HINT}/.." if (self._root / _HINT).is_dir() else self.root

    @property
    def _is_readable_by_duckdb(self) -> bool:
        """DuckDB's globs take a backslash for a separator, and its SQL must be valid UTF-8."""
        return "\\" not in self.root and self.root.isprintable()

    def _discard_unfinished_catalog(self) -> None:
        with suppress(OSError):
            _unfinished(self._root / CATALOG).unlink()

    def _acquire(self, file: int, wait: bool) -> None:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not wait:
            raise LockedError
        reminder = threading.Timer(PATIENCE_SECONDS, lambda: say_waiting(self.root, os.pread(file, 1024, 0)))
        reminder.start()
        try:
            return fcntl.flock(file, fcntl.LOCK_EX)
        finally:
            reminder.cancel()
            reminder.join()

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot {action} the store {self.root}: {cause_of(error)}.") from error


def _unfinished(target: Path) -> Path:
    """A name that no `*.parquet` glob matches, and that pyarrow's datasets pass over."""
    return target.with_name(f".{target.name}.tmp")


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


def _flush_together(paths: list[Path]) -> None:
    """A flush mostly waits for the disk, and those that overlap share the wait."""

    def flush_share(first: int) -> None:
        for path in paths[first::CONNECTIONS]:
            _flush(path)

    in_parallel(flush_share, range(min(len(paths), CONNECTIONS)), CONNECTIONS)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
