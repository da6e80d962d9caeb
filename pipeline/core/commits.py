"""What is kept of a commit between two runs."""

import re
from fnmatch import translate
from typing import NamedTuple

# Docs, pictures, and dotfiles such as CI workflows. Patterns for both git and fnmatch, in which `*` takes slashes too.
NOT_CODE = (
    *(".*", "*/.*", "doc/*", "docs/*", "*/doc/*", "*/docs/*", "*readme", "*license", "*codeowners"),
    *("*.md", "*.rst", "*.pdf", "*.png", "*.jpg", "*.gif", "*.svg"),
)
_NOT_CODE = re.compile("|".join(map(translate, NOT_CODE)), re.I)


def is_code(path: str) -> bool:
    return not _NOT_CODE.match(path)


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
    changed_lines: dict[str, int | None] | None = None
    # Which of the pins that it changes were not followed, and why.
    note: str | None = None
