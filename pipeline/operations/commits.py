"""Gives each run of a feed the commits since the run before. A run never waits for them, nor fails without them."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from pipeline.core.errors import OptraceError
from pipeline.core.settings import Feed
from pipeline.core.times import show_time
from pipeline.core.work import Progress, silent
from pipeline.operations.ingest import Run, store_run
from pipeline.sources import github_site
from pipeline.sources.git.command import Git
from pipeline.sources.git.pins import Code
from pipeline.store import Store
from pipeline.store.records import Commit

# An ingest or a scheduled day reads the commits of so many runs at most. A backfill reads all.
FEW_RUNS = 10


class CommitReader:
    def __init__(
        self,
        store: Store,
        feed: str,
        settings: Feed,
        git: Git | None = None,
        subjects: Callable[[str, str], list[Commit]] | None = None,
    ) -> None:
        """`git` is the feed's repository, if it is open. `subjects` is asked for what git cannot read."""
        self._store, self._feed, self._subjects = store, feed, subjects
        code, tokens = store.settings.feed(feed).code, {}
        if settings.github and (token := os.environ.get(store.settings.feed(feed).token_env or "GITHUB_TOKEN")):
            tokens[github_site()] = token.strip()
        source = code or settings.git or (settings.github and f"{github_site()}/{settings.github}")
        self._code = Code(source, store.settings.repositories, tokens, None if code else git) if source else None

    def with_commits(self, run: Run, before: str | None) -> Run:
        """What it had stays, unless more can be read now."""
        if not (self._code and before and run.commit):
            return run
        is_same = run.since_commit == before
        try:
            commits, unread = self._code.between(before, run.commit) if before != run.commit else [], []
        except OptraceError as error:
            commits, unread = [], [str(error).rstrip(".")]
            try:
                commits = self._subjects(before, run.commit) if self._subjects and not (is_same and run.commits) else []
            except OptraceError as other:
                unread[0] += f". {other}".rstrip(".")
        if unread and run.commits and not commits:
            return replace(run, unread=run.unread or unread)
        if is_same and len(commits) < len(run.commits) and run.unread:
            return run
        unread += [f"{one.repository} {one.commit[:10]}: {one.note}" for one in commits if one.note]
        return replace(run, since_commit=before, commits=commits, unread=unread)

    def catch_up(self, most: int | None = None, progress: Progress = silent) -> list[str]:
        """For the runs that lack some, or now follow another run. Returns warnings. It is no reason for an upgrade."""
        if not self._code:
            return []
        try:
            runs = [] if self._store.needs_upgrade() else [run for run in self._store.runs(self._feed) if run.commit]
            due = [(one, run) for one, run in pairwise(runs) if run.since_commit != one.commit or run.unread != []]
            # The newest first, and those that have been tried last.
            due.sort(key=lambda pair: (not pair[1].unread, pair[1].run_at), reverse=True)
            unread: dict[str, datetime] = {}
            for done, (earlier, run) in enumerate(due[:most]):
                progress("Reading commits", done, len(due[:most]))
                if (stored := self._store.manifest(self._feed, run.run_at)) and stored.commit == run.commit:
                    known = self.with_commits(Run.of(stored), earlier.commit)
                    if has_changed := known != Run.of(stored):
                        with self._store.staging() as staging:
                            store_run(self._store, known, [], staging, "append")
                    # Another owner's pin stays unread for good, and is not said again every night.
                    if has_changed or run is runs[-1] or most is None:
                        unread |= dict.fromkeys(known.unread or (), run.run_at)
        except OptraceError as error:
            return [f"The commits of feed '{self._feed}' are not up to date. {error}"]
        return [f"Not all commits before run {show_time(at)} were read. {text}." for text, at in unread.items()][:3]
