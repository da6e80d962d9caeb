"""Commands that read a store."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import any_feed, format_option, one_feed, store_option
from pipeline.cli.terminal import Exit, say, warn, warn_of_each, width
from pipeline.errors import OptraceError
from pipeline.phrases import counted
from pipeline.settings import load_settings
from pipeline.times import show_time

if TYPE_CHECKING:
    from pipeline.query.comparison import Comparison
    from pipeline.query.snapshot import Snapshot


@click.command(
    epilog='\b\nExample: optrace sql "select op, count(*) from regressions group by op"',
    # A query may open with a `--` comment.
    context_settings={"ignore_unknown_options": True},
)
@click.argument("query", required=False)
@format_option("table", "csv", "json", "markdown", help="json is one array of objects.")
@store_option
def sql(query: str | None, format: str, store: str | None) -> None:
    """Run a query on the views.

    Without QUERY it opens a prompt, or reads standard input. `show tables` lists the views.
    """
    from pipeline.cli.shell import prompt, run_query

    settings = load_settings(store)
    if query is None and sys.stdin.isatty():
        prompt(settings, format)
    else:
        run_query(settings, sys.stdin.read() if query is None else query, format)


@click.command(epilog="\b\nExample: optrace views > views.sql && duckdb -init views.sql")
@click.option("--database", type=Path, metavar="FILE", help="Write them to this DuckDB file instead.")
@store_option
def views(database: Path | None, store: str | None) -> None:
    """Print the SQL that sets up the views in any DuckDB."""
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


@click.command(epilog="\b\nExample: optrace diff 2025-02-14 2025-04-29 --format markdown")
@click.argument("base", required=False)
@click.argument("head", required=False)
@one_feed
@format_option("table", "markdown", "json", "csv", help="json and csv cut no list.")
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if a config regressed.")
@store_option
def diff(
    base: str | None, head: str | None, feed: str | None, format: str, fail_on_regression: bool, store: str | None
) -> None:
    """Say what regressed, was fixed or was lost between two runs.

    BASE and HEAD are dates, times or commits. By default they are the last two runs.
    """
    from pipeline.cli.diff_text import write_comparison
    from pipeline.query import ask
    from pipeline.query.comparison import compare, find_run, runs_of_feed

    if (base is None) != (head is None):
        raise OptraceError("Give both BASE and HEAD, or neither to compare the last two runs.")

    def question(snapshot: "Snapshot") -> "Comparison":
        name = snapshot.only_feed()
        runs = runs_of_feed(snapshot, name)
        if base is None and len(runs) < 2:
            raise OptraceError(f"Feed '{name}' has one run, so nothing was compared.")
        before, after = runs[-2:] if base is None or head is None else (find_run(runs, base), find_run(runs, head))
        if before["run_at"] > after["run_at"]:
            raise OptraceError(f"BASE must be the earlier run, and {show_time(before['run_at'])} is the later.")
        return compare(snapshot, before, after)

    comparison = ask(load_settings(store), question, feed)
    write_comparison(comparison, format)
    sys.exit(Exit.FOUND if fail_on_regression and comparison.counts["regressed"] else Exit.DONE)


@click.command(epilog="\b\nExample: optrace show f6ea0507")
@click.argument("config_id")
@any_feed
@store_option
def show(config_id: str, feed: str | None, store: str | None) -> None:
    """Draw one config's verdict and PCC, run by run.

    The start of a CONFIG_ID will do if it is unique.
    """
    from pipeline.cli.show_text import config_lines
    from pipeline.query import ask

    say("\n".join(ask(load_settings(store), lambda snapshot: list(config_lines(snapshot, config_id, width())), feed)))


@click.command(epilog="\b\nExample: optrace report --out report.html")
@click.option("--out", type=Path, metavar="FILE", required=True, help="The HTML file to write.")
@any_feed
@store_option
def report(out: Path, feed: str | None, store: str | None) -> None:
    """Write a report as one self-contained HTML file."""
    from pipeline.report import render_report

    content = render_report(load_settings(store), feed)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(content)
    say(f"Wrote {out} ({len(content) / 1e6:.1f} MB).")


@click.command(epilog="\b\nExample: optrace export sweep --op ttnn.add --failing --format python > add.py")
@click.option("--op", metavar="OP", required=True, help="Such as ttnn.add.")
@one_feed
@click.option("--failing", is_flag=True, help="Only configs whose verdict is fail.")
@format_option("json", "python", help="python is a module for the sweep framework.")
@click.option("--run", metavar="WHEN", help="A run's date, time or commit. Default: the latest that has the op.")
@store_option
def sweep(op: str, feed: str | None, failing: bool, format: str, run: str | None, store: str | None) -> None:
    """Print an op's configs as parameters for tt-metal's sweeps."""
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
        (f"skipped {one['config_id']}: {one['reason']}" for one in found.skipped), "see `skipped` in the output", 5
    )
