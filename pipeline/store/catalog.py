"""The catalog: one small file that says what the store holds. Replacing it is what commits a write."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from pipeline.core.errors import DamagedStoreError, StaleHistoryError
from pipeline.core.work import CONNECTIONS, grouped, in_parallel
from pipeline.store import layout, records
from pipeline.store.records import DroppedRun, Fingerprint, Manifest, Mark, read, write_time
from pipeline.store.storage import Storage


class FeedState(msgspec.Struct, frozen=True):
    pcc_threshold: float
    # Stands for the set of manifests that `history` was derived from, at any number of runs.
    manifests_digest: str
    latest_manifest: str
    # Empty while the feed awaits a rebuild.
    history: dict[str, Fingerprint]
    # Superseded history files, by write. They stay for a while, for readers that are still connected.
    retired: list[list[str]]


class Catalog(msgspec.Struct, frozen=True, kw_only=True):
    format: int = layout.FORMAT
    serial: int = 0
    feeds: dict[str, FeedState] = {}
    # Files that are not part of the store, and that the next writer deletes if they exist: those of a write that
    # has not committed, or those that the last write superseded. The key in the file is that of format 1.
    pending_deletes: list[str] = msgspec.field(default_factory=list, name="doomed")
    is_mid_write: bool = False

    @staticmethod
    def decode(storage: Storage, content: bytes | None) -> "Catalog":
        if content is None:
            if not manifest_paths(storage, Catalog()):
                return Catalog()
            # The first writer may have begun since the catalog was looked for.
            if (content := storage.read(layout.CATALOG)) is None:
                raise DamagedStoreError(f"{layout.CATALOG} is missing from {storage.root}. Run `optrace rebuild`.")
        try:
            return records.decode(Catalog, layout.CATALOG, content)
        except DamagedStoreError as error:
            raise DamagedStoreError(f"{error} in {storage.root}. Run `optrace rebuild`.") from None

    @property
    def needs_upgrade(self) -> bool:
        return self.format < layout.FORMAT

    def next(self, pending_deletes: Iterable[str], is_mid_write: bool = False) -> "Catalog":
        return msgspec.structs.replace(
            self, serial=self.serial + 1, pending_deletes=list(pending_deletes), is_mid_write=is_mid_write
        )

    def with_feeds(self, changed: dict[str, FeedState | None]) -> "Catalog":
        """None removes a feed. The states are of the current format, so the catalog then is too."""
        feeds = {name: state for name, state in {**self.feeds, **changed}.items() if state}
        return msgspec.structs.replace(self, format=layout.FORMAT, feeds=feeds)


def committed_paths(storage: Storage, catalog: Catalog, prefix: str) -> list[str]:
    pending = set(catalog.pending_deletes)
    return [path for path in storage.list(prefix) if path not in pending]


def manifest_paths(storage: Storage, catalog: Catalog, prefix: str = f"{layout.RUNS}/") -> list[str]:
    return list(filter(layout.is_manifest, committed_paths(storage, catalog, prefix)))


def feeds_in(storage: Storage, catalog: Catalog) -> dict[str, list[str]]:
    """Each with the paths of its manifests, whether or not the catalog knows of it."""
    paths = grouped(manifest_paths(storage, catalog), layout.feed_of)
    return {feed: paths[feed] for feed in sorted({*catalog.feeds, *paths})}


def digest_of(manifests: Iterable[str], start: str = "0") -> str:
    """The XOR of the paths' hashes, so adding a path twice removes it."""
    digest = int(start, 16)
    for path in manifests:
        digest ^= int(hashlib.sha256(path.encode()).hexdigest()[:32], 16)
    return f"{digest:032x}"


def check_manifests(catalog: Catalog, feed: str, paths: Iterable[str]) -> None:
    """Raise unless these are the manifests that the feed's history was derived from."""
    state = catalog.feeds.get(feed)
    if digest_of(paths) != (state.manifests_digest if state else digest_of([])):
        raise StaleHistoryError(feed, "does not match its manifests")


def check_history(storage: Storage, catalog: Catalog, feed: str, threshold: float | None) -> None:
    """Raise unless the feed's history describes its runs, at this threshold if one is set."""
    state = catalog.feeds.get(feed)
    if state and not state.history:
        raise StaleHistoryError(feed, "is behind its runs")
    if state and threshold not in (None, state.pcc_threshold):
        raise StaleHistoryError(feed, f"was built at a PCC threshold of {state.pcc_threshold}, not {threshold}")
    # On S3 this would list every run. Only `verify` does that.
    if storage.is_local:
        check_manifests(catalog, feed, manifest_paths(storage, catalog, layout.run_prefix(feed)))
        if state and not all(storage.list(path) for path in state.history):
            raise StaleHistoryError(feed, "is missing files")


@dataclass(frozen=True)
class FeedRecords:
    storage: Storage
    catalog: Catalog
    feed: str

    def paths(self, run_at: datetime | None = None) -> list[str]:
        """The manifests and the notes of dropped runs: of one run, or of all."""
        listed = committed_paths(self.storage, self.catalog, layout.run_prefix(self.feed, run_at))
        return [path for path in listed if layout.is_manifest(path) or layout.is_dropped(path)]

    def record(self, path: str) -> Manifest | DroppedRun:
        return read(Manifest, self.storage, path) if layout.is_manifest(path) else read(DroppedRun, self.storage, path)

    def intact(self, paths: Sequence[str]) -> list[Manifest | DroppedRun]:
        """Those of the records that can be read, in the order in which they were written."""

        def attempt(path: str) -> Manifest | DroppedRun | None:
            with suppress(DamagedStoreError):
                return self.record(path)
            return None

        return sorted(filter(None, in_parallel(attempt, paths, CONNECTIONS)), key=write_time)

    def dropped(self) -> list[DroppedRun]:
        paths = list(filter(layout.is_dropped, self.paths()))
        return in_parallel(lambda path: read(DroppedRun, self.storage, path), paths, CONNECTIONS)

    def mark_paths(self) -> list[str]:
        """The file that counts, of each mark that has not been removed."""
        paths = set(committed_paths(self.storage, self.catalog, f"{layout.run_prefix(self.feed)}marks/"))
        marks = [path for path in paths if layout.is_mark(path) and layout.removal_path(path) not in paths]
        return sorted({newer if (newer := layout.upgraded_path(path)) in paths else path for path in marks})

    def marks(self) -> list[Mark]:
        return in_parallel(lambda path: read(Mark, self.storage, path), self.mark_paths(), CONNECTIONS)

    def history_files(self, table: str) -> list[bytes]:
        state = self.catalog.feeds.get(self.feed)
        files = state.history.items() if state else ()
        return [one.check(path, self.storage.read(path)) for path, one in files if layout.table_of(path) == table]

    def history_rows(self, table: str) -> list[dict[str, Any]]:
        """With the columns that the store's format has."""
        # A query starts the faster for not importing pyarrow.
        import pyarrow as pa
        import pyarrow.parquet as pq

        files = (pq.ParquetFile(pa.BufferReader(content)) for content in self.history_files(table))
        return [row for file in files for row in file.read().to_pylist()]

    def runs_in_history(self) -> set[datetime]:
        """Empty if the history cannot be read."""
        with suppress(DamagedStoreError):
            return {row["run_at"] for row in self.history_rows("runs")}
        return set()
