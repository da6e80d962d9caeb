"""Reads a feed's recorded pages again with today's readers: for a rebuild, an upgrade, or an old store's copy."""

from dataclasses import replace

from pipeline.core.errors import DamagedStoreError
from pipeline.core.settings import Settings
from pipeline.core.staging import Staging
from pipeline.core.work import Progress
from pipeline.load.assemble import assemble
from pipeline.load.copies import settled
from pipeline.load.reading import PageCache, Reader
from pipeline.store.rebuilding import RebuiltFeed, Record, run_name
from pipeline.store.records import Manifest


def reread(
    record: Record,
    settings: Settings,
    staging: Staging,
    progress: Progress,
    doing: str,
    advice: str | None = None,
    feed: RebuiltFeed | None = None,
) -> RebuiltFeed:
    """Given the `feed` that was read from an earlier record, it reads only the runs that have changed since.

    `advice` tells the user what to do about a damaged file. Without it, the file is given up and counts as a loss.
    """
    if advice and record.damage:
        raise DamagedStoreError(f"{record.damage[0]} {advice}")
    wanted = settings.threshold_of(record.feed)
    if feed is None or (wanted is None and feed.record.pcc_threshold != record.pcc_threshold):
        feed = RebuiltFeed(record)
    feed.follow(record)
    threshold, cache = record.pcc_threshold if wanted is None else wanted, PageCache()
    for old in feed.unread():
        assert threshold is not None
        progress(f"{doing} feed {record.feed}", len(feed.manifests), len(record.manifests))
        pages, losses = [page.as_page() for page in old.pages], []
        for place, page in enumerate(pages):
            try:
                if page.sha256:
                    staging.bring(page.sha256)
            except DamagedStoreError as error:
                losses.append(f"{run_name(old.feed, old.run_at)}: page {page.name}: {error}.")
                if advice:
                    raise DamagedStoreError(f"{losses[-1]} {advice}") from None
                pages[place] = replace(page, sha256=None, problem=f"its copy was lost: {error}")
        with staging.for_one_run() as own:
            reader = Reader(own, cache=cache)
            run = assemble(old, settled(reader.read(pages, threshold), threshold), threshold, staging)
        cache = reader.cache
        feed.add(run, old, staging, losses + _pages_read_worse(old, run.manifest))
    return feed


def _pages_read_worse(old: Manifest, new: Manifest) -> list[str]:
    before = {page.name: page.traces for page in old.pages}
    return [
        f"{run_name(new.feed, new.run_at)}: page {page.name} had {before[page.name]:,} traces, "
        f"and now has {page.traces:,}: {page.reason}"
        for page in new.pages
        if page.sha256 and page.status != "twin" and page.traces < before.get(page.name, 0)
    ]
