"""`optrace sql`: one query, or a prompt."""

import difflib
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import duckdb

from pipeline.cli.terminal import say, warn, width
from pipeline.core import limits
from pipeline.core.errors import OptraceError
from pipeline.core.text import counted
from pipeline.outputs.document import markdown_lines, table_lines, write_csv, write_json
from pipeline.query import ask
from pipeline.query.binder import definitions
from pipeline.query.snapshot import Snapshot, interruptible
from pipeline.store import Store

_ROWS_ON_A_TERMINAL = 200


def run_query(store: Store, query: str, format: str) -> None:
    """Nothing is printed until the query has succeeded, so a failure never looks like a short result."""
    if not query.strip():
        raise OptraceError("The query is empty.")
    with tempfile.SpooledTemporaryFile(8 * limits.MIB, "w+", encoding="utf-8", newline="") as out:

        def answer(snapshot: Snapshot) -> None:
            out.seek(0)
            out.truncate()
            _write(snapshot.connection_with_views(query), query, format, out)

        try:
            ask(store, answer)
        except (duckdb.Error, UnicodeError, OverflowError) as error:
            raise OptraceError(_explained(error)) from None
        out.seek(0)
        shutil.copyfileobj(out, sys.stdout)


def prompt(store: Store, format: str) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 - gives `input` line editing and history

    connection = ask(store, Snapshot.connection_with_views)
    say("End a statement with a semicolon. `show tables;` lists the views, and Ctrl-D leaves.")
    statement = ""
    while True:
        try:
            statement += input("     ...> " if statement else "optrace> ") + "\n"
            if statement.strip().rstrip(";") in (".quit", ".exit", "quit", "exit"):
                return
            if statement.rstrip().endswith(";"):
                with interruptible(connection):
                    _write(connection, statement, format, sys.stdout)
            elif statement.strip():
                continue
        except EOFError:
            return
        except KeyboardInterrupt:
            say("")
        except (duckdb.Error, UnicodeError, OverflowError) as error:
            warn(_explained(error), "error")
        statement = ""


def _write(connection: duckdb.DuckDBPyConnection, query: str, format: str, out: IO[str]) -> None:
    connection.execute("set python_enable_replacements = false")
    result = connection.execute(query)
    if result is None or not result.description:
        return
    names = [column[0] for column in result.description]
    rows = chain.from_iterable(iter(lambda: result.fetchmany(2048), []))
    if format in ("csv", "json"):
        (write_csv if format == "csv" else write_json)(names, rows, out)
    elif format == "markdown":
        out.writelines(f"{line}\n" for line in markdown_lines(names, rows))
    else:
        shown = list(islice(rows, _ROWS_ON_A_TERMINAL if width() else None))
        out.writelines(f"{line}\n" for line in table_lines(names, shown, width()))
        if next(rows, None):
            out.write(f"The first {counted(len(shown), 'row')}. Pipe the output, or use --format csv, for all.\n")


def _explained(error: Exception) -> str:
    """DuckDB suggests only among the views that were set up for the query, which are none if it was mistyped."""
    missing = re.search(r'Catalog Error: Table (?:Function )?with name "?(\w+)', str(error))
    if not missing:
        return str(error)
    names = sorted(name for name, definition in definitions().items() if definition.is_public)
    near = difflib.get_close_matches(missing[1].lower(), names, 1)
    hint = f" Did you mean {near[0]}{definitions()[near[0]].parameters}?" if near else ""
    return f"There is no view or macro '{missing[1]}'.{hint} There are: {', '.join(names)}."
