"""One state of a store: the views, bound to exactly the files that its catalog names."""

from collections.abc import Collection
from datetime import datetime
from itertools import groupby
from typing import Any

import duckdb

from pipeline.errors import OptraceError
from pipeline.query.definitions import needed_for, script
from pipeline.query.scans import PATH_COLUMNS, as_pattern, column_list, quoted
from pipeline.schema import DEFAULT_FEED
from pipeline.settings import Settings
from pipeline.store import layout
from pipeline.store.catalog import Catalog, check_history, manifest_paths

Row = dict[str, Any]


class Snapshot:
    def __init__(self, settings: Settings, catalog: Catalog, feed: str | None) -> None:
        storage = settings.storage
        self.feeds = [feed] if feed else sorted(catalog.feeds)
        # A feed whose manifests were copied in has no history yet, and must not pass for no feed.
        listed = (
            [layout.run_of(path)[0] for path in manifest_paths(storage, catalog)]
            if storage.is_local and not feed
            else []
        )
        for name in {*self.feeds, *listed}:
            check_history(storage, catalog, name, settings.pcc_threshold(name))
        if feed and feed not in catalog.feeds:
            raise OptraceError(
                f"The store {storage.root} has no feed '{feed}'. It has: {', '.join(sorted(catalog.feeds)) or 'none'}."
            )
        self._root = storage.read_root()
        self._history = [path for name in self.feeds for path in catalog.feeds[name].history]
        self._only_runs: Collection[datetime] | None = None
        self._installed: set[str] = set()
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.connection.execute("set global TimeZone = 'UTC'; set enable_progress_bar = false")
        storage.attach(self.connection)

    def only_feed(self) -> str:
        return chosen_feed(self.feeds)

    def narrow_to(self, runs: Collection[datetime] | None) -> None:
        """Leave other runs' traces and results out of the views, so that their files are not even opened."""
        self._only_runs = runs
        self._installed -= {f"stored.{table}" for table in layout.LISTED_IN}

    def connection_with_views(self, query: str | None = None) -> duckdb.DuckDBPyConnection:
        """With every view, or with those that the query needs."""
        wanted, tables = needed_for(query)
        wanted = [definition for definition in wanted if definition.name not in self._installed]
        # New views are bound to empty tables, so those that they use are made again too.
        tables = [table for table in tables if wanted or f"stored.{table}" not in self._installed]
        if tables or wanted:
            self.connection.execute(script(wanted, {table: self._query_for(table) for table in tables}))
        self._installed |= {definition.name for definition in wanted} | {f"stored.{table}" for table in tables}
        return self.connection

    def rows(self, query: str, *parameters: Any) -> list[Row]:
        """Run a query whose `{}` stand for the parameters, which become literals."""
        query = bound(query, *parameters)
        result = self.connection_with_views(query).execute(query)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def _query_for(self, table: str) -> str | None:
        paths = self._paths(table)
        if table != "traces":
            return f"select {column_list(table)} {self._scan(paths)}" if paths else None

        def date_of(path: str) -> str:
            return path.split("/")[2].removeprefix("date=")

        def month(own: list[str]) -> str:
            files = f"{PATH_COLUMNS.format(path='path')}, (place - 1)::ubigint as place"
            return (
                f"select {column_list(table)} {self._scan(own)} as scanned\n"
                f"join (select {files} from unnest({_listed(own)}) with ordinality as paths (path, place)) as files\n"
                "on scanned.file_index = files.place "
                f"where date between '{date_of(own[0])}' and '{date_of(own[-1])}'"
            )

        # Hive partitioning would parse every path of a year in each query. This way DuckDB drops the months
        # that contradict a filter, and the join picks the files within the rest.
        months = groupby(sorted(paths, key=date_of), lambda path: date_of(path)[:7])
        return "\nunion all\n".join(month(list(own)) for _, own in months)

    def _paths(self, table: str) -> list[str]:
        if table not in layout.LISTED_IN:
            return [path for path in self._history if layout.table_of(path) == table]
        lists = self._paths(layout.LISTED_IN[table])
        if not lists:
            return []
        only = "" if self._only_runs is None else bound("where run_at in {}", list(self._only_runs))
        query = f"select unnest(files) {self._scan(lists)} {only}"
        return [path for (path,) in self.connection.execute(query).fetchall() if layout.table_of(path) == table]

    def _scan(self, paths: list[str]) -> str:
        files = f"[{quoted(as_pattern(self._root) + '/')} || path for path in {_listed(paths)}]"
        return f"from read_parquet({files}, hive_partitioning = false)"


def chosen_feed(feeds: list[str]) -> str:
    """The one that a command means when none is named."""
    if len(feeds) == 1:
        return feeds[0]
    if DEFAULT_FEED in feeds:
        return DEFAULT_FEED
    raise OptraceError(f"Choose a feed with --feed: {', '.join(feeds)}." if feeds else "The store has no runs.")


def _listed(paths: list[str]) -> str:
    """One string is parsed far faster than a list of thousands. No path within a store holds a `|`."""
    return f"string_split({quoted('|'.join(paths))}, '|')"


def bound(query: str, *parameters: Any) -> str:
    """The query as text that can be shown and pasted, with literals for its `{}`."""
    return query.format(*map(_literal, parameters)) if parameters else query


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, datetime):
        return f"timestamp '{value.isoformat(' ')}'"
    return quoted(value) if isinstance(value, str) else "null" if value is None else str(int(value))
