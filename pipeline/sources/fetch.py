"""Sources to pages: which run each source belongs to, and its pages under names that are unique in the run."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from pipeline.core.errors import OptraceError
from pipeline.core.page import Page, stem_of
from pipeline.core.settings import checked_feed
from pipeline.core.staging import Staging
from pipeline.core.text import is_url, without_secrets
from pipeline.core.times import day_in_name, now, when_in_name
from pipeline.core.work import Progress, silent
from pipeline.dialects.reading import op_in_name
from pipeline.sources import SourceNotFoundError
from pipeline.sources.files import fetch_path
from pipeline.store import Store


def runs_of(sources: Sequence[str], when: datetime | None) -> dict[datetime, list[str]]:
    """The sources by the time of their run, oldest first."""
    runs: dict[datetime, list[str]] = {}
    started = now()
    for source in dict.fromkeys(sources):
        if not is_url(source) and not (source and os.path.lexists(source)):
            hint = " Only http and https URLs are fetched." if "://" in source else ""
            raise SourceNotFoundError(f"{without_secrets(source) or 'The source'} does not exist.{hint}")
        run_at = when or when_of(source) or (started if is_url(source) else None)
        if run_at is None:
            raise OptraceError(f"The name of {source} has no date. Say when it was published: --date 2025-02-14.")
        runs.setdefault(run_at, []).append(source)
    return dict(sorted(runs.items()))


def when_of(source: str) -> datetime | None:
    """The date or time in a source's name, or else in the name of the folder that holds it."""
    if is_url(source):
        parts = PurePosixPath(unquote(without_secrets(source))).parts[2:]
    else:
        parts = Path(os.path.abspath(source)).parts  # noqa: PTH100 - a link's own name counts
    return next(filter(None, map(when_in_name, reversed(parts[-2:]))), None)


def fetch_for(
    store: Store,
    feed: str,
    sources: Sequence[str],
    staging: Staging,
    progress: Progress = silent,
    model: str | None = None,
) -> list[Page]:
    """A page that the feed's latest run has is not downloaded again. `model` is by default that of the settings."""
    is_known, latest = checked_feed(feed) in store.feeds(), None
    pages: list[Page] = []
    for source in sources:
        if is_url(source):
            from pipeline.sources.web import fetch_url  # httpx is slow to import, and most ingests are local

            latest = latest or (store.intact_manifest(feed) if is_known else None)
            earlier = [page.as_page() for page in latest.pages] if latest else []
            found = fetch_url(source, staging, earlier, store.settings.token(feed), progress)
        else:
            found = fetch_path(Path(source), staging)
        if not found:
            raise OptraceError(f"{without_secrets(source)} has no trace page: it holds no files.")
        _check_is_one_run(source, found)
        pages += [replace(page, model=model or store.settings.feed(feed).model) for page in found]
    return with_unique_names(pages)


def _check_is_one_run(source: str, pages: Sequence[Page]) -> None:
    folders = {part for page in pages if page.sha256 for part in PurePosixPath(page.name).parts[:-1]}
    dated = {day: folder for folder in sorted(folders) if (day := day_in_name(folder))}
    stems = Counter(PurePosixPath(page.name).name for page in pages if op_in_name(page.name))
    if len(dated) > 1 and max(stems.values(), default=0) > 1:
        raise OptraceError(
            f"{without_secrets(source)} holds the runs of several dates, such as {min(dated.values())}. "
            "Give each of those folders as a source."
        )


def with_unique_names(pages: Sequence[Page]) -> list[Page]:
    """Moves a page into a numbered folder if it would pass for an earlier page, or for an earlier page's twin.

    Twins share a folder and a stem, so each such pair of folder and stem belongs to the files of one origin.
    """
    origins: dict[tuple[PurePosixPath, str], str] = {}
    taken: set[str] = set()
    renamed = []
    for page in pages:
        origin = _origin_of(page)
        for name in itertools.chain([page.name], (f"({number})/{page.name}" for number in itertools.count(2))):
            place = PurePosixPath(name).parent, stem_of(name).lower()
            if name not in taken and origins.setdefault(place, origin) == origin:
                break
        taken.add(name)
        renamed.append(replace(page, name=name))
    return renamed


def path_of(page: Page) -> str:
    """Where the page was read from, whether it was named itself or found in a folder."""
    return f"{_origin_of(page)}/{_without_numbering(page.name)}"


def _without_numbering(name: str) -> str:
    return re.sub(r"^(?:\(\d+\)/)+", "", name)


def _origin_of(page: Page) -> str:
    """The source, or for a source that is one file, the folder that holds it."""
    folder, _, last = page.source.rstrip("/").rpartition("/")
    name = _without_numbering(page.name)
    # A page that was fetched by its URL shares that source with its twin.
    is_file = last == name or (page.url and name == PurePosixPath(name).name and stem_of(last) == stem_of(name))
    return folder if is_file else page.source.rstrip("/")
