"""A throwaway store, which may lie over a real one. Writes stay in its folder, and reads fall through."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pipeline.core.files import File
from pipeline.store import layout
from pipeline.store.folder import Folder
from pipeline.store.storage import Storage


class Layer(Folder):
    """Nothing in it has to outlast the process, so it flushes nothing, deletes nothing and keeps no raw page."""

    # The store below may gain runs meanwhile, so its listings are no measure of this catalog.
    is_local = False

    def __init__(self, folder: Path, below: Storage | None) -> None:
        super().__init__(folder)
        self._below = below
        if below and (catalog := below.read(layout.CATALOG)):
            self.put({layout.CATALOG: catalog})

    def read(self, path: str) -> bytes | None:
        own = super().read(path)
        is_shared = not layout.is_raw(path) and path != layout.REBUILD_MARKER
        return self._below.read(path) if own is None and self._below and is_shared else own

    def list(self, prefix: str) -> list[str]:
        return sorted({*super().list(prefix), *(self._below.list(prefix) if self._below else ())})

    def put(self, files: Mapping[str, File]) -> None:
        for path, content in files.items():
            if not layout.is_raw(path):
                (target := Path(self.root, path)).parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content) if isinstance(content, bytes) else content.replace(target)

    def delete(self, paths: Iterable[str]) -> None:
        pass

    def read_root(self) -> str:
        return layout.ADAPTER_ROOT if self._below else super().read_root()
