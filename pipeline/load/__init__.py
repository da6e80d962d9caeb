"""A run's pages to a load: everything that the store will hold of the run, ready to be committed."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import PurePosixPath

from pipeline.core.page import Page
from pipeline.core.progress import Progress, silent
from pipeline.core.staging import Staging
from pipeline.dialects.names import op_in_name
from pipeline.load.cache import PageCache, Read
from pipeline.load.page import LoadedPage, LoadInfo, without_rows
from pipeline.load.reading import read_pages
from pipeline.load.rivals import one_page_per_op
from pipeline.load.twins import without_twins

# mdBook copies every chapter into the first, and the first chapter into the second.
_BOOK_COPIES = ("print.html", "index.html")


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
    fetched, loaded = _sorted_out(pages)
    read = _reader(pages, staging, progress)
    loaded += cache.load(fetched, info, read) if cache else read(fetched, info)
    return sorted(one_page_per_op(without_twins(loaded, info.pcc_threshold)), key=lambda page: page.record.name)


def read_ahead(pages: Sequence[Page], info: LoadInfo, staging: Staging, cache: PageCache) -> PageCache:
    """A cache with which `load_pages` need not read these pages. It outlives `staging`."""
    return cache.for_next_run(_sorted_out(pages)[0], info, _reader(pages, staging, silent))


def _sorted_out(pages: Sequence[Page]) -> tuple[list[Page], list[LoadedPage]]:
    """The pages to read, and what becomes of the others."""
    has_chapters = any(op_in_name(page.name) and page.name.endswith(".html") for page in pages)
    fetched, others = [], []
    for page in pages:
        if not page.sha256:
            others.append(without_rows(page, "skipped" if page.is_binary else "missing", page.problem))
        elif has_chapters and PurePosixPath(page.name).name in _BOOK_COPIES:
            others.append(without_rows(page, "skipped", "it repeats other pages of the book"))
        else:
            fetched.append(page)
    return fetched, others


def _reader(pages: Sequence[Page], staging: Staging, progress: Progress) -> Read:
    openers = {page.name: partial(staging.open, page.sha256) for page in pages if page.sha256}
    return partial(read_pages, openers=openers, staging=staging, progress=progress)
