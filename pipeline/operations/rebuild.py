"""Derives `traces/` and `history/` again from the record, with today's readers. An upgrade does the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pipeline.core.errors import ConflictError, DamagedStoreError
from pipeline.core.feeds import no_such_feed
from pipeline.core.page import Page
from pipeline.core.progress import UPGRADING, Progress, silent
from pipeline.core.staging import Staging
from pipeline.load import load_pages, new_load
from pipeline.load.assemble import Run, assemble
from pipeline.load.cache import PageCache
from pipeline.store import Store
from pipeline.store.rebuilding import Rebuilding, RebuiltFeed, Record, run_name
from pipeline.store.records import Manifest, PageRecord

_REPAIR = "Restore the file from a backup, or ingest the run again with --replace."
_REPAIR_FOR_UPGRADE = "The store must be whole to be upgraded, so restore the file from a backup."


@dataclass
class Rebuilt:
    runs: int = 0
    traces: int = 0
    is_upgrade: bool = False
    # What `skip_damaged` gave up, and pages that today's readers get less from than the earlier ones did.
    losses: list[str] = field(default_factory=list)


def rebuild(
    store: Store, only_feed: str | None = None, skip_damaged: bool = False, progress: Progress = silent
) -> Rebuilt:
    """One feed at a time. A store of an older format is upgraded instead, with all its feeds in one commit."""
    with store.rebuilding(f"a rebuild of feed '{only_feed}'" if only_feed else "a rebuild") as rebuilding:
        feeds, is_upgrade = rebuilding.survey()
        if only_feed and only_feed not in feeds:
            raise no_such_feed(only_feed, store.root, feeds)
        job = _Job(store, rebuilding, skip_damaged, progress, Rebuilt(is_upgrade=is_upgrade))
        for together in [feeds] if is_upgrade else [[feed] for feed in feeds if only_feed in (None, feed)]:
            job.rebuild(together)
        return job.done


def upgrade(store: Store, progress: Progress = silent) -> list[str]:
    """Brings the store to the current format, if it is not there. Returns what the user should be told."""
    if not store.needs_upgrade():
        return []
    with store.rebuilding("an upgrade to the current format") as rebuilding:
        # Another writer may have done it while this one waited.
        feeds, is_upgrade = rebuilding.survey()
        if not is_upgrade:
            return []
        job = _Job(store, rebuilding, False, progress, Rebuilt(is_upgrade=True))
        job.rebuild(feeds)
    return [f"The store {store.root} was upgraded, and earlier releases can no longer open it.", *job.done.losses]


@dataclass
class _Job:
    store: Store
    rebuilding: Rebuilding
    skip_damaged: bool
    progress: Progress
    done: Rebuilt
    # By the path of the old manifest.
    _losses: dict[str, list[str]] = field(default_factory=dict)

    def rebuild(self, names: Sequence[str]) -> None:
        """Other writers go on meanwhile. If one changes these feeds, the changed runs are read too."""
        feeds: dict[str, RebuiltFeed] = {}
        with self.store.staging() as staging:
            while True:
                records = [self.rebuilding.record_of(name) for name in names]
                try:
                    feeds = {one.feed: self._caught_up(one, feeds.get(one.feed), staging) for one in records}
                    self.rebuilding.commit(list(feeds.values()))
                    break
                except ConflictError:
                    continue
                except DamagedStoreError:
                    if all(map(self.rebuilding.is_current, records)):
                        raise
        for feed in feeds.values():
            self.done.runs += len(feed.manifests)
            self.done.traces += sum(manifest.traces for manifest in feed.manifests.values())
            self.done.losses += feed.record.damage
            self.done.losses += [loss for old in feed.record.manifests.values() for loss in self._losses[old.path]]

    def _caught_up(self, record: Record, feed: RebuiltFeed | None, staging: Staging) -> RebuiltFeed:
        for damage in record.damage:
            self._stop_unless_skipping(damage)
        threshold = self._threshold(record)
        if feed is None or self._threshold(feed.record) != threshold:
            feed = RebuiltFeed(record)
        feed.follow(record)
        stage = f"{UPGRADING if self.done.is_upgrade else 'Rebuilding'} feed {record.feed}"
        cache = PageCache()
        for old in feed.unread():
            assert threshold is not None
            self.progress(stage, len(feed.manifests), len(record.manifests))
            self._losses[old.path] = []
            info = new_load(old.feed, old.run_at, threshold)
            pages = load_pages([self._page(old, page, staging) for page in old.pages], info, staging, cache=cache)
            run = assemble(Run.of(old), pages, info)
            self._losses[old.path] += _pages_read_worse(old, run.manifest)
            feed.add(run, old, staging)
        return feed

    def _threshold(self, record: Record) -> float | None:
        wanted = self.store.settings.threshold_of(record.feed)
        return record.pcc_threshold if wanted is None else wanted

    def _page(self, manifest: Manifest, page: PageRecord, staging: Staging) -> Page:
        try:
            if page.sha256:
                staging.bring(page.sha256)
        except DamagedStoreError as error:
            damage = f"{run_name(manifest.feed, manifest.run_at)}: page {page.name}: {error}."
            self._stop_unless_skipping(damage)
            self._losses[manifest.path].append(damage)
            return replace(page.as_page(), sha256=None, problem=f"its copy was lost: {error}")
        return page.as_page()

    def _stop_unless_skipping(self, damage: str) -> None:
        if not self.skip_damaged:
            repair = _REPAIR_FOR_UPGRADE if self.done.is_upgrade else _REPAIR
            raise DamagedStoreError(f"{damage} {repair} `optrace rebuild --skip-damaged` goes on without it.")


def _pages_read_worse(old: Manifest, new: Manifest) -> list[str]:
    before = {page.name: page.traces for page in old.pages}
    return [
        f"{run_name(new.feed, new.run_at)}: page {page.name} had {before[page.name]:,} traces, "
        f"and now has {page.traces:,}: {page.reason}"
        for page in new.pages
        if page.sha256 and page.status != "twin" and page.traces < before.get(page.name, 0)
    ]
