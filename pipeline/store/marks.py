"""Marks: failures that someone has declared known. Each is a file that never changes, and so is its removal."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.store import layout, records
from pipeline.store.catalog import Catalog, committed_paths
from pipeline.store.storage import Storage

TargetKind = Literal["op", "incident", "config", "test"]


@dataclass(frozen=True)
class Mark:
    feed: str
    mark_id: str
    target: str
    target_kind: TargetKind
    reason: str
    ticket: str | None
    until: date | None
    marked_at: datetime
    # The feed's latest run at that time. The mark covers what was wrong by then, and nothing worse.
    as_of: datetime | None = None

    @property
    def path(self) -> str:
        return layout.mark_path(self.feed, self.mark_id)


@dataclass(frozen=True)
class Removal:
    """It stands beside its mark, so that a backup that only gains files knows of it too."""

    removed_at: datetime


def mark_paths(storage: Storage, catalog: Catalog, feed: str) -> list[str]:
    """Of the marks that have not been removed."""
    paths = set(committed_paths(storage, catalog, layout.marks_prefix(feed)))
    return sorted(path for path in paths if layout.is_mark(path) and layout.removal_path(path) not in paths)


def read_mark(storage: Storage, path: str) -> Mark:
    return records.decode(Mark, path, storage.read(path))


def read_marks(storage: Storage, catalog: Catalog, feed: str) -> list[Mark]:
    return in_parallel(lambda path: read_mark(storage, path), mark_paths(storage, catalog, feed), CONNECTIONS)
