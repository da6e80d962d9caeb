"""Where pages come from: files, archives, web sites, git history and GitHub's artifacts.

A `git.Repository` or a `github.Workflow` lists its runs and hands over their pages. `operations.follow` does the rest.
"""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from urllib.parse import urlsplit

from pipeline.core.errors import OptraceError

GIT_TIMEOUT_VARIABLE = "OPTRACE_GIT_TIMEOUT"
TICK = timedelta(microseconds=1)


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
    # What to say once it is stored.
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Notice:
    """A warning about the feed, or about what should have become a run and could not."""

    text: str
    # Whether pages that were asked for have been left out. Of what was skipped: whether another attempt may store it.
    leaves_gap: bool = False
    # How many commits or workflow runs it says were skipped.
    skipped: int = 0


class SourceNotFoundError(OptraceError):
    """The source is not there: a path that does not exist, or a URL that answers 404 or 410."""


def free_time(time: datetime, step: timedelta, taken: Collection[datetime]) -> datetime:
    """Git and GitHub count whole seconds, and no two runs of a feed may have the same time."""
    while time in taken:
        time += step
    return time


def github_site() -> str:
    """Where the repositories of the API in `GITHUB_API_URL` are."""
    api = urlsplit(os.environ.get("GITHUB_API_URL", "").strip() or "https://api.github.com")
    return f"{api.scheme}://{api.netloc.removeprefix('api.')}"


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable) or default
    with suppress(ValueError):
        if 0 < float(text) < 86400:
            return float(text)
    raise OptraceError(f"{variable} is '{text}', and must be a number of seconds.")


# How long a server may send nothing, and how long one call of git may take.
http_timeout_seconds = partial(_seconds, "OPTRACE_HTTP_TIMEOUT", 10)
git_timeout_seconds = partial(_seconds, GIT_TIMEOUT_VARIABLE, 600)
