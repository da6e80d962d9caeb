"""Where pages come from: files, archives, web sites, git history and GitHub's artifacts.

A `Source` lists its runs and hands over the pages of one. `operations.follow` decides the rest.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from pipeline.core.errors import OptraceError
from pipeline.core.page import Page
from pipeline.core.staging import Staging

GIT_TIMEOUT_VARIABLE = "OPTRACE_GIT_TIMEOUT"


@dataclass(frozen=True)
class PastRun:
    """A run that the feed has, or had until it was dropped."""

    run_at: datetime
    commit: str | None
    link: str | None = None
    # Reads the stored run's pages. None for a dropped run.
    pages: Callable[[], Sequence[Page]] | None = None


@dataclass(frozen=True)
class Listed:
    """A run as its source lists it. One that is or was stored has the time that it got then."""

    # Such as "commit 0123456789 of 2025-02-14".
    what: str
    run_at: datetime
    commit: str | None = None
    link: str | None = None
    # Changes whenever its pages may have, and is unique in the source. None if only fetching them can tell.
    version: str | None = None
    # Why it cannot be a run.
    problem: str | None = None


@dataclass(frozen=True)
class Notice:
    """A warning about the feed, or about what should have become a run and could not."""

    text: str
    # Whether pages that were asked for have been left out. Of what was skipped: whether another attempt may store it.
    leaves_gap: bool = False
    # How many commits or workflow runs it says were skipped.
    skipped: int = 0


class Source(ABC):
    # What a run is called there.
    unit: str
    # For a source whose runs have versions: what is asked of it, and for how long a run can still change.
    selection = ""
    changes_for = timedelta()
    # Whether a run has most of the pages of the run before, and they cost little to fetch.
    repeats_pages = False

    @abstractmethod
    def runs(self, past: Sequence[PastRun], since: datetime | None) -> list[Listed]:
        """Oldest first."""

    @abstractmethod
    def pages(self, run: Listed, have: Sequence[Page], staging: Staging) -> list[Page]:
        """All the run's pages. Those in `have` are in the store, and need not be fetched again."""

    def notices(self, run: Listed | None = None) -> Iterator[Notice]:
        """What there is to say of a run that was just stored, or at the end, of the whole source."""
        return iter(())


class SourceNotFoundError(OptraceError):
    """The source is not there: a path that does not exist, or a URL that answers 404 or 410."""


def github_site() -> str:
    """Where the repositories of the API in `GITHUB_API_URL` are."""
    api = urlsplit(os.environ.get("GITHUB_API_URL", "").strip() or "https://api.github.com")
    return f"{api.scheme}://{api.netloc.removeprefix('api.')}"


def http_timeout_seconds() -> float:
    """How long a server may send nothing."""
    return _seconds("OPTRACE_HTTP_TIMEOUT", 10)


def git_timeout_seconds() -> float:
    """How long one call of git may take."""
    return _seconds(GIT_TIMEOUT_VARIABLE, 600)


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable) or default
    with suppress(ValueError):
        if 0 < float(text) < 86400:
            return float(text)
    raise OptraceError(f"{variable} is '{text}', and must be a number of seconds.")
