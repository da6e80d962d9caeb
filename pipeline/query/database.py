"""An in-memory DuckDB database, which one question leaves to the process's next.

Starting DuckDB and creating the views take longer than most queries, and a Dagster run asks many questions.
"""

import os
from dataclasses import dataclass, field

import duckdb

from pipeline.core.schema import TABLES
from pipeline.store.layout import ADAPTER_PROTOCOL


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
