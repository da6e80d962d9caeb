"""A run's pages to a load: everything that the store will hold of the run, ready to be committed.

1. `reading` parses each page once, and sets its rows aside.
2. `copies` decides which pages count.
3. `assemble` writes their traces op by op, while `tally` and `calls` sum them up.
"""

import secrets
from collections.abc import Sequence
from datetime import datetime

from pipeline.core.page import Page
from pipeline.core.progress import Progress, silent
from pipeline.core.staging import Staging
from pipeline.load.copies import settled
from pipeline.load.page import LoadedPage, LoadInfo
from pipeline.load.reading import PageCache, Reader
from pipeline.load.workers import Workers


def new_load(feed: str, run_at: datetime, pcc_threshold: float) -> LoadInfo:
    return LoadInfo(feed, run_at, secrets.token_hex(8), pcc_threshold)


def load_pages(
    pages: Sequence[Page],
    info: LoadInfo,
    staging: Staging,
    progress: Progress = silent,
    cache: PageCache | None = None,
) -> list[LoadedPage]:
    """What became of each page, in the order of their names."""
    return settled(Reader(staging, progress, cache).read(pages, info.pcc_threshold), info.pcc_threshold)


def read_ahead(
    pages: Sequence[Page], info: LoadInfo, staging: Staging, cache: PageCache, workers: Workers
) -> PageCache:
    """A new cache with which `load_pages` need not read these pages. Another thread may be using the old one."""
    following = PageCache(cache.entries)
    if following.has_room_for(pages):
        Reader(staging, cache=following, workers=workers).read(pages, info.pcc_threshold)
    return following
