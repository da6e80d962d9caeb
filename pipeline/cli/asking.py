"""Commands that read a store."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pipeline.cli.options import FeedToRead, Store
from pipeline.cli.terminal import Exit, counted, say, warn, warn_of_each, width
from pipeline.errors import OptraceError
from pipeline.settings import load_settings
from pipeline.times import show_time

if TYPE_CHECKING:
    from pipeline.query.comparison import Comparison
    from pipeline.query.snapshot import Snapshot


def sql(
    query: Annotated[
        str | None, typer.Argument(help="Without one: a prompt, or the statements on standard input.")
    ] = None,
    format: Annotated[
        Literal["table", "csv", "json", "markdown"], typer.Option(help="json is one array of objects.")
    ] = "table",
    store: Store = None,
) -> None:
    """Run a query on the views. `show tables` lists them.

    Example: optrace sql "select op, count(*) from regressions group by op"
    """
    from pipeline.cli.shell import prompt, run_query

    settings = load_settings(store)
    if query is None and sys.stdin.isatty():
        prompt(settings, format)
    else:
        run_query(settings, sys.stdin.read() if query is None else query, format)


def views(
    database: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them to this DuckDB file instead.")
    ] = None,
    store: Store = None,
) -> None:
    """Print the SQL that sets up the views in any DuckDB.

    Example: optrace views > views.sql && duckdb -init views.sql
    """
    from pipeline.query import ask
    from pipeline.query.live import views_sql, write_database

    settings = load_settings(store)
    # Refuses a store whose history must not answer.
    ask(settings, lambda snapshot: None)
    if database:
        write_database(settings.storage, database)
        say(f"Wrote the views of {settings.storage.root} to {database}.")
    else:
        print(views_sql(settings.storage))


def diff(
    base: Annotated[str | None, typer.Argument(help="A run's date, time or commit. Default: the last but one.")] = None,
    head: Annotated[str | None, typer.Argument(help="Likewise. Default: the last run.")] = None,
    feed: FeedToRead = None,
    format: Annotated[
        Literal["table", "markdown", "json", "csv"], typer.Option(help="json and csv cut no list.")
    ] = "table",
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 1 if a config regressed.")
    ] = False,
    store: Store = None,
) -> None:
    """Say what regressed, what was fixed and what coverage was lost between two runs.

    Example: optrace diff 2025-02-14 2025-04-29 --format markdown
    """
    from pipeline.cli.diff_text import write_comparison
    from pipeline.query import ask
    from pipeline.query.comparison import compare, find_run, runs_of_feed

    def question(snapshot: "Snapshot") -> "Comparison":
        name = snapshot.only_feed()
        runs = runs_of_feed(snapshot, name)
        if base is None and len(runs) < 2:
            raise OptraceError(f"Feed '{name}' has one run, so nothing was compared.")
        before, after = find_run(runs, base) if base else runs[-2], find_run(runs, head) if head else runs[-1]
        if before["run_at"] > after["run_at"]:
            raise OptraceError(f"BASE must be the earlier run, and {show_time(before['run_at'])} is the later.")
        return compare(snapshot, before, after)

    comparison = ask(load_settings(store), question, feed)
    write_comparison(comparison, format)
    raise typer.Exit(Exit.FOUND if fail_on_regression and comparison.counts["regressed"] else Exit.DONE)


def show(
    config_id: Annotated[str, typer.Argument(help="A config_id, or enough of its start to be unique.")],
    feed: Annotated[str | None, typer.Option(metavar="NAME", help="Default: every feed that has the config.")] = None,
    store: Store = None,
) -> None:
    """Draw one config's verdict and PCC, run by run.

    Example: optrace show 08caec6c
    """
    from pipeline.cli.show_text import config_lines
    from pipeline.query import ask

    say("\n".join(ask(load_settings(store), lambda snapshot: list(config_lines(snapshot, config_id, width())), feed)))


def report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")],
    feed: Annotated[str | None, typer.Option(metavar="NAME", help="Default: every feed.")] = None,
    store: Store = None,
) -> None:
    """Write a report as one HTML file that needs no server and no network.

    Example: optrace report --out report.html
    """
    from pipeline.report import render_report

    content = render_report(load_settings(store), feed)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(content)
    say(f"Wrote {out} ({len(content) / 1e6:.1f} MB).")


def sweep(
    op: Annotated[str, typer.Option("--op", metavar="OP", help="Such as ttnn.add.")],
    feed: FeedToRead = None,
    failing: Annotated[bool, typer.Option("--failing", help="Only configs whose verdict is fail.")] = False,
    format: Annotated[
        Literal["json", "python"], typer.Option(help="python is a module for the sweep framework.")
    ] = "json",
    run: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="A run's date, time or commit. Default: the latest with the op."),
    ] = None,
    store: Store = None,
) -> None:
    """Print an op's distinct configs as parameters for tt-metal's sweep framework.

    Example: optrace export sweep --op ttnn.add --failing --format python > add.py
    """
    from pipeline.query import ask
    from pipeline.sweep import sweep_of

    found = ask(load_settings(store), lambda snapshot: sweep_of(snapshot, op, failing, run), feed)
    sys.stdout.write(found.as_python() if format == "python" else found.as_json())
    warn(
        f"{counted(found.vectors, 'vector')} in {counted(len(found.parameters), 'suite')}, "
        f"from run {show_time(found.run_at)} of feed {found.feed}.",
        "note",
    )
    warn_of_each(
        (f"skipped {one['config_id']}: {one['reason']}" for one in found.skipped),
        "see `skipped` in the output",
        5,
    )
