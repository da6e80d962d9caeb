"""One state of a store: the views, bound to exactly the files that were committed then."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import duckdb

from pipeline.core.feeds import chosen_feed
from pipeline.query.binder import script
from pipeline.query.database import give_back, take_database
from pipeline.query.definitions import needed_for
from pipeline.query.fixed import FixedBinder
from pipeline.query.literals import with_literals
from pipeline.store import Store, layout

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
