"""The pages in `raw/`, each named by its hash."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from pipeline.core import limits
from pipeline.core.errors import DamagedStoreError
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.core.staging import Staging
from pipeline.store.layout import raw_path
from pipeline.store.records import FetchRecord
from pipeline.store.storage import Storage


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


def raw_files_to_store(storage: Storage, staging: Staging, pages: Iterable[FetchRecord]) -> dict[str, Path]:
    """The staged pages that `raw/` lacks, or has a damaged copy of."""

    def is_needed(sha256: str) -> bool:
        stored = storage.read(raw_path(sha256))
        try:
            if stored is None or stored != staged[sha256].read_bytes():
                checked_raw(sha256, stored)
        except DamagedStoreError:
            return True
        return False

    staged = {page.sha256: file for page in pages if page.sha256 and (file := staging.raw_file(page.sha256))}
    needed = in_parallel(is_needed, list(staged), 1 if storage.is_local else CONNECTIONS)
    return {raw_path(sha256): staged[sha256] for sha256, need in zip(staged, needed, strict=True) if need}


def open_raw(storage: Storage, sha256: str) -> IO[bytes]:
    return cast(IO[bytes], pa.CompressedInputStream(pa.BufferReader(read_raw(storage, sha256)), "zstd"))
