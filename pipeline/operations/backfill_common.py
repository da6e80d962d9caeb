"""What the backfills of git and of GitHub share: how they begin, store one run, and report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pipeline.core.errors import DamagedStoreError, OptraceError, StoreError
from pipeline.core.feeds import checked_feed
from pipeline.core.page import Page
from pipeline.core.progress import Progress
from pipeline.core.staging import Staging
from pipeline.load.copies import Mode
from pipeline.load.reading import PageCache
from pipeline.operations.ingest import Run, Stored, prepare_feed, store_run
from pipeline.store import Store


@dataclass(frozen=True)
class Skipped:
    """Something that should have become a run, and could not."""

    # Such as "commit 0123456789 of 2025-02-14".
    what: str
    reason: str
    # Whether another attempt may store it.
    is_transient: bool = False
    # How many commits or workflow runs `what` names.
    count: int = 1


@dataclass(frozen=True)
class Notice:
    """A warning about the feed as a whole."""

    text: str
    # Whether pages that were asked for have been left out.
    leaves_gap: bool = False


Outcome = Stored | Skipped | Notice


def begin(store: Store, feed: str, progress: Progress) -> Iterator[Notice]:
    """Makes the feed's list of runs readable. An older store is not upgraded until there is a run to store."""
    if store.needs_rebuild(checked_feed(feed)):
        yield from map(Notice, prepare_feed(store, feed, progress))
    else:
        store.clear_leftovers()
    if feed not in store.feeds() and store.dropped(feed):
        yield Notice(
            f"The runs of feed '{feed}' were dropped, and do not come back. To store them, use another --feed."
        )


def with_model(store: Store, feed: str, pages: Sequence[Page]) -> list[Page]:
    return [replace(page, model=store.settings.feed(feed).model or page.model) for page in pages]


def store_or_skip(
    store: Store,
    run: Run,
    what: str,
    pages: Sequence[Page],
    staging: Staging,
    mode: Mode,
    cache: PageCache | None = None,
) -> Stored | Skipped:
    """A run that is refused does not stop the others."""
    try:
        return store_run(store, run, with_model(store, run.feed, pages), staging, mode, cache=cache)
    except (StoreError, DamagedStoreError):
        raise
    except OptraceError as error:
        return Skipped(what, str(error), any(page.is_transient for page in pages))
