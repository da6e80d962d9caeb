"""Commands that look after a store."""

from typing import Annotated

import typer

from pipeline.cli.options import Store
from pipeline.cli.terminal import Exit, counted, progress_shown, say, warn
from pipeline.settings import load_settings

_PROBLEMS_SHOWN = 200


def verify(store: Store = None) -> None:
    """Check every file of the store. Exits with 1 if one is damaged.

    Example: optrace verify --store s3://traces/nightly
    """
    from pipeline.verify import verify as verify_store

    with progress_shown() as progress:
        found = verify_store(load_settings(store), progress)
    for problem in found.problems[:_PROBLEMS_SHOWN]:
        say(problem)
    outcome = counted(len(found.problems), "problem") if found.problems else "all intact"
    say(f"Checked {counted(found.runs, 'run')} in {counted(found.files, 'file')}: {outcome}.")
    raise typer.Exit(Exit.FOUND if found.problems else Exit.DONE)


def rebuild(
    feed: Annotated[str | None, typer.Option(metavar="NAME", help="Default: every feed.")] = None,
    skip_damaged: Annotated[
        bool,
        typer.Option("--skip-damaged", help="Give up pages and runs whose record is damaged, and go on."),
    ] = False,
    store: Store = None,
) -> None:
    """Derive traces/ and history/ again from raw/ and the manifests.

    Example: optrace rebuild --feed tt-torch
    """
    from pipeline.rebuild import rebuild as rebuild_store

    with progress_shown() as progress:
        done = rebuild_store(load_settings(store), feed, skip_damaged, progress)
    for loss in done.losses:
        warn(loss)
    say(f"Rebuilt {counted(done.runs, 'run')} with {counted(done.traces, 'trace')}.")
    raise typer.Exit(Exit.PARTIAL if done.losses else Exit.DONE)
