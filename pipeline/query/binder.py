"""The views and macros in `sql/`, and the tables of the schema `stored` below them, bound to a store's files.

A snapshot names the files of one state. Exported views read the catalog anew in each query, and so follow the store.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from graphlib import TopologicalSorter
from itertools import count, pairwise
from pathlib import Path

import duckdb

from pipeline.core.errors import OptraceError
from pipeline.core.schema import TABLES, sql_type
from pipeline.core.text import as_glob, quoted
from pipeline.store import Store, layout

# A file may hold several. Each starts with the comment lines right above its `create`.
_START = re.compile(r"(?m)^(?:--.*\n)*create or replace ")
_CREATE = re.compile(r"create or replace (view|macro) ([\w.]+)(\(.*?\))?\s+as\b", re.DOTALL)
# A trace's `op` and `date` are in its file's path.
_PATH_COLUMNS = "url_decode(split_part({0}, '/', -3)[4:]) as op, split_part({0}, '/', -2)[6:]::date as date"
# A query pays a little for every period, and for every file of the periods that it reads. Most queries ask about
# the last days, so the latest period is short, and each earlier one is several times as long as the next.
_DAYS_OF_LATEST_PERIOD, _GROWTH = 5, 4
_ADVICE = quoted(". Run the query again; if this stays, run `optrace verify`.")
# As `catalog.check_history` judges it, by the first half of each digest.
_IS_BEHIND = """[] in json_keys(content, '$.feeds.*.history') or 0 <> list_bit_xor([
    ('0x' || digest[:16])::ubigint for digest in (content ->> '$.feeds.*.manifests_digest')
        || [sha256(path) for path in manifests if not list_contains(content ->> '$.doomed[*]', path)]
])"""


@dataclass(frozen=True)
class Definition:
    name: str
    # A macro's, in brackets. Empty for a view.
    parameters: str
    sql: str
    uses: frozenset[str]

    @property
    def is_public(self) -> bool:
        return "." not in self.name

    @property
    def deferred_sql(self) -> str:
        """A view that is bound only when it is used costs next to nothing to create. A macro cannot be deferred."""
        head = f"create or replace view {self.name}"
        return self.sql.replace(head, f"{head} with (defer_binding)", 1)


@cache
def definitions() -> dict[str, Definition]:
    """In the order in which they must be created."""
    # A wheel has the files here; a checkout has them at its top.
    folder = next(filter(Path.is_dir, (Path(__file__).with_name("sql"), Path(__file__).parents[2] / "sql")))
    found = {}
    for path in sorted(folder.rglob("*.sql")):
        text = path.read_text(encoding="utf-8")
        for start, end in pairwise([*(one.start() for one in _START.finditer(text)), len(text)]):
            sql = text[start:end]
            head = _CREATE.search(sql)
            assert head, path
            assert head[2] not in found, head[2]
            body = re.sub("--.*", "", sql[head.end() :])
            uses = {name for pair in re.findall(r"\b(?:from|join)\s+([\w.]+)|([\w.]+)\(", body) for name in pair}
            found[head[2]] = Definition(head[2], head[3] or "", sql, frozenset(uses))
    graph = {name: sorted(definition.uses & found.keys()) for name, definition in found.items()}
    return {name: found[name] for name in TopologicalSorter(graph).static_order()}


def needed_for(query: str | None) -> tuple[list[Definition], list[str]]:
    """The definitions and the stored tables that a query may use. All of them if it asks what there is."""
    everything = definitions()
    if query is None or re.search(r"(?i)\b(show|pragma\w*|information_schema|pg_\w+|duckdb_\w+|sqlite_\w+)\b", query):
        return list(everything.values()), list(TABLES)
    names = set(re.findall(r"(?:\bstored\.)?\w+", re.sub(r'"?\s*\.\s*"?', ".", query.lower())))
    # After `use stored`, a table needs no schema.
    if "stored" in names:
        names |= {f"stored.{name}" for name in names}
    for name in reversed(everything):
        if name in names:
            names |= everything[name].uses
    return [one for name, one in everything.items() if name in names], [t for t in TABLES if f"stored.{t}" in names]


def script(wanted: Collection[Definition], tables: dict[str, str | None]) -> str:
    """SQL that creates the definitions over `tables`, each a query or None for an empty one.

    They are bound to empty tables first, so that creating them opens no file.
    """
    real = [bound(table, query) for table, query in tables.items() if query]
    return "\n".join(["create schema if not exists stored;", *map(bound, tables), *(one.sql for one in wanted), *real])


def bound(table: str, query: str | None = None) -> str:
    """SQL that makes a stored table the rows of a query, or empty."""
    return f"create or replace view stored.{table} with (defer_binding) as\n{query or _no_rows(table)};\n"


def read_files(root: str, paths: Collection[str]) -> str:
    return _read(_file_list(root, "|".join(paths)))


class Files:
    """The files of one state. Each is named in the SQL."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, root: str, history: Collection[str]) -> None:
        self._connection, self._root, self._history = connection, root, history
        self._scan_once, self._scans = cache(self._scan), count()
        self._once = cache(lambda query: connection.execute(query).fetchall())

    def rows(self, table: str, only_runs: Collection[datetime] | None = None) -> str | None:
        """A query, or None if the table has no file. `only_runs` narrows a table that has files for each run."""
        paths = self._history
        if table in layout.LISTED_IN:
            if not (lists := self.rows(layout.LISTED_IN[table])):
                return None
            where = "true" if only_runs is None else f"run_at in {sorted(map(str, only_runs))}::timestamp[]"
            listed = f"select *, unnest(files) as path from ({lists}) where {where}"
            if table == "traces":
                return self._scan_once(listed)
            paths = [path for (path,) in self._once(f"select path from ({listed})")]
        own = [path for path in paths if layout.table_of(path) == table]
        return _with_columns(table, read_files(self._root, own)) if own else None

    def _scan(self, listed: str) -> str | None:
        # There is a scan for each period. DuckDB drops those that contradict a filter, and a join with the index
        # picks files in the rest. Hive partitioning would parse every path of a year in each query.
        index = f"stored_files.traces_{next(self._scans)}"
        periods = self._connection.execute(f"""
            create table {index} as
            select *, (row_number() over (partition by period order by date, path) - 1)::ubigint as place
            from (
                select path, op, run_at::date as date, (max(date) over () - date) / {_DAYS_OF_LATEST_PERIOD} as age,
                    floor(log({_GROWTH}, 1 + {_GROWTH - 1} * age))::integer as period
                from ({listed})
            );
            select period, min(date), max(date), string_agg(path, '|' order by place) from {index}
            group by period order by period desc""").fetchall()

        def scans(lists: list[str]) -> str:
            return " union all ".join(
                f"select op, date, scanned.* {_read(files)} as scanned join {index} "
                f"on period = {period} and place = scanned.file_index where date between '{first}' and '{last}'"
                for (period, first, last, _), files in zip(periods, lists, strict=True)
            )

        if not periods:
            return None
        # Variables spare each query the splitting of a year's paths, but a cursor does not see its connection's.
        files = f"select list({{filename: {quoted(self._root + '/')} || path}} order by place) from {index}"
        lists = {f"{index}.{period}": f"({files} where period = {period})" for period, *_ in periods}
        quick = quoted(scans([f"getvariable('{name}')" for name in lists]))
        spelled = scans([_file_list(self._root, paths) for *_, paths in periods])
        self._connection.execute(
            "".join(f'set variable "{name}" = {value};' for name, value in {**lists, index: quick}.items())
            + f"create view {index}_for_cursors with (defer_binding) as {spelled}"
        )
        return _with_columns("traces", f"from query(coalesce(getvariable('{index}'), 'from {index}_for_cursors'))")


def exported_views(store: Store, readable: Store) -> str:
    """The views as SQL for any DuckDB. A table gives an error instead of rows if the store is not as it should be.

    `readable` is the store itself, or the copy that answers for one of an older format.
    """
    readable.history()
    for root in (store.root, readable.root):
        if "\\" in root or not root.isprintable():
            raise OptraceError(f"DuckDB cannot spell the path {root}. Move the store to export its views.")
    # Each is a reason to export the views again, and the condition under which it holds.
    outdated = {"The store has a newer format": f"(content ->> 'format')::int <> {layout.FORMAT}"}
    if readable.exists():
        outdated[f"There is no store at {readable.root} any more"] = "content is null"
    if readable is not store:
        serial = f"(select (content ->> 'serial')::bigint from {_catalog_of(store.root)})"
        outdated["The store has changed since it was copied"] = f"{serial} is distinct from {store.catalog().serial}"
    again = [f"when {test} then {quoted(f'{why}. Run `optrace views` again.')}" for why, test in outdated.items()]
    # A view names its tables dozens of times, and each time DuckDB plans this anew. So it is one small select.
    fault = f"""select case {" ".join(again)} when {_IS_BEHIND} then 'The history is behind' || {_ADVICE} end
        from (select any_value(content) as content from {_catalog_of(readable.root)}), (
            select coalesce(list(file[{len(readable.root) + 2}:]), []) as manifests
            from glob({quoted(f"{as_glob(readable.root)}/runs/*/[0-9]*.json")})
        )"""
    return script(definitions().values(), {table: _followed(readable.root, table, fault) for table in TABLES})


def _followed(root: str, table: str, fault: str | None = None) -> str:
    """The rows that the catalog commits when it is asked. With a query for a `fault`, a missing file is one too."""
    listed = f"select unnest(flatten(json_keys(content, '$.feeds.*.history'))) as path from {_catalog_of(root)}"
    if table in layout.LISTED_IN:
        listed = f"select unnest(files) as path from ({_followed(root, layout.LISTED_IN[table])})"
    is_own = "starts_with(path, 'traces/')" if table == "traces" else f"split_part(path, '/', 3) = '{table}'"
    committed = f"from ({listed}) where {is_own}"
    folders = "traces/*/*" if table == "traces" else f"{layout.HISTORY}/*/{table}"
    files, in_full = quoted(f"{as_glob(root)}/{folders}/*.parquet"), f"{quoted(f'{root}/')} || path"
    # A folder named `op=…` above the store would override the column.
    is_hive = table == "traces" and "=" not in root
    hive = "true, hive_types = {op: 'varchar', date: 'date'}" if is_hive else "false"
    read = f"from read_parquet({files}, filename = true, allow_empty = true, hive_partitioning = {hive})"
    if table == "traces" and not is_hive:
        read = f"select *, {_PATH_COLUMNS.format('filename')} {read}"
    # The empty rows give it its columns while it has no file.
    read = f"(select *, null::varchar as filename from ({_no_rows(table)})) union all by name ({read})"
    rows = _with_columns(table, f"from ({read})\nwhere filename in (select {in_full} from ({committed}))")
    if not fault:
        return rows
    missing = f"""select path || ' is missing' || {_ADVICE} from ({committed})
        where {in_full} not in (from glob({files}))"""
    errors = ", ".join(f"error(fault)::{sql_type(column.type)}" for column in TABLES[table])
    return f"""{rows} union all
        select {errors} from ({fault}\nunion all\n{missing}) faults(fault)
        where if(fault is null, false, error(fault))"""


def _catalog_of(root: str) -> str:
    """One row, or none if there is no catalog."""
    return f"read_text({quoted(f'{as_glob(root)}/{layout.CATALOG}')})"


def _no_rows(table: str) -> str:
    typed = ", ".join(f'null::{sql_type(column.type)} as "{column.name}"' for column in TABLES[table])
    return f"select {typed} where false"


def _with_columns(table: str, query: str) -> str:
    names = ", ".join(f'"{column.name}"' for column in TABLES[table])
    return f"select {names} from ({query})"


def _file_list(root: str, paths: str) -> str:
    """`paths` are joined by `|`, which no path within a store has. One string is parsed far faster than a list.

    A name in a struct is taken as it is. A bare one would be a pattern, and be looked for on the disk.
    """
    return f"[{{filename: {quoted(root + '/')} || path}} for path in string_split({quoted(paths)}, '|')]"


def _read(files: str) -> str:
    return f"from read_parquet({files}, hive_partitioning = false)"
