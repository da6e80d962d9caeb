"""A feed that is being derived again from its record: its new runs and history."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pipeline.core.staging import Staging
from pipeline.store.history import History
from pipeline.store.manifest import DroppedRun, Manifest, written_after
from pipeline.store.staged_run import StagedRun
from pipeline.store.whole_record import Record


class RebuiltFeed:
    """It outlives an attempt to commit, so that after another writer's change only the changed runs are read."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.history = History(record.feed, {}, self)
        self.manifests: dict[datetime, Manifest] = {}
        self.files: dict[str, Path] = {}
        self._read_from: dict[datetime, str] = {}

    def follow(self, record: Record) -> None:
        """Forget the runs that were replaced or dropped since they were read."""
        self.record = record
        current = {run_at: manifest.path for run_at, manifest in record.manifests.items()}
        outdated = [run_at for run_at, path in self._read_from.items() if current.get(run_at) != path]
        self.history.remove(outdated)
        self.history.set_marks(record.marks)
        for run_at in outdated:
            del self._read_from[run_at]
            for path in self.manifests.pop(run_at).files:
                del self.files[path]

    def unread(self) -> list[Manifest]:
        return [manifest for run_at, manifest in self.record.manifests.items() if run_at not in self.manifests]

    def add(self, run: StagedRun, old: Manifest, staging: Staging) -> None:
        manifest = replace(run.manifest, ingested_at=old.ingested_at, written_at=written_after([old]))
        self.manifests[old.run_at], self._read_from[old.run_at] = manifest, old.path
        # The files of all runs wait for one commit, and may not fit in memory.
        self.files |= {path: staging.on_disk(file) for path, file in run.files.items()}
        self.history.add(replace(run, manifest=manifest))

    # The rest implements `history.FeedFiles`, through which the history reads these runs.

    def read(self, path: str) -> bytes:
        return self.files[path].read_bytes()

    def manifest(self, run_at: datetime, load_id: str) -> Manifest:
        return self.manifests[run_at]

    def dropped(self) -> Sequence[DroppedRun]:
        return self.record.dropped
