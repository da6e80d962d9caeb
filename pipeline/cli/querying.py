"""Commands that give SQL access to a store."""

import sys
from pathlib import Path

import click

from pipeline.cli.options import command, format_option
from pipeline.cli.terminal import say
from pipeline.core.errors import OptraceError, cause_of
from pipeline.store import open_store


# A query may open with a `--` comment, which is no option.
@command('sql "select op, count(*) from regressions group by op"', ignore_unknown_options=True)
@click.argument("query", required=False)
@format_option("table", "csv", "json", "markdown", help="json is one array of objects.")
def sql(query: str | None, format: str, location: str | None) -> None:
    """Run a query on the views.

    Without QUERY it opens a prompt, or reads standard input. `show tables` lists the views.
    """
    from pipeline.cli.shell import prompt, run_query

    store = open_store(location)
    if query is None and sys.stdin.isatty():
        prompt(store, format)
    else:
        run_query(store, sys.stdin.read() if query is None else query, format)


@command("views > views.sql && duckdb -init views.sql")
@click.option("--database", type=Path, metavar="FILE", help="Write them to this DuckDB file instead.")
def views(database: Path | None, location: str | None) -> None:
    """Print the SQL that sets up the views in any DuckDB."""
    import duckdb

    from pipeline.query import readable
    from pipeline.query.binder import ExportedViews

    store = open_store(location)
    script = ExportedViews(store, readable(store)).sql()
    if not database:
        print(script)
        return
    try:
        # Whatever else the file holds stays.
        with duckdb.connect(str(database), config={"storage_compatibility_version": "latest"}) as connection:
            connection.execute(f"begin; {script} commit;")
    except duckdb.Error as error:
        raise OptraceError(f"Cannot write the views to {database}: {cause_of(error)}") from None
    say(f"Wrote the views of {store.root} to {database}.")
