"""Long work reports how far it is. The command line draws it; a library caller need not listen."""

import time
from collections.abc import Callable

# (what is being done, how many are done, of how many)
Progress = Callable[[str, int, int | None], None]

# The first word of a stage that nobody asked for, and that a log therefore announces at once.
UPGRADING = "Upgrading"
_SECONDS_BETWEEN_LINES = 5


def silent(stage: str, done: int, total: int | None) -> None:
    pass


def logged(write: Callable[[str], object]) -> Progress:
    """A line every few seconds."""
    last, last_stage = time.monotonic(), ""

    def log(stage: str, done: int, total: int | None) -> None:
        nonlocal last, last_stage
        if (stage.startswith(UPGRADING) and stage != last_stage) or time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last, last_stage = time.monotonic(), stage
            write(f"{stage}: {done:,} of {total or '?'}")

    return log
