"""A private folder for what has been fetched and written but not yet stored.

Pages are parsed from their copy here, so what is parsed is exactly what `raw/` will keep.
"""

import fcntl
import hashlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from pipeline.core import limits
from pipeline.core.errors import DamagedStoreError, StoreError, cause_of

# On disk, or in memory.
File = Path | bytes
_PREFIX = "optrace-staging-"


class Staging:
    def __init__(self, folder: Path, read_stored: Callable[[str], bytes]) -> None:
        """`read_stored` gives the compressed copy that the store has of a page."""
        self._folder, self._read_stored = folder, read_stored
        self._numbers = itertools.count()
        self._raw: dict[str, Path] = {}

    def new_path(self) -> Path:
        return self._folder / str(next(self._numbers))

    def on_disk(self, file: File) -> Path:
        if isinstance(file, Path):
            return file
        path = self.new_path()
        path.write_bytes(file)
        return path

    def keep(self, stream: IO[bytes]) -> tuple[str, int]:
        """Compress a page. Returns its hash and size."""
        import pyarrow as pa  # A query starts the faster without it.

        path, digest, size = self.new_path(), hashlib.sha256(), 0
        with path.open("wb") as out:
            # A frame for each block is faster than a stream. An empty page is one empty frame.
            for block in itertools.chain([stream.read(limits.MIB)], iter(lambda: stream.read(limits.MIB), b"")):
                digest.update(block)
                out.write(pa.compress(block, "zstd"))
                size += len(block)
        self._raw.setdefault(digest.hexdigest(), path)
        return digest.hexdigest(), size

    @contextmanager
    def for_one_run(self) -> Iterator["Staging"]:
        """Shares the pages kept so far. Its own files go at the end, so a long history does not fill the disk."""
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as folder:
            inner = Staging(Path(folder), self._read_stored)
            inner._raw = self._raw.copy()
            yield inner

    def raw_file(self, sha256: str) -> Path | None:
        return self._raw.get(sha256)

    def holds(self, sha256: str) -> bool:
        """Whether the page is here, or intact in the store."""
        try:
            self.bring(sha256)
        except DamagedStoreError:
            return False
        return True

    def open(self, sha256: str) -> IO[bytes]:
        return unpacked(self.bring(sha256))

    def bring(self, sha256: str) -> Path:
        if sha256 not in self._raw:
            self._raw[sha256] = self.on_disk(self._read_stored(sha256))
        return self._raw[sha256]


def content_of(file: File) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()


def unpacked(file: File) -> IO[bytes]:
    import pyarrow as pa

    return cast(IO[bytes], pa.input_stream(pa.py_buffer(file) if isinstance(file, bytes) else file, "zstd"))


@contextmanager
def open_staging(read_stored: Callable[[str], bytes]) -> Iterator[Staging]:
    try:
        _sweep_abandoned()
        temporary = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        with temporary as folder, Path(folder, "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(lock.name).rename(Path(folder, "locked"))
            yield Staging(Path(folder), read_stored)
    except OSError as error:
        raise StoreError(f"Cannot write temporary files (set TMPDIR to move them): {cause_of(error)}.") from error


def _sweep_abandoned() -> None:
    """Remove the folders of killed processes. A live one holds the lock on its own."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.stat().st_uid == os.getuid():
                with (folder / "locked").open() as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
