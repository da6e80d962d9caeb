"""Runs that are stored only for as long as a question takes, in a layer that is then thrown away."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from pipeline.core.errors import OptraceError
from pipeline.core.page import Page
from pipeline.core.settings import DEFAULT_FEED, Feed, Settings
from pipeline.core.staging import Staging, open_staging
from pipeline.core.times import now
from pipeline.core.work import Progress
from pipeline.operations.commits import CommitReader
from pipeline.operations.ingest import Run, fetch_for, store_run
from pipeline.query import ask, readable
from pipeline.query.runs import find_run, runs_named, runs_of_feed
from pipeline.query.snapshot import Row, Snapshot
from pipeline.sources.fetch import runs_of
from pipeline.sources.git.command import Git
from pipeline.store import Store
from pipeline.store.records import read_raw
from pipeline.store.storage import Layer

_WORKFLOW_RUN = re.compile(r"(?:github:|https?://[^/]+/)([^/ ]+/[^/ ]+?)(?:/actions/runs/|[ /#])(\d+)(?:[/?#]\S*)?")
_RUN_BEFORE_COMMIT = """
    select distinct previous_run_at from commits join stored.numbered_runs using (feed, run_at)
    where len({0}) >= 7 and starts_with(commits.commit, {0})"""


def are_runs(store: Store, feed: str | None, names: Sequence[str]) -> bool:
    """Whether a feed has a run of each of these names."""
    if not store.exists():
        return False
    feeds = ([vars(run) for run in store.runs(one)] for one in ([feed] if feed else store.feeds()))
    return any(all(runs_named(runs, name) for name in names) for runs in feeds)


@contextmanager
def two_runs(settings: Settings, feed: str | None, sources: Sequence[str], progress: Progress) -> Iterator[Store]:
    """A store with one feed, in which each source is a run. `feed` says whose settings apply."""
    feed = feed or DEFAULT_FEED
    runs_of(sources, datetime.min)
    with _layer(settings, None) as (store, staging):
        sides = [fetch_for(store, feed, [source], staging, progress) for source in sources]
        if all(len(pages) == 1 for pages in sides):
            sides = [[replace(page, model=sides[1][0].name)] for (page,) in sides]
        for day, pages in enumerate(sides, 1):
            store_run(store, Run(feed, datetime(2000, 1, day)), pages, staging, progress=progress)
        yield store


@contextmanager
def as_next_run(
    below: Store,
    feed: str | None,
    base: str | None,
    sources: Sequence[str],
    commit: str | None,
    model: str | None,
    progress: Progress,
) -> Iterator[tuple[Store, str]]:
    """The store and the feed as they would be if the sources were the one run after `base`."""
    below.require_exists()
    before = ask(below, lambda snapshot: _base_run(snapshot, base), feed)
    # Today's time, so that the marks apply as they would to tonight's run.
    run = Run(before["feed"], max(now(), before["run_at"] + timedelta(seconds=1)), commit)
    settings = below.settings.feed(run.feed)
    with _layer(below.settings, readable(below)) as (store, staging):
        store.forget_runs_after(run.feed, before["run_at"])
        if sources[0].startswith("github:") or "/actions/runs/" in sources[0]:
            run, pages = _workflow_run(store, run, before["commit"], " ".join(sources), staging, progress)
            pages = [replace(page, model=model or settings.model) for page in pages]
        else:
            pages = fetch_for(store, run.feed, runs_of(sources, run.run_at)[run.run_at], staging, progress, model)
            run = CommitReader(store, run.feed, settings).with_commits(run, before["commit"])
        store_run(store, run, pages, staging, progress=progress)
        yield store, run.feed


def _base_run(snapshot: Snapshot, name: str | None) -> Row:
    """A commit that no run tested stands for the last run before it."""
    runs = runs_of_feed(snapshot, snapshot.only_feed())
    if name is None or len({run["commit"] or run["run_at"] for run in runs_named(runs, name)}) > 1:
        return find_run(runs, name)
    found = runs_named(runs, name) or _among_ancestors(runs, name, snapshot.store.settings.feed(runs[0]["feed"]))
    if not found:
        times = [row["previous_run_at"] for row in snapshot.rows(_RUN_BEFORE_COMMIT, name)]
        found = [run for run in runs if run["run_at"] in times][:1]
    try:
        return found[-1] if found else find_run(runs, name)
    except OptraceError as error:
        advice = "Any other commit needs a checkout with its history: the feed's `code`, or the working directory."
        raise OptraceError(f"{error} {advice}") from None


def _among_ancestors(runs: list[Row], commit: str, feed: Feed) -> list[Row]:
    for folder in filter(None, (feed.code, feed.git, ".")):
        with suppress(OptraceError):
            ancestors = Git(Path(folder), folder).output("rev-list", "--end-of-options", commit, "--").decode().split()
            starts = {sha[:size] for size in {len(run["commit"] or "") for run in runs} for sha in ancestors}
            if found := [run for run in runs if run["commit"] in starts]:
                return found
    return []


def _workflow_run(
    store: Store, run: Run, base_commit: str | None, name: str, staging: Staging, progress: Progress
) -> tuple[Run, list[Page]]:
    # httpx is slow to import.
    from pipeline.sources.github import Workflow
    from pipeline.sources.github.api import open_api

    feed = store.settings.feed(run.feed)
    if not (named := _WORKFLOW_RUN.fullmatch(name)):
        raise OptraceError("Give one workflow run and nothing else: its URL, or github:OWNER/REPO RUN_ID.")
    if not feed.artifacts:
        raise OptraceError(f"Feed '{run.feed}' has no `artifacts` in optrace.toml, which say what to download.")
    with open_api(named[1], store.settings.token(run.feed, "GITHUB_TOKEN"), progress) as api:
        workflow = Workflow(api, feed, progress)
        listed = workflow.one_run(int(named[2]))
        if not (pages := workflow.pages(listed, [], staging)):
            patterns = " or ".join(map(repr, feed.artifacts))
            raise OptraceError(f"The {listed.what} has no artifact that matches {patterns}, or they have expired.")
        reader = CommitReader(store, run.feed, feed, subjects=workflow.subjects)
        return reader.with_commits(replace(run, commit=run.commit or listed.commit), base_commit), pages


@contextmanager
def _layer(settings: Settings, below: Store | None) -> Iterator[tuple[Store, Staging]]:
    with open_staging(lambda sha256: read_raw(store.storage, sha256)) as staging:
        store = Store(settings, Layer(staging.new_path(), below.storage if below else None))
        yield store, staging
