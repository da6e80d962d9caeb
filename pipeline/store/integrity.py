"""Checks every file of a store against what was written, and says what to do about each fault."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath

from pipeline.core.errors import DamagedStoreError, StaleHistoryError
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.core.progress import Progress
from pipeline.core.settings import Settings
from pipeline.store import layout
from pipeline.store.catalog import (
    Catalog,
    FeedRecords,
    check_history,
    check_manifests,
    manifest_paths,
    read_catalog,
)
from pipeline.store.raw import read_raw
from pipeline.store.rebuilding import run_name, strays_among
from pipeline.store.records import Fingerprint, read_dropped, read_manifest, read_mark
from pipeline.store.storage import Storage

_REBUILD = "Run `optrace rebuild`."
_RESTORE = "Restore it from a backup, or ingest the run again with --replace."
_RESTORE_OR_GIVE_UP = "Restore it from a backup, or give it up with `optrace rebuild --skip-damaged`."


@dataclass
class Verified:
    runs: int = 0
    files: int = 0
    problems: list[str] = field(default_factory=list)


def verify(storage: Storage, settings: Settings, progress: Progress) -> Verified:
    """Only reads. A writer at work can make files come and go, so a fault counts only if nothing was written."""
    before = storage.read(layout.CATALOG)
    found = _Inspection(storage, settings).run(progress)
    if found.problems and storage.read(layout.CATALOG) != before:
        with storage.lock("a second look at what `optrace verify` found"):
            return _Inspection(storage, settings).run(progress)
    return found


class _Inspection:
    def __init__(self, storage: Storage, settings: Settings) -> None:
        self._storage, self._settings = storage, settings
        self._raw_fault = cache(self._check_raw)
        self._found = Verified()

    def run(self, progress: Progress) -> Verified:
        found, catalog = self._found, None
        try:
            catalog = read_catalog(self._storage)
        except DamagedStoreError as error:
            found.problems.append(str(error))
        paths = manifest_paths(self._storage, catalog or Catalog())
        for problems, files in in_parallel(self._check_run, paths, CONNECTIONS, progress, "Checking runs"):
            found.runs += 1
            found.files += files
            found.problems += problems
        found.files += self._raw_fault.cache_info().currsize
        if catalog:
            for feed in sorted({*catalog.feeds, *map(layout.feed_of, paths)}):
                own = [path for path in paths if layout.feed_of(path) == feed]
                found.problems += self._check_history(catalog, feed, own) or self._check_notes(catalog, feed)
            found.problems += self._check_for_strays(catalog, paths)
        return found

    def _check_run(self, path: str) -> tuple[list[str], int]:
        run = run_name(layout.feed_of(path), layout.run_time_of(path))
        try:
            manifest = read_manifest(self._storage, path)
        except DamagedStoreError as error:
            return [f"{run}: {error}. {_RESTORE}"], 1
        raw = [(page.name, self._raw_fault(page.sha256)) for page in manifest.pages if page.sha256]
        problems = [f"{run}, page {name}: {fault}. {_RESTORE}" for name, fault in raw if fault]
        problems += [f"{run}: {fault}. {_REBUILD}" for fault in self._faults(manifest.files)]
        return problems, 1 + len(manifest.files)

    def _check_history(self, catalog: Catalog, feed: str, paths: list[str]) -> list[str]:
        files = catalog.feeds[feed].history if feed in catalog.feeds else {}
        self._found.files += len(files)
        if problems := [f"Feed '{feed}': {fault}. {_REBUILD}" for fault in self._faults(files)]:
            return problems
        known, stored = FeedRecords(self._storage, catalog, feed).runs_in_history(), set(map(layout.run_time_of, paths))
        problems += [f"{run_name(feed, at)}: its manifest is missing. {_RESTORE}" for at in sorted(known - stored)]
        problems += [f"{run_name(feed, at)}: history is behind it. {_REBUILD}" for at in sorted(stored - known)]
        try:
            check_history(self._storage, catalog, feed, self._settings.threshold_of(feed))
            check_manifests(catalog, feed, paths)
        except StaleHistoryError as error:
            return problems or [str(error)]
        return problems

    def _check_notes(self, catalog: Catalog, feed: str) -> list[str]:
        """Marks, and the notes of dropped runs."""
        source = FeedRecords(self._storage, catalog, feed)
        marks, dropped, problems = source.mark_paths(), filter(layout.is_dropped, source.paths()), []
        for path in (*marks, *dropped):
            self._found.files += 1
            try:
                (read_mark if layout.is_mark(path) else read_dropped)(self._storage, path)
            except DamagedStoreError as error:
                problems.append(f"Feed '{feed}': {error}. {_RESTORE_OR_GIVE_UP}")
        if {row["mark_id"] for row in source.history_rows("marks")} != {PurePosixPath(path).stem for path in marks}:
            problems.append(f"Feed '{feed}': its history does not match its marks. {_REBUILD}")
        return problems

    def _check_for_strays(self, catalog: Catalog, manifests: list[str]) -> list[str]:
        """A plain glob of `traces/` would count their rows."""
        paths = [path for path in self._storage.list(f"{layout.TRACES}/") if path.endswith(".parquet")]
        problems = [
            f"{path} belongs to no run, and optrace did not write it. Move it out of {layout.TRACES}/."
            for path in paths
            if not layout.writer_of(path)
        ]
        if self._storage.read(layout.REBUILD_MARKER) is None:
            strays = strays_among(self._storage, paths, catalog, manifests)
            problems += [f"{path} belongs to no run. {_REBUILD}" for path in strays]
        return problems

    def _faults(self, files: dict[str, Fingerprint]) -> Iterator[str]:
        for path, fingerprint in files.items():
            try:
                fingerprint.check(path, self._storage.read(path))
            except DamagedStoreError as error:
                yield str(error)

    def _check_raw(self, sha256: str) -> str | None:
        try:
            read_raw(self._storage, sha256)
        except DamagedStoreError as error:
            return str(error)
        return None
