"""A feed's history: small tables from which every cross-run view is answered.

Most say how a run differs from the one before it. Storing or dropping a run, even an old one, therefore needs only
its two neighbours, however long the feed is. Tables are cut by quarter, so that a night rewrites little and a year
is few files.
"""

import secrets
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.parallel import in_parallel
from pipeline.core.vectors import rows_where, table_of
from pipeline.store import layout, parquet, summaries
from pipeline.store.catalog import Catalog, FeedRecords
from pipeline.store.parquet import SCHEMAS
from pipeline.store.records import DroppedRun, Fingerprint, Manifest, Mark
from pipeline.store.staged_run import StagedRun
from pipeline.store.steps import RunResults, commits_between, onsets_in, steps_between, without_configs
from pipeline.store.storage import Storage

_BY_RUN = ("runs", "ops", "pages", "measures", "graphs", "steps", "onsets", "commits")
_NOT_BY_QUARTER = ("runs", "marks")
_ALL = "all"


class FeedFiles(Protocol):
    """Where a history finds what it is derived from: in the store, or among the files of a rebuild."""

    def read(self, path: str) -> bytes | None: ...

    def manifest(self, run_at: datetime, load_id: str) -> Manifest: ...

    def dropped(self) -> Sequence[DroppedRun]: ...


class History:
    def __init__(self, feed: str, files: dict[str, Fingerprint], source: FeedFiles) -> None:
        self._feed, self._files, self._source = feed, files, source
        self._paths = {(layout.table_of(path), path.rpartition("/")[2].partition(".")[0]): path for path in files}
        self._changed: dict[tuple[str, str], pa.Table] = {}
        self._last_added: RunResults | None = None

    def whole(self, table: str) -> pa.Table:
        assert table in _NOT_BY_QUARTER
        return self._read(table, _ALL)

    def add(self, staged: StagedRun) -> None:
        """Put a run in its place, instead of any at the same time."""
        manifest = staged.manifest
        run, run_at = RunResults(manifest, staged.tables["results"], staged.tables["failures"]), manifest.run_at
        earlier, later = self._neighbours(run_at)
        self._link(earlier, run)
        if later:
            self._link(run, later)
        self._add_signatures(earlier, run)
        ops = summaries.op_rows(manifest, run.results)
        self._put("ops", run_at, ops)
        self._put("pages", run_at, summaries.page_rows(manifest))
        self._put("runs", run_at, [summaries.run_row(manifest, ops)])
        for table in ("measures", "graphs"):
            self._put(table, run_at, staged.tables.get(table, []))
        self._last_added = run

    def remove(self, times: Collection[datetime]) -> None:
        # One run for each stretch of removed runs that has a run after it.
        ends = [one for one, after in pairwise(sorted(self._loads())) if one in times and after not in times]
        for table in _BY_RUN:
            for part in {_part(table, run_at) for run_at in times}:
                self._changed[table, part] = _without_runs(self._read(table, part), times)
        for earlier, later in map(self._neighbours, ends):
            assert later
            self._link(earlier, later)

    def set_marks(self, marks: Sequence[Mark]) -> None:
        self._changed["marks", _ALL] = pa.Table.from_pylist([vars(mark) for mark in marks], SCHEMAS["marks"])

    def save(self) -> tuple[dict[str, bytes], dict[str, Fingerprint]]:
        """The files to write, and all the files that the history then consists of."""
        write_id = secrets.token_hex(8)
        tables = {
            layout.history_path(self._feed, table, part, write_id): rows
            for (table, part), rows in self._changed.items()
            if rows.num_rows
        }
        new = dict(zip(tables, in_parallel(parquet.encode, list(tables.values())), strict=True))
        kept = {path: self._files[path] for key, path in self._paths.items() if key not in self._changed}
        return new, kept | {path: Fingerprint.of(content) for path, content in new.items()}

    def _link(self, earlier: RunResults | None, later: RunResults) -> None:
        run_at, steps = later.manifest.run_at, steps_between(earlier, later)
        self._put("steps", run_at, steps)
        self._put("onsets", run_at, onsets_in(later, steps))
        commits = commits_between(earlier.manifest if earlier else None, later.manifest, self._source.dropped)
        self._put("commits", run_at, commits)

    def _add_signatures(self, earlier: RunResults | None, run: RunResults) -> None:
        """Signatures are never removed, so those of the run before are there already."""
        new = without_configs(run.results, earlier.results) if earlier else run.results
        # After an append, the configs that the run had already come without theirs.
        if (new := rows_where(new, new["signature"].is_valid())).num_rows:
            part = _part("configs", run.manifest.run_at)
            known = self._read("configs", part)
            if (new := without_configs(new, known)).num_rows:
                rows = table_of(SCHEMAS["configs"], new, feed=self._feed)
                self._changed["configs", part] = pa.concat_tables([known, rows])

    def _loads(self) -> dict[datetime, str]:
        runs = self.whole("runs")
        return dict(zip(runs["run_at"].to_pylist(), runs["load_id"].to_pylist(), strict=True))

    def _neighbours(self, run_at: datetime) -> tuple[RunResults | None, RunResults | None]:
        loads = self._loads()
        before = max((time for time in loads if time < run_at), default=None)
        after = min((time for time in loads if time > run_at), default=None)
        return (
            self._results(before, loads[before]) if before else None,
            self._results(after, loads[after]) if after else None,
        )

    def _results(self, run_at: datetime, load_id: str) -> RunResults:
        if self._last_added and self._last_added.manifest.load_id == load_id:
            return self._last_added
        manifest = self._source.manifest(run_at, load_id)
        paths = {layout.table_of(path): path for path in manifest.files}
        tables = (self._decode(table, paths.get(table), manifest.files) for table in ("results", "failures"))
        return RunResults(manifest, *tables)

    def _read(self, table: str, part: str) -> pa.Table:
        if (table, part) in self._changed:
            return self._changed[table, part]
        return self._decode(table, self._paths.get((table, part)), self._files)

    def _decode(self, table: str, path: str | None, fingerprints: dict[str, Fingerprint]) -> pa.Table:
        if path is None:
            return SCHEMAS[table].empty_table()
        return parquet.decode(fingerprints[path].check(path, self._source.read(path)), SCHEMAS[table])

    def _put(self, table: str, run_at: datetime, rows: pa.Table | list[dict[str, Any]]) -> None:
        """Replace the run's rows of a table."""
        schema, part = SCHEMAS[table], _part(table, run_at)
        before = self._read(table, part)
        others = _without_runs(before, [run_at])
        if len(rows) or others.num_rows < before.num_rows:
            own = pa.Table.from_pylist(rows, schema) if isinstance(rows, list) else rows
            own = table_of(schema, own, feed=self._feed, run_at=run_at)
            self._changed[table, part] = pa.concat_tables([others, own])


def _without_runs(rows: pa.Table, times: Collection[datetime]) -> pa.Table:
    return rows_where(rows, pc.invert(pc.is_in(rows["run_at"], pa.array(list(times), pa.timestamp("us")))))


def _part(table: str, run_at: datetime) -> str:
    return _ALL if table in _NOT_BY_QUARTER else f"{run_at.year}q{(run_at.month + 2) // 3}"


def history_rows(storage: Storage, catalog: Catalog, feed: str, table: str) -> list[dict[str, Any]]:
    """Of a table that is not cut by quarter."""
    files = catalog.feeds[feed].history if feed in catalog.feeds else {}
    rows: list[dict[str, Any]] = History(feed, files, FeedRecords(storage, catalog, feed)).whole(table).to_pylist()
    return rows
