"""A repository's history as a source: each first-parent commit that changed a trace page is a run.

Only its objects are read. No work tree is touched.
"""

import io
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from pathlib import PurePosixPath
from posixpath import basename, dirname
from typing import NamedTuple

from pipeline.core.errors import OptraceError
from pipeline.core.page import Page, is_clutter, printable_name, stem_of
from pipeline.core.staging import Staging
from pipeline.core.text import counted, first_few
from pipeline.core.times import show_run, show_time
from pipeline.core.work import CONNECTIONS, in_parallel
from pipeline.dialects.reading import has_page_extension, is_table_page, is_trace_page, op_in_name
from pipeline.sources import Listed, Notice, PastRun, Source
from pipeline.sources.files import stage
from pipeline.sources.git.command import Branch, Commit, Git
from pipeline.sources.git.run_times import run_times

_LOG = "log --first-parent --reverse --root -m --raw -z --no-abbrev --no-renames --no-show-signature --no-relative"


@dataclass(frozen=True)
class Version:
    """The trace pages as one commit left them."""

    sha: str
    # The blob id of each path.
    blobs: dict[str, str]
    # Folders with other copies of some of these pages.
    passed_over: list[str]


class _File(NamedTuple):
    blob: str
    # The number of the commit that last changed it.
    changed_in: int
    # What its copies in other folders share. None unless it is named after an op.
    stem: str | None


class Repository(Source):
    unit = "commit"
    repeats_pages = True

    def __init__(self, git: Git, path: str | None, drop_command: Callable[[str], str]) -> None:
        """`drop_command` gives the command that removes a commit's run."""
        self._git, self._path, self._drop_command = git, path, drop_command
        self._branch = Branch(git)
        # By path and blob id. Most commits change few pages, and the others are not read from git again.
        self._pages: dict[tuple[str, str], Page] = {}

    def runs(self, past: Sequence[PastRun], since: datetime | None) -> list[Listed]:
        line, stored = self._branch.line, [run for run in past if run.commit and run.pages]
        self._stored = {run.commit or "": run.run_at for run in stored}
        # The path of each blob in each stored run. Empty for one that was ingested from files.
        self._paths = dict(zip(self._stored, in_parallel(_paths_in, stored, CONNECTIONS), strict=True))
        self._stored_in_order = [commit.sha for commit in line if commit.sha in self._stored]
        self._versions, self._test_data = self._find_versions()
        self._positions = [self._branch.position(version.sha) for version in self._versions]
        # Stored commits with pages that this call leaves out. If it selects nothing there, the pages have only moved.
        self._mismatched = [sha for sha in self._stored_in_order if self._selected(sha) and self._unselected(sha)]
        # Among the runs of other pages, a run would seem to lose all their configs. It may only come after them.
        after = self._branch.position(self._stored_in_order[-1]) if self._mismatched else -1

        known = {run.commit: run.run_at for run in past if run.commit} | self._stored
        unknown = {version.sha: version for version in self._possible_runs() if version.sha not in known}
        new = {sha: version for sha, version in unknown.items() if self._branch.position(sha) > after}
        self._leaves_out_commits = len(new) < len(unknown)
        commits = [commit for commit in line if commit.sha in new or commit.sha in known]
        times = run_times(self._dates(commits), known, {run.run_at for run in past})

        def listed(commit: Commit) -> Listed:
            what = f"commit {commit.sha[:10]} of {show_time(commit.committed_at)}"
            if commit.sha not in times:
                problem = "The stored runs before and after it leave no time between them. Use a new --feed."
                return Listed(what, commit.committed_at, problem=problem)
            is_empty = commit.sha in new and not new[commit.sha].blobs
            return Listed(
                what, times[commit.sha], commit.sha, problem="It removes every trace page." if is_empty else None
            )

        return list(map(listed, commits))

    def pages(self, run: Listed, have: Sequence[Page], staging: Staging) -> list[Page]:
        """A stored run gains the pages that were missing, or that a wider path adds."""
        sha = run.commit or ""
        if have:
            lacks_some = any(page.problem and not page.is_binary for page in have)
            is_wider = self._paths[sha] and self._selected(sha) > self._paths[sha].keys()
            if self._unselected(sha) or not (lacks_some or is_wider):
                return list(have)
        version = self._version_at(sha)
        return [self._page(path, blob, staging) for path, blob in version.blobs.items()] if version else []

    def notices(self, run: Listed | None = None) -> Iterator[Notice]:
        if run is None:
            yield from self._of_the_selection()
            yield from self._of_the_history()
        elif version := self._version_at(run.commit or ""):
            for folder in version.passed_over:
                yield Notice(f"{folder} has other copies of some of these pages, which were left out. Use --path.")

    def _of_the_selection(self) -> Iterator[Notice]:
        if self._test_data and self._pages:
            yield Notice(
                f"Graphs, JUnit reports and profiles were taken for test data and left out: "
                f"{first_few(self._test_data, 3)}. To store them, name their folder with --path and use another --feed."
            )
        if self._mismatched:
            has_other_pages = any(self._selected(sha) - self._paths[sha].keys() for sha in self._mismatched)
            yield Notice(
                f"The feed seems to have been stored with another --path: it has "
                f"{counted(len(self._mismatched), 'run')} with pages that this one leaves out, such as "
                f"{first_few(self._unselected(self._mismatched[-1]), 2)}. "
                "Those runs stay as they are, and only later commits are added. "
                "For the whole history of these pages, backfill into another --feed.",
                leaves_gap=has_other_pages or self._leaves_out_commits,
            )

    def _of_the_history(self) -> Iterator[Notice]:
        if self._lacks_its_past():
            yield Notice(self._shallow_advice())
        for sha, run_at in self._stored.items():
            is_too_old = self._branch.is_shallow and run_at.replace(microsecond=0) <= self._branch.line[0].committed_at
            if self._paths[sha] and sha not in self._branch.commits and not is_too_old:
                yield Notice(
                    f"The commit of run {show_run(run_at, sha)} is not in the history of {self._git.source}. "
                    f"If a force push dropped it, remove its run with: {self._drop_command(sha[:10])}"
                )
        for earlier, later in pairwise(self._stored_in_order):
            if self._stored[earlier] > self._stored[later]:
                yield Notice(
                    f"Run {show_run(self._stored[later], later)} is stored before its ancestor "
                    f"{show_run(self._stored[earlier], earlier)}, so a break between them reads as a fix. "
                    "A backfill into a new feed puts them in order."
                )

    def _dates(self, commits: Sequence[Commit]) -> dict[str, datetime]:
        """None is earlier than the run of an ancestor that was stored from another branch."""
        merged = [
            (self._branch.position(merge), run_at)
            for sha, run_at in self._stored.items()
            if sha in self._branch.commits and (merge := self._branch.merge_of(sha)) != sha
        ]
        return {
            one.sha: max([one.committed_at, *(at for place, at in merged if place <= self._branch.position(one.sha))])
            for one in commits
        }

    def _possible_runs(self) -> list[Version]:
        """The pages of a shallow clone's first commit may have been published long before it."""
        excluded = self._branch.line[0].sha if self._branch.is_shallow else None
        versions = [version for version in self._versions if version.sha != excluded]
        where = f" in {self._path}" if self._path else ""
        if not versions and self._lacks_its_past():
            raise OptraceError(f"No commit changed a trace page{where}. {self._shallow_advice()}")
        if not self._versions:
            raise OptraceError(f"No commit of {self._git.source} has a trace page{where}.")
        return versions

    def _lacks_its_past(self) -> bool:
        """A shallow clone is deep enough if a stored run has the pages that it begins with."""
        first = self._selected(self._branch.line[0].sha)
        return self._branch.is_shallow and not any(first and first == paths.keys() for paths in self._paths.values())

    def _shallow_advice(self) -> str:
        return (
            f"{self._git.source} is a shallow clone. Its first commit, {self._branch.line[0].sha[:10]}, is not a run, "
            "since its pages may be older than it is. Deepen the clone with `git fetch --unshallow`, "
            "or with `fetch-depth: 0` in actions/checkout."
        )

    def _version_at(self, sha: str) -> Version | None:
        """The selected pages of a commit, which need not have changed any."""
        count = bisect_right(self._positions, self._branch.position(sha))
        return self._versions[count - 1] if count else None

    def _selected(self, sha: str) -> set[str]:
        version = self._version_at(sha)
        return set(version.blobs.values()) if version else set()

    def _unselected(self, sha: str) -> list[str]:
        selected = self._selected(sha)
        return [path for blob, path in self._paths[sha].items() if blob not in selected]

    def _page(self, path: str, blob: str, staging: Staging) -> Page:
        if (path, blob) not in self._pages:
            page = stage(path, self._git.source, lambda: self._open(blob), staging)
            self._pages[path, blob] = replace(page, git_blob=blob)
        return self._pages[path, blob]

    def _find_versions(self) -> tuple[list[Version], list[str]]:
        """One for each first-parent commit that changed a trace page, oldest first, and the paths that are left out.

        Beside published tables, a repository's graphs, JUnit reports and profiles are most likely its test data.
        They count only if a folder is named, if there are no tables, or if the feed has some of them already.
        """
        # A folder within a checkout stands for that part of it.
        within = os.fsdecode(self._git.output("rev-parse", "--show-prefix")).rstrip("\n")
        folder = PurePosixPath(within, (self._path or "").lstrip("/")).as_posix()
        changes, first_blobs = self._page_changes("" if folder == "." else folder)
        others = (
            set() if self._path or within else {p for p, blob in first_blobs.items() if not self._is_table(p, blob)}
        )
        if others == first_blobs.keys() or any(others.intersection(own.values()) for own in self._paths.values()):
            others = set()
        kept = {sha: {path: own[path] for path in own.keys() - others} for sha, own in changes.items()}
        return list(_versions_of(kept)), sorted(others)

    def _page_changes(self, folder: str) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
        """The changes to trace pages by commit, and the blob with which each path first was a page."""
        changes: dict[str, dict[str, str]] = {}
        first_blobs: dict[str, str] = {}
        present: set[str] = set()
        for sha, files in self._changes(folder).items():
            for path, blob in files:
                if path in present or (blob and self._is_page(path, blob, folder)):
                    changes.setdefault(sha, {})[path] = blob
                    first_blobs.setdefault(path, blob)
                    (present.add if blob else present.remove)(path)
        return changes, first_blobs

    def _changes(self, folder: str) -> dict[str, list[tuple[str, str]]]:
        """The paths that each commit changed, with the new blob id, or "" for a path that is no longer a file."""
        only = [f":(top,literal){folder}"] if folder else []
        output = self._git.output(
            *_LOG.split(), "--no-follow", "--format=%x00%H", self._branch.line[-1].sha, "--", *only
        )
        fields = (field for part in output.split(b"\0") if (field := os.fsdecode(part).lstrip("\n")))
        commits: dict[str, list[tuple[str, str]]] = {}
        changes: list[tuple[str, str]] = []
        for field in fields:
            if field.startswith(":"):
                _, mode, _, blob, _ = field.split()
                changes.append((printable_name(next(fields)), blob if mode.startswith("100") else ""))
            else:
                changes = commits.setdefault(field, [])
        return commits

    def _is_page(self, path: str, blob: str, folder: str) -> bool:
        if not (folder or has_page_extension(path)) or is_clutter(path.removeprefix(folder)):
            return False
        try:
            return bool(op_in_name(path)) or is_trace_page(path, self._open(blob))
        except OSError:
            return False

    def _is_table(self, path: str, blob: str) -> bool:
        return bool(op_in_name(path)) or is_table_page(path, self._open(blob))

    def _open(self, blob: str) -> io.BytesIO:
        return io.BytesIO(self._git.read_object(blob))


def _paths_in(run: PastRun) -> dict[str, str]:
    return {page.git_blob: page.name for page in (run.pages() if run.pages else ()) if page.git_blob}


def _versions_of(changes: Mapping[str, Mapping[str, str]]) -> Iterator[Version]:
    """`changes` has, for each commit in order, the new blob id of each page that it changed, or "" if it went."""
    files: dict[str, _File] = {}
    before: list[tuple[str, str]] = []
    for number, (sha, changed) in enumerate(changes.items()):
        if not changed:
            continue
        for path, blob in changed.items():
            if blob:
                files[path] = _File(blob, number, stem_of(path) if op_in_name(path) else None)
            else:
                del files[path]
        blobs = _one_copy_each(files)
        # A move changes no page.
        content = sorted((basename(path), blob) for path, blob in blobs.items())
        if content != before:
            yield Version(sha, blobs, sorted({dirname(path) or "." for path in files.keys() - blobs.keys()}))
        before = content


def _one_copy_each(files: dict[str, _File]) -> dict[str, str]:
    """Chooses one folder for each op that has pages in several.

    A folder with a full set of pages wins over a few test fixtures. Between two full sets, as when the old one was
    left behind after a move, the page that changed last wins.
    """
    sizes = Counter(map(dirname, files))
    largest = max(sizes.values(), default=0)
    best: dict[str, tuple[bool, int, str]] = {}
    for path, file in files.items():
        if file.stem:
            rank = 2 * sizes[dirname(path)] > largest, file.changed_in, dirname(path)
            best[file.stem] = max(best.get(file.stem, rank), rank)
    return {
        path: file.blob for path, file in sorted(files.items()) if not file.stem or dirname(path) == best[file.stem][2]
    }
