"""Drops runs, with everything that only they need."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial

from pipeline.core.errors import DamagedStoreError
from pipeline.core.settings import no_such_feed
from pipeline.core.text import counted
from pipeline.core.times import show_run
from pipeline.core.work import CONNECTIONS, Progress, in_parallel, silent
from pipeline.operations.ingest import prepare_feed
from pipeline.query.runs import find_run
from pipeline.store import Store, layout
from pipeline.store.catalog import Catalog, FeedRecords, check_manifests, committed_paths, feeds_in
from pipeline.store.records import Fetch, Manifest, read

_RUNS_LISTED = 10


class Drop:
    """Of the run that is named, of those before a time, or else of all. Nothing goes until it is carried out."""

    def __init__(self, store: Store, feed: str, run: str | None = None, before: datetime | None = None) -> None:
        self._store, self._storage, self.feed = store, store.storage, feed
        self._pages_of_run = cache(partial(self._pages_of, Manifest))
        store.require_exists()
        # A drop that was killed after its commit has no runs left to drop, but still has their files to delete.
        self._catalog = store.clear_leftovers()
        if not (stored := store.runs(feed)):
            raise no_such_feed(feed, store.root, store.feeds())
        if run is not None:
            run_at = find_run([vars(one) | {"feed": feed} for one in stored], run)["run_at"]
            self.runs = [one for one in stored if one.run_at == run_at]
        else:
            self.runs = [one for one in stored if before is None or one.run_at < before]
        self._runs_left, self._times = len(stored) - len(self.runs), {one.run_at for one in self.runs}
        self._find_unneeded(self._catalog)

    def lines(self) -> Iterator[str]:
        """What would go."""
        if self.runs:
            left = f"and leaves {self._runs_left:,}" if self._runs_left else "which is all that it has"
            yield f"This drops {counted(len(self.runs), 'run')} of feed {self.feed}, {left}:"
        else:
            yield f"No run of feed {self.feed} is that old."
        listed = [f"  {show_run(run.run_at, run.commit)}  {counted(run.traces, 'trace')}" for run in self.runs]
        if len(listed) > _RUNS_LISTED:
            listed[_RUNS_LISTED - 2 : -1] = [f"  … and {len(listed) - _RUNS_LISTED + 1:,} more"]
        yield from listed
        if not self._runs_left and (marks := FeedRecords(self._storage, self._catalog, self.feed).mark_paths()):
            yield f"It removes the feed's {counted(len(marks), 'mark')}."
        if self.raw_pages:
            yield f"It deletes {counted(len(self.raw_pages), 'raw page')} that no run needs, for good."

    def carry_out(self, progress: Progress = silent) -> list[str]:
        """Returns what the user should be told."""
        notes = prepare_feed(self._store, self.feed, progress)
        with self._store.writer(self.feed, f"a drop from feed '{self.feed}'") as writer:
            # The search reads every manifest, so it runs under the lock only after another write.
            if writer.catalog != self._catalog:
                self._find_unneeded(writer.catalog)
            writer.drop_runs(self._times, [*self.raw_pages, *self._others])
        return notes + self._warnings

    def _find_unneeded(self, catalog: Catalog) -> None:
        """The raw pages, the records of fetches, and the report of a feed that has no run left."""
        feeds = feeds_in(self._storage, catalog)
        fetches = list(filter(layout.is_fetch, self._storage.list(f"{layout.FETCHES}/")))
        own = {path: layout.run_time_of(path) for path in feeds.get(self.feed, ())}
        if days_left := {run_at.date() for run_at in set(own.values()) - self._times}:
            days = {run_at.date() for run_at in self._times} - days_left
            self._others = [layout.FETCH.format(feed=self.feed, day=day) for day in days]
        else:
            self._others = [path for path in fetches if layout.feed_of(path) == self.feed]
            self._others.append(layout.REPORT.format(feed=self.feed))
        self.raw_pages, self._warnings = list[str](), list[str]()
        try:
            for feed, paths in feeds.items():
                check_manifests(catalog, feed, paths)
            staying = [path for paths in feeds.values() for path in paths if own.get(path) not in self._times]
            needed = in_parallel(self._pages_of_run, staying, CONNECTIONS)
            # A fetch's record is rewritten in place, so it is read each time.
            kept = [path for path in fetches if path not in self._others]
            needed += in_parallel(partial(self._pages_of, Fetch), kept, CONNECTIONS)
        except DamagedStoreError as error:
            self._warnings = [f"No raw page was deleted, since a run whose record is damaged may need it: {error}"]
        else:
            stored = filter(layout.is_raw, committed_paths(self._storage, catalog, f"{layout.RAW}/"))
            self.raw_pages = sorted(set(stored).difference(*needed))

    def _pages_of(self, kind: type[Manifest | Fetch], path: str) -> set[str]:
        return {layout.raw_path(page.sha256) for page in read(kind, self._storage, path).pages if page.sha256}
