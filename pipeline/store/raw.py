"""The pages in `raw/`, each named by its hash."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.core import limits
from pipeline.core.errors import DamagedStoreError
from pipeline.core.page import FetchRecord
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.core.staging import Staging, unpacked
from pipeline.store.layout import raw_path
from pipeline.store.storage import Storage


def read_raw(storage: Storage, sha256: str) -> bytes:
    """A page's file, still compressed, checked against its name."""
    path, digest = raw_path(sha256), hashlib.sha256()
    if (compressed := storage.read(path)) is None:
        raise DamagedStoreError(f"{path} is missing")
    with suppress(OSError), unpacked(compressed) as page:
        while block := page.read(limits.MIB):
            digest.update(block)
        if digest.hexdigest() == sha256:
            return compressed
    raise DamagedStoreError(f"{path} is truncated or altered")


def raw_files_to_store(storage: Storage, staging: Staging, pages: Iterable[FetchRecord]) -> dict[str, Path]:
    """The staged pages that `raw/` lacks, or has a damaged copy of."""

    def is_stored(sha256: str) -> bool:
        with suppress(DamagedStoreError):
            stored = storage.read(raw_path(sha256))
            return bool(stored and (stored == staged[sha256].read_bytes() or read_raw(storage, sha256)))
        return False

    staged = {page.sha256: file for page in pages if page.sha256 and (file := staging.raw_file(page.sha256))}
    found = in_parallel(is_stored, list(staged), 1 if storage.is_local else CONNECTIONS)
    return {raw_path(sha256): staged[sha256] for sha256, is_found in zip(staged, found, strict=True) if not is_found}
