"""A feed's history: small tables from which every cross-run view is answered.

Most say how a run differs from the one before it. Storing or dropping a run, even an old one, therefore needs only
its two neighbours, however long the feed is. Tables are cut by quarter, so that a night rewrites little and a year
is few files.
"""

import secrets
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.parallel import in_parallel
from pipeline.core.vectors import rows_where, table_of
from pipeline.store import layout, parquet, summaries
from pipeline.store.parquet import SCHEMAS
from pipeline.store.records import DroppedRun, Fingerprint, Manifest, Mark
from pipeline.store.staged_run import StagedRun
from pipeline.store.steps import RunTables, commits_between, differences, with_identities, without

_BY_RUN = ("runs", "ops", "pages", "measures", "graphs", "steps", "onsets", "part_steps", "renames", "commits")
_NOT_BY_QUARTER = ("runs", "marks", "renames")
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
        self._last_added: RunTables | None = None

    def whole(self, table: str) -> pa.Table:
        assert table in _NOT_BY_QUARTER
        return self._read(table, _ALL)

    def add(self, staged: StagedRun) -> None:
        """Put a run in its place, instead of any at the same time."""
        manifest, run_at = staged.manifest, staged.manifest.run_at
        run = RunTables(manifest, lambda table: staged.tables.get(table, _empty(table)))
        earlier, later = self._neighbours(run_at)
        self._link(earlier, run)
        self._link(run, later)
        self._add_signatures(earlier.table("results"), run.table("results"), run_at)
        ops = summaries.op_rows(manifest, run.table("results"))
        self._put("ops", run_at, ops)
        self._put("pages", run_at, summaries.page_rows(manifest))
        self._put("runs", run_at, [summaries.run_row(manifest, run, ops)])
        for table in ("measures", "graphs"):
            self._put(table, run_at, run.table(table))
        self._last_added = run

    def remove(self, times: Collection[datetime]) -> None:
        # One run for each stretch of removed runs that has a run after it.
        ends = [one for one, after in pairwise(sorted(self._loads())) if one in times and after not in times]
        for table in _BY_RUN:
            for part in {_part(table, run_at) for run_at in times}:
                self._changed[table, part] = _without_runs(self._read(table, part), times)
        for earlier, later in map(self._neighbours, ends):
            self._link(earlier, later)

    def set_marks(self, marks: Sequence[Mark]) -> None:
        rows = [vars(mark) | {"target": target} for mark in marks for target in mark.targets]
        self._changed["marks", _ALL] = pa.Table.from_pylist(rows, SCHEMAS["marks"])

    def save(self) -> tuple[dict[str, bytes], dict[str, Fingerprint]]:
        """The files to write, and all the files that the history then consists of."""
        write_id = secrets.token_hex(8)
        if (renames := self._changed.get(("renames", _ALL))) is not None:
            self._changed["renames", _ALL] = pa.Table.from_pylist(with_identities(renames), renames.schema)
        tables = {
            layout.history_path(self._feed, table, part, write_id): rows
            for (table, part), rows in self._changed.items()
            if rows.num_rows
        }
        new = dict(zip(tables, in_parallel(parquet.encode, list(tables.values())), strict=True))
        kept = {path: self._files[path] for key, path in self._paths.items() if key not in self._changed}
        return new, kept | {path: Fingerprint.of(content) for path, content in new.items()}

    def _link(self, earlier: RunTables, later: RunTables) -> None:
        if later.manifest:
            commits = commits_between(earlier.manifest, later.manifest, self._source.dropped)
            for table, rows in (differences(earlier, later) | {"commits": commits}).items():
                self._put(table, later.manifest.run_at, rows)

    def _add_signatures(self, earlier: pa.Table, results: pa.Table, run_at: datetime) -> None:
        """Signatures are never removed, so those of the run before are there already."""
        new = without(results, earlier, "config_id")
        # After an append, the configs that the run had already come without theirs.
        if new.num_rows and (new := rows_where(new, new["signature"].is_valid())).num_rows:
            part = _part("configs", run_at)
            known = self._read("configs", part)
            if (new := without(new, known, "config_id")).num_rows:
                rows = table_of(SCHEMAS["configs"], new, feed=self._feed)
                self._changed["configs", part] = pa.concat_tables([known, rows])

    def _loads(self) -> dict[datetime, str]:
        runs = self.whole("runs")
        return dict(zip(runs["run_at"].to_pylist(), runs["load_id"].to_pylist(), strict=True))

    def _neighbours(self, run_at: datetime) -> tuple[RunTables, RunTables]:
        loads = self._loads()
        before = max((time for time in loads if time < run_at), default=None)
        after = min((time for time in loads if time > run_at), default=None)
        return self._run(before, loads), self._run(after, loads)

    def _run(self, run_at: datetime | None, loads: dict[datetime, str]) -> RunTables:
        if run_at is None:
            return RunTables(None, _empty)
        if (last := self._last_added) and last.manifest and last.manifest.load_id == loads[run_at]:
            return last
        manifest = self._source.manifest(run_at, loads[run_at])
        paths = {layout.table_of(path): path for path in manifest.files}

        @cache
        def table(name: str) -> pa.Table:
            if name in layout.LISTED_IN:
                return self._decode(name, paths.get(name), manifest.files)
            rows = self._read(name, _part(name, run_at))
            return rows.filter(pc.equal(rows["run_at"], pa.scalar(run_at, pa.timestamp("us"))))

        return RunTables(manifest, table)

    def _read(self, table: str, part: str) -> pa.Table:
        if (table, part) in self._changed:
            return self._changed[table, part]
        return self._decode(table, self._paths.get((table, part)), self._files)

    def _decode(self, table: str, path: str | None, fingerprints: dict[str, Fingerprint]) -> pa.Table:
        if path is None:
            return _empty(table)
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


@cache
def _empty(table: str) -> pa.Table:
    return SCHEMAS[table].empty_table()


def _without_runs(rows: pa.Table, times: Collection[datetime]) -> pa.Table:
    return rows_where(rows, pc.invert(pc.is_in(rows["run_at"], pa.array(list(times), pa.timestamp("us")))))


def _part(table: str, run_at: datetime) -> str:
    return _ALL if table in _NOT_BY_QUARTER else f"{run_at.year}q{(run_at.month + 2) // 3}"
