"""Puts rebuilt feeds in the place of the old ones. An upgrade is a rebuild of all feeds in one commit."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pipeline.core.errors import ConflictError, DamagedStoreError, OptraceError, StoreError
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD
from pipeline.core.staging import Staging
from pipeline.core.times import show_time
from pipeline.store import layout, records
from pipeline.store.catalog import Catalog, FeedRecords, FeedState, digest_of, feeds_in
from pipeline.store.history import History, StagedRun
from pipeline.store.records import DroppedRun, Manifest, Mark, latest_run, write_time, written_after
from pipeline.store.storage import Files, Storage
from pipeline.store.transaction import REBUILD_LOCK, refuse_newer_format, sweep, transaction


class Record:
    """A feed's record at one moment. Of several records of a run, as a backup has, it keeps the one written last."""

    def __init__(self, storage: Storage, catalog: Catalog, feed: str) -> None:
        self.feed, self.source = feed, FeedRecords(storage, catalog, feed)
        of_runs, of_marks = self.source.paths(), self.source.mark_paths()
        # Every file that was read for it, whether or not it counts.
        self.paths = of_runs + of_marks
        intact = self.source.intact(of_runs)
        latest = sorted({one.run_at: one for one in intact}.items())
        self.manifests = {run_at: one for run_at, one in latest if isinstance(one, Manifest)}
        self.dropped = [one for _, one in latest if isinstance(one, DroppedRun)]
        # A sentence for each file that is damaged or missing.
        self.damage = [
            f"{run_name(feed, layout.run_time_of(path))}: {path} is truncated or altered."
            for path in sorted(set(of_runs) - {one.path for one in intact})
        ]
        # A run whose manifest has gone would otherwise vanish without a word.
        for run_at in sorted(self.source.runs_in_history() - set(map(layout.run_time_of, of_runs))):
            self.damage.append(f"{run_name(feed, run_at)}: its manifest is missing.")
        self.marks: dict[str, Mark] = {}
        for path in of_marks:
            try:
                self.marks[path] = records.read(Mark, storage, path)
            except DamagedStoreError as error:
                self.damage.append(f"A mark of feed '{feed}': {error}.")

    @property
    def pcc_threshold(self) -> float | None:
        return max(self.manifests.values(), key=write_time).pcc_threshold if self.manifests else None

    def is_current(self, catalog: Catalog) -> bool:
        source = replace(self.source, catalog=catalog)
        return source.paths() + source.mark_paths() == self.paths


def run_name(feed: str, run_at: datetime) -> str:
    return f"Run {show_time(run_at)} of feed '{feed}'"


class RebuiltFeed:
    """It outlives an attempt to commit, so that after another writer's change only the changed runs are read."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.history = History(record.feed, {}, self._read, lambda: self.record.dropped)
        self.manifests: dict[datetime, Manifest] = {}
        self.files: dict[str, Path] = {}
        self.upgraded_marks: dict[str, Mark] = {}
        self.mark_losses: list[str] = []
        self._page_losses: dict[datetime, list[str]] = {}

    @property
    def losses(self) -> list[str]:
        """What was given up as damaged, and what today's readers get less from than the earlier ones did."""
        of_pages = [loss for run_at in sorted(self.manifests) for loss in self._page_losses[run_at]]
        return [*self.record.damage, *of_pages, *self.mark_losses]

    def follow(self, record: Record) -> None:
        """Forget the runs that were replaced or dropped since they were read."""
        outdated = [at for at in self.manifests if record.manifests.get(at) != self.record.manifests[at]]
        self.record = record
        self.history.remove(outdated)
        # A mark of format 2 covered whatever was wrong, and so gets the latest run that it has covered.
        old = {path: mark for path, mark in record.marks.items() if record.manifests and not mark.as_of}
        self.upgraded_marks = {path: replace(mark, as_of=latest_run(record.manifests)) for path, mark in old.items()}
        self.mark_losses = []
        for run_at in outdated:
            for path in self.manifests.pop(run_at).files:
                del self.files[path]

    def unread(self) -> list[Manifest]:
        return [manifest for run_at, manifest in self.record.manifests.items() if run_at not in self.manifests]

    def add(self, run: StagedRun, old: Manifest, staging: Staging, losses: list[str]) -> None:
        manifest = replace(run.manifest, ingested_at=old.ingested_at, written_at=written_after([old]))
        self.manifests[old.run_at], self._page_losses[old.run_at] = manifest, losses
        # The files of all runs wait for one commit, and may not fit in memory.
        self.files |= {path: staging.on_disk(file) for path, file in run.files.items()}
        self.history.add(replace(run, manifest=manifest))

    def _read(self, path: str) -> bytes:
        file = self.files.get(path)
        return file.read_bytes() if file else records.encode(self.manifests[layout.run_time_of(path)])


class Rebuilding:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._token = storage, secrets.token_hex().encode()
        self._written: set[str] = set()

    def catalog(self) -> Catalog:
        """As it is between two writes. Empty if it is lost or damaged."""
        with transaction(self._storage, "a rebuild", repairing=True) as writing:
            return writing.catalog

    def commit(self, feeds: Sequence[RebuiltFeed]) -> None:
        """Raises `ConflictError` if a feed's record has changed since it was read."""
        if not self._written:
            self._storage.put({layout.REBUILD_MARKER: self._token})
        files = {path: file for feed in feeds for path, file in feed.files.items() if path not in self._written}
        self._storage.put(files)
        self._written |= files.keys()
        states, stages = _saved(feeds)
        with transaction(self._storage, "a rebuild's commit", repairing=True) as writing:
            if self._storage.read(layout.REBUILD_MARKER) != self._token:
                raise StoreError(f"Another writer took over the store {self._storage.root}. Try again.")
            read = [feed.record for feed in feeds]
            if not all(one.is_current(writing.catalog) for one in read):
                raise ConflictError
            # After the loss of the catalog, a feed that awaits its turn must not look like no feed at all.
            waiting = {
                feed: FeedState(DEFAULT_PCC_THRESHOLD, digest_of(paths), paths[-1], {}, [])
                for feed, paths in feeds_in(self._storage, writing.catalog).items()
                if paths and feed not in writing.catalog.feeds
            }
            kept = {path for one in read for path in (*one.marks, *(note.path for note in one.dropped))}
            writing.commit({}, stages, {**waiting, **states}, {path for one in read for path in one.paths} - kept)


@contextmanager
def rebuilding(storage: Storage, purpose: str) -> Iterator[Rebuilding]:
    refuse_newer_format(storage)
    with storage.lock(purpose, REBUILD_LOCK):
        try:
            yield Rebuilding(storage)
        finally:
            # What cannot be deleted now is left to the next writer.
            with suppress(OptraceError):
                sweep(storage)


def write_copy(storage: Storage, feeds: Sequence[RebuiltFeed]) -> None:
    """Makes a store for queries, without raw pages, where nobody else writes. It exists once it has its catalog."""
    states, stages = _saved(feeds)
    catalog = records.encode(Catalog(serial=1).with_feeds(states))
    for files in (*(feed.files for feed in feeds), *stages, {layout.CATALOG: catalog}):
        storage.put(files)


def _saved(feeds: Sequence[RebuiltFeed]) -> tuple[dict[str, FeedState | None], list[Files]]:
    """Each feed's state, or None if it has no runs. Then the files of history, and those of the new records."""
    states: dict[str, FeedState | None] = {feed.record.feed: None for feed in feeds}
    histories, new_records = dict[str, bytes](), dict[str, bytes]()
    for feed in (feed for feed in feeds if feed.manifests):
        feed.history.set_marks([*(feed.record.marks | feed.upgraded_marks).values()])
        history, fingerprints = feed.history.save()
        manifests = {one.path: records.encode(one) for one in feed.manifests.values()}
        latest = feed.manifests[max(feed.manifests)]
        states[latest.feed] = FeedState(latest.pcc_threshold, digest_of(manifests), latest.path, fingerprints, [])
        histories |= history
        new_records |= manifests
        new_records |= {layout.upgraded_path(path): records.encode(mark) for path, mark in feed.upgraded_marks.items()}
    return states, [histories, new_records]
