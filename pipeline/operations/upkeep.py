"""Looks after a store: says how its feeds are doing, checks its files, drops runs, and keeps marks."""

import logging
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from pipeline.core.errors import DamagedStoreError, OptraceError, StaleHistoryError
from pipeline.core.settings import chosen_feed, no_such_feed
from pipeline.core.text import counted, first_few, for_terminal, show_size
from pipeline.core.times import is_far_ahead, now, show_run, show_time
from pipeline.core.work import CONNECTIONS, Progress, in_parallel, silent
from pipeline.dialects import DIALECTS
from pipeline.operations.ingest import prepare_feed
from pipeline.operations.rebuild import upgrade
from pipeline.query import ask
from pipeline.query.runs import find_run
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.targets import Target, find_target
from pipeline.store import Store, layout
from pipeline.store.catalog import Catalog, FeedRecords, check_history, check_manifests, committed_paths, feeds_in
from pipeline.store.rebuilding import Record, run_name
from pipeline.store.records import Fetch, Fingerprint, Manifest, read, read_raw
from pipeline.store.transaction import strays_among

# One missed night of a nightly feed is a gap; a quiet hour of a feed with many runs a day is not.
_GAP_FACTOR, _SHORTEST_GAP = 1.5, timedelta(hours=36)
_REBUILD = "Run `optrace rebuild`."
_RESTORE = (
    "Restore it from a backup, ingest its run again with --replace, "
    "or give it up with `optrace rebuild --skip-damaged`."
)
_RUNS_LISTED = 10
_log = logging.getLogger(__name__)


class FeedStatus:
    """Whether its runs still arrive, and whether they can be trusted."""

    def __init__(self, store: Store, feed: str, max_age: timedelta | None) -> None:
        self._store, self._catalog, self._feed = store, store.catalog(), feed
        self._runs = list(Record(store.storage, self._catalog, feed).manifests.values())
        # A run that is dated in the future must not hide a feed that has stopped.
        past = [run for run in self._runs if not is_far_ahead(run.run_at)]
        self._latest, self._gaps = past[-1] if past else None, _gaps([run.run_at for run in past])
        self._age = max(timedelta(), now() - past[-1].run_at) if past else None
        self.is_too_old = max_age is not None and (self._age is None or self._age > max_age)

    def line(self) -> str:
        parts = [counted(len(self._runs), "run")]
        if self._latest and self._age is not None:
            age = f"{_show_age(self._age)} old{' (too old)' if self.is_too_old else ''}"
            parts.append(f"the latest {show_run(self._latest.run_at, self._latest.commit)}, {age}")
        if self._gaps:
            (before, after), which = self._gaps[-1], "the last " if len(self._gaps) > 1 else ""
            parts.append(f"{counted(len(self._gaps), 'gap')}, {which}from {before.date()} to {after.date()}")
        parts += [show_size(self._size())] if self._gaps else ["no gaps", show_size(self._size())]
        return " ".join([f"{self._feed}: {'; '.join(parts) if self._runs else 'no runs'}.", *self._warnings()])

    def fields(self) -> dict[str, Any]:
        return {
            "feed": self._feed,
            "runs": len(self._runs),
            "latest_run_at": self._latest and self._latest.run_at.isoformat(),
            "latest_commit": self._latest and self._latest.commit,
            "age_seconds": None if self._age is None else int(self._age.total_seconds()),
            "is_too_old": self.is_too_old,
            "gaps": [{"after": before.isoformat(), "before": after.isoformat()} for before, after in self._gaps],
            "size_bytes": self._size(),
            "warnings": list(self._warnings()),
        }

    def _size(self) -> int:
        """A page that several feeds share counts for each."""
        storage, state = self._store.storage, self._catalog.feeds.get(self._feed)
        pages = {layout.raw_path(page.sha256) for run in self._runs for page in run.pages if page.sha256}
        size = sum(size for path, size in storage.sizes(f"{layout.RAW}/").items() if path in pages)
        derived = [*(run.files for run in self._runs), state.history if state else {}]
        size += sum(file.size for files in derived for file in files.values())
        return size + sum(storage.sizes(layout.run_prefix(self._feed)).values())

    def _warnings(self) -> Iterator[str]:
        if self._feed in self._catalog.feeds:
            query, run_at = "from run_warnings where run_at = {} order by kind", self._latest and self._latest.run_at
            try:
                rows = ask(self._store, lambda snapshot: snapshot.rows(query, run_at), self._feed)
                yield from (f"The latest run {row['warning']}." for row in rows)
            except DamagedStoreError as error:
                yield str(error)
        for run_at in filter(is_far_ahead, (run.run_at for run in self._runs)):
            yield f"Run {show_time(run_at)} is dated in the future. If that is a mistake, `optrace drop` removes it."
        versions = {dialect.name: dialect.version for dialect in DIALECTS}
        outdated = sum(
            any(page.reader_version < versions.get(page.dialect or "", 0) for page in run.read_pages)
            for run in self._runs
        )
        if self._catalog.needs_upgrade:
            yield "The store has an older format. The next write, or `optrace rebuild`, upgrades it."
        elif outdated:
            yield f"An older reader read {counted(outdated, 'run')}. `optrace rebuild` reads them again."


def _gaps(times: list[datetime]) -> list[tuple[datetime, datetime]]:
    """The runs on either side of each. The usual pause is the median."""
    pauses = sorted(after - before for before, after in pairwise(times)) or [timedelta()]
    longest = max(_GAP_FACTOR * pauses[(len(pauses) - 1) // 2], _SHORTEST_GAP)
    return [(before, after) for before, after in pairwise(times) if after - before > longest]


def _show_age(age: timedelta) -> str:
    hours = age // timedelta(hours=1)
    if hours < 2:
        return counted(age // timedelta(minutes=1), "minute")
    return counted(hours, "hour") if hours < 72 else counted(age.days, "day")


def verify(store: Store, progress: Progress) -> "Inspection":
    """Only reads. A writer at work can make files come and go, so a fault counts only if nothing was written."""
    store.require_exists()
    before, found = store.version(), Inspection(store, progress)
    if found.problems and store.version() != before:
        with store.storage.lock("a second look at what `optrace verify` found"):
            return Inspection(store, progress)
    return found


class Inspection:
    """Checks every file against what was written, and says what to do about each fault."""

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store, self._storage = store, store.storage
        self.runs, self.problems = 0, list[str]()
        # Each file that was read, with what is wrong with it. Many runs share a page, which is read once.
        self.files: dict[str, str | None] = {}
        try:
            catalog = store.catalog()
        except DamagedStoreError as error:
            catalog, self.problems = Catalog(), [str(error)]
        for feed, manifests in feeds_in(self._storage, catalog).items():
            record = Record(self._storage, catalog, feed)
            self.runs += len(manifests)
            self.files |= dict.fromkeys(record.paths)
            of_runs = in_parallel(self._of_run, [*record.manifests.values()], CONNECTIONS, progress, "Checking runs")
            self.problems += [f"{damage} {_RESTORE}" for damage in record.damage]
            self.problems += [problem for own in of_runs for problem in own]
            if catalog.serial:
                self.problems += self._of_history(catalog, record, manifests)
        # The traces of a run whose manifest is lost would each pass for a stray.
        if not self.problems:
            self.problems += self._strays(catalog)

    def _of_run(self, run: Manifest) -> list[str]:
        name = run_name(run.feed, run.run_at)
        raw = {page.name: self._fault(layout.raw_path(page.sha256), None) for page in run.pages if page.sha256}
        problems = [f"{name}, page {page}: {fault}. {_RESTORE}" for page, fault in raw.items() if fault]
        return problems + [f"{name}: {fault}. {_REBUILD}" for fault in self._faults(run.files)]

    def _of_history(self, catalog: Catalog, record: Record, manifests: list[str]) -> list[str]:
        feed, state = record.feed, catalog.feeds.get(record.feed)
        if problems := [f"Feed '{feed}': {one}. {_REBUILD}" for one in self._faults(state.history if state else {})]:
            return problems
        if unknown := sorted(record.manifests.keys() - record.source.runs_in_history()):
            return [f"{run_name(feed, run_at)}: history is behind it. {_REBUILD}" for run_at in unknown]
        try:
            check_history(self._storage, catalog, feed, self._store.settings.threshold_of(feed))
            check_manifests(catalog, feed, manifests)
        except StaleHistoryError as error:
            return [] if record.damage else [str(error)]
        marks = {Path(path).stem for path in record.paths if layout.is_mark(path)}
        is_same = marks == {row["mark_id"] for row in record.source.history_rows("marks")}
        return [] if is_same else [f"Feed '{feed}': its history does not match its marks. {_REBUILD}"]

    def _strays(self, catalog: Catalog) -> Iterator[str]:
        """A plain glob of `traces/` would count their rows."""
        paths = [path for path in self._storage.list(f"{layout.TRACES}/") if path.endswith(".parquet")]
        for path in paths:
            if not layout.writer_of(path):
                yield f"{path} belongs to no run, and optrace did not write it. Move it out of {layout.TRACES}/."
        if self._storage.read(layout.REBUILD_MARKER) is None:
            manifests = [path for own in feeds_in(self._storage, catalog).values() for path in own]
            for path in strays_among(self._storage, paths, catalog, manifests):
                yield f"{path} belongs to no run. {_REBUILD}"

    def _faults(self, files: dict[str, Fingerprint]) -> Iterator[str]:
        return filter(None, map(self._fault, files, files.values()))

    def _fault(self, path: str, expected: Fingerprint | None) -> str | None:
        """A raw page has no fingerprint, since its name is its hash."""
        if path not in self.files:
            try:
                expected.check(path, self._storage.read(path)) if expected else read_raw(self._storage, Path(path).stem)
                self.files[path] = None
            except DamagedStoreError as error:
                self.files[path] = str(error)
        return self.files[path]


class Drop:
    """Of the run that is named, of those before a time, or else of all. Nothing goes until it is carried out."""

    def __init__(self, store: Store, feed: str, run: str | None = None, before: datetime | None = None) -> None:
        self._store, self._storage, self.feed = store, store.storage, feed
        self._pages_of_run = cache(partial(self._pages_of, Manifest))
        store.require_exists()
        # A drop that was killed after its commit has no runs left to drop, but still has their files to delete.
        self._catalog = store.clear_leftovers()
        if not (stored := store.runs(feed)):
            raise no_such_feed(feed, store.root, store.feeds())
        named = None if run is None else find_run(list(map(vars, stored)), run)["run_at"]
        self.runs = [one for one in stored if named in (None, one.run_at) and one.run_at < (before or datetime.max)]
        self._runs_left, self._times = len(stored) - len(self.runs), {one.run_at for one in self.runs}
        self._find_unneeded(self._catalog)

    def lines(self) -> Iterator[str]:
        """What would go."""
        if self.runs:
            left = f"and leaves {self._runs_left:,}" if self._runs_left else "which is all that it has"
            yield f"This drops {counted(len(self.runs), 'run')} of feed {self.feed}, {left}:"
        else:
            yield f"No run of feed {self.feed} is that old."
        listed = [f"  {show_run(run.run_at, run.commit)}  {counted(run.traces, 'trace')}" for run in self.runs]
        if len(listed) > _RUNS_LISTED:
            listed[_RUNS_LISTED - 2 : -1] = [f"  … and {len(listed) - _RUNS_LISTED + 1:,} more"]
        yield from listed
        if not self._runs_left and (marks := FeedRecords(self._storage, self._catalog, self.feed).mark_paths()):
            yield f"It removes the feed's {counted(len(marks), 'mark')}."
        if self.raw_pages:
            yield f"It deletes {counted(len(self.raw_pages), 'raw page')} that no run needs, for good."

    def carry_out(self, progress: Progress = silent) -> list[str]:
        """Returns what the user should be told."""
        notes = prepare_feed(self._store, self.feed, progress)
        with self._store.writer(self.feed, f"a drop from feed '{self.feed}'") as writer:
            # The search reads every manifest, so it runs under the lock only after another write.
            if writer.catalog != self._catalog:
                self._find_unneeded(writer.catalog)
            writer.drop_runs(self._times, [*self.raw_pages, *self._others])
        return notes + self._warnings

    def _find_unneeded(self, catalog: Catalog) -> None:
        """The raw pages, the records of fetches, and the report of a feed that has no run left."""
        feeds = feeds_in(self._storage, catalog)
        fetches = list(filter(layout.is_fetch, self._storage.list(f"{layout.FETCHES}/")))
        own = {path: layout.run_time_of(path) for path in feeds.get(self.feed, ())}
        if days_left := {run_at.date() for run_at in set(own.values()) - self._times}:
            days = {run_at.date() for run_at in self._times} - days_left
            self._others = [layout.FETCH.format(feed=self.feed, day=day) for day in days]
        else:
            self._others = [path for path in fetches if layout.feed_of(path) == self.feed]
            self._others.append(layout.REPORT.format(feed=self.feed))
        self.raw_pages, self._warnings = list[str](), list[str]()
        try:
            for feed, paths in feeds.items():
                check_manifests(catalog, feed, paths)
            staying = [path for paths in feeds.values() for path in paths if own.get(path) not in self._times]
            needed = in_parallel(self._pages_of_run, staying, CONNECTIONS)
            # A fetch's record is rewritten in place, so it is read each time.
            kept = [path for path in fetches if path not in self._others]
            needed += in_parallel(partial(self._pages_of, Fetch), kept, CONNECTIONS)
        except DamagedStoreError as error:
            self._warnings = [f"No raw page was deleted, since a run whose record is damaged may need it: {error}"]
        else:
            stored = filter(layout.is_raw, committed_paths(self._storage, catalog, f"{layout.RAW}/"))
            self.raw_pages = sorted(set(stored).difference(*needed))

    def _pages_of(self, kind: type[Manifest | Fetch], path: str) -> set[str]:
        return {layout.raw_path(page.sha256) for page in read(kind, self._storage, path).pages if page.sha256}


def add_mark(
    store: Store, feed: str | None, name: str, reason: str, ticket: str | None, until: date | None, progress: Progress
) -> tuple[Target, str, list[Row]]:
    """Returns the target, its feed, and its earlier marks. Without a feed, it is the one that has the target."""
    if not reason.strip():
        raise OptraceError("A mark needs a reason. Give one with --reason.")

    def look_up(snapshot: Snapshot) -> tuple[Target, str, list[Row]]:
        target = find_target(snapshot, name, ("op", "incident", "config", "test"))
        chosen = chosen_feed(target.feeds)
        earlier = snapshot.rows("from marks where feed = {} and target = {} order by marked_at", chosen, target.name)
        return target, chosen, earlier

    target, chosen, earlier = ask(store, look_up, feed)
    for note in prepare_feed(store, chosen, progress):
        _log.warning(for_terminal(note))
    assert target.kind != "model"
    store.put_mark(chosen, target.name, target.kind, reason.strip(), ticket or None, until)
    return target, chosen, earlier


def remove_marks(store: Store, feed: str | None, name: str) -> list[Row]:
    """Takes back every mark on a target, and returns them. The target itself need not exist any more."""
    name = name.strip()
    marks = ask(store, lambda snapshot: snapshot.rows("from stored.marks order by marked_at"), feed)
    found = [mark for mark in marks if mark["target"] == name] or [
        mark
        for mark in marks
        if name and mark["target_kind"] in ("incident", "config") and mark["target"].startswith(name.lower())
    ]
    if not found:
        marked = first_few(sorted({mark["target"] for mark in marks}), 10)
        raise OptraceError(f"There is no mark on '{name}'." + (f" There are marks on: {marked}." if marked else ""))
    if len(targets := sorted({mark["target"] for mark in found})) > 1:
        raise OptraceError(f"'{name}' starts {len(targets)} marked ids. Give more of it: {first_few(targets)}.")
    chosen = chosen_feed(sorted({mark["feed"] for mark in found}))
    for note in upgrade(store):
        _log.warning(for_terminal(note))
    return [vars(mark) for mark in store.remove_marks(chosen, targets[0])]
