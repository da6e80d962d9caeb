"""The one way in which a store changes, so that a write is whole or absent whenever its writer dies.

1. Take the lock, and delete the files that the catalog lists as pending deletes.
2. List the files about to be written there, then write them. Each stage is durable before the next starts.
3. Replace the catalog with one that names the new files, and lists those that they supersede. This commits.
4. Delete the superseded files.

A rebuild has too many files to write or delete under the lock. It has a lock of its own, and writes its traces beside
the old ones, where no view sees them until the commit. Afterwards it sweeps away every derived file that no run names.
If it is killed, its marker file tells the next writer to do that.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from pipeline.core.errors import DamagedStoreError, LockedError, OptraceError, StoreError, TakenOverError
from pipeline.store import layout, records
from pipeline.store.catalog import Catalog, FeedState, manifest_paths
from pipeline.store.storage import Files, Storage

REBUILD_LOCK = "rebuild"


class Transaction:
    def __init__(self, storage: Storage, repairing: bool) -> None:
        """With `repairing`, a catalog that is lost or damaged counts as an empty one."""
        self.storage = storage
        self._content = storage.read(layout.CATALOG)
        try:
            self.catalog = Catalog.decode(storage, self._content)
        except DamagedStoreError:
            if not repairing:
                raise
            self.catalog = Catalog()
        if self.catalog.is_mid_write and not storage.is_local:
            # The last writer may be slow, not dead. A new catalog makes its commit fail, so its files can go.
            self._replace_catalog(self.catalog.next(self.catalog.pending_deletes))
        self._delete_pending()

    def commit(
        self,
        raw: Files,
        stages: Sequence[Files],
        feeds: dict[str, FeedState | None] | None = None,
        superseded: Iterable[str] = (),
    ) -> None:
        """`raw` are pages, which other runs may share. Every path in `stages` must be new. `feeds` are the changed."""
        content_before = self._content
        own = [path for stage in stages for path in stage]
        # On S3 a writer that has lost its lease must not delete a page that its successor has stored.
        fresh_raw = [path for path in raw if not self.storage.list(path)] if self.storage.is_local else []
        intent = self.catalog.next([*own, *fresh_raw], is_mid_write=True)
        committed = (intent if feeds is None else intent.with_feeds(feeds)).next(superseded)
        try:
            self._replace_catalog(intent)
            for stage in (raw, *stages):
                self.storage.put(stage)
            self._replace_catalog(committed)
        except TakenOverError:
            with suppress(StoreError):
                self.storage.delete(own)
            raise
        except BaseException:
            with suppress(OptraceError):
                self._undo(intent, content_before)
            raise
        # The write is committed. What cannot be deleted now is left to the next writer.
        with suppress(StoreError):
            self._delete_pending()
            # A page may be stored again later, and a backup's copy of this catalog must not then delete it.
            if any(map(layout.is_raw, committed.pending_deletes)):
                self._replace_catalog(committed.next([]))

    def _delete_pending(self) -> None:
        pending = self.catalog.pending_deletes
        self.storage.delete(path for path in pending if not layout.is_raw(path))
        # Unlike other files, a page can be stored again under the same name, by a writer that took over.
        if (pages := list(filter(layout.is_raw, pending))) and self.storage.read(layout.CATALOG) == self._content:
            self.storage.delete(pages)

    def _replace_catalog(self, catalog: Catalog) -> None:
        content = records.encode(catalog)
        self.storage.replace_catalog(self._content, content)
        self.catalog, self._content = catalog, content

    def _undo(self, intent: Catalog, content_before: bytes | None) -> None:
        # Any other catalog means that the commit went through after all, or that another writer took over.
        if self.storage.read(layout.CATALOG) != (content := records.encode(intent)):
            return
        if not self.storage.is_local:
            # A commit whose answer was lost may still be on its way. This makes it fail.
            self.storage.replace_catalog(content, records.encode(intent.next(intent.pending_deletes)))
            self.storage.delete(intent.pending_deletes)
            return
        self.storage.delete(intent.pending_deletes)
        if content_before is None:
            self.storage.delete([layout.CATALOG])
        else:
            self.storage.replace_catalog(content, content_before)


@contextmanager
def transaction(storage: Storage, purpose: str, repairing: bool = False) -> Iterator[Transaction]:
    """`purpose` is what other writers are told that they wait for."""
    refuse_newer_format(storage)
    with storage.lock(purpose):
        yield Transaction(storage, repairing)


def refuse_newer_format(storage: Storage) -> None:
    """Called before a lock is taken, since even that would touch the store."""
    with suppress(DamagedStoreError):
        Catalog.decode(storage, storage.read(layout.CATALOG))


def clear_after_killed_rebuild(storage: Storage) -> None:
    if _has_marker(storage):
        with suppress(LockedError), storage.lock("the clean-up after a rebuild", REBUILD_LOCK, wait=False):
            sweep(storage)


def sweep(storage: Storage) -> None:
    """Under the lock of rebuilds."""
    if not _has_marker(storage):
        return
    # A rebuild that was taken for dead, and is only slow, now fails to commit.
    storage.put({layout.REBUILD_MARKER: b""})
    # Listed before the lock is taken. By then, the write of each listed file has either committed or failed.
    paths = [layout.finished_path(path) for top in (layout.TRACES, layout.HISTORY) for path in storage.list(f"{top}/")]
    with transaction(storage, "the clean-up after a rebuild") as writing:
        manifests = manifest_paths(storage, writing.catalog)
    storage.delete(strays_among(storage, paths, writing.catalog, manifests))
    storage.delete([layout.REBUILD_MARKER])


def _has_marker(storage: Storage) -> bool:
    is_unfinished = storage.is_local and storage.read(layout.unfinished_path(layout.REBUILD_MARKER)) is not None
    return is_unfinished or storage.read(layout.REBUILD_MARKER) is not None


def strays_among(storage: Storage, paths: Collection[str], catalog: Catalog, manifests: Collection[str]) -> list[str]:
    """The files that optrace wrote, and that neither a run nor the catalog names."""
    loads = {manifest.split(".")[-2] for manifest in manifests}
    named = set(catalog.pending_deletes)
    for state in catalog.feeds.values():
        named.update(state.history, *state.retired)
    strays = {path for path in paths if layout.writer_of(path) not in (None, *loads) and path not in named}
    # A run that was appended to has trace files of its earlier loads.
    for manifest in manifests if strays else ():
        try:
            strays -= records.read(records.Manifest, storage, manifest).files.keys()
        except DamagedStoreError:
            strays = {path for path in strays if f"/date={layout.run_time_of(manifest).date()}/" not in path}
    return sorted(strays)
