"""Puts rebuilt feeds in the place of the old ones. An upgrade is a rebuild of all feeds in one commit.

A rebuild has too many files to write or delete under the store's lock. It has a lock of its own, and writes its
traces beside the old ones, where no view sees them until the commit. Afterwards it deletes every derived file that
no run names. If it is killed, its marker file tells the next writer to do that.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from pipeline.core.errors import ConflictError, DamagedStoreError, LockedError, OptraceError, StoreError
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD
from pipeline.core.staging import Staging
from pipeline.core.times import show_time
from pipeline.store import layout, records
from pipeline.store.catalog import Catalog, FeedRecords, FeedState, digest_of, manifest_paths
from pipeline.store.history import History
from pipeline.store.records import (
    DroppedRun,
    Manifest,
    Mark,
    latest_run,
    read_manifest,
    read_mark,
    row_per_target,
    write_time,
    written_after,
)
from pipeline.store.staged_run import StagedRun
from pipeline.store.storage import Files, Storage
from pipeline.store.transaction import Transaction, refuse_newer_format, transaction


@dataclass
class Record:
    """A feed's record at one moment. Of several records of a run, as a backup has, it keeps the one written last."""

    feed: str
    source: FeedRecords
    # Every file that was read for it, whether or not it counts.
    paths: list[str]
    manifests: dict[datetime, Manifest] = field(default_factory=dict)
    dropped: list[DroppedRun] = field(default_factory=list)
    # By path.
    marks: dict[str, Mark] = field(default_factory=dict)
    # A sentence for each file that is damaged or missing.
    damage: list[str] = field(default_factory=list)

    @property
    def pcc_threshold(self) -> float | None:
        return max(self.manifests.values(), key=write_time).pcc_threshold if self.manifests else None


def record_paths(storage: Storage, catalog: Catalog, feed: str) -> list[str]:
    source = FeedRecords(storage, catalog, feed)
    return [*source.paths(), *source.mark_paths()]


def read_record(storage: Storage, catalog: Catalog, feed: str, paths: list[str]) -> Record:
    source = FeedRecords(storage, catalog, feed)
    record = Record(feed, source, paths)
    of_runs = [path for path in paths if not layout.is_mark(path)]
    intact = source.intact(of_runs)
    for run_at, latest in sorted({one.run_at: one for one in intact}.items()):
        if isinstance(latest, Manifest):
            record.manifests[run_at] = latest
        else:
            record.dropped.append(latest)
    for path in sorted(set(of_runs) - {one.path for one in intact}):
        record.damage.append(f"{run_name(feed, layout.run_time_of(path))}: {path} is truncated or altered.")
    # A run whose manifest has gone would otherwise vanish without a word.
    for run_at in sorted(source.runs_in_history() - set(map(layout.run_time_of, of_runs))):
        record.damage.append(f"{run_name(feed, run_at)}: its manifest is missing.")
    for path in filter(layout.is_mark, paths):
        try:
            record.marks[path] = read_mark(storage, path)
        except DamagedStoreError as error:
            record.damage.append(f"A mark of feed '{feed}': {error}.")
    return record


def run_name(feed: str, run_at: datetime) -> str:
    return f"Run {show_time(run_at)} of feed '{feed}'"


class RebuiltFeed:
    """It outlives an attempt to commit, so that after another writer's change only the changed runs are read."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.history = History(record.feed, {}, self)
        self.manifests: dict[datetime, Manifest] = {}
        self.files: dict[str, Path] = {}
        self.upgraded_marks: dict[str, Mark] = {}
        self.mark_losses: list[str] = []
        self._read_from: dict[datetime, str] = {}
        self._page_losses: dict[datetime, list[str]] = {}

    @property
    def losses(self) -> list[str]:
        """What was given up as damaged, and what today's readers get less from than the earlier ones did."""
        of_pages = [loss for run_at in sorted(self.manifests) for loss in self._page_losses[run_at]]
        return [*self.record.damage, *of_pages, *self.mark_losses]

    def follow(self, record: Record) -> None:
        """Forget the runs that were replaced or dropped since they were read."""
        self.record = record
        current = {run_at: manifest.path for run_at, manifest in record.manifests.items()}
        outdated = [run_at for run_at, path in self._read_from.items() if current.get(run_at) != path]
        self.history.remove(outdated)
        # A mark of format 2 covered whatever was wrong, and so gets the latest run that it has covered.
        self.upgraded_marks = {
            path: replace(mark, as_of=latest_run(record.manifests))
            for path, mark in record.marks.items()
            if record.manifests and not mark.as_of
        }
        self.mark_losses = []
        for run_at in outdated:
            del self._read_from[run_at]
            for path in self.manifests.pop(run_at).files:
                del self.files[path]

    def unread(self) -> list[Manifest]:
        return [manifest for run_at, manifest in self.record.manifests.items() if run_at not in self.manifests]

    def add(self, run: StagedRun, old: Manifest, staging: Staging, losses: list[str]) -> None:
        manifest = replace(run.manifest, ingested_at=old.ingested_at, written_at=written_after([old]))
        self.manifests[old.run_at], self._read_from[old.run_at] = manifest, old.path
        self._page_losses[old.run_at] = losses
        # The files of all runs wait for one commit, and may not fit in memory.
        self.files |= {path: staging.on_disk(file) for path, file in run.files.items()}
        self.history.add(replace(run, manifest=manifest))

    def saved(self) -> tuple[FeedState | None, dict[str, bytes], dict[str, bytes]]:
        """Its state, which is None if it has no runs; the files of its history; and those of its new records."""
        if not self.manifests:
            return None, {}, {}
        self.history.set_marks(row_per_target((self.record.marks | self.upgraded_marks).values()))
        history, fingerprints = self.history.save()
        manifests = {one.path: records.encode(one) for one in self.manifests.values()}
        marks = {layout.upgraded_path(path): records.encode(mark) for path, mark in self.upgraded_marks.items()}
        latest = self.manifests[max(self.manifests)]
        state = FeedState(latest.pcc_threshold, digest_of(manifests), latest.path, fingerprints, [])
        return state, history, manifests | marks

    # The rest implements `history.FeedFiles`, through which the history reads these runs.

    def read(self, path: str) -> bytes:
        return self.files[path].read_bytes()

    def manifest(self, run_at: datetime, load_id: str) -> Manifest:
        return self.manifests[run_at]

    def dropped(self) -> Sequence[DroppedRun]:
        return self.record.dropped


_LOCK = "rebuild"


class Rebuilding:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._token = storage, secrets.token_hex().encode()
        self._written: set[str] = set()

    def survey(self) -> tuple[list[str], bool]:
        """The feeds that have a record, and whether the store needs an upgrade."""
        with self._transaction() as writing:
            return sorted(feeds_in(self._storage, writing.catalog)), writing.catalog.needs_upgrade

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
        states, stages = _saved(feeds)
        with self._transaction() as writing:
            if self._storage.read(layout.REBUILD_MARKER) != self._token:
                raise StoreError(f"Another writer took over the store {self._storage.root}. Try again.")
            if any(record_paths(self._storage, writing.catalog, one.record.feed) != one.record.paths for one in feeds):
                raise ConflictError
            # After the loss of the catalog, a feed that awaits its turn must not look like no feed at all.
            waiting = {
                feed: FeedState(DEFAULT_PCC_THRESHOLD, digest_of(paths), paths[-1], {}, [])
                for feed, paths in feeds_in(self._storage, writing.catalog).items()
                if paths and feed not in writing.catalog.feeds
            }
            superseded = [path for feed in feeds for path in _superseded(feed.record)]
            writing.commit({}, stages, {**waiting, **states}, superseded)

    def _transaction(self) -> AbstractContextManager[Transaction]:
        return transaction(self._storage, "a rebuild's commit", repairing=True)


def write_copy(storage: Storage, feeds: Sequence[RebuiltFeed]) -> None:
    """Makes a store for queries, without raw pages, where nobody else writes. It exists once it has its catalog."""
    states, stages = _saved(feeds)
    catalog = records.encode(Catalog(serial=1).with_feeds(states))
    for files in (*(feed.files for feed in feeds), *stages, {layout.CATALOG: catalog}):
        storage.put(files)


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
    storage.delete(strays_among(storage, paths, writing.catalog, manifests))
    storage.delete([layout.REBUILD_MARKER])


def feeds_in(storage: Storage, catalog: Catalog) -> dict[str, list[str]]:
    """Each with the paths of its manifests."""
    feeds: dict[str, list[str]] = {feed: [] for feed in catalog.feeds}
    for path in manifest_paths(storage, catalog):
        feeds.setdefault(layout.feed_of(path), []).append(path)
    return feeds


def _saved(feeds: Sequence[RebuiltFeed]) -> tuple[dict[str, FeedState | None], list[Files]]:
    states: dict[str, FeedState | None] = {}
    histories: dict[str, bytes] = {}
    new_records: dict[str, bytes] = {}
    for feed in feeds:
        states[feed.record.feed], history, own = feed.saved()
        histories |= history
        new_records |= own
    return states, [histories, new_records]


def _superseded(record: Record) -> set[str]:
    return set(record.paths) - {note.path for note in record.dropped} - record.marks.keys()


def derived_paths(storage: Storage) -> list[str]:
    """Everything in `traces/` and `history/`, whoever wrote it. An unfinished file has the name it was to get."""
    return [storage.finished_name(path) for top in (layout.TRACES, layout.HISTORY) for path in storage.list(f"{top}/")]


def strays_among(storage: Storage, paths: Collection[str], catalog: Catalog, manifests: Collection[str]) -> list[str]:
    """The files that optrace wrote, and that neither a run nor the catalog names."""
    loads = {layout.load_of(manifest) for manifest in manifests}
    named = set(catalog.pending_deletes)
    for state in catalog.feeds.values():
        named.update(state.history, *state.retired)
    strays = {path for path in paths if layout.writer_of(path) not in (None, *loads) and path not in named}
    # A run that was appended to has trace files of its earlier loads.
    for manifest in manifests if strays else ():
        try:
            strays -= read_manifest(storage, manifest).files.keys()
        except DamagedStoreError:
            strays = {path for path in strays if f"/date={layout.run_time_of(manifest).date()}/" not in path}
    return sorted(strays)
