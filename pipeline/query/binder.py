"""Binds the tables of the schema `stored` to a store's files. The views in `sql/` are written over those tables."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

import duckdb

from pipeline.core.errors import OptraceError, cause_of
from pipeline.core.escaping import as_glob, quoted
from pipeline.core.schema import TABLES, sql_type
from pipeline.query.definitions import Definition, definitions
from pipeline.store import Store, layout
from pipeline.store.catalog_sql import CatalogSql
from pipeline.store.store import State

# A trace's `op` and `date` are in its file's path.
PATH_COLUMNS = "url_decode(split_part({path}, '/', -3)[4:]) as op, split_part({path}, '/', -2)[6:]::date as date"


class Binder(ABC):
    """Its two kinds differ in when they look for the files: once, or anew in each query."""

    def __init__(self, format: int) -> None:
        self.format = format

    @abstractmethod
    def scan(self, table: str) -> str | None:
        """A query for whatever columns the table's files have. None if it is known to have no file."""

    def rows(self, table: str) -> str | None:
        """A query for the table's columns in the current format."""
        found = self.scan(table)
        names = ", ".join(f'"{column.name}"' for column in TABLES[table])
        return found and f"select {names} from ({found})"

    def listed_files(self, table: str, condition: str = "true") -> str | None:
        """A query for each `path` of a table that has files for each run, which another table lists."""
        lists = self.scan(layout.LISTED_IN[table])
        return lists and f"from (select unnest(files) as path from ({lists}) where {condition}) where {is_of(table)}"


def script(wanted: Collection[Definition], tables: dict[str, str | None]) -> str:
    """SQL that creates the definitions over `tables`, each a query or None for an empty one.

    They are bound to empty tables first, so that creating them opens no file.
    """
    empty = [table for table, query in tables.items() if wanted or not query]
    return "\n".join(
        [
            "create schema if not exists stored;",
            *(f"create or replace view stored.{table} as {no_rows(table)};\n" for table in empty),
            *(definition.sql for definition in wanted),
            *(
                f"create or replace view stored.{table} with (defer_binding) as\n{query};\n"
                for table, query in tables.items()
                if query
            ),
        ]
    )


def no_rows(table: str) -> str:
    typed = ", ".join(f'null::{sql_type(column.type)} as "{column.name}"' for column in TABLES[table])
    return f"select {typed} where false"


def is_of(table: str) -> str:
    """A condition on `path`: that it is a file of the table."""
    return "starts_with(path, 'traces/')" if table == "traces" else f"split_part(path, '/', 3) = '{table}'"


class FixedBinder(Binder):
    def __init__(self, connection: duckdb.DuckDBPyConnection, root: str, state: State) -> None:
        super().__init__(state.format)
        self._connection, self._root = connection, root
        self._history = [path for paths in state.history.values() for path in paths]
        # If set, the tables that have files for each run hold only these runs.
        self.only_runs: Collection[datetime] | None = None
        self._scans: dict[tuple[str, str], str | None] = {}

    def scan(self, table: str) -> str | None:
        if table not in layout.LISTED_IN:
            return self._read([path for path in self._history if layout.table_of(path) == table])
        times = sorted(map(str, self.only_runs or ()))
        condition = "true" if self.only_runs is None else f"run_at in {times}::timestamp[]"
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


# A query pays a little for every period, and for every file of the periods that it reads. Most queries ask about
# the last days, so the latest period is short, and each earlier one is several times as long as the next.
_DAYS_OF_LATEST_PERIOD = 5
_GROWTH = 4


def file_list(root: str, paths: str) -> str:
    """`paths` are joined by `|`, which no path within a store has. One string is parsed far faster than a list.

    A name in a struct is taken as it is. A bare one would be a pattern, and be looked for on the disk.
    """
    return f"[{{filename: {quoted(root + '/')} || path}} for path in string_split({quoted(paths)}, '|')]"


def read_files(files: str) -> str:
    return f"from read_parquet({files}, hive_partitioning = false)"


def scan_traces(connection: duckdb.DuckDBPyConnection, root: str, listed: str, table: str) -> str | None:
    """A query for the rows of the files that `listed` selects. It needs an index of them, which is kept as `table`.

    There is a scan for each period. DuckDB drops those that contradict a filter, and a join with the index picks
    files in the rest. Hive partitioning would parse every path of a year in each query.
    """
    periods = connection.execute(f"""
        create schema if not exists stored_files;
        create table {table} as
        select *, (row_number() over (partition by period order by date, path) - 1)::ubigint as place
        from (
            select *, (max(date) over () - date) / {_DAYS_OF_LATEST_PERIOD} as age,
                floor(log({_GROWTH}, 1 + {_GROWTH - 1} * age))::integer as period
            from (select path, {PATH_COLUMNS.format(path="path")} from ({listed}))
        );
        select period, min(date), max(date), string_agg(path, '|' order by place) from {table}
        group by period order by period desc""").fetchall()
    if not periods:
        return None
    from_variables: list[str] = []
    from_text: list[str] = []
    for period, first, last, paths in periods:
        variable, files = f"{table}.{period}", file_list(root, paths)
        connection.execute(f'set variable "{variable}" = {files}')
        for scans, names in ((from_variables, f"getvariable('{variable}')"), (from_text, files)):
            scans.append(
                f"select op, date, scanned.* {read_files(names)} as scanned join {table} "
                f"on period = {period} and place = scanned.file_index where date between '{first}' and '{last}'"
            )
    # Variables spare each query the splitting of the text, but a cursor does not see those of its connection.
    connection.execute(f"""
        set variable "{table}" = {quoted(" union all ".join(from_variables))};
        create view {table}_for_cursors with (defer_binding) as {" union all ".join(from_text)}""")
    return f"from query(coalesce(getvariable('{table}'), 'from {table}_for_cursors'))"


_ADVICE = " Run the query again; if this stays, run `optrace verify`."


def views_sql(store: Store) -> str:
    binder = _LiveBinder(store)
    return script(definitions().values(), {table: binder.guarded_rows(table) for table in TABLES})


def write_database(store: Store, path: Path) -> None:
    """Add the views to a database file, or make one. Whatever else the file holds stays."""
    views = views_sql(store)
    try:
        with duckdb.connect(str(path), config={"storage_compatibility_version": "latest"}) as database:
            database.execute(f"begin; {views} commit;")
    except duckdb.Error as error:
        raise OptraceError(f"Cannot write the views to {path}: {cause_of(error)}") from None


class _LiveBinder(Binder):
    def __init__(self, store: Store) -> None:
        super().__init__(store.state().format)
        if "\\" in store.root or not store.root.isprintable():
            raise OptraceError(f"DuckDB cannot spell the path {store.root}. Move the store to export its views.")
        self._root, self._catalog, self._existed = store.root, CatalogSql(store.root), store.exists()

    def scan(self, table: str) -> str:
        # The empty rows give it its columns while it has no file.
        return (
            f"select * exclude (filename) from (({no_rows(table)}) union all by name ({self._read(table)}) "
            "union all by name (select null::varchar as filename where false))\n"
            f"where filename in (select {self._absolute} from ({self._committed_files(table)}))"
        )

    def guarded_rows(self, table: str) -> str:
        """The rows, or an error instead of any answer if the store is not as its catalog says."""
        errors = ", ".join(f"error(fault)::{sql_type(column.type)}" for column in TABLES[table])
        faults = "\nunion all\n".join(self._faults(table))
        return f"{self.rows(table)}\nunion all\nselect {errors} from (\n{faults}\n) where error(fault) is null"

    def _faults(self, table: str) -> list[str]:
        gone = quoted(f"There is no store at {self._root} any more. Run `optrace views` again.")
        return [
            "select 'The store has a newer format. Run `optrace views` again.' as fault "
            f"from ({self._catalog.format}) where format <> {self.format}",
            *([f"select {gone} where not exists ({self._catalog.format})"] if self._existed else []),
            f"select 'The history is behind ' || file || {quoted('.' + _ADVICE)} from ({self._catalog.manifests})\n"
            f"where load_id not in (select load_id from ({self.scan('runs')}))",
            f"select path || {quoted(' is missing.' + _ADVICE)} from ({self._committed_files(table)})\n"
            f"where {self._absolute} not in (from glob({self._glob(table)}))",
        ]

    def _committed_files(self, table: str) -> str | None:
        if table in layout.LISTED_IN:
            return self.listed_files(table)
        return f"from ({self._catalog.history_paths}) where {is_of(table)}"

    def _read(self, table: str) -> str:
        # A folder named `op=…` above the store would override the column.
        is_hive = table == "traces" and "=" not in self._root
        hive = "true, hive_types = {op: 'varchar', date: 'date'}" if is_hive else "false"
        read = (
            f"from read_parquet({self._glob(table)}, filename = true, allow_empty = true, hive_partitioning = {hive})"
        )
        return read if is_hive or table != "traces" else f"select *, {PATH_COLUMNS.format(path='filename')} {read}"

    def _glob(self, table: str) -> str:
        folder = "traces/*/*" if table == "traces" else f"{layout.HISTORY}/*/{table}"
        return quoted(f"{as_glob(self._root)}/{folder}/*.parquet")

    @property
    def _absolute(self) -> str:
        return f"{quoted(self._root + '/')} || path"
