"""A site, a folder or an archive that is fetched on a schedule. Each day is a run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from pipeline.core.errors import OptraceError, SourceError
from pipeline.core.page import Page
from pipeline.core.settings import Feed
from pipeline.core.staging import Staging
from pipeline.sources import Listed, PastRun, Source, SourceNotFoundError, samples
from pipeline.sources.fetch import runs_of, when_of
from pipeline.sources.files import Stager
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


@dataclass
class Day(Source):
    feed: Feed
    day: date
    # Gives the pages at a path or a URL, as `ingest` would.
    fetch: Callable[[str, Staging], list[Page]]

    unit = "day"

    def runs(self, past: Sequence[PastRun], since: datetime | None) -> list[Listed]:
        return [Listed(str(self.day), run_time(self.feed, self.day))]

    def pages(self, run: Listed, have: Sequence[Page], stager: Stager) -> list[Page]:
        try:
            with self._address() as address:
                runs_of([address], run.run_at)
                return self.fetch(address, stager.staging)
        except SourceNotFoundError as error:
            if self.day < today(self.feed):
                raise
            raise SourceError(f"{error} It may not have been published yet.") from None

    @contextmanager
    def _address(self) -> Iterator[str]:
        if not is_published(self.feed, self.day):
            raise OptraceError(
                f"This source has only the pages of {_only_day(self.feed)}, so they are not stored as those of "
                f"{self.day}. A source with {{date}} in it can be backfilled."
            )
        if self.feed.source == samples.SOURCE:
            with serve_night(self.day) as url:
                yield url
        else:
            yield (self.feed.source or "").replace("{date}", self.day.isoformat())
