"""How a dialect is declared: its readers, and what else is particular to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO

from pipeline.dialects.records import AboutPage, OtherRows, Trace, Traces
from pipeline.dialects.rows import Calls, Rows
from pipeline.store.records import Contents
from pipeline.tables.cells import Realign, Reject
from pipeline.tables.text import Text

# Gives every fetched page of a run by name, with a function that opens its bytes.
RunPages = Callable[[], Mapping[str, Callable[[], IO[bytes]]]]


class SkippedPageError(Exception):
    """The page is the reader's own, but holds no traces to store. The message says why: `it has no TTNN op`."""


@dataclass(frozen=True)
class Document:
    """A page as a record reader sees it."""

    # Its path within its source, folders included.
    name: str
    text: Text
    # Opens the text again, for a second pass.
    reopen: Callable[[], AbstractContextManager[Text]]
    # Where it was fetched from.
    source: str
    # The model that the user says it is of.
    model: str | None
    run_pages: RunPages


@dataclass(frozen=True)
class RecordReader:
    """Reads a page that is no trace table, a row at a time."""

    # `mlir`, `xml`, `json`, …
    form: str
    # Whether the page is this reader's. It may look at the name and at `text.head`, but must not read on.
    claims: Callable[[Document], bool]
    # It raises `SkippedPageError` if there is nothing to store, and `PageError` if the whole page cannot be read.
    # It may give its traces one by one, or a batch at a time.
    read: Callable[[Document], Iterable[Trace | Traces | OtherRows | AboutPage | Reject]]
    # Given the page's bytes too: a quick hash of all that its rows depend on, if it may come again in the next run.
    essence: Callable[[Document, IO[bytes]], str | None] | None = None


@dataclass(frozen=True)
class TableReader:
    """Reads a trace table in any form, a column at a time. Columns are named as `column_key` spells them."""

    # Column to role. `rows.ROLES` apply too; any other column goes to `extra`.
    roles: Mapping[str, str]
    # A header with this many of `roles` is meant as this table's.
    roles_to_recognise: int
    required: Sequence[str]
    read: Callable[[Rows], Calls]
    # Columns that the table is known to have, which are kept in `extra` without a warning.
    known_extras: Sequence[str] = ()
    # Given the header's roles, the function that repairs a scraped row, if there is one.
    realigner: Callable[[Sequence[str | None]], Realign | None] = lambda _roles: None


@dataclass(frozen=True)
class Dialect:
    name: str
    readers: Sequence[RecordReader | TableReader]
    # Raise it when a correction changes the rows that a page gives, so that `rebuild` reads old pages again.
    version: int = 1
    contents: Contents = "verdicts"
    # If it has a page per op, named like `ttnn.add.md`: what such ops start with.
    op_prefixes: Sequence[str] = ()
    # The extensions of its files, without the dot, beyond those that tables are saved with.
    extensions: Sequence[str] = ()
    # A regex for text that only one of its rows holds, matched without case by both `re` and RE2.
    row_pattern: str | None = None
    # Its files are parts of a run, so one that happens to hold a single op is not that op's page.
    is_sharded: bool = False
    # Each row was run by itself, so a failing row fails its config whatever the other rows did.
    rows_ran_alone: bool = False
    # Given the op of a page, the file with the same rows that a site may publish beside it.
    twin_name: Callable[[str], str | None] = lambda _op: None
