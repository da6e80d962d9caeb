"""What is kept of a commit between two runs."""

from typing import NamedTuple


class Commit(NamedTuple):
    """It is stored as a list, so the order of the fields is part of the format. Format 2 has the first two."""

    commit: str
    subject: str
    repository: str | None = None
    link: str | None = None
    # The commit that changed the pin by which this one came. In a list, an uplift follows what it brought in.
    uplift: str | None = None
    # The repository went from `commit_before` to `commit_after`, and so gained this commit, or lost it.
    commit_before: str | None = None
    commit_after: str | None = None
    is_removed: bool = False
    paths: list[str] | None = None
    # Which of the pins that it changes were not followed, and why.
    note: str | None = None
