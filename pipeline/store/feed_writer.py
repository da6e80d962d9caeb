"""The changes that are made to one feed under the lock: a run is put, runs are dropped, marks come and go."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import structs

from pipeline.core.errors import ConflictError, DamagedStoreError, StoreError
from pipeline.core.files import File
from pipeline.core.staging import Staging
from pipeline.core.times import now
from pipeline.store import layout, records
from pipeline.store.catalog import FeedRecords, FeedState, check_history, digest_of
from pipeline.store.raw import raw_files_to_store
from pipeline.store.records import DroppedRun, Manifest, Mark, written_after
from pipeline.store.transaction import Transaction

if TYPE_CHECKING:
    from pipeline.store.history import History
    from pipeline.store.staged_run import StagedRun

_WRITES_KEPT_FOR_READERS = 8


class FeedWriter:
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
        manifest = replace(run.manifest, written_at=written_after(old_records))
        try:
            # The files of a damaged manifest, or of a second one, are unknown to history.
            if list(filter(layout.is_manifest, old_paths)) != ([replaces.path] if replaces else []):
                raise DamagedStoreError
            history = self._history(self._records, manifest.pcc_threshold)
            history.add(replace(run, manifest=manifest))
        except DamagedStoreError:
            history = None
        latest = max(manifest.path, self._state.latest_manifest or manifest.path, key=layout.run_time_of)
        self._state = structs.replace(self._state, pcc_threshold=manifest.pcc_threshold, latest_manifest=latest)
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
        notes = [DroppedRun.of(manifest) for manifest in manifests]
        history = self._history(replace(self._records, dropping=notes))
        history.remove(times)
        left = history.whole("runs").select(["run_at", "load_id"]).sort_by("run_at").to_pylist()
        latest = layout.manifest_path(self._feed, **left[-1]) if left else ""
        self._state = structs.replace(self._state, latest_manifest=latest)
        new_records = {note.path: note for note in notes} | _removals([] if left else self._records.marks())
        superseded = [path for one in manifests for path in (one.path, *one.files)]
        return self._commit(history if left else None, new_records, [*superseded, *unneeded])

    def change_marks(self, added: Sequence[Mark] = (), removed_target: str | None = None) -> list[Mark]:
        """Returns the marks that were removed."""
        history, marks = self._history(self._records), self._records.marks()
        removed = [mark for mark in marks if removed_target in mark.targets]
        if added or removed:
            history.set_marks([*(mark for mark in marks if mark not in removed), *added])
            self._commit(history, {mark.path: mark for mark in added} | _removals(removed))
        return removed

    def _history(self, source: FeedRecords, threshold: float | None = None) -> "History":
        from pipeline.store.history import History  # A query starts the faster without pyarrow.

        check_history(self._storage, self.catalog, self._feed, threshold)
        return History(self._feed, self._state.history, source)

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
        retired = [
            *old.retired,
            [path for path in (*old.history, *superseded) if _is_history(path) and path not in files],
        ]
        kept = retired[-_WRITES_KEPT_FOR_READERS:] if old.latest_manifest else []
        expired = [path for write in retired[: len(retired) - len(kept)] for path in write]
        digest = digest_of(filter(layout.is_manifest, [*superseded, *new_records]), old.manifests_digest)
        state = structs.replace(old, manifests_digest=digest, history=files, retired=kept)
        self._writing.commit(
            raw,
            [{**derived, **new_history}, {path: records.encode(record) for path, record in new_records.items()}],
            {self._feed: state if state.latest_manifest else None},
            [*(path for path in superseded if not _is_history(path)), *expired],
        )


def _is_history(path: str) -> bool:
    return path.startswith(f"{layout.HISTORY}/")


def _removals(marks: Iterable[Mark]) -> dict[str, object]:
    return {layout.removal_path(mark.path): {"removed_at": now()} for mark in marks}
