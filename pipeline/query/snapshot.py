"""One state of a store: the views, bound to exactly the files that were committed then."""

import math
import os
import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import duckdb

from pipeline.core.escaping import quoted
from pipeline.core.feeds import chosen_feed
from pipeline.core.schema import TABLES
from pipeline.query.binder import FixedBinder, script
from pipeline.query.definitions import needed_for
from pipeline.store import Store, layout
from pipeline.store.layout import ADAPTER_PROTOCOL

Row = dict[str, Any]


class Snapshot:
    def __init__(self, store: Store, feed: str | None) -> None:
        state = store.state(feed)
        self.store, self.feeds = store, list(state.history)
        self._database = take_database()
        self.connection = self._database.connection
        self._binder = FixedBinder(self.connection, store.attach(self.connection), state)
        self._bound_tables: set[str] = set()
        self._is_handed_out = False

    def release(self) -> None:
        """Ends the snapshot. A connection that was handed out stays its holder's, who may have changed anything."""
        if not self._is_handed_out:
            give_back(self._database)

    def only_feed(self) -> str:
        return chosen_feed(self.feeds)

    @contextmanager
    def narrowed_to(self, runs: Collection[datetime]) -> Iterator[None]:
        """Leaves other runs' traces and results out of the views, so that their files are not even opened."""
        before = self._binder.only_runs
        self._narrow(runs)
        try:
            yield
        finally:
            self._narrow(before)

    def _narrow(self, runs: Collection[datetime] | None) -> None:
        self._binder.only_runs = runs
        self._bound_tables -= set(layout.LISTED_IN)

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
        wanted = [definition for definition in wanted if definition.name not in self._database.defined]
        # New views are bound to empty tables, so those that they use are made again too.
        tables = [table for table in tables if wanted or table not in self._bound_tables]
        if tables or wanted:
            self.connection.execute(script(wanted, {table: self._binder.rows(table) for table in tables}))
        self._database.defined.update(definition.name for definition in wanted)
        self._bound_tables.update(tables)


@dataclass(frozen=True)
class Database:
    connection: duckdb.DuckDBPyConnection
    # The names of the views and macros of `sql/` that it has. They are the same for every store.
    defined: set[str] = field(default_factory=set)


# By process id, because a forked child lacks the database's threads.
_spare: dict[int, Database] = {}


def take_database() -> Database:
    """One that nobody else uses, and that knows nothing of any store."""
    if not (database := _spare.pop(os.getpid(), None)):
        database = Database(duckdb.connect(config={"autoinstall_known_extensions": False}))
        database.connection.execute("set global TimeZone = 'UTC'")
    database.connection.execute("set enable_progress_bar = false")
    return database


def give_back(database: Database) -> None:
    # Temporary tables and variables end with the old connection.
    connection = database.connection.cursor()
    connection.execute(
        "".join(f"drop view if exists stored.{table};" for table in TABLES)
        + "drop schema if exists stored_files cascade;"
        # Turning the cache of files off empties it.
        + "set enable_external_file_cache = false; reset enable_external_file_cache"
    )
    if connection.filesystem_is_registered(ADAPTER_PROTOCOL):
        connection.unregister_filesystem(ADAPTER_PROTOCOL)
    _spare[os.getpid()] = Database(connection, database.defined)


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
