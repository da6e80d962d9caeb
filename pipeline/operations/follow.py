"""Keeps a feed up to date with its source, whether that is a dated site, a git repository or a GitHub workflow.

- **What is missing.** A run that the source lists and the store lacks, unless it was dropped; and a stored run for
  which the source has a page that the store lacks. A version of a run that has been settled is not asked for again.
- **What may replace what.** A source whose runs have versions knows which pages a re-run replaced. From any other, a
  new fetch must be no worse than the one before.
- **What is tried again.** A page that failed for a reason that may pass. On the last attempt its run does without it.
"""

import secrets
import shlex
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from itertools import chain, pairwise
from zoneinfo import ZoneInfo

import msgspec

from pipeline.core.errors import DamagedStoreError, OptraceError, SourceError, StoreError
from pipeline.core.page import Page
from pipeline.core.settings import Feed, checked_feed
from pipeline.core.staging import Staging
from pipeline.core.text import first_few
from pipeline.core.times import now
from pipeline.core.work import Progress, silent
from pipeline.core.workers import Workers
from pipeline.dialects.reading import op_in_name
from pipeline.load.reading import PageCache, read_ahead
from pipeline.operations.commits import FEW_RUNS, CommitReader
from pipeline.operations.ingest import Run, Stored, fetch_for, prepare_feed, store_run
from pipeline.sources import Listed, Notice, SourceNotFoundError, samples
from pipeline.sources.fetch import runs_of, when_of
from pipeline.sources.files import has_traces
from pipeline.sources.git import Repository
from pipeline.sources.git.command import head_of, open_git
from pipeline.sources.github import Workflow
from pipeline.sources.github.api import Api, open_api
from pipeline.sources.samples.nights import commits_of, serve_night
from pipeline.store import Store, layout
from pipeline.store.records import Manifest

Outcome = Stored | Notice
Source = Repository | Workflow

# A longer gap is for a person to backfill.
CATCH_UP_DAYS = 30


@dataclass(frozen=True)
class _Fetch:
    run: Listed
    stored: Manifest | None
    pages: list[Page]
    staging: Staging
    cache: PageCache | None = None


class _Look(msgspec.Struct):
    """What the last backfill of a workflow found. It only saves requests, and may be deleted."""

    selection: str
    # Every run from `since` until `open_from` is settled, and can no longer change.
    since: datetime
    open_from: datetime
    # The versions of the later runs that are settled: stored, or never to be.
    settled: set[str]


class Follower:
    """`settings` say where the feed's runs come from. All the runs that one follower stores arrive together."""

    def __init__(
        self, store: Store, feed: str, settings: Feed, arrival: str | None = None, progress: Progress = silent
    ) -> None:
        self._store, self._feed, self._settings, self._progress = store, checked_feed(feed), settings, progress
        self._arrival = arrival or secrets.token_hex(8)
        self._look_path = layout.LAST_LOOK.format(feed=feed)
        self._manifest = cache(partial(store.intact_manifest, feed))

    def state(self) -> str | None:
        """A text that changes when a repository has something new. None while it is empty. It never waits long."""
        if self._settings.git:
            return head_of(self._settings.git)
        with self._api(None) as api:
            return Workflow(api, self._settings).state()

    def resume_time(self) -> datetime:
        """The time from which a workflow that is followed can have new runs or re-runs."""
        start = datetime.combine(self._settings.start, time())
        return max([start, *(run.run_at - Workflow.changes_for for run in self._store.runs(self._feed))])

    def backfill(self, since: datetime | None = None) -> Iterator[Outcome]:
        """Yields each run of a repository as it is stored. Every run is committed alone, so a stop loses none."""
        store, feed, settings = self._store, self._feed, self._settings
        with store.staging() as staging, ExitStack() as stack:
            source: Source
            if settings.git:
                git = stack.enter_context(open_git(settings.git, staging.new_path()))
                drop = shlex.join(["optrace", "drop", "--feed", feed, "--store", store.root])
                source = Repository(git, settings.path, lambda run_at: _pages_in(self._manifest(run_at)), drop)
                self._reader = CommitReader(store, feed, settings, git)
            else:
                source = Workflow(stack.enter_context(self._api(self._progress)), settings, self._progress)
                self._reader = CommitReader(store, feed, settings, subjects=source.subjects)
            yield from self._begin()
            self._manifest.cache_clear()
            dropped, stored = store.dropped(feed), store.runs(feed)
            # The commit of each run that the feed has or had.
            self._commits = {run.run_at: run.commit for run in dropped} | {run.run_at: run.commit for run in stored}
            settled: set[str] = set()
            if isinstance(source, Workflow):
                look = self._last_look(source, since or datetime.min)
                runs = source.runs(stored, dropped, look.open_from if look.open_from > datetime.min else None)
                fetches = self._fetches(source, runs, settled := look.settled, staging)
                stack.callback(self._note_look, look, runs)
            else:
                runs = source.runs(stored, dropped)
                fetches = self._read_ahead(self._fetches(source, runs, settled, staging))
            for fetch in stack.enter_context(closing(fetches)):
                yield from self._store_fetch(fetch, settled)
            # Last, where they are not lost above a long list of runs.
            yield from map(Notice, self._reader.catch_up(progress=self._progress))
            yield from (Notice(f"skipped {run.what}: {run.problem}", skipped=1) for run in runs if run.problem)
            yield from source.notices()

    def keep_day(self, day: date, is_last_attempt: bool = True) -> list[Page]:
        """Fetches a day's pages into `raw/`. From here on the night is safe, whatever the next step does."""
        kept = self._kept(day)
        with self._store.staging() as staging:
            try:
                with _address_of(self._settings, day) as address:
                    pages = fetch_for(self._store, self._feed, [address], staging, model=self._settings.model)
                pages = _no_worse(kept, pages, staging)
                # Even if they are no trace pages, so that what no reader understands yet outlives its source.
                self._store.keep_fetch(self._feed, day, pages, staging)
                _check_has_traces(pages, staging)
            except OptraceError as error:
                # What an earlier attempt got is better than no night at all.
                is_final = is_last_attempt or not isinstance(error, SourceError)
                is_all_there_is = _to_try_again(kept, staging) or not _is_published(self._settings, day)
                is_usable = any(_is_whole(page, staging) for page in kept)
                if is_final and is_all_there_is and is_usable and day not in self._days():
                    return kept
                raise
            if not is_last_attempt and (failed := _to_try_again(pages, staging)):
                raise SourceError(f"Cannot fetch {_problems(failed)}.")
        return pages

    def store_day(self, day: date) -> Stored:
        """From the pages that were kept."""
        pages = self._store.fetched(self._feed, day)
        if pages is None:
            raise OptraceError(f"The pages of feed '{self._feed}' have not been fetched for {day}.")
        run = Run(self._feed, run_time(self._settings, day), arrival=self._arrival)
        if self._settings.source == samples.SOURCE:
            commits = commits_of(day)
            run = replace(run, commit=commits[-1].commit, since_commit=commits[-1].commit_before, commits=commits)
        with self._store.staging() as staging:
            stored = store_run(self._store, run, pages, staging, "repeat")
        unread = CommitReader(self._store, self._feed, self._settings).catch_up(FEW_RUNS)
        return replace(stored, warnings=stored.warnings + unread)

    def days_lacking(self, followed_since: date) -> list[date]:
        """The recent days that have no run and could still get one, oldest first.

        The feed's first run, or `followed_since` if that is earlier, is where they begin. A dropped day is not
        lacking, and nor is a gap in a past that was dropped whole.
        """
        stored, dropped = self._days(), {run.run_at.date() for run in self._store.dropped(self._feed)}
        cleared = [day for day in dropped if day < min(stored, default=date.max)]
        first = max([min([followed_since, *stored]), self._settings.start, *cleared])
        recent = (today(self._settings) - timedelta(back) for back in range(CATCH_UP_DAYS, -1, -1))
        lacking = [day for day in recent if day >= first and day not in stored and day not in dropped]
        return [one for one in lacking if _is_published(self._settings, one) or self._store.fetched(self._feed, one)]

    def _api(self, progress: Progress | None) -> AbstractContextManager[Api]:
        return open_api(self._settings.github or "", self._store.settings.token(self._feed, "GITHUB_TOKEN"), progress)

    def _begin(self) -> Iterator[Notice]:
        """Makes the feed's list of runs readable. An older store is not upgraded until there is a run to store."""
        if self._store.needs_rebuild(self._feed):
            yield from map(Notice, prepare_feed(self._store, self._feed, self._progress))
        else:
            self._store.clear_leftovers()
        if self._feed not in self._store.feeds() and self._store.dropped(self._feed):
            yield Notice(
                f"The runs of feed '{self._feed}' were dropped, and do not come back. "
                "To store them, use another --feed."
            )

    def _days(self) -> set[date]:
        return {run.run_at.date() for run in self._store.runs(self._feed)}

    def _kept(self, day: date, link: str | None = None) -> list[Page]:
        """What an earlier attempt fetched. A damaged record is no better than any new one."""
        with suppress(DamagedStoreError):
            return [page for page in self._store.fetched(self._feed, day) or [] if link in (None, page.source)]
        return []

    def _fetches(self, source: Source, runs: Sequence[Listed], settled: set[str], shared: Staging) -> Generator[_Fetch]:
        """The runs for which the source has something that the store lacks."""
        for done, run in enumerate(runs):
            self._progress(f"Storing {source.unit}s", done, len(runs))
            if run.problem or run.version in settled:
                continue
            stored = self._manifest(run.run_at) if run.run_at in self._commits else None
            # A past run that has no manifest was dropped, or is damaged.
            if stored or run.run_at not in self._commits:
                have = _pages_in(stored) if stored or not run.link else self._kept(run.run_at.date(), run.link)
                # A commit has most of the pages of the one before.
                with nullcontext(shared) if isinstance(source, Repository) else shared.for_one_run() as staging:
                    pages = source.pages(run, have, staging)
                    pages = [replace(page, model=self._settings.model or page.model) for page in pages]
                    if _contents(pages) - _contents(_pages_in(stored)) or any(page.is_transient for page in pages):
                        yield _Fetch(run, stored, pages, staging)
                        continue
            settled.update(filter(None, [run.version]))

    def _read_ahead(self, fetches: Iterable[_Fetch]) -> Generator[_Fetch]:
        """The pages of the next run are read while one is being stored, and only those that changed."""
        threshold = self._store.threshold_of(self._feed)

        def read(fetch: _Fetch, earlier: PageCache) -> PageCache:
            with fetch.staging.for_one_run() as own:
                return read_ahead(fetch.pages, threshold, own, earlier, workers)

        with closing(Workers()) as workers, ThreadPoolExecutor(1) as background:
            reading: Future[PageCache] | None = None
            for fetch, following in pairwise(chain(fetches, [None])):
                assert fetch
                pages = reading.result() if reading else read(fetch, PageCache())
                reading = background.submit(read, following, pages) if following else None
                yield replace(fetch, cache=pages)

    def _store_fetch(self, fetch: _Fetch, settled: set[str]) -> Iterator[Outcome]:
        """A run that is refused does not stop the others."""
        listed, may_improve = fetch.run, any(page.is_transient for page in fetch.pages)
        if fetch.stored:
            run = Run.of(fetch.stored)
        else:
            run = Run(self._feed, listed.run_at, listed.commit, listed.link, arrival=self._arrival)
            earlier = [commit for run_at, commit in sorted(self._commits.items()) if commit and run_at < run.run_at]
            run = self._reader.with_commits(run, earlier[-1] if earlier else None)
        try:
            with fetch.staging.for_one_run() as own:
                stored = store_run(
                    self._store, run, fetch.pages, own, "replace" if listed.version else "repeat", cache=fetch.cache
                )
            self._commits[run.run_at] = run.commit
            outcomes: list[Outcome] = [stored, *map(Notice, listed.warnings)]
        except (StoreError, DamagedStoreError):
            raise
        except OptraceError as error:
            outcomes = [Notice(f"skipped {listed.what}: {error}", may_improve, skipped=1)]
            day = listed.run_at.date()
            if listed.link and not fetch.stored and fetch.pages != self._kept(day, listed.link):
                # So that they are not downloaded again, and are there for a later reader when they have expired.
                others = [page for page in self._kept(day) if page.source != listed.link]
                self._store.keep_fetch(self._feed, day, others + fetch.pages, fetch.staging)
        if listed.version and not may_improve:
            settled.add(listed.version)
        yield from outcomes

    def _last_look(self, source: Workflow, since: datetime) -> _Look:
        # A new format comes with new readers, which may understand what was skipped.
        selection = f"{layout.FORMAT} {source.selection}"
        with suppress(msgspec.DecodeError):
            look = msgspec.json.decode(self._store.storage.read(self._look_path) or b"", type=_Look)
            if look.selection == selection and look.since <= since and self._feed in self._store.feeds():
                return look if since <= look.open_from else _Look(selection, since, since, look.settled)
        return _Look(selection, since, since, set())

    def _note_look(self, look: _Look, runs: Sequence[Listed]) -> None:
        if runs and self._feed in self._store.feeds():
            unsettled = [run.run_at.replace(microsecond=0) for run in runs if run.version not in look.settled]
            open_from = max(look.open_from, min([min(runs[-1].run_at, now()) - Workflow.changes_for, *unsettled]))
            settled = {run.version for run in runs if run.version in look.settled and run.run_at >= open_from}
            note = msgspec.json.encode(_Look(look.selection, look.since, open_from, settled), order="sorted")
            if note != self._store.storage.read(self._look_path):
                self._store.storage.put({self._look_path: note})


def check_outcomes(outcomes: Sequence[Outcome], is_last_attempt: bool) -> None:
    """Raises while another backfill may do better. In the end a partial run is accepted, but a missing one is not."""
    if failed := [one.text for one in outcomes if isinstance(one, Notice) and one.skipped and one.leaves_gap]:
        raise SourceError(f"Cannot fetch every run: {first_few(failed, 3)}")
    pages = [page for one in outcomes if isinstance(one, Stored) for page in _pages_in(one.manifest)]
    if not is_last_attempt and (lacking := [page for page in pages if page.is_transient]):
        raise SourceError(f"Cannot fetch {_problems(lacking)}")


def today(feed: Feed) -> date:
    return datetime.now(ZoneInfo(feed.timezone)).date()


def run_time(feed: Feed, day: date) -> datetime:
    """The same for every attempt at a day, so that a repeat replaces its run."""
    named = None if feed.is_dated else when_of(feed.source or "")
    return named if named and named.date() == day else datetime.combine(day, time())


def _is_published(feed: Feed, day: date) -> bool:
    return feed.is_dated or day == _only_day(feed)


def _only_day(feed: Feed) -> date:
    return named.date() if (named := when_of(feed.source or "")) else today(feed)


@contextmanager
def _address_of(feed: Feed, day: date) -> Iterator[str]:
    """The path or URL that has the day's pages, for as long as the block runs."""
    if not _is_published(feed, day):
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


def _no_worse(earlier: Sequence[Page], pages: list[Page], staging: Staging) -> list[Page]:
    """What to keep of a new fetch. Raises if the earlier one is the better."""
    before = {page.name: page for page in earlier if _is_whole(page, staging)}
    if not before:
        return pages
    _check_has_traces(pages, staging)
    after = {page.name: page for page in pages if has_traces(page, staging)}
    may_pass = {page.name for page in _to_try_again(pages, staging)}
    # If the site has not been redeployed in between, a page that the earlier fetch got can fill a gap in this one.
    if all(before[name].sha256 == after[name].sha256 for name in before.keys() & after.keys()):
        after |= {name: before[name] for name in may_pass & before.keys()}
    lost = [page for page in pages if page.name in before and page.name not in after]
    if lost and len(after) <= len(before):
        error = SourceError if any(page.name in may_pass for page in lost) else OptraceError
        raise error(f"The earlier fetch of this day is kept, since this one would drop {_problems(lost)}.")
    return [after.get(page.name, page) for page in pages]


def _is_whole(page: Page, staging: Staging) -> bool:
    return bool(page.sha256 and staging.holds(page.sha256)) and has_traces(page, staging)


def _check_has_traces(pages: Sequence[Page], staging: Staging) -> None:
    """A site that is down for maintenance often answers with 200 and a notice."""
    if not any(has_traces(page, staging) for page in sorted(pages, key=lambda page: page.size or 0)):
        raise SourceError(
            f"{first_few(sorted({page.source for page in pages}), 3)} has no trace page: {_problems(pages)}."
        )


def _to_try_again(pages: Sequence[Page], staging: Staging) -> list[Page]:
    """The pages that failed for a reason that may pass, such as a 503, or a notice served in a page's place."""
    of_ops = {page for page in pages if page.url and page.sha256 and op_in_name(page.name)}
    return [page for page in pages if page.is_transient or (page in of_ops and not _is_whole(page, staging))]


def _problems(pages: Sequence[Page]) -> str:
    return first_few([f"{page.url or page.name} ({page.problem or 'it has no traces'})" for page in pages], 3)


def _contents(pages: Iterable[Page]) -> set[tuple[str | None, str | None, bool]]:
    return {(page.artifact, page.sha256, page.is_transient) for page in pages}


def _pages_in(manifest: Manifest | None) -> list[Page]:
    return [page.as_page() for page in manifest.pages] if manifest else []
