"""A private folder for what has been fetched and written but not yet stored.

Pages are parsed from their copy here, so what is parsed is exactly what `raw/` will keep.
"""

import fcntl
import hashlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from pipeline import limits
from pipeline.errors import DamagedStoreError, StoreError, cause_of
from pipeline.store.layout import raw_path
from pipeline.store.storage import Storage

_PREFIX = "optrace-staging-"


class Staging:
    def __init__(self, folder: Path, storage: Storage) -> None:
        self._folder, self._storage = folder, storage
        self._numbers = itertools.count()
        self._raw: dict[str, Path] = {}

    def new_path(self) -> Path:
        return self._folder / str(next(self._numbers))

    def keep(self, stream: IO[bytes]) -> tuple[str, int]:
        """Compress a page. Returns its hash and size."""
        path, digest, size = self.new_path(), hashlib.sha256(), 0
        with path.open("wb") as out:
            # A frame for each block is faster than a stream. An empty page is one empty frame.
            for block in itertools.chain([stream.read(limits.MIB)], iter(lambda: stream.read(limits.MIB), b"")):
                digest.update(block)
                out.write(pa.compress(block, "zstd"))
                size += len(block)
        self._raw.setdefault(digest.hexdigest(), path)
        return digest.hexdigest(), size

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
        return cast(IO[bytes], pa.CompressedInputStream(str(self.bring(sha256)), "zstd"))

    def bring(self, sha256: str) -> Path:
        if sha256 not in self._raw:
            path = self.new_path()
            path.write_bytes(read_raw(self._storage, sha256))
            self._raw[sha256] = path
        return self._raw[sha256]


def read_raw(storage: Storage, sha256: str) -> bytes:
    """A page's file from `raw/`, still compressed, checked against its name."""
    return checked_raw(sha256, storage.read(raw_path(sha256)))


def checked_raw(sha256: str, compressed: bytes | None) -> bytes:
    path = raw_path(sha256)
    if compressed is None:
        raise DamagedStoreError(f"{path} is missing")
    digest = hashlib.sha256()
    with suppress(OSError), pa.CompressedInputStream(pa.BufferReader(compressed), "zstd") as page:
        while block := page.read(limits.MIB):
            digest.update(block)
        if digest.hexdigest() == sha256:
            return compressed
    raise DamagedStoreError(f"{path} is truncated or altered")


@contextmanager
def staging_for(storage: Storage) -> Iterator[Staging]:
    try:
        _sweep_abandoned()
        with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder:
            held = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(held, fcntl.LOCK_EX)
                Path(folder, "held").touch()
                yield Staging(Path(folder), storage)
            finally:
                os.close(held)
    except OSError as error:
        raise StoreError(f"Cannot write temporary files (set TMPDIR to move them): {cause_of(error)}.") from error


def _sweep_abandoned() -> None:
    """Remove the folders of killed processes. A live one holds the lock on its own."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.stat().st_uid == os.getuid() and (folder / "held").exists():
                held = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(held)
