"""Everything that is kept, in a folder or on S3."""

import os
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

import msgspec

from pipeline.core.errors import ConflictError, DamagedStoreError, OptraceError, StoreError
from pipeline.core.page import FetchRecord, Page
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD
from pipeline.core.settings import Settings, load_settings, no_such_feed
from pipeline.core.staging import File, Staging, open_staging, unpacked
from pipeline.core.times import now
from pipeline.store import layout, records
from pipeline.store.catalog import Catalog, FeedRecords, FeedState, check_history, digest_of, manifest_paths
from pipeline.store.records import DroppedRun, Fetch, Manifest, Mark, TargetKind, raw_files_to_store, read_raw
from pipeline.store.storage import Folder, Storage
from pipeline.store.transaction import Transaction, clear_after_killed_rebuild, transaction

if TYPE_CHECKING:
    from pipeline.store.history import History, StagedRun

T = TypeVar("T")
_WRITES_KEPT_FOR_READERS = 8


@dataclass(frozen=True)
class StoredRun(records.Run):
    traces: int = 0


class Store:
    def __init__(self, settings: Settings, storage: Storage | None = None) -> None:
        self.settings = settings
        self.storage = storage or open_storage(settings.store)
        self.root = self.storage.root

    def catalog(self) -> Catalog:
        return Catalog.decode(self.storage, self.storage.read(layout.CATALOG))

    def exists(self) -> bool:
        """A folder that only happens to have a file named like the catalog is no store."""
        try:
            return bool(self.catalog().serial)
        except DamagedStoreError:
            return bool(manifest_paths(self.storage, Catalog()))

    def require_exists(self) -> None:
        if not self.exists():
            raise OptraceError(f"There is no store at {self.root}.")

    def version(self) -> object:
        """Differs after every write."""
        return self.storage.read(layout.CATALOG)

    def needs_upgrade(self) -> bool:
        return self.catalog().needs_upgrade

    def feeds(self) -> list[str]:
        return sorted(self.catalog().feeds)

    def threshold_of(self, feed: str, catalog: Catalog | None = None) -> float:
        """The one at which a run of the feed is to be read now."""
        wanted, state = self.settings.threshold_of(feed), (catalog or self.catalog()).feeds.get(feed)
        return wanted if wanted is not None else state.pcc_threshold if state else DEFAULT_PCC_THRESHOLD

    def history(self, feed: str | None = None) -> dict[str, list[str]]:
        """The files of a feed's history, or of each feed's, which name all others. Raises if one must not answer."""
        catalog = self.catalog()
        feeds = [feed] if feed else sorted(catalog.feeds)
        # A feed whose manifests were copied in has no history yet, and must not pass for no feed.
        listed = manifest_paths(self.storage, catalog) if self.storage.is_local and not feed else []
        for name in {*feeds, *map(layout.feed_of, listed)}:
            check_history(self.storage, catalog, name, self.settings.threshold_of(name))
        if feed and feed not in catalog.feeds:
            raise no_such_feed(feed, self.root, list(catalog.feeds))
        return {name: list(catalog.feeds[name].history) for name in feeds}

    def needs_rebuild(self, feed: str) -> bool:
        """Whether the feed's history is behind its runs, damaged, or at another threshold than the settings'."""
        try:
            self.runs(feed)
            self._look(lambda catalog: check_history(self.storage, catalog, feed, self.settings.threshold_of(feed)))
        except DamagedStoreError:
            return True
        return False

    def runs(self, feed: str) -> list[StoredRun]:
        """Oldest first. Empty for a feed that the store lacks."""

        def rows(catalog: Catalog) -> list[StoredRun]:
            check_history(self.storage, catalog, feed, threshold=None)
            found = FeedRecords(self.storage, catalog, feed).history_rows("runs")
            return msgspec.convert(found, list[StoredRun])

        return sorted(self._look(rows), key=lambda run: run.run_at)

    def manifest(self, feed: str, run_at: datetime | None = None) -> Manifest | None:
        """By default that of the feed's latest run."""

        def find(catalog: Catalog) -> Manifest | None:
            source, state = FeedRecords(self.storage, catalog, feed), catalog.feeds.get(feed)
            paths = source.paths(run_at) if run_at else [state.latest_manifest] if state else []
            latest = max(map(source.record, paths), key=records.write_time, default=None)
            return latest if isinstance(latest, Manifest) else None

        return self._look(find)

    def intact_manifest(self, feed: str, run_at: datetime | None = None) -> Manifest | None:
        """None too if it is damaged, which `verify` reports."""
        with suppress(DamagedStoreError):
            return self.manifest(feed, run_at)
        return None

    def dropped(self, feed: str) -> list[DroppedRun]:
        return self._look(lambda catalog: FeedRecords(self.storage, catalog, feed).dropped())

    def fetched(self, feed: str, day: date) -> list[Page] | None:
        content = self.storage.read(path := layout.FETCH.format(feed=feed, day=day))
        return None if content is None else list(map(Page.of, records.decode(Fetch, path, content).pages))

    def open_page(self, sha256: str) -> IO[bytes]:
        return unpacked(read_raw(self.storage, sha256))

    def _look(self, find: Callable[[Catalog], T]) -> T:
        """A writer can take a file away meanwhile, so damage counts only if the catalog has not changed."""
        while True:
            catalog = self.catalog()
            try:
                return find(catalog)
            except DamagedStoreError:
                if self.catalog() == catalog:
                    raise

    # The methods above take no lock and write nothing.

    def staging(self) -> AbstractContextManager[Staging]:
        """A temporary folder, which gets from `raw/` any page that it is asked for and lacks."""
        return open_staging(lambda sha256: read_raw(self.storage, sha256))

    def put_run(self, run: "StagedRun", staging: Staging, replaces: Manifest | None) -> bool:
        """False if the feed awaits a rebuild. Raises `ConflictError` if the run or the threshold has changed."""
        feed = run.manifest.feed
        with self.writer(feed, f"a run of feed '{feed}'") as writer:
            if self.threshold_of(feed, writer.catalog) != run.manifest.pcc_threshold:
                raise ConflictError
            return writer.put_run(run, staging, replaces)

    def forget_runs_after(self, feed: str, run_at: datetime) -> None:
        """For a layer: they leave the feed's history, and their files stay."""
        if later := {run.run_at for run in self.runs(feed) if run.run_at > run_at}:
            with self.writer(feed, "") as writer:
                writer.drop_runs(later, [], keeps_records=True)

    def put_mark(
        self, feed: str, target: str, target_kind: TargetKind, reason: str, ticket: str | None, until: date | None
    ) -> Mark:
        """Any earlier mark on the target stays beside it."""
        with self.writer(feed, f"a mark of feed '{feed}'") as writer:
            if not (runs := self.runs(feed)):
                raise no_such_feed(feed, self.root, list(writer.catalog.feeds))
            as_of = records.latest_run([run.run_at for run in runs])
            mark = Mark(feed, secrets.token_hex(8), target, target_kind, reason, ticket, until, now(), as_of)
            writer.change_marks(added=[mark])
        return mark

    def remove_marks(self, feed: str, target: str) -> list[Mark]:
        with self.writer(feed, f"a mark of feed '{feed}'") as writer:
            return writer.change_marks(removed_target=target)

    def keep_fetch(self, feed: str, day: date, pages: Sequence[Page], staging: Staging) -> None:
        """It needs no upgrade first, so that nothing stands between a night's pages and `raw/`."""
        fetch = Fetch([FetchRecord.of(page) for page in pages])
        with transaction(self.storage, f"the pages of feed '{feed}'") as writing:
            writing.commit(raw_files_to_store(self.storage, staging, fetch.pages), [])
            self.storage.put({layout.FETCH.format(feed=feed, day=day): records.encode(fetch)})

    def put_report(self, feed: str, draw: Callable[[], bytes]) -> tuple[str, int]:
        """Returns where it is, and its size. A feed's reports take turns, so that an older one never comes last."""
        path = layout.REPORT.format(feed=feed)
        with self.storage.lock(f"the report of feed '{feed}'", f"report.{feed}"):
            content = draw()
            self.storage.put({path: content})
        return f"{self.root}/{path}", len(content)

    def clear_leftovers(self) -> Catalog:
        """Deletes what a killed writer left, as any write does. Returns the catalog as it is between two writes."""
        if not self.exists():
            return Catalog()
        clear_after_killed_rebuild(self.storage)
        with transaction(self.storage, "a clean-up") as writing:
            return writing.catalog

    @contextmanager
    def writer(self, feed: str, purpose: str) -> Iterator["FeedWriter"]:
        clear_after_killed_rebuild(self.storage)
        with transaction(self.storage, purpose) as writing:
            yield FeedWriter(writing, feed)


def open_store(location: str | os.PathLike[str] | None = None) -> Store:
    """By default the store that `OPTRACE_STORE` or `optrace.toml` names. Opening writes nothing."""
    return Store(load_settings(location))


def open_storage(location: str | os.PathLike[str]) -> Storage:
    location = os.fspath(location)
    if location.startswith("s3://"):
        try:
            from pipeline.store.s3 import Bucket
        except ImportError:
            raise OptraceError("A store on S3 needs the `s3` extra: pip install '.[s3]' in a checkout.") from None
        return Bucket(location)
    if "://" in location or not location:
        raise OptraceError(f"A store is a folder or s3://bucket/prefix, and '{location}' is neither.")
    return Folder(Path(location))


class FeedWriter:
    """The changes that are made to one feed under the lock: a run is put, runs are dropped, marks come and go."""

    def __init__(self, writing: Transaction, feed: str) -> None:
        self._writing, self._storage, self.catalog, self._feed = writing, writing.storage, writing.catalog, feed
        if self.catalog.needs_upgrade:
            raise StoreError(f"The store {self._storage.root} has an older format. Run `optrace rebuild`.")
        self._state = self.catalog.feeds.get(feed) or FeedState(0, digest_of([]), "", {}, [])
        self._records = FeedRecords(self._storage, self.catalog, feed)

    def put_run(self, run: "StagedRun", staging: Staging, replaces: Manifest | None) -> bool:
        """It is stored even if history cannot be extended, since its source will not wait. Then this is false."""
        old_paths = self._records.paths(run.manifest.run_at)
        old_records = self._records.intact(old_paths)
        if (old_records[-1] if old_records and isinstance(old_records[-1], Manifest) else None) != replaces:
            raise ConflictError
        if run.copied_from and run.copied_from.path not in self._records.paths(run.copied_from.run_at):
            raise ConflictError
        manifest = replace(run.manifest, written_at=records.written_after(old_records))
        try:
            # The files of a damaged manifest, or of a second one, are unknown to history.
            if list(filter(layout.is_manifest, old_paths)) != ([replaces.path] if replaces else []):
                raise DamagedStoreError
            history = self._history(manifest.pcc_threshold)
            history.add(replace(run, manifest=manifest))
        except DamagedStoreError:
            history = None
        latest = max(manifest.path, self._state.latest_manifest or manifest.path, key=layout.run_time_of)
        self._state = msgspec.structs.replace(self._state, pcc_threshold=manifest.pcc_threshold, latest_manifest=latest)
        superseded = [*old_paths, *(replaces.files.keys() - manifest.files.keys() if replaces else ())]
        raw = raw_files_to_store(self._storage, staging, manifest.pages)
        self._commit(history, {manifest.path: manifest}, superseded, raw, run.files)
        return history is not None

    def drop_runs(self, times: Collection[datetime], unneeded: Sequence[str], keeps_records: bool = False) -> None:
        """`unneeded` are other files, which are deleted by the same commit."""
        if not times:
            return self._writing.commit({}, [], superseded=unneeded)
        paths = [] if keeps_records else [path for path in self._records.paths() if layout.run_time_of(path) in times]
        manifests = [one for one in map(self._records.record, paths) if isinstance(one, Manifest)]
        notes = [DroppedRun.of(one, load_id=one.load_id, written_at=records.written_after([one])) for one in manifests]
        history = self._history(dropping=notes)
        history.remove(times)
        left = history.loads()
        latest = layout.MANIFEST.format(feed=self._feed, run_at=max(left), load_id=left[max(left)]) if left else ""
        self._state = msgspec.structs.replace(self._state, latest_manifest=latest)
        new_records = {note.path: note for note in notes} | _removals([] if left else self._records.marks())
        superseded = [path for one in manifests for path in (one.path, *one.files)]
        return self._commit(history if left else None, new_records, [*superseded, *unneeded])

    def change_marks(self, added: Sequence[Mark] = (), removed_target: str | None = None) -> list[Mark]:
        """Returns the marks that were removed."""
        history, marks = self._history(), self._records.marks()
        removed = [mark for mark in marks if removed_target in mark.targets]
        if added or removed:
            history.set_marks([*(mark for mark in marks if mark not in removed), *added])
            self._commit(history, {mark.path: mark for mark in added} | _removals(removed))
        return removed

    def _history(self, threshold: float | None = None, dropping: Sequence[DroppedRun] = ()) -> "History":
        from pipeline.store.history import History  # A query starts the faster without pyarrow.

        check_history(self._storage, self.catalog, self._feed, threshold)
        stored = self._records
        return History(self._feed, self._state.history, self._storage.read, lambda: [*stored.dropped(), *dropping])

    def _commit(
        self,
        history: "History | None",
        new_records: Mapping[str, object],
        superseded: Sequence[str] = (),
        raw: Mapping[str, File] = {},
        derived: Mapping[str, File] = {},
    ) -> None:
        """Without a history the feed awaits a rebuild. Without a latest manifest it has no runs, and goes."""
        old, (new_history, files) = self._state, history.save() if history else ({}, {})
        # Files of history outlive their commit for a few writes, so that an open connection keeps answering.
        outdated = filter(layout.is_history, (*old.history, *superseded))
        retired = [*old.retired, [path for path in outdated if path not in files]]
        kept = retired[-_WRITES_KEPT_FOR_READERS:] if old.latest_manifest else []
        expired = [path for write in retired[: len(retired) - len(kept)] for path in write]
        digest = digest_of(filter(layout.is_manifest, [*superseded, *new_records]), old.manifests_digest)
        state = msgspec.structs.replace(old, manifests_digest=digest, history=files, retired=kept)
        self._writing.commit(
            raw,
            [{**derived, **new_history}, {path: records.encode(record) for path, record in new_records.items()}],
            {self._feed: state if state.latest_manifest else None},
            [*(path for path in superseded if not layout.is_history(path)), *expired],
        )


def _removals(marks: Iterable[Mark]) -> dict[str, object]:
    return {layout.removal_path(mark.path): {"removed_at": now()} for mark in marks}
