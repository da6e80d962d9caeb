"""Reads a feed's recorded pages again with today's readers: for a rebuild, an upgrade, or an old store's copy."""

from dataclasses import dataclass, replace

from pipeline.core.errors import DamagedStoreError
from pipeline.core.page import Page
from pipeline.core.progress import Progress
from pipeline.core.settings import Settings
from pipeline.core.staging import Staging
from pipeline.load import load_pages, new_load
from pipeline.load.assemble import Run, assemble
from pipeline.load.reading import PageCache
from pipeline.store.rebuilding import RebuiltFeed, Record, run_name
from pipeline.store.records import Manifest, PageRecord


@dataclass(frozen=True)
class Rereading:
    settings: Settings
    staging: Staging
    progress: Progress
    # The first word of the progress's stage.
    doing: str
    # What to tell the user to do about a damaged file. With None, the file is given up and counts as a loss.
    advice: str | None

    def feed(self, record: Record, feed: RebuiltFeed | None = None) -> RebuiltFeed:
        """Given what was read from an earlier record, it reads only the runs that have changed since."""
        for damage in record.damage:
            self._stop_at(damage)
        threshold = self._threshold(record)
        if feed is None or self._threshold(feed.record) != threshold:
            feed = RebuiltFeed(record)
        feed.follow(record)
        cache = PageCache()
        for old in feed.unread():
            assert threshold is not None
            self.progress(f"{self.doing} feed {record.feed}", len(feed.manifests), len(record.manifests))
            losses: list[str] = []
            info = new_load(old.feed, old.run_at, threshold)
            pages = [self._page(old, page, losses) for page in old.pages]
            with self.staging.for_one_run() as own:
                run = assemble(Run.of(old), load_pages(pages, info, own, cache=cache), info, self.staging)
            feed.add(run, old, self.staging, losses + _pages_read_worse(old, run.manifest))
        return feed

    def _threshold(self, record: Record) -> float | None:
        wanted = self.settings.threshold_of(record.feed)
        return record.pcc_threshold if wanted is None else wanted

    def _page(self, manifest: Manifest, page: PageRecord, losses: list[str]) -> Page:
        try:
            if page.sha256:
                self.staging.bring(page.sha256)
        except DamagedStoreError as error:
            losses.append(f"{run_name(manifest.feed, manifest.run_at)}: page {page.name}: {error}.")
            self._stop_at(losses[-1])
            return replace(page.as_page(), sha256=None, problem=f"its copy was lost: {error}")
        return page.as_page()

    def _stop_at(self, damage: str) -> None:
        if self.advice:
            raise DamagedStoreError(f"{damage} {self.advice}")


def _pages_read_worse(old: Manifest, new: Manifest) -> list[str]:
    before = {page.name: page.traces for page in old.pages}
    return [
        f"{run_name(new.feed, new.run_at)}: page {page.name} had {before[page.name]:,} traces, "
        f"and now has {page.traces:,}: {page.reason}"
        for page in new.pages
        if page.sha256 and page.status != "twin" and page.traces < before.get(page.name, 0)
    ]
