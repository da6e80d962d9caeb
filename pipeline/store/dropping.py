"""Drops runs, with everything that only they need."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import groupby

from pipeline.core.errors import DamagedStoreError
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.store import layout
from pipeline.store.catalog import (
    Catalog,
    FeedRecords,
    check_manifests,
    committed_paths,
    manifest_paths,
    read_catalog,
)
from pipeline.store.feed_writer import FeedWriter
from pipeline.store.rebuilding import clear_after_killed_rebuild
from pipeline.store.records import read_fetch, read_manifest
from pipeline.store.storage import Storage
from pipeline.store.transaction import transaction


@dataclass(frozen=True)
class Leftovers:
    """What goes besides the runs themselves."""

    raw_pages: list[str] = field(default_factory=list)
    # Records of fetches, and the report of a feed that has no run left.
    others: list[str] = field(default_factory=list)
    marks: int = 0
    # Why no raw page can be deleted, if none can.
    obstacle: str | None = None


class Drop:
    def __init__(self, storage: Storage, feed: str, times: Collection[datetime]) -> None:
        self._storage, self._feed, self._times = storage, feed, set(times)
        self._raw = RawPages(storage)

    def preview(self) -> Leftovers:
        return self._leftovers(read_catalog(self._storage))

    def commit(self) -> Leftovers:
        """The search for unneeded pages reads every manifest, so it runs under the lock only after another write."""
        purpose = f"a drop from feed '{self._feed}'"
        clear_after_killed_rebuild(self._storage)
        # Read under the lock, so that no write is halfway.
        with transaction(self._storage, purpose) as writing:
            catalog = writing.catalog
        leftovers = self._leftovers(catalog)
        with transaction(self._storage, purpose) as writing:
            if writing.catalog != catalog:
                leftovers = self._leftovers(writing.catalog)
            unneeded = [*leftovers.raw_pages, *leftovers.others]
            writer = FeedWriter(writing, self._feed)
            if manifests := writer.stored_manifests(self._times):
                writer.drop_runs(self._times, manifests, unneeded)
            else:
                writing.commit({}, [], superseded=leftovers.raw_pages)
        return leftovers

    def _leftovers(self, catalog: Catalog) -> Leftovers:
        manifests = manifest_paths(self._storage, catalog, layout.run_prefix(self._feed))
        leaving = [path for path in manifests if layout.run_time_of(path) in self._times]
        if len(leaving) == len(manifests):
            others = [*fetch_paths(self._storage, self._feed), layout.report_path(self._feed)]
            marks = len(FeedRecords(self._storage, catalog, self._feed).mark_paths())
        else:
            days = _days_of(leaving) - _days_of(set(manifests) - set(leaving))
            others, marks = [layout.fetch_path(self._feed, day) for day in days], 0
        try:
            return Leftovers(self._raw.unneeded(catalog, {*leaving, *others}), others, marks)
        except DamagedStoreError as error:
            return Leftovers([], others, marks, str(error))


def _days_of(manifests: Collection[str]) -> set[date]:
    return {layout.run_time_of(path).date() for path in manifests}


class RawPages:
    """Remembers the manifests that it has read, so that a second look, under the lock, is quick."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._needed_by: dict[str, set[str | None]] = {}

    def unneeded(self, catalog: Catalog, leaving: Collection[str]) -> list[str]:
        """Once the records in `leaving` are gone. Raises if a record is damaged or missing: it may need any page."""
        manifests = manifest_paths(self._storage, catalog)
        by_feed = {feed: list(paths) for feed, paths in groupby(manifests, layout.feed_of)}
        for feed in {*catalog.feeds, *by_feed}:
            check_manifests(catalog, feed, by_feed.get(feed, []))
        staying = [path for path in (*manifests, *fetch_paths(self._storage)) if path not in leaving]
        hashes = set[str | None]().union(*in_parallel(self._pages_of, staying, CONNECTIONS))
        needed = {layout.raw_path(sha256) for sha256 in hashes if sha256}
        stored = committed_paths(self._storage, catalog, f"{layout.RAW}/")
        return [path for path in stored if layout.is_raw(path) and path not in needed]

    def _pages_of(self, path: str) -> set[str | None]:
        # A fetch record is rewritten in place, so it is read each time.
        if layout.is_fetch(path):
            fetch = read_fetch(self._storage, path)
            return {page.sha256 for page in fetch.pages} if fetch else set()
        if path not in self._needed_by:
            self._needed_by[path] = {page.sha256 for page in read_manifest(self._storage, path).pages}
        return self._needed_by[path]


def fetch_paths(storage: Storage, feed: str | None = None) -> list[str]:
    return list(filter(layout.is_fetch, storage.list(f"{layout.FETCHES}/{f'{feed}/' if feed else ''}")))
