"""A scheduled feed's night, in two steps that share nothing but the store: keep its pages, then store its run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from pipeline.core.errors import DamagedStoreError, OptraceError, SourceError
from pipeline.core.page import Page
from pipeline.core.settings import Feed
from pipeline.core.staging import Staging
from pipeline.operations.fetches import Fetch, improved, read_fetch
from pipeline.operations.ingest import Run, Stored, fetch_for, store_run
from pipeline.sources import SourceNotFoundError, samples
from pipeline.sources.fetch import runs_of, when_of
from pipeline.sources.samples.site import serve_night
from pipeline.store import Store

# A longer gap is for a person to backfill.
CATCH_UP_DAYS = 30


def today(feed: Feed) -> date:
    return datetime.now(ZoneInfo(feed.timezone)).date()


def run_time(feed: Feed, day: date) -> datetime:
    """The same for every attempt at a day, so that a repeat replaces its run."""
    named = None if feed.is_dated else when_of(feed.source or "")
    return named if named and named.date() == day else datetime.combine(day, time())


def keep_pages(store: Store, name: str, feed: Feed, day: date, is_last_attempt: bool = True) -> list[Page]:
    """Fetches a day's pages into `raw/`. From here on the night is safe, whatever the next step does.

    Raises SourceError while another attempt may do better. The last attempt accepts a night that lacks some pages.
    """
    with store.staging() as staging:
        try:
            fetch = _fetch_and_keep(store, name, feed, day, staging)
        except OptraceError as error:
            if isinstance(error, SourceError) and not is_last_attempt:
                raise
            # What an earlier attempt got is better than no night at all.
            kept = None if day in _stored_days(store, name) else _kept(store, name, day, staging)
            if kept and kept.whole and (kept.may_improve or not _is_published(feed, day)):
                return kept.pages
            raise
    if fetch.may_improve and not is_last_attempt:
        raise SourceError(f"Cannot fetch {fetch.problems(fetch.may_improve)}.")
    return fetch.pages


def store_kept_pages(store: Store, name: str, feed: Feed, day: date) -> Stored:
    pages = store.fetched(name, day)
    if pages is None:
        raise OptraceError(f"The pages of feed '{name}' have not been fetched for {day}.")
    with store.staging() as staging:
        return store_run(store, Run(name, run_time(feed, day)), pages, staging, "repeat")


def days_lacking(store: Store, name: str, feed: Feed, followed_since: date) -> list[date]:
    """The recent days that have no run and could still get one, oldest first.

    The feed's first run, or `followed_since` if that is earlier, is where they begin. A dropped day is not lacking,
    and nor is a gap in a past that was dropped whole.
    """
    stored = _stored_days(store, name)
    dropped = {run.run_at.date() for run in store.dropped(name)}
    cleared = [day for day in dropped if day < min(stored, default=date.max)]
    first = max([min([followed_since, *stored]), feed.start, *cleared])
    recent = (today(feed) - timedelta(back) for back in range(CATCH_UP_DAYS, -1, -1))
    lacking = [day for day in recent if day >= first and day not in stored and day not in dropped]
    return [day for day in lacking if _is_published(feed, day) or store.fetched(name, day)]


def _fetch_and_keep(store: Store, name: str, feed: Feed, day: date, staging: Staging) -> Fetch:
    try:
        with _source_of(feed, day) as source:
            runs_of([source], run_time(feed, day))
            pages = fetch_for(store, name, [source], staging, model=feed.model)
    except SourceNotFoundError as error:
        if day < today(feed):
            raise
        raise SourceError(f"{error} It may not have been published yet.") from None
    kept = _kept(store, name, day, staging)
    if kept is None:
        # Before they are read, so that pages which no reader understands yet outlive their source.
        store.keep_fetch(name, day, pages, staging)
    fetch = improved(kept, read_fetch(pages, staging))
    if kept is not None:
        store.keep_fetch(name, day, fetch.pages, staging)
    return fetch


def _kept(store: Store, name: str, day: date, staging: Staging) -> Fetch | None:
    # A damaged record is no better than any new one.
    with suppress(DamagedStoreError):
        if pages := store.fetched(name, day):
            return read_fetch(pages, staging)
    return None


def _stored_days(store: Store, name: str) -> set[date]:
    return {run.run_at.date() for run in store.runs(name)}


def _only_day(feed: Feed) -> date | None:
    """The one day whose pages the source has. None if it has every day's."""
    if feed.is_dated:
        return None
    return named.date() if (named := when_of(feed.source or "")) else today(feed)


def _is_published(feed: Feed, day: date) -> bool:
    return _only_day(feed) in (None, day)


@contextmanager
def _source_of(feed: Feed, day: date) -> Iterator[str]:
    if not _is_published(feed, day):
        raise OptraceError(
            f"This source has only the pages of {_only_day(feed)}, so they are not stored as those of {day}. "
            "A source with {date} in it can be backfilled."
        )
    if feed.source == samples.SOURCE:
        with serve_night(day) as url:
            yield url
    else:
        yield (feed.source or "").replace("{date}", day.isoformat())
