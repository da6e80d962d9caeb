"""The record of a run: its manifest while it is stored, and a note once it has been dropped."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pipeline.core.errors import DamagedStoreError
from pipeline.core.page import Page
from pipeline.core.times import now
from pipeline.store import layout, records
from pipeline.store.records import Fingerprint
from pipeline.store.storage import Storage

Status = Literal["stored", "partial", "missing", "skipped", "twin"]
Contents = Literal["verdicts", "graph", "profile", "benchmark"]


@dataclass(frozen=True, kw_only=True)
class FetchRecord:
    """What is kept of a `Page`. It is a class of its own so that a change to a fetcher cannot change the format."""

    name: str
    source: str
    sha256: str | None = None
    size: int | None = None
    problem: str | None = None
    is_binary: bool = False
    is_transient: bool = False
    url: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    git_blob: str | None = None
    artifact: str | None = None
    model: str | None = None

    @classmethod
    def of(cls, page: "Page | FetchRecord", **more: Any) -> Self:
        return cls(**{name: getattr(page, name) for name in _FETCHED}, **more)

    def as_page(self) -> Page:
        return Page(**{name: getattr(self, name) for name in _FETCHED})


_FETCHED = [one.name for one in fields(FetchRecord)]


@dataclass(frozen=True, kw_only=True)
class PageRecord(FetchRecord):
    status: Status
    reason: str | None = None
    # None if the page holds several ops, or none.
    op: str | None = None
    dialect: str | None = None
    # Format 1 recorded no version.
    reader_version: int = 0
    contents: Contents = "verdicts"
    form: str | None = None
    traces: int = 0
    rejects: int = 0
    # How many traces have an error. None if the page has no place for errors, as a markdown twin has none.
    errors: int | None = None
    is_cut_off: bool = False
    digest: str | None = None
    # A hash of what in the page shows when it ran, such as its time stamps. None if nothing does.
    stamp: str | None = None
    note: str | None = None
    twin_of: str | None = None
    unknown_columns: list[str] = field(default_factory=list)
    # The page's file in `traces/` for each of its ops.
    files: dict[str, str] = field(default_factory=dict)

    @property
    def was_read(self) -> bool:
        """In whole or in part."""
        return self.status in ("stored", "partial")

    def as_page(self) -> Page:
        return replace(super().as_page(), was_stored=self.was_read)


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    feed: str
    run_at: datetime
    load_id: str
    commit: str | None = None
    # The hash and subject of each commit after `since_commit`, up to `commit`, oldest first.
    since_commit: str | None = None
    commits: list[tuple[str, str]] = field(default_factory=list)
    # A backup can hold several records of one run. The one that was written last counts.
    written_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest(RunRecord):
    """Which pages a run had, what became of each, and which files hold its rows."""

    link: str | None = None
    # The same for runs that one command or job stored together.
    arrival: str | None = None
    ingested_at: datetime
    pcc_threshold: float
    pages: list[PageRecord]
    files: dict[str, Fingerprint]

    @property
    def path(self) -> str:
        return layout.manifest_path(self.feed, self.run_at, self.load_id)

    @property
    def traces(self) -> int:
        return sum(page.traces for page in self.pages)

    @property
    def rejects(self) -> int:
        return sum(page.rejects for page in self.pages)

    @property
    def read_pages(self) -> list[PageRecord]:
        return [page for page in self.pages if page.was_read]

    @property
    def missing(self) -> list[PageRecord]:
        return [page for page in self.pages if page.status == "missing"]

    @property
    def is_complete(self) -> bool:
        return not self.missing and not self.rejects


@dataclass(frozen=True, kw_only=True)
class DroppedRun(RunRecord):
    """Keeps a backfill, or an older manifest in a backup, from bringing the run back."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        kept = {one.name: getattr(manifest, one.name) for one in fields(RunRecord)}
        return replace(cls(**kept), written_at=written_after([manifest]))

    @property
    def path(self) -> str:
        return layout.dropped_path(self.feed, self.run_at, self.load_id)


def read_manifest(storage: Storage, path: str) -> Manifest:
    manifest = records.decode(Manifest, path, storage.read(path))
    if manifest.path != path:
        raise DamagedStoreError(f"{path} was renamed from {manifest.path}")
    return manifest


def read_dropped(storage: Storage, path: str) -> DroppedRun:
    return records.decode(DroppedRun, path, storage.read(path))


def write_time(record: Manifest | DroppedRun) -> datetime:
    """A manifest of format 1 has only the time of its ingest."""
    return record.written_at or (record.ingested_at if isinstance(record, Manifest) else datetime.min)


def written_after(superseded: Iterable[Manifest | DroppedRun]) -> datetime:
    """Now, unless the clock of whoever wrote one of these was ahead."""
    return max([now(), *(write_time(record) + timedelta(microseconds=1) for record in superseded)])
