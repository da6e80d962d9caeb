"""Results go to standard output; progress and warnings to standard error."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from pipeline.core.text import for_terminal
from pipeline.core.work import Progress, logged


class Exit(IntEnum):
    DONE = 0
    FOUND = 1
    REFUSED = 2
    PARTIAL = 3
    CRASHED = 70
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def say(text: str) -> None:
    print(for_terminal(text, keep="\n"), flush=True)


def warn(text: str, label: str = "warning") -> None:
    print(f"{label}: " + for_terminal(text, keep="\n"), file=sys.stderr)


def warn_of_each(texts: Iterable[str], rest: str, most: int = 10, label: str = "warning") -> None:
    listed = list(texts)
    for text in listed[:most]:
        warn(text.replace("\n", "\\n"), label)
    if len(listed) > most:
        warn(f"and more: {rest}", label)


def replace_file(path: Path, content: bytes) -> None:
    """The old file stays until the new one is whole. A device or a pipe, such as /dev/stdout, is written as it is."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".optrace-{secrets.token_hex(4)}.tmp")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            unfinished.chmod(target.stat().st_mode)
        unfinished.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        unfinished.unlink(missing_ok=True)


def width() -> int | None:
    """None for a pipe or a file, where nothing is cut to fit."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


@contextmanager
def progress_shown() -> Iterator[Progress]:
    """A bar on a terminal. In a log, a line every few seconds."""
    if not sys.stderr.isatty():
        yield logged(lambda line: print(line, file=sys.stderr))
        return
    from rich import progress
    from rich.console import Console

    columns = progress.SpinnerColumn(), "{task.description}", progress.BarColumn(), progress.TaskProgressColumn()
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Working", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
