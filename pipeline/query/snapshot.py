"""One state of a store: the views, bound to exactly the files that were committed then."""

import json
import math
import os
import re
import signal
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from typing import Any

import duckdb
from duckdb.sqltypes import VARCHAR

from pipeline.core.settings import chosen_feed
from pipeline.core.text import quoted
from pipeline.query.binder import Definition, Files, bound, needed_for
from pipeline.store import Store, layout

Row = dict[str, Any]
_LENT = "optrace_edits"

# Starting DuckDB and creating the macros take longer than most queries, and a Dagster run asks many questions. So
# each leaves its database to the next, with the names that it has defined. A forked child lacks the database's
# threads, and so they are kept by process id.
_spare: dict[int, tuple[duckdb.DuckDBPyConnection, set[str]]] = {}
_parsed: dict[str, duckdb.Statement] = {}


class Snapshot:
    def __init__(self, store: Store, feed: str | None, readable: Store | None = None) -> None:
        """`readable` is the copy that answers for a store of an older format. It has no raw pages."""
        readable = readable or store
        history = readable.history(feed)
        self.store, self.feeds = store, list(history)
        spare = _spare.pop(os.getpid(), None)
        self.connection, self._defined = spare or (_new_database(), set[str]())
        self.connection.execute("set enable_progress_bar = false; create schema stored_files")
        paths = [path for own in history.values() for path in own]
        if (root := readable.storage.read_root()) == layout.ADAPTER_ROOT:
            from pipeline.store.duckdb_files import StoreFiles  # fsspec is slow to import.

            self.connection.register_filesystem(StoreFiles(readable.storage))
        self._files = Files(self.connection, root, paths)
        self._only_runs: Collection[datetime] | None = None
        self._conditions: dict[str, str] = {}
        self._bound: dict[str, str | None] = {}
        self._kept: set[str] = set()
        self._is_handed_out = False
        # Costly answers that several callers ask for.
        self.remembered: dict[str, list[Row]] = {}
        # Stops work in the background once the question has its answer, or has failed.
        self.ending = ExitStack()

    def release(self) -> None:
        """Ends the snapshot. A connection that was handed out stays its holder's, who may have changed anything."""
        if self._is_handed_out:
            return
        # Temporary tables and variables end with the old connection.
        connection = self.connection.cursor()
        connection.execute(
            "".join(f"drop view stored.{table};" for table in self._bound)
            + "drop schema stored_files cascade;"
            # Turning the cache of files off empties it.
            + "set enable_external_file_cache = false; reset enable_external_file_cache"
        )
        if connection.filesystem_is_registered(layout.ADAPTER_PROTOCOL):
            connection.unregister_filesystem(layout.ADAPTER_PROTOCOL)
        _spare[os.getpid()] = connection, self._defined - self._kept

    def only_feed(self) -> str:
        return chosen_feed(self.feeds)

    @contextmanager
    def narrowed_to(self, runs: Collection[datetime] | None = None, **conditions: str) -> Iterator[None]:
        """Leaves other runs' traces and results out of the views, so that their files are not even opened.

        `conditions` leave rows out of stored tables. A filter on a view cannot get past its windows, and saves no work.
        """
        before = self._only_runs, self._conditions, set(self._kept)
        self._only_runs, self._conditions = self._only_runs if runs is None else runs, self._conditions | conditions
        try:
            yield
        finally:
            # What was kept meanwhile lacks those rows.
            self._defined -= self._kept - before[2]
            self._only_runs, self._conditions, self._kept = before

    def keep(self, *views: str) -> None:
        """Works each view out once, for the many queries that build on it. It must not read a run's own files."""
        for view in (view for view in views if view not in self._kept):
            rows = view.replace("stored.", "stored_files.")
            self.execute(f"create or replace table {rows} as from {view}; create or replace view {view} as from {rows}")
            self._kept.add(view)

    def connection_with_views(self, query: str | None = None) -> duckdb.DuckDBPyConnection:
        """For the caller to keep. It has every view, or those that the query needs."""
        self._is_handed_out = True
        self._prepare(query)
        return self.connection

    def execute(self, query: str) -> duckdb.DuckDBPyConnection:
        """The result must be fetched before the next query."""
        self._prepare(query)
        return self.connection.execute(query)

    def rows(self, query: str, *parameters: Any) -> list[Row]:
        """Run a query whose `{}` stand for the parameters, which become literals."""
        result = self.execute(with_literals(query, *parameters))
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def _prepare(self, query: str | None) -> None:
        wanted, tables = needed_for(query)
        # To list a year's files takes as long as to define the views.
        with ThreadPoolExecutor(1) as beside:
            if wanted := [one for one in wanted if one.name not in self._defined]:
                # DuckDB binds a macro as it creates it, and would open the files of the tables that it uses.
                self._bind(dict.fromkeys(needed_for(" ".join(one.name for one in wanted if one.parameters))[1]))
                defining = beside.submit(_define, self.connection.cursor(), wanted)
            queries = {table: self._files.rows(table, self._only_runs) for table in tables}
        if wanted:
            defining.result()
            self._defined.update(one.name for one in wanted)
        if _LENT not in self._defined and (query is None or re.search(r'(?i)\bgraph_edits"?\s*\(', query)):
            self._lend_python()
        for table in queries.keys() & self._conditions.keys():
            queries[table] = queries[table] and f"from ({queries[table]}) where {self._conditions[table]}"
        self._bind(queries)

    def _lend_python(self) -> None:
        """Only for a query that needs it, since DuckDB then imports NumPy. The function ends with its connection."""
        from pipeline.graphs.edits import edits_of

        self._is_handed_out = True
        self._defined.add(_LENT)
        self.connection.create_function(_LENT, lambda graphs: json.dumps(edits_of(graphs)), [VARCHAR], VARCHAR)
        self.connection.execute(f"create or replace macro stored.edits_of(graphs) as {_LENT}(graphs)")

    def _bind(self, tables: dict[str, str | None]) -> None:
        if changed := {table: query for table, query in tables.items() if self._bound.get(table, "") != query}:
            self.connection.execute("".join(bound(*one) for one in changed.items()))
            self._bound |= changed


def _define(connection: duckdb.DuckDBPyConnection, wanted: list[Definition]) -> None:
    for one in wanted:
        if one.name not in _parsed:
            (_parsed[one.name],) = connection.extract_statements(one.deferred_sql)
        connection.execute(_parsed[one.name])


def _new_database() -> duckdb.DuckDBPyConnection:
    # That step of the planner takes seconds over a deep view such as `events`, and saves nothing.
    settings: Row = {"autoinstall_known_extensions": False, "disabled_optimizers": "projection_pullup"}
    connection = duckdb.connect(config=settings)
    return connection.execute("set global TimeZone = 'UTC'; create schema stored")


@contextmanager
def interruptible(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Left alone, DuckDB waits for its threads to finish the query, and then raises an error of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = False

    def stop(*_: object) -> None:
        nonlocal pressed
        pressed = True
        connection.interrupt()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt from None


def with_literals(query: str, *parameters: Any) -> str:
    """The query as text that can be shown and pasted, with a literal for each `{}`."""
    return query.format(*map(literal, parameters)) if parameters else query


def literal(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool() | int():
            return str(value).lower()
        case float():
            # Without the cast it would be a decimal, and 0.99 would differ from a stored 0.99.
            return f"{value!r}::double" if math.isfinite(value) else f"'{value}'::double"
        case str():
            return quoted(value)
        case datetime():
            return f"timestamp '{value.isoformat(' ')}'"
        case date():
            return f"date '{value}'"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
    raise TypeError(f"{value!r} has no literal in SQL")
