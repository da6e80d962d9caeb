"""Puts rebuilt feeds in the place of the old ones. An upgrade is a rebuild of all feeds in one commit.

A rebuild has too many files to write or delete under the store's lock. It has a lock of its own, and writes its
traces beside the old ones, where no view sees them until the commit. Afterwards it deletes every derived file that
no run names. If it is killed, its marker file tells the next writer to do that.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from pipeline.core.errors import ConflictError, LockedError, OptraceError, StoreError
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD
from pipeline.store import layout, records
from pipeline.store.catalog import FeedState, digest_of, manifest_paths
from pipeline.store.garbage import derived_paths, strays_among
from pipeline.store.rebuilt_feed import RebuiltFeed
from pipeline.store.storage import Storage
from pipeline.store.transaction import Transaction, refuse_newer_format, transaction
from pipeline.store.whole_record import Record, read_record, record_paths

_LOCK = "rebuild"


class Rebuilding:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._token = storage, secrets.token_hex().encode()
        self._written: set[str] = set()

    def survey(self) -> tuple[list[str], bool]:
        """The feeds that have a record, and whether the store needs an upgrade."""
        with self._transaction() as writing:
            return sorted(_feeds_in(writing)), writing.catalog.needs_upgrade

    def record_of(self, feed: str) -> Record:
        with self._transaction() as writing:
            paths = record_paths(self._storage, writing.catalog, feed)
        return read_record(self._storage, writing.catalog, feed, paths)

    def is_current(self, record: Record) -> bool:
        with self._transaction() as writing:
            return record_paths(self._storage, writing.catalog, record.feed) == record.paths

    def commit(self, feeds: Sequence[RebuiltFeed]) -> None:
        """Raises `ConflictError` if a feed's record has changed since it was read."""
        if not self._written:
            self._storage.put({layout.REBUILD_MARKER: self._token})
        files = {path: file for feed in feeds for path, file in feed.files.items() if path not in self._written}
        self._storage.put(files)
        self._written |= files.keys()
        history: dict[str, bytes] = {}
        states = {feed.record.feed: _state_of(feed, history) for feed in feeds}
        manifests = {one.path: records.encode(one) for feed in feeds for one in feed.manifests.values()}
        with self._transaction() as writing:
            if self._storage.read(layout.REBUILD_MARKER) != self._token:
                raise StoreError(f"Another writer took over the store {self._storage.root}. Try again.")
            if any(record_paths(self._storage, writing.catalog, one.record.feed) != one.record.paths for one in feeds):
                raise ConflictError
            # After the loss of the catalog, a feed that awaits its turn must not look like no feed at all.
            waiting = {
                feed: FeedState(DEFAULT_PCC_THRESHOLD, digest_of(paths), paths[-1], {}, [])
                for feed, paths in _feeds_in(writing).items()
                if paths and feed not in writing.catalog.feeds
            }
            superseded = [path for feed in feeds for path in _superseded(feed.record)]
            writing.commit({}, [history, manifests], {**waiting, **states}, superseded)

    def _transaction(self) -> AbstractContextManager[Transaction]:
        return transaction(self._storage, "a rebuild's commit", repairing=True)


@contextmanager
def rebuilding(storage: Storage, purpose: str) -> Iterator[Rebuilding]:
    refuse_newer_format(storage)
    with storage.lock(purpose, _LOCK):
        try:
            yield Rebuilding(storage)
        finally:
            # What cannot be deleted now is left to the next writer.
            with suppress(OptraceError):
                _sweep(storage)


def clear_after_killed_rebuild(storage: Storage) -> None:
    if storage.was_begun(layout.REBUILD_MARKER):
        with suppress(LockedError), storage.lock("the clean-up after a rebuild", _LOCK, wait=False):
            _sweep(storage)


def _sweep(storage: Storage) -> None:
    if not storage.was_begun(layout.REBUILD_MARKER):
        return
    # A rebuild that was taken for dead, and is only slow, now fails to commit.
    storage.put({layout.REBUILD_MARKER: b""})
    # Listed before the lock is taken. By then, the write of each listed file has either committed or failed.
    paths = derived_paths(storage)
    with transaction(storage, "the clean-up after a rebuild") as writing:
        manifests = manifest_paths(storage, writing.catalog)
    storage.delete(strays_among(paths, writing.catalog, manifests))
    storage.delete([layout.REBUILD_MARKER])


def _feeds_in(writing: Transaction) -> dict[str, list[str]]:
    """Each with the paths of its manifests."""
    feeds: dict[str, list[str]] = {feed: [] for feed in writing.catalog.feeds}
    for path in manifest_paths(writing.storage, writing.catalog):
        feeds.setdefault(layout.feed_of(path), []).append(path)
    return feeds


def _state_of(feed: RebuiltFeed, history_files: dict[str, bytes]) -> FeedState | None:
    """None if it has no runs. Its files of history are added to `history_files`."""
    if not feed.manifests:
        return None
    new, fingerprints = feed.history.save()
    history_files |= new
    latest = feed.manifests[max(feed.manifests)]
    paths = (manifest.path for manifest in feed.manifests.values())
    return FeedState(latest.pcc_threshold, digest_of(paths), latest.path, fingerprints, [])


def _superseded(record: Record) -> set[str]:
    return set(record.paths) - {note.path for note in record.dropped} - {mark.path for mark in record.marks}
