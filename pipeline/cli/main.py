"""The `optrace` command, and the one place where errors become messages and exit statuses."""

import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

import click

from pipeline.cli import asking, ingest, upkeep
from pipeline.cli.terminal import Exit, warn
from pipeline.core.errors import OptraceError, cause_of
from pipeline.core.work import WithoutUnusedModules

app = click.Group(
    "optrace",
    [
        *(ingest.demo, ingest.ingest, ingest.backfill, asking.triage, asking.mark, asking.why, asking.report),
        *(asking.diff, asking.check, asking.show, asking.sql, asking.views, asking.export),
        *(upkeep.status, upkeep.drop, upkeep.verify, upkeep.rebuild),
    ],
    help="Keeps Tenstorrent's op traces as typed Parquet, and says what broke, when, and what it blocks.",
    epilog="Example: optrace demo && optrace triage",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="optrace")(app)

# Python's 700 has it search the imported modules and the readers' caches again and again, for next to no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def run(arguments: Sequence[str]) -> int:
    """Status 1 means that a check found something, so no failure may end with it, as Python's and Click's do."""
    try:
        with app.make_context("optrace", list(arguments)) as context:
            status: Exit = app.invoke(context) or Exit.DONE
        # Output that cannot be written, as on a full disk, is a failure too.
        sys.stdout.flush()
        return status
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except BrokenPipeError:
        return Exit.PIPE_CLOSED
    except (KeyboardInterrupt, click.Abort):
        warn("Every run is stored whole or not at all; run the command again to go on.", "Interrupted")
        return Exit.INTERRUPTED
    except click.ClickException as error:
        error.show()
    except OptraceError as error:
        warn(str(error), "error")
    except OSError as error:
        warn(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error), "error")
    except MemoryError:
        warn("Out of memory.", "error")
    except Exception:
        warn(f"optrace has a bug. Please report it, with this:\n{traceback.format_exc()}", "error")
        return Exit.CRASHED
    return Exit.REFUSED


def main() -> None:
    logging.basicConfig(format="warning: %(message)s")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Dagster, which the demo runs, may need any of them. DuckDB needs NumPy to call Python, as for `graph_edits`.
    if sys.argv[1:2] not in (["demo"], ["sql"]):
        sys.meta_path.insert(0, WithoutUnusedModules())
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    # Python would try to write unwritable output once more as it exits, and change the status to 120.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    # Python would search all objects for cycles several times as it exits.
    gc.freeze()
    sys.exit(status)
