"""Stores a repository's past: one run for each commit that changed a trace page."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

from pipeline.core.errors import DamagedStoreError
from pipeline.core.page import Page
from pipeline.core.progress import Progress, silent
from pipeline.core.staging import Staging
from pipeline.core.times import now, show_time
from pipeline.dialects.reading import FORMATS
from pipeline.load import new_load, read_ahead
from pipeline.load.page import LoadInfo
from pipeline.load.reading import PageCache
from pipeline.operations.backfill_common import Outcome, Skipped, begin, store_or_skip, with_model
from pipeline.operations.backfill_plan import Plan
from pipeline.operations.ingest import Run, Stored
from pipeline.sources.git import Repository, Version, open_repository
from pipeline.store import Store
from pipeline.store.records import Manifest


def backfill(
    store: Store, feed: str, source: str, path: str | None = None, progress: Progress = silent
) -> Iterator[Outcome]:
    """Yields each run as it is stored. Every run is committed alone, so a stop loses none."""
    with store.staging() as staging, open_repository(source, staging, FORMATS) as repository:
        yield from begin(store, feed, progress)
        plan = Plan(store, feed, repository, path)
        pages_of_runs = (with_model(store, feed, repository.pages(version)) for version in plan.versions_to_store())
        info = new_load(feed, now(), store.threshold_of(feed))
        with closing(_read_ahead(pages_of_runs, info, staging)) as ready:
            yield from _store_commits(store, feed, repository, plan, ready, progress)
        # Last, where they are not lost above a long list of runs.
        yield from plan.notices()


class _Ready(NamedTuple):
    """A run whose pages have been read into the cache."""

    pages: list[Page]
    cache: PageCache
    staging: Staging


def _read_ahead(runs: Iterable[list[Page]], info: LoadInfo, staging: Staging) -> Generator[_Ready, None, None]:
    """The pages of the next run are read while one is being stored."""

    def read(pages: list[Page], earlier: PageCache) -> PageCache:
        with staging.for_one_run() as own:
            return read_ahead(pages, info, own, earlier)

    with ThreadPoolExecutor(1) as background:
        reading: Future[PageCache] | None = None
        for pages, following in pairwise(chain(runs, [[]])):
            cache = reading.result() if reading else read(pages, PageCache())
            reading = background.submit(read, following, cache)
            with staging.for_one_run() as own:
                yield _Ready(pages, cache, own)


def _store_commits(
    store: Store, feed: str, repository: Repository, plan: Plan, ready: Iterator[_Ready], progress: Progress
) -> Iterator[Outcome]:
    # The last commit that is or was a run.
    previous = None
    # Subjects alone are no reason to upgrade an older store.
    adds_subjects = bool(plan.to_store) or not store.needs_upgrade()
    for done, commit in enumerate(plan.commits):
        what = f"commit {commit.sha[:10]} of {show_time(commit.committed_at)}"
        if commit.sha not in plan.times:
            yield Skipped(what, "The stored runs before and after it leave no time between them. Use a new --feed.")
            continue
        run = Run(feed, plan.times[commit.sha], commit.sha)
        if previous:
            run = replace(run, since_commit=previous, commits=repository.branch.subjects_between(previous, commit.sha))
        outcome = None
        if version := plan.to_store.get(commit.sha):
            progress("Storing commits", done, len(plan.commits))
            if outcome := _store_commit(store, run, what, version, next(ready)):
                yield outcome
        if previous and adds_subjects and plan.lacks_subjects(commit.sha) and not isinstance(outcome, Stored):
            _add_subjects(store, run, what)
        if plan.is_stored(commit.sha) or not isinstance(outcome, Skipped):
            previous = commit.sha


def _store_commit(store: Store, run: Run, what: str, version: Version, ready: _Ready) -> Stored | Skipped | None:
    """A run is stored again only if more of its pages can now be read."""
    if not version.blobs:
        return Skipped(what, "It removes every trace page.")
    stored = _manifest(store, run)
    if stored and {page.sha256 for page in ready.pages} <= {page.sha256 for page in stored.pages}:
        return None
    outcome = store_or_skip(store, run, what, ready.pages, ready.staging, "keep_pages", ready.cache)
    if isinstance(outcome, Stored):
        outcome.warnings.extend(
            f"{folder} has other copies of some of these pages, which were left out. Choose with --path."
            for folder in version.passed_over
        )
    return outcome


def _add_subjects(store: Store, run: Run, what: str) -> None:
    """Stores the run again from its own pages. A damaged one is left for `verify` to report."""
    if stored := _manifest(store, run):
        run = replace(run, link=stored.link)
        with suppress(DamagedStoreError), store.staging() as staging:
            store_or_skip(store, run, what, [page.as_page() for page in stored.pages], staging, "keep_pages")


def _manifest(store: Store, run: Run) -> Manifest | None:
    with suppress(DamagedStoreError):
        return store.manifest(run.feed, run.run_at)
    return None
