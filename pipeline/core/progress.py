"""Long work reports how far it is. The command line draws it; a library caller need not listen."""

from collections.abc import Callable

# (what is being done, how many are done, of how many)
Progress = Callable[[str, int, int | None], None]

# The first word of a stage that nobody asked for, and that a log therefore announces at once.
UPGRADING = "Upgrading"


def silent(stage: str, done: int, total: int | None) -> None:
    pass
