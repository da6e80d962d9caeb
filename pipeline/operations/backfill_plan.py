"""Compares a repository's history with what a feed has of it: which commits to store, and what to warn of."""

import shlex
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from pipeline.core.errors import DamagedStoreError, OptraceError
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.core.phrases import counted, first_few
from pipeline.core.times import show_run
from pipeline.dialects.names import is_tabular
from pipeline.operations.backfill_common import Notice
from pipeline.sources.git import Repository, Version
from pipeline.sources.git.run_times import run_times
from pipeline.store import Store
from pipeline.store.store import StoredRun


@dataclass(frozen=True)
class _StoredCommit:
    run: StoredRun
    # The path of each blob in the run. Empty if it was ingested from files, or if its manifest is damaged.
    paths: dict[str, str]
    has_only_tables: bool = True
    lacks_subjects: bool = False


class Plan:
    """`commits` are those that are, were or will be runs, in order. `times` and `to_store` are by their hashes."""

    def __init__(self, store: Store, feed: str, repository: Repository, path: str | None) -> None:
        self._store, self._feed, self._source, self._branch = store, feed, repository.source, repository.branch
        runs, dropped = store.runs(feed), store.dropped(feed)
        read = in_parallel(self._read, [run for run in runs if run.commit], CONNECTIONS)
        self._stored = {one.run.commit or "": one for one in read}
        self._stored_in_order = [commit.sha for commit in self._branch.line if commit.sha in self._stored]
        takes_every_kind = not all(one.has_only_tables for one in read)
        self._versions, self._test_data = repository.versions(path, takes_every_kind)
        self._positions = [self._branch.position(version.sha) for version in self._versions]
        # Stored commits with pages that this call leaves out. If it selects nothing there, the pages have only moved.
        self._mismatched = [sha for sha in self._stored_in_order if self._selected(sha) and self._unselected(sha)]

        known = {run.commit: run.run_at for run in dropped if run.commit}
        known |= {sha: one.run.run_at for sha, one in self._stored.items()}
        unknown = [version for version in self._possible_runs(path) if version.sha not in known]
        new = {version.sha: version for version in unknown if self._can_be_added(version.sha)}
        self._leaves_out_commits = len(new) < len(unknown)

        self.commits = [commit for commit in self._branch.line if commit.sha in new or commit.sha in known]
        taken = {run.run_at for run in runs} | {run.run_at for run in dropped}
        self.times = run_times(self._dates(), known, taken)
        self.to_store = new | {sha: version for sha in self._stored_in_order if (version := self._more_complete(sha))}

    def versions_to_store(self) -> list[Version]:
        """In order. A commit for which there is no time is left out."""
        return [self.to_store[one.sha] for one in self.commits if one.sha in self.to_store and one.sha in self.times]

    def is_stored(self, sha: str) -> bool:
        return sha in self._stored

    def lacks_subjects(self, sha: str) -> bool:
        """Whether it is stored without the commits before it: by `ingest`, in format 1, or from a shallow clone."""
        return sha in self._stored and self._stored[sha].lacks_subjects

    def notices(self) -> Iterator[Notice]:
        if self._test_data and self.to_store:
            yield Notice(
                f"Graphs, JUnit reports and profiles were taken for test data and left out: "
                f"{first_few(self._test_data, 3)}. To store them, name their folder with --path and use another --feed."
            )
        if self._lacks_its_past():
            yield Notice(self._shallow_advice())
        yield from self._lost_commits()
        if self._mismatched:
            yield self._other_path()
        for earlier, later in pairwise(self._stored[sha].run for sha in self._stored_in_order):
            if earlier.run_at > later.run_at:
                yield Notice(
                    f"Run {show_run(later.run_at, later.commit)} is stored before its ancestor "
                    f"{show_run(earlier.run_at, earlier.commit)}, so a break between them reads as a fix. "
                    "A backfill into a new feed puts them in order."
                )

    def _dates(self) -> dict[str, datetime]:
        """Of `commits`. None is earlier than the run of an ancestor that was stored from another branch."""
        merged = [
            (self._branch.position(merge), stored.run.run_at)
            for sha, stored in self._stored.items()
            if sha in self._branch.commits and (merge := self._branch.merge_of(sha)) != sha
        ]
        dates = {}
        for commit in self.commits:
            ancestors = [run_at for position, run_at in merged if position <= self._branch.position(commit.sha)]
            dates[commit.sha] = max([commit.committed_at, *ancestors])
        return dates

    def _possible_runs(self, path: str | None) -> list[Version]:
        """The pages of a shallow clone's first commit may have been published long before it."""
        excluded = self._branch.line[0].sha if self._branch.is_shallow else None
        versions = [version for version in self._versions if version.sha != excluded]
        where = f" in {path}" if path else ""
        if not versions and self._lacks_its_past():
            raise OptraceError(f"No commit changed a trace page{where}. {self._shallow_advice()}")
        if not self._versions:
            raise OptraceError(f"No commit of {self._source} has a trace page{where}.")
        return versions

    def _lacks_its_past(self) -> bool:
        """A shallow clone is deep enough if a stored run has the pages that it begins with."""
        first = self._selected(self._branch.line[0].sha)
        return self._branch.is_shallow and not any(first and first == one.paths.keys() for one in self._stored.values())

    def _can_be_added(self, sha: str) -> bool:
        """Among the runs of other pages, a run would seem to lose all their configs. It may only come after them."""
        return not self._mismatched or self._branch.position(sha) > self._branch.position(self._stored_in_order[-1])

    def _version_at(self, sha: str) -> Version | None:
        """The selected pages of a commit, which need not have changed any."""
        count = bisect_right(self._positions, self._branch.position(sha))
        return replace(self._versions[count - 1], sha=sha) if count else None

    def _read(self, run: StoredRun) -> _StoredCommit:
        with suppress(DamagedStoreError):
            if manifest := self._store.manifest(self._feed, run.run_at):
                return _StoredCommit(
                    run,
                    {page.git_blob: page.name for page in manifest.pages if page.git_blob},
                    all(is_tabular(page.dialect) for page in manifest.read_pages if page.git_blob and page.dialect),
                    lacks_subjects=manifest.since_commit is None,
                )
        return _StoredCommit(run, {})

    def _selected(self, sha: str) -> set[str]:
        version = self._version_at(sha)
        return set(version.blobs.values()) if version else set()

    def _unselected(self, sha: str) -> list[str]:
        selected = self._selected(sha)
        return [path for blob, path in self._stored[sha].paths.items() if blob not in selected]

    def _more_complete(self, sha: str) -> Version | None:
        """The commit's pages, if they may add to its run: some were missing, or the path is now a wider one."""
        stored = self._stored[sha]
        has_more = stored.paths and self._selected(sha) > stored.paths.keys()
        is_wanted = has_more or (stored.run.missing_pages and not self._unselected(sha))
        return self._version_at(sha) if is_wanted else None

    def _shallow_advice(self) -> str:
        return (
            f"{self._source} is a shallow clone. Its first commit, {self._branch.line[0].sha[:10]}, is not a run, "
            "since its pages may be older than it is. Deepen the clone with `git fetch --unshallow`, "
            "or with `fetch-depth: 0` in actions/checkout."
        )

    def _lost_commits(self) -> Iterator[Notice]:
        first = self._branch.line[0]
        for sha, stored in self._stored.items():
            is_out_of_sight = self._branch.is_shallow and stored.run.run_at.replace(microsecond=0) <= first.committed_at
            if stored.paths and sha not in self._branch.commits and not is_out_of_sight:
                drop = ["optrace", "drop", "--feed", self._feed, "--run", sha[:10], "--store", self._store.root]
                yield Notice(
                    f"The commit of run {show_run(stored.run.run_at, sha)} is not in the history of {self._source}. "
                    f"If a force push dropped it, remove its run with: {shlex.join(drop)}"
                )

    def _other_path(self) -> Notice:
        has_other_pages = any(self._selected(sha) - self._stored[sha].paths.keys() for sha in self._mismatched)
        return Notice(
            f"Feed '{self._feed}' seems to have been stored with another --path: it has "
            f"{counted(len(self._mismatched), 'run')} with pages that this one leaves out, such as "
            f"{first_few(self._unselected(self._mismatched[-1]), 2)}. "
            "Those runs stay as they are, and only later commits are added. "
            "For the whole history of these pages, backfill into another --feed.",
            leaves_gap=has_other_pages or self._leaves_out_commits,
        )
