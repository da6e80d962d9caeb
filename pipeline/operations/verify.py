"""Checks every file of a store against what was written, and says what to do about each fault."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from pipeline.core.errors import DamagedStoreError, StaleHistoryError
from pipeline.core.work import CONNECTIONS, Progress, in_parallel
from pipeline.store import Store, layout
from pipeline.store.catalog import Catalog, check_history, check_manifests, feeds_in, manifest_paths
from pipeline.store.rebuilding import Record, run_name
from pipeline.store.records import Fingerprint, Manifest, read_raw
from pipeline.store.transaction import strays_among

_REBUILD = "Run `optrace rebuild`."
_RESTORE = (
    "Restore it from a backup, ingest its run again with --replace, "
    "or give it up with `optrace rebuild --skip-damaged`."
)


def verify(store: Store, progress: Progress) -> "Inspection":
    """Only reads. A writer at work can make files come and go, so a fault counts only if nothing was written."""
    store.require_exists()
    before, found = store.version(), Inspection(store, progress)
    if found.problems and store.version() != before:
        with store.storage.lock("a second look at what `optrace verify` found"):
            return Inspection(store, progress)
    return found


class Inspection:
    def __init__(self, store: Store, progress: Progress) -> None:
        self._store, self._storage = store, store.storage
        self.runs, self.problems = 0, list[str]()
        # Each file that was read, with what is wrong with it. Many runs share a page, which is read once.
        self.files: dict[str, str | None] = {}
        try:
            catalog = store.catalog()
        except DamagedStoreError as error:
            catalog, self.problems = Catalog(), [str(error)]
        for feed, manifests in feeds_in(self._storage, catalog).items():
            record = Record(self._storage, catalog, feed)
            self.runs += len(manifests)
            self.files |= dict.fromkeys(record.paths)
            of_runs = in_parallel(self._of_run, [*record.manifests.values()], CONNECTIONS, progress, "Checking runs")
            self.problems += [f"{damage} {_RESTORE}" for damage in record.damage]
            self.problems += [problem for own in of_runs for problem in own]
            if catalog.serial:
                self.problems += self._of_history(catalog, record, manifests)
        # The traces of a run whose manifest is lost would each pass for a stray.
        if not self.problems:
            self.problems += self._strays(catalog)

    def _of_run(self, run: Manifest) -> list[str]:
        name = run_name(run.feed, run.run_at)
        raw = {page.name: self._fault_of_page(page.sha256) for page in run.pages if page.sha256}
        problems = [f"{name}, page {page}: {fault}. {_RESTORE}" for page, fault in raw.items() if fault]
        return problems + [f"{name}: {fault}. {_REBUILD}" for fault in self._faults(run.files)]

    def _of_history(self, catalog: Catalog, record: Record, manifests: list[str]) -> list[str]:
        feed, state = record.feed, catalog.feeds.get(record.feed)
        if problems := [f"Feed '{feed}': {one}. {_REBUILD}" for one in self._faults(state.history if state else {})]:
            return problems
        if unknown := sorted(record.manifests.keys() - record.source.runs_in_history()):
            return [f"{run_name(feed, run_at)}: history is behind it. {_REBUILD}" for run_at in unknown]
        try:
            check_history(self._storage, catalog, feed, self._store.settings.threshold_of(feed))
            check_manifests(catalog, feed, manifests)
        except StaleHistoryError as error:
            return [] if record.damage else [str(error)]
        marks = {PurePosixPath(path).stem for path in record.paths if layout.is_mark(path)}
        is_same = marks == {row["mark_id"] for row in record.source.history_rows("marks")}
        return [] if is_same else [f"Feed '{feed}': its history does not match its marks. {_REBUILD}"]

    def _strays(self, catalog: Catalog) -> Iterator[str]:
        """A plain glob of `traces/` would count their rows."""
        paths = [path for path in self._storage.list(f"{layout.TRACES}/") if path.endswith(".parquet")]
        for path in paths:
            if not layout.writer_of(path):
                yield f"{path} belongs to no run, and optrace did not write it. Move it out of {layout.TRACES}/."
        if self._storage.read(layout.REBUILD_MARKER) is None:
            for path in strays_among(self._storage, paths, catalog, manifest_paths(self._storage, catalog)):
                yield f"{path} belongs to no run. {_REBUILD}"

    def _faults(self, files: dict[str, Fingerprint]) -> Iterator[str]:
        for path, fingerprint in files.items():
            self.files[path] = None
            try:
                fingerprint.check(path, self._storage.read(path))
            except DamagedStoreError as error:
                yield str(error)

    def _fault_of_page(self, sha256: str) -> str | None:
        if (path := layout.raw_path(sha256)) not in self.files:
            try:
                read_raw(self._storage, sha256)
                self.files[path] = None
            except DamagedStoreError as error:
                self.files[path] = str(error)
        return self.files[path]
