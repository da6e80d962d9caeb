"""The `optrace` command, and the one place where errors become messages and exit statuses."""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import typer

from pipeline.cli import asking, storing, upkeep
from pipeline.cli.terminal import Exit, warn
from pipeline.errors import OptraceError, cause_of

app = typer.Typer(
    help="Keeps Tenstorrent's op traces as typed Parquet, and says what broke, when, and what it blocks.",
    epilog="Example: optrace demo && optrace diff",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
export = typer.Typer(
    help="Turn stored configs into input for other tools.",
    epilog="Example: optrace export sweep --op ttnn.add",
    no_args_is_help=True,
)
for command in (
    *(storing.demo, storing.ingest, storing.backfill),
    *(asking.diff, asking.show, asking.sql, asking.report, asking.views),
    *(upkeep.verify, upkeep.rebuild),
):
    app.command()(command)
export.command()(asking.sweep)
app.add_typer(export, name="export")


def run(arguments: Sequence[str]) -> int:
    try:
        app(list(arguments), prog_name="optrace")
    except SystemExit as stop:
        # Typer would exit with 1, which here means that a check found something.
        if isinstance(stop.__context__, BrokenPipeError):
            return Exit.PIPE_CLOSED
        if stop.code == Exit.INTERRUPTED:
            warn("Every run is stored whole or not at all; run the command again to go on.", "Interrupted")
        return int(stop.code or 0)
    except OptraceError as error:
        warn(str(error), "error")
    except OSError as error:
        warn(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error), "error")
    except MemoryError:
        warn("Out of memory.", "error")
    return Exit.REFUSED


def main() -> None:
    logging.basicConfig(format="warning: %(message)s")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] != ["demo"]:
        sys.meta_path.insert(0, _WithoutPandas())
    # Imports make many objects that live to the end, and the default threshold has them scanned over and over.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # Everything is closed and durable by now, and tearing down Arrow and DuckDB takes a tenth of an ingest.
    if sys.argv[1:2] != ["demo"]:
        os._exit(status)
    sys.exit(status)


class _WithoutPandas:
    """pyarrow imports pandas and NumPy wherever they are installed, which doubles the time to start."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name in ("pandas", "numpy"):
            raise ModuleNotFoundError(f"optrace does not use {name}", name=name)
