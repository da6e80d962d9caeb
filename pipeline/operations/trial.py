"""Runs that are stored only for as long as a question takes, in a layer that is then thrown away."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from pipeline.core.feeds import DEFAULT_FEED
from pipeline.core.progress import Progress
from pipeline.core.settings import Settings
from pipeline.core.staging import Staging, open_staging
from pipeline.operations.ingest import Run, fetch_for, store_run
from pipeline.query.runs import runs_named
from pipeline.sources.fetch import runs_of
from pipeline.store import Store
from pipeline.store.layer import Layer
from pipeline.store.raw import read_raw


def are_runs(store: Store, feed: str | None, names: Sequence[str]) -> bool:
    """Whether a feed has a run of each of these names."""
    if not store.exists():
        return False
    feeds = ([vars(run) for run in store.runs(one)] for one in ([feed] if feed else store.feeds()))
    return any(all(runs_named(runs, name) for name in names) for runs in feeds)


@contextmanager
def two_runs(settings: Settings, feed: str | None, sources: Sequence[str], progress: Progress) -> Iterator[Store]:
    """A store with one feed, in which each source is a run. `feed` says whose settings apply."""
    feed = feed or DEFAULT_FEED
    with _layer(settings, None) as (store, staging):
        runs_of(sources, datetime.min)
        sides = [fetch_for(store, feed, [source], staging, progress) for source in sources]
        if all(len(pages) == 1 for pages in sides):
            sides = [[replace(page, model=sides[1][0].name)] for (page,) in sides]
        for day, pages in enumerate(sides, 1):
            store_run(store, Run(feed, datetime(2000, 1, day)), pages, staging, progress=progress)
        yield store


@contextmanager
def _layer(settings: Settings, below: Store | None) -> Iterator[tuple[Store, Staging]]:
    with open_staging(lambda sha256: read_raw(store.storage, sha256)) as staging:
        store = Store(settings, Layer(staging.new_path(), below.storage if below else None))
        yield store, staging
