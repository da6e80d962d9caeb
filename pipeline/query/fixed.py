"""Finds the files of one state, once, and names each in the SQL."""

from collections.abc import Collection
from datetime import datetime

import duckdb

from pipeline.query.binder import Binder
from pipeline.query.file_scans import file_list, read_files, scan_traces
from pipeline.query.literals import with_literals
from pipeline.store import layout
from pipeline.store.reader import State


class FixedBinder(Binder):
    def __init__(self, connection: duckdb.DuckDBPyConnection, root: str, state: State) -> None:
        super().__init__(state.format)
        self._connection, self._root = connection, root
        self._history = [path for paths in state.history.values() for path in paths]
        # If set, the tables that have files for each run hold only these runs.
        self.only_runs: Collection[datetime] | None = None
        self._scans: dict[tuple[str, str], str | None] = {}

    def rows(self, table: str) -> str | None:
        if table in layout.LISTED_IN or self.only_runs is None:
            return super().rows(table)
        # In format 1 a table of all runs can be derived from those that are narrowed.
        narrowed, self.only_runs = self.only_runs, None
        try:
            return super().rows(table)
        finally:
            self.only_runs = narrowed

    def scan(self, table: str) -> str | None:
        if table not in layout.LISTED_IN:
            return self._read([path for path in self._history if layout.table_of(path) == table])
        condition = "true" if self.only_runs is None else with_literals("run_at in {}", sorted(self.only_runs))
        if (table, condition) not in self._scans:
            listed = self.listed_files(table, condition)
            self._scans[table, condition] = listed and self._scan_listed(table, listed)
        return self._scans[table, condition]

    def _scan_listed(self, table: str, listed: str) -> str | None:
        if table == "traces":
            return scan_traces(self._connection, self._root, listed, f"stored_files.traces_{len(self._scans)}")
        return self._read([path for (path,) in self._connection.execute(listed).fetchall()])

    def _read(self, paths: list[str]) -> str | None:
        return read_files(file_list(self._root, "|".join(paths))) if paths else None
