"""A site, a folder or an archive that is fetched on a schedule. Each day is a run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from pipeline.core.errors import OptraceError, SourceError
from pipeline.core.settings import Feed
from pipeline.sources import SourceNotFoundError, samples
from pipeline.sources.fetch import runs_of, when_of
from pipeline.sources.samples.nights import serve_night


def today(feed: Feed) -> date:
    return datetime.now(ZoneInfo(feed.timezone)).date()


def run_time(feed: Feed, day: date) -> datetime:
    """The same for every attempt at a day, so that a repeat replaces its run."""
    named = None if feed.is_dated else when_of(feed.source or "")
    return named if named and named.date() == day else datetime.combine(day, time())


def is_published(feed: Feed, day: date) -> bool:
    return feed.is_dated or day == _only_day(feed)


def _only_day(feed: Feed) -> date:
    return named.date() if (named := when_of(feed.source or "")) else today(feed)


@contextmanager
def address_of(feed: Feed, day: date) -> Iterator[str]:
    """The path or URL that has the day's pages, for as long as the block runs."""
    if not is_published(feed, day):
        raise OptraceError(
            f"This source has only the pages of {_only_day(feed)}, so they are not stored as those of "
            f"{day}. A source with {{date}} in it can be backfilled."
        )
    named = (feed.source or "").replace("{date}", day.isoformat())
    try:
        with serve_night(day) if feed.source == samples.SOURCE else nullcontext(named) as address:
            runs_of([address], run_time(feed, day))
            yield address
    except SourceNotFoundError as error:
        if day < today(feed):
            raise
        raise SourceError(f"{error} It may not have been published yet.") from None
