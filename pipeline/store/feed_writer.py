"""The changes that are made to one feed under the lock: a run is put, runs are dropped, marks come and go."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pipeline.core.errors import ConflictError, DamagedStoreError, StoreError
from pipeline.core.files import File
from pipeline.core.staging import Staging
from pipeline.core.times import now
from pipeline.store import layout, records
from pipeline.store.catalog import FeedRecords, FeedState, check_history, digest_of
from pipeline.store.history import History
from pipeline.store.raw import raw_files_to_store
from pipeline.store.records import DroppedRun, Manifest, Mark, Removal, read_manifest, row_per_target, written_after
from pipeline.store.staged_run import StagedRun
from pipeline.store.transaction import Transaction

_WRITES_KEPT_FOR_READERS = 8


@dataclass(frozen=True)
class PutRun:
    manifest: Manifest
    # The run is stored, but the feed answers no query until it is rebuilt.
    awaits_rebuild: bool


@dataclass(frozen=True)
class _RecordsAfterDrop(FeedRecords):
    about_to_go: Sequence[DroppedRun]

    def dropped(self) -> list[DroppedRun]:
        return [*super().dropped(), *self.about_to_go]


class FeedWriter:
    def __init__(self, writing: Transaction, feed: str) -> None:
        self._writing, self._storage, self.catalog, self._feed = writing, writing.storage, writing.catalog, feed
        if self.catalog.needs_upgrade:
            raise StoreError(f"The store {self._storage.root} has an older format. Run `optrace rebuild`.")
        self._state = self.catalog.feeds.get(feed)
        self._records = FeedRecords(self._storage, self.catalog, feed)

    def put_run(self, run: StagedRun, staging: Staging, replaces: Manifest | None) -> PutRun:
        """The run is stored even if its history cannot be extended, since its source will not wait."""
        old_paths = self._records.paths(run.manifest.run_at)
        old_records = self._records.intact(old_paths)
        if (old_records[-1] if old_records and isinstance(old_records[-1], Manifest) else None) != replaces:
            raise ConflictError
        if run.copied_from and run.copied_from.path not in self._records.paths(run.copied_from.run_at):
            raise ConflictError
        run = replace(run, manifest=replace(run.manifest, written_at=written_after(old_records)))
        manifest, old_manifests = run.manifest, list(filter(layout.is_manifest, old_paths))
        try:
            # The files of a damaged manifest, or of a second one, are unknown to history.
            if old_manifests != ([replaces.path] if replaces else []):
                raise DamagedStoreError
            history = self._current_history(self._records, manifest.pcc_threshold)
            history.add(run)
        except DamagedStoreError:
            history = None
        latest = max([manifest.path, *([self._state.latest_manifest] if self._state else [])], key=layout.run_time_of)
        self._commit(
            history,
            manifest.pcc_threshold,
            latest,
            raw=raw_files_to_store(self._storage, staging, manifest.pages),
            derived=run.files,
            new_records={manifest.path: manifest},
            superseded=[*old_paths, *(replaces.files.keys() - manifest.files.keys() if replaces else ())],
        )
        return PutRun(manifest, awaits_rebuild=history is None)

    def drop_runs(self, times: Collection[datetime], manifests: Sequence[Manifest], unneeded: Iterable[str]) -> None:
        """`unneeded` are other files, which are deleted by the same commit."""
        notes = [DroppedRun.of(manifest) for manifest in manifests]
        history = self._current_history(_RecordsAfterDrop(self._storage, self.catalog, self._feed, notes))
        history.remove(times)
        left = history.whole("runs").select(["run_at", "load_id"]).sort_by("run_at").to_pylist()
        assert self._state
        self._commit(
            history,
            self._state.pcc_threshold,
            layout.manifest_path(self._feed, **left[-1]) if left else None,
            new_records={note.path: note for note in notes} | ({} if left else _removals(self._records.marks())),
            superseded=[*(path for one in manifests for path in (one.path, *one.files)), *unneeded],
        )

    def change_marks(self, added: Sequence[Mark] = (), removed_target: str | None = None) -> list[Mark]:
        """Returns the marks that were removed."""
        history, marks = self._current_history(self._records), self._records.marks()
        removed = [mark for mark in marks if removed_target in mark.targets]
        if added or removed:
            assert self._state
            history.set_marks(row_per_target([*(mark for mark in marks if mark not in removed), *added]))
            new_records = {mark.path: mark for mark in added} | _removals(removed)
            self._commit(history, self._state.pcc_threshold, self._state.latest_manifest, new_records=new_records)
        return removed

    def stored_manifests(self, times: Collection[datetime]) -> list[Manifest]:
        paths = [path for path in self._records.paths() if layout.is_manifest(path)]
        return [read_manifest(self._storage, path) for path in paths if layout.run_time_of(path) in times]

    def _current_history(self, source: FeedRecords, threshold: float | None = None) -> History:
        check_history(self._storage, self.catalog, self._feed, threshold)
        return History(self._feed, self._state.history if self._state else {}, source)

    def _commit(
        self,
        history: History | None,
        threshold: float,
        latest_manifest: str | None,
        new_records: Mapping[str, object],
        raw: Mapping[str, File] = {},
        derived: Mapping[str, File] = {},
        superseded: Sequence[str] = (),
    ) -> None:
        """Without a history the feed awaits a rebuild. Without a latest manifest it has no runs, and goes."""
        new_history, history_files = history.save() if history and latest_manifest else ({}, {})
        old = self._state or FeedState(threshold, digest_of([]), "", {}, [])
        # Files of history outlive their commit for a few writes, so that an open connection keeps answering.
        unused = [path for path in (*old.history, *superseded) if _is_history(path) and path not in history_files]
        retired = [*old.retired, unused]
        kept = retired[-_WRITES_KEPT_FOR_READERS:] if latest_manifest else []
        expired = [path for write in retired[: len(retired) - len(kept)] for path in write]
        digest = digest_of(filter(layout.is_manifest, [*superseded, *new_records]), old.manifests_digest)
        self._writing.commit(
            raw,
            [{**derived, **new_history}, {path: records.encode(record) for path, record in new_records.items()}],
            {
                self._feed: FeedState(threshold, digest, latest_manifest, history_files, kept)
                if latest_manifest
                else None
            },
            [*(path for path in superseded if not _is_history(path)), *expired],
        )


def _is_history(path: str) -> bool:
    return path.startswith(f"{layout.HISTORY}/")


def _removals(marks: Iterable[Mark]) -> dict[str, Removal]:
    return {layout.removal_path(mark.path): Removal(now()) for mark in marks}
