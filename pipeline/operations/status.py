"""How each feed of a store is doing: whether its runs still arrive, and whether they can be trusted."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from pipeline.core.errors import DamagedStoreError
from pipeline.core.phrases import counted
from pipeline.core.times import is_far_ahead, now, show_time
from pipeline.dialects import DIALECTS
from pipeline.query import ask
from pipeline.store import Store, layout
from pipeline.store.catalog import Catalog
from pipeline.store.rebuilding import Record
from pipeline.store.records import Manifest

# One missed night of a nightly feed is a gap; a quiet hour of a feed with many runs a day is not.
_GAP_FACTOR, _SHORTEST_GAP = 1.5, timedelta(hours=36)


@dataclass
class FeedStatus:
    feed: str
    runs: int = 0
    # A run that is dated in the future is left out of these, so that it cannot hide a feed that has stopped.
    latest_run_at: datetime | None = None
    latest_commit: str | None = None
    age: timedelta | None = None
    # The runs on either side of each.
    gaps: list[tuple[datetime, datetime]] = field(default_factory=list)
    size_bytes: int = 0
    warnings: list[str] = field(default_factory=list)

    def is_older_than(self, max_age: timedelta) -> bool:
        return self.age is None or self.age > max_age


def status(store: Store) -> list[FeedStatus]:
    """A feed that the settings give a source is listed even if it has no run yet."""
    store.require_exists()
    declared = [name for name, feed in store.settings.feeds.items() if feed.source or feed.git or feed.github]
    return [_status_of(store, name) for name in sorted({*store.feeds(), *declared})]


def _status_of(store: Store, feed: str) -> FeedStatus:
    catalog = store.catalog()
    runs = list(Record(store.storage, catalog, feed).manifests.values())
    past = [run for run in runs if not is_far_ahead(run.run_at)]
    found = FeedStatus(
        feed, len(runs), gaps=_gaps([run.run_at for run in past]), size_bytes=_size(store, catalog, feed, runs)
    )
    if past:
        found.latest_run_at, found.latest_commit = past[-1].run_at, past[-1].commit
        found.age = max(timedelta(), now() - past[-1].run_at)
    if feed in store.feeds():
        found.warnings += _warnings_of_latest(store, feed, found.latest_run_at)
    found.warnings += [
        f"Run {show_time(run.run_at)} is dated in the future. If that is a mistake, `optrace drop` removes it."
        for run in runs[len(past) :]
    ]
    if store.needs_upgrade():
        found.warnings.append("The store has an older format. The next write, or `optrace rebuild`, upgrades it.")
    elif outdated := sum(map(_was_read_by_an_older_reader, runs)):
        found.warnings.append(f"An older reader read {counted(outdated, 'run')}. `optrace rebuild` reads them again.")
    return found


def _size(store: Store, catalog: Catalog, feed: str, runs: list[Manifest]) -> int:
    """A page that several feeds share counts for each."""
    pages = {layout.raw_path(page.sha256) for run in runs for page in run.pages if page.sha256}
    size = sum(size for path, size in store.storage.sizes(f"{layout.RAW}/").items() if path in pages)
    derived = [*(run.files for run in runs), catalog.feeds[feed].history if feed in catalog.feeds else {}]
    size += sum(file.size for files in derived for file in files.values())
    return size + sum(store.storage.sizes(layout.run_prefix(feed)).values())


def _gaps(times: list[datetime]) -> list[tuple[datetime, datetime]]:
    pairs = list(pairwise(times))
    if not pairs:
        return []
    usual = timedelta(seconds=median_low((after - before).total_seconds() for before, after in pairs))
    return [(before, after) for before, after in pairs if after - before > max(_GAP_FACTOR * usual, _SHORTEST_GAP)]


def _warnings_of_latest(store: Store, feed: str, run_at: datetime | None) -> list[str]:
    query = "select warning from run_warnings where run_at = {} order by kind"
    try:
        rows = ask(store, lambda snapshot: snapshot.rows(query, run_at), feed)
    except DamagedStoreError as error:
        return [str(error)]
    return [f"The latest run {row['warning']}." for row in rows]


def _was_read_by_an_older_reader(run: Manifest) -> bool:
    versions = {dialect.name: dialect.version for dialect in DIALECTS}
    return any(page.reader_version < versions.get(page.dialect or "", 0) for page in run.read_pages)
