"""The views and macros in `sql/`, in the order in which they must be created."""

import re
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path

from pipeline.core.schema import TABLES

# A file may hold several. Each starts with the comment lines right above its `create`.
_START = re.compile(r"(?m)^(?:--.*\n)*create or replace ")
_CREATE = re.compile(r"create or replace (view|macro) ([\w.]+)(\(.*?\))?\s+as\b", re.DOTALL)
_MEANING = re.compile(r"(?m)^--   (\w+): (.*)")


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

    @property
    def comment(self) -> list[str]:
        """The question that it answers, then what a row is."""
        return [line.removeprefix("-- ") for line in self._header.splitlines() if not _MEANING.match(line)]

    @property
    def meanings(self) -> dict[str, str]:
        """Of the columns that only this view has, or that mean something else here: lines `--   name: meaning`."""
        return dict(_MEANING.findall(self._header))

    @property
    def _header(self) -> str:
        return self.sql[: self.sql.index("create or")]


@cache
def definitions() -> dict[str, Definition]:
    # A wheel has the files here; a checkout has them at its top.
    folder = next(
        path for path in (Path(__file__).with_name("sql"), Path(__file__).parents[2] / "sql") if path.is_dir()
    )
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
