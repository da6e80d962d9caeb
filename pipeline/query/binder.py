"""Binds the tables of the schema `stored` to a store's files. The views in `sql/` are written over those tables."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from pipeline.core.schema import TABLES, sql_type
from pipeline.query import format_1
from pipeline.query.definitions import Definition
from pipeline.store import layout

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
        found = format_1.adapted(table, self.scan) if self.format == 1 else self.scan(table)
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
