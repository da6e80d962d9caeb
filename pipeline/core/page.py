"""A fetched page, and what its name says about it."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, Self

# A regex for what compression may add to a name.
COMPRESSED = r"(?:\.(?:gz|bz2|xz))?"
_EXTENSIONS = re.compile(r"(?i)(?:\.(?:md|markdown|txt|x?html?|mht(?:ml)?|jsonl?|ndjson|csv|tsv|gz|bz2|xz))+$")


@dataclass(frozen=True, kw_only=True)
class FetchRecord:
    """What the store keeps of a page, and so part of its format. It has a `sha256`, or `problem` says why not."""

    name: str
    source: str
    sha256: str | None = None
    size: int | None = None
    problem: str | None = None
    # Whether another attempt may cure the problem: a timeout or a 503, but not a 404.
    is_transient: bool = False
    # Known from its start to be no trace page: an image, say.
    is_binary: bool = False
    url: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    git_blob: str | None = None
    # The id of the CI artifact that it came in.
    artifact: str | None = None
    # The model that the user says it is of. Only pages that name no model use it.
    model: str | None = None

    @classmethod
    def of(cls, page: "FetchRecord", **more: Any) -> Self:
        return cls(**{name: getattr(page, name) for name in FetchRecord.__dataclass_fields__}, **more)


@dataclass(frozen=True, kw_only=True)
class Page(FetchRecord):
    # A stored run has its rows. They are kept even if the page would be refused if it were new.
    was_stored: bool = False


@lru_cache(maxsize=4096)
def stem_of(name: str) -> str:
    """A page's file name without its extensions: what it shares with its twin."""
    return _EXTENSIONS.sub("", PurePosixPath(name).name)


def has_table_extension(name: str) -> bool:
    """Whether the name ends as that of a saved table does, compressed or not."""
    return bool(_EXTENSIONS.search(name))


def is_clutter(name: str) -> bool:
    """What an operating system or a tool leaves beside the pages."""
    parts = PurePosixPath(name).parts
    hidden = any((part.startswith(".") and part != "..") or part == "__MACOSX" for part in parts)
    return hidden or name.endswith(("~", ".bak", ".orig"))


def printable_name(name: str) -> str:
    """A file name need not be valid UTF-8; a manifest must be."""
    return name.encode(errors="backslashreplace").decode()
