"""A repository's history as a source: each first-parent commit that changed a trace page is a run.

Only its objects are read. No work tree is touched.
"""

import io
import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby, pairwise, takewhile
from pathlib import PurePosixPath
from posixpath import basename, dirname
from typing import NamedTuple

from pipeline.core.errors import OptraceError
from pipeline.core.page import Page, is_clutter, printable_name, stem_of
from pipeline.core.staging import Staging
from pipeline.core.text import counted, first_few
from pipeline.core.times import MOST_AHEAD, now, show_run, show_time
from pipeline.core.work import CONNECTIONS, in_parallel
from pipeline.dialects.reading import has_page_extension, is_trace_page, op_in_name
from pipeline.sources import TICK, Listed, Notice, free_time
from pipeline.sources.files import stage
from pipeline.sources.git.command import Git
from pipeline.store import StoredRun
from pipeline.store.records import DroppedRun

_LOG = "log --first-parent --reverse --root -m --raw -z --no-abbrev --no-renames --no-show-signature --no-relative"
_EPOCH = datetime(1970, 1, 1)
_LAST_SECOND = (datetime(9999, 1, 1) - _EPOCH).total_seconds()
# By commit, oldest first: the blob id of each path that it changed, or "" if that is no longer a file.
_Changes = dict[str, dict[str, str]]


class _File(NamedTuple):
    blob: str
    # The number of the commit that last changed it.
    changed_in: int
    # What its copies in other folders share. None unless it is named after an op.
    stem: str | None


class Repository:
    unit = "commit"

    def __init__(self, git: Git, path: str | None, pages_at: Callable[[datetime], list[Page]], drop: str) -> None:
        """`pages_at` gives a stored run's pages. `drop` is the command that removes a run, but for its `--run`."""
        self._git, self._path, self._pages_at, self._drop = git, path, pages_at, drop
        # By path and blob id. Most commits change few pages, and the others are not read from git again.
        self._pages: dict[tuple[str, str], Page] = {}
        log = git.output("rev-list", "--topo-order", "--reverse", "--timestamp", "--parents", "HEAD", "--")
        rows = [line.split() for line in log.decode().splitlines()]
        # Of every ancestor of HEAD, each after its parents.
        self._parents = {sha: parents for _, sha, *parents in rows}
        self._dates = {sha: _EPOCH + timedelta(seconds=min(int(seconds), _LAST_SECOND)) for seconds, sha, *_ in rows}
        # HEAD and its first parents, oldest first. Only these can be runs.
        self._line = [rows[-1][1]]
        while parents := self._parents[self._line[-1]]:
            self._line.append(parents[0])
        self._line.reverse()
        # In a shallow clone, the log hides the parents that the first commit's own object still names.
        self._is_shallow = b"\nparent " in git.read_object(self._line[0]).partition(b"\n\n")[0]

    def runs(self, stored: Sequence[StoredRun], dropped: Sequence[DroppedRun]) -> list[Listed]:
        """Oldest first."""
        self._stored = {run.commit: run.run_at for run in stored if run.commit}
        # The path of each blob in each stored run. Empty for one that was ingested from files.
        self._paths = dict(zip(self._stored, in_parallel(self._paths_in, [*self._stored], CONNECTIONS), strict=True))
        versions = _versions_of(self._page_changes())
        # At every commit, the blob id of each selected path.
        self._blobs, blobs = {}, dict[str, str]()
        for sha in self._line:
            self._blobs[sha] = blobs = versions[sha][0] if sha in versions else blobs
        self._check_has_runs(versions.keys())
        # Stored commits with pages that this call leaves out. If it selects nothing there, the pages have only moved.
        in_line = [sha for sha in self._line if sha in self._stored]
        self._mismatched = [sha for sha in in_line if self._blobs[sha] and self._unselected(sha)]
        known = {run.commit: run.run_at for run in dropped if run.commit} | self._stored
        # The pages of a shallow clone's first commit may have been published long before it.
        unknown = versions.keys() - known.keys() - {self._line[0] if self._is_shallow else None}
        # Among the runs of other pages, a run would seem to lose all their configs. It may only come after them.
        new = unknown & set(takewhile(lambda sha: not (self._mismatched and sha in self._stored), self._line[::-1]))
        self._leaves_out_commits = new != unknown
        dates = {sha: date for sha, date in self._earliest_times().items() if sha in new or sha in known}
        times = run_times(dates, known, {run.run_at for run in stored} | {run.run_at for run in dropped})

        def listed(sha: str) -> Listed:
            what = f"commit {sha[:10]} of {show_time(self._dates[sha])}"
            if sha not in times:
                problem = "The stored runs before and after it leave no time between them. Use a new --feed."
                return Listed(what, self._dates[sha], problem=problem)
            if sha in new and not self._blobs[sha]:
                return Listed(what, times[sha], sha, problem="It removes every trace page.")
            folders = versions[sha][1] if sha in versions else []
            copies = "has other copies of some of these pages, which were left out. Use --path."
            return Listed(what, times[sha], sha, warnings=[f"{folder} {copies}" for folder in folders])

        return list(map(listed, dates))

    def pages(self, run: Listed, have: Sequence[Page], staging: Staging) -> list[Page]:
        """A run that is stored with the pages in `have` gains those that were missing, or that a wider path adds."""
        sha = run.commit or ""
        if have:
            lacks_some = any(page.problem and not page.is_binary for page in have)
            is_wider = self._paths[sha] and self._selected(sha) > self._paths[sha].keys()
            if self._unselected(sha) or not (lacks_some or is_wider):
                return list(have)
        for path, blob in self._blobs[sha].items():
            if (path, blob) not in self._pages:
                page = stage(path, self._git.source, partial(self._open, blob), staging)
                self._pages[path, blob] = replace(page, git_blob=blob)
        return [self._pages[file] for file in self._blobs[sha].items()]

    def notices(self) -> Iterator[Notice]:
        """What there is to say at the end, of the selection and of the history."""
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
        if self._lacks_its_past():
            yield Notice(self._shallow_advice())
        for sha, run_at in self._stored.items():
            is_too_old = self._is_shallow and run_at.replace(microsecond=0) <= self._dates[self._line[0]]
            if self._paths[sha] and sha not in self._parents and not is_too_old:
                yield Notice(
                    f"The commit of run {show_run(run_at, sha)} is not in the history of {self._git.source}. "
                    f"If a force push dropped it, remove its run with: {self._drop} --run {sha[:10]}"
                )
        for earlier, later in pairwise(sha for sha in self._line if sha in self._stored):
            if self._stored[earlier] > self._stored[later]:
                yield Notice(
                    f"Run {show_run(self._stored[later], later)} is stored before its ancestor "
                    f"{show_run(self._stored[earlier], earlier)}, so a break between them reads as a fix. "
                    "A backfill into a new feed puts them in order."
                )

    def _earliest_times(self) -> dict[str, datetime]:
        """The date of each commit of the line, or the later run of an ancestor that was stored from another branch."""
        merged = {sha: self._stored[sha] for sha in self._stored.keys() - set(self._line)}
        for sha, parents in self._parents.items():
            merged[sha] = max(merged.get(one, datetime.min) for one in (sha, *parents))
        return {sha: max(self._dates[sha], merged[sha]) for sha in self._line}

    def _check_has_runs(self, changed: Set[str]) -> None:
        where = f" in {self._path}" if self._path else ""
        if changed <= {self._line[0]} and self._lacks_its_past():
            raise OptraceError(f"No commit changed a trace page{where}. {self._shallow_advice()}")
        if not changed:
            raise OptraceError(f"No commit of {self._git.source} has a trace page{where}.")

    def _lacks_its_past(self) -> bool:
        """A shallow clone is deep enough if a stored run has the pages that it begins with."""
        first = self._selected(self._line[0])
        return self._is_shallow and not any(first and first == paths.keys() for paths in self._paths.values())

    def _shallow_advice(self) -> str:
        return (
            f"{self._git.source} is a shallow clone. Its first commit, {self._line[0][:10]}, is not a run, "
            "since its pages may be older than it is. Deepen the clone with `git fetch --unshallow`, "
            "or with `fetch-depth: 0` in actions/checkout."
        )

    def _paths_in(self, sha: str) -> dict[str, str]:
        return {page.git_blob: page.name for page in self._pages_at(self._stored[sha]) if page.git_blob}

    def _selected(self, sha: str) -> set[str]:
        return set(self._blobs[sha].values())

    def _unselected(self, sha: str) -> list[str]:
        selected = self._selected(sha)
        return [path for blob, path in self._paths[sha].items() if blob not in selected]

    def _page_changes(self) -> _Changes:
        """Beside published tables, a repository's graphs, JUnit reports and profiles are most likely its test data.

        They count only if a folder is named, if there are no tables, or if the feed has some of them already.
        """
        # A folder within a checkout stands for that part of it.
        within = os.fsdecode(self._git.output("rev-parse", "--show-prefix")).rstrip("\n")
        folder = "/".join(PurePosixPath(within, (self._path or "").lstrip("/")).parts)
        only = [f":(top,literal){folder}"] if folder else []
        log = self._git.output(*_LOG.split(), "--no-follow", "--format=%x00%H", self._line[-1], "--", *only)
        fields = (field for part in log.split(b"\0") if (field := os.fsdecode(part).lstrip("\n")))
        changes, present, sha = _Changes(), set[str](), ""
        for field in fields:
            if not field.startswith(":"):
                sha = field
                continue
            _, mode, _, blob, _ = field.split()
            path, blob = printable_name(next(fields)), blob if mode.startswith("100") else ""
            if path in present or (blob and self._is_page(path, blob, folder)):
                changes.setdefault(sha, {})[path] = blob
                (present.add if blob else present.remove)(path)
        newest_first = [] if self._path or within else reversed(changes.values())
        first = {path: blob for own in newest_first for path, blob in own.items()}
        unnamed = (path for path in first if not op_in_name(path))
        others = {path for path in unnamed if not is_trace_page(path, self._open(first[path]), as_table=True)}
        is_wanted = others == first.keys() or any(others.intersection(own.values()) for own in self._paths.values())
        self._test_data = [] if is_wanted else sorted(others)
        return {sha: {path: own[path] for path in own.keys() - self._test_data} for sha, own in changes.items()}

    def _is_page(self, path: str, blob: str, folder: str) -> bool:
        if not (folder or has_page_extension(path)) or is_clutter(path.removeprefix(folder)):
            return False
        try:
            return bool(op_in_name(path)) or is_trace_page(path, self._open(blob))
        except OSError:
            return False

    def _open(self, blob: str) -> io.BytesIO:
        return io.BytesIO(self._git.read_object(blob))


def _versions_of(changes: _Changes) -> dict[str, tuple[dict[str, str], list[str]]]:
    """By each commit that changed a page: the blob id of each path, and the folders with other copies of some."""
    versions, files, before = {}, dict[str, _File](), list[tuple[str, str]]()
    for number, (sha, own) in enumerate(changes.items()):
        for path, blob in own.items():
            if blob:
                files[path] = _File(blob, number, stem_of(path) if op_in_name(path) else None)
            else:
                del files[path]
        blobs = _one_copy_each(files)
        # A move changes no page.
        content = sorted((basename(path), blob) for path, blob in blobs.items())
        if content != before:
            versions[sha] = blobs, sorted({dirname(path) or "." for path in files.keys() - blobs.keys()})
        before = content
    return versions


def _one_copy_each(files: dict[str, _File]) -> dict[str, str]:
    """Chooses one folder for each op that has pages in several.

    A folder with a full set of pages wins over a few test fixtures. Between two full sets, as when the old one was
    left behind after a move, the page that changed last wins.
    """
    sizes = Counter(map(dirname, files))
    largest = max(sizes.values(), default=0)
    ranks = {path: (2 * sizes[dirname(path)] > largest, file.changed_in, dirname(path)) for path, file in files.items()}
    best = {files[path].stem: dirname(path) for path in sorted(files, key=ranks.__getitem__)}
    return {path: blob for path, (blob, _, stem) in sorted(files.items()) if not stem or dirname(path) == best[stem]}


def run_times(
    dates: Mapping[str, datetime], fixed: Mapping[str, datetime], taken: Collection[datetime]
) -> dict[str, datetime]:
    """`dates` has the commits in order. Those in `fixed` have a run already, and no run may get a time in `taken`.

    A feed's runs are ordered by time, and must be in the order of their commits. Commit dates need not be: clocks are
    wrong, and git counts whole seconds. As many commits as possible keep their date, so that one wrong date moves no
    other run. The others are set a microsecond from a neighbour, or left out if no time is free there.
    """
    times: dict[str, datetime] = {}
    groups = [(is_fixed, list(shas)) for is_fixed, shas in groupby(dates, key=lambda sha: sha in fixed)]
    earliest = datetime.min
    for number, (is_fixed, shas) in enumerate(groups):
        if is_fixed:
            times |= {sha: fixed[sha] for sha in shas}
            earliest = max(earliest, *(fixed[sha] for sha in shas))
        else:
            latest = fixed[groups[number + 1][1][0]] if number + 1 < len(groups) else datetime.max
            placed = _between([dates[sha] for sha in shas], earliest, latest, taken)
            times |= {sha: time for sha, time in zip(shas, placed, strict=True) if time > earliest}
    return times


def _between(
    dates: Sequence[datetime], earliest: datetime, latest: datetime, taken: Collection[datetime]
) -> list[datetime]:
    last_credible = min(latest, now() + MOST_AHEAD)
    kept = _longest_ascending({index: date for index, date in enumerate(dates) if earliest <= date <= last_credible})
    # A wrongly dated commit with no run before it gets this for now. The second loop puts it just before the next run.
    undated = now() if latest == datetime.max else latest
    times: list[datetime] = []
    previous = earliest
    for index, date in enumerate(dates):
        if index in kept or previous > datetime.min:
            previous = free_time(max(date if index in kept else previous, previous + TICK), TICK, taken)
        times.append(previous if previous > datetime.min else undated)
    for index in reversed(range(len(times))):
        times[index] = latest = free_time(min(times[index], latest - TICK), -TICK, taken)
    return times


def _longest_ascending(dates: dict[int, datetime]) -> set[int]:
    """The keys of a longest subsequence that never goes back in time. Of equally long ones, the first."""
    # Patience sort, from the end: `best[n]` is the subsequence of n + 1 dates that begins latest.
    best: list[list[int]] = [[]]
    for index in reversed(dates):
        length = bisect_left(best, True, lo=1, key=lambda keys: dates[keys[0]] < dates[index])
        best[length : length + 1] = [[index, *best[length - 1]]]
    return set(best[-1])
