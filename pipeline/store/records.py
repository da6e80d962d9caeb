"""The store's record: the raw pages, the manifest of a run, the note of a dropped one, a mark, and a day's fetch.

A page is named by its hash, and the others are JSON with a format and a checksum, so that a changed byte is noticed.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

import msgspec

from pipeline.core.errors import DamagedStoreError, OptraceError
from pipeline.core.page import FetchRecord, Page
from pipeline.core.staging import Staging, unpacked
from pipeline.core.times import is_far_ahead, now
from pipeline.core.work import CONNECTIONS, in_parallel
from pipeline.store import layout
from pipeline.store.storage import Storage

T = TypeVar("T")


@dataclass(frozen=True)
class Fingerprint:
    """The size and hash of a derived file, kept by whatever names that file."""

    size: int
    sha256: str

    @classmethod
    def of(cls, content: bytes) -> "Fingerprint":
        return cls(len(content), hashlib.sha256(content).hexdigest())

    def check(self, path: str, content: bytes | None) -> bytes:
        if content is None:
            raise DamagedStoreError(f"{path} is missing")
        if Fingerprint.of(content) != self:
            raise DamagedStoreError(f"{path} is {'truncated' if len(content) < self.size else 'altered'}")
        return content


def encode(record: object) -> bytes:
    fields = {"format": layout.FORMAT, **msgspec.to_builtins(record)}
    return json.dumps({**fields, "checksum": _checksum(fields)}).encode() + b"\n"


def decode(kind: type[T], path: str, content: bytes | None) -> T:
    """A field that an earlier format lacks gets its default."""
    if content is None:
        raise DamagedStoreError(f"{path} is missing")
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        fields = json.loads(content)
        if (found := fields["format"]) > (known := layout.FORMAT):
            raise OptraceError(f"The store has format {found}, and this optrace reads up to {known}. Upgrade optrace.")
        if fields.pop("checksum") == _checksum(fields):
            record = msgspec.convert(fields, kind)
            if isinstance(record, Manifest) and record.path != path:
                raise DamagedStoreError(f"{path} was renamed from {record.path}")
            return record
    raise DamagedStoreError(f"{path} is truncated or altered")


def read(kind: type[T], storage: Storage, path: str) -> T:
    return decode(kind, path, storage.read(path))


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


Status = Literal["stored", "partial", "missing", "skipped", "twin"]
Contents = Literal["verdicts", "graph", "profile", "benchmark"]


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
    # Pages that share this hash have the same rows. Only some readers give one.
    essence: str | None = None
    # Only pages that share this hash can be twins.
    likeness: str | None = None
    # Its rows depend on the run's other pages, as those of a report do on its manifest.
    looks_at_others: bool = False
    twin_of: str | None = None
    unknown_columns: list[str] = field(default_factory=list)
    # The page's file in `traces/` for each of its ops.
    files: dict[str, str] = field(default_factory=dict)

    @property
    def was_read(self) -> bool:
        """In whole or in part."""
        return self.status in ("stored", "partial")

    def as_page(self) -> Page:
        return Page.of(self, was_stored=self.was_read)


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


@dataclass(frozen=True)
class Run:
    """What is known of a run before its pages are read."""

    feed: str
    run_at: datetime
    commit: str | None = None
    # The web page of the job that made it.
    link: str | None = None
    # Those between `since_commit` and `commit`, oldest first.
    since_commit: str | None = None
    commits: list[Commit] = field(default_factory=list)
    # Why some of them are unknown. None until git has been asked.
    unread: list[str] | None = None
    # The same for runs that one command or job stores together.
    arrival: str | None = None

    @classmethod
    def of(cls, run: "Run", **more: Any) -> Self:
        return cls(**{one.name: getattr(run, one.name) for one in fields(Run)}, **more)


@dataclass(frozen=True, kw_only=True)
class RunRecord(Run):
    load_id: str
    # A backup can hold several records of one run. The one that was written last counts.
    written_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest(RunRecord):
    """Which pages a run had, what became of each, and which files hold its rows."""

    ingested_at: datetime
    pcc_threshold: float
    pages: list[PageRecord]
    files: dict[str, Fingerprint]

    @property
    def path(self) -> str:
        return layout.MANIFEST.format_map(vars(self))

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


@dataclass(frozen=True, kw_only=True)
class DroppedRun(RunRecord):
    """Keeps a backfill, or an older manifest in a backup, from bringing the run back."""

    @property
    def path(self) -> str:
        return layout.DROPPED.format_map(vars(self))


def write_time(record: Manifest | DroppedRun) -> datetime:
    """A manifest of format 1 has only the time of its ingest."""
    return record.written_at or (record.ingested_at if isinstance(record, Manifest) else datetime.min)


def written_after(superseded: Iterable[Manifest | DroppedRun]) -> datetime:
    """Now, unless the clock of whoever wrote one of these was ahead."""
    return max([now(), *(write_time(record) + timedelta(microseconds=1) for record in superseded)])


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
    # Incidents that are the marked one, or parts of it, under the ids that they have had since an upgrade.
    renamed_to: tuple[str, ...] = ()

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target, *self.renamed_to)

    @property
    def path(self) -> str:
        return layout.MARK.format_map(vars(self))


def latest_run(times: Collection[datetime]) -> datetime:
    """For a mark's `as_of`. A mistyped year must not make a mark cover all that is still to come."""
    return max((time for time in times if not is_far_ahead(time)), default=min(times))


@dataclass(frozen=True)
class Fetch:
    pages: Sequence[FetchRecord]


def read_raw(storage: Storage, sha256: str) -> bytes:
    """A page's file, still compressed, checked against its name."""
    path = layout.raw_path(sha256)
    if (compressed := storage.read(path)) is None:
        raise DamagedStoreError(f"{path} is missing")
    with suppress(OSError), unpacked(compressed) as page:
        if hashlib.file_digest(page, "sha256").hexdigest() == sha256:  # type: ignore[call-overload]
            return compressed
    raise DamagedStoreError(f"{path} is truncated or altered")


def raw_files_to_store(storage: Storage, staging: Staging, pages: Iterable[FetchRecord]) -> dict[str, Path]:
    """The staged pages that `raw/` lacks, or has a damaged copy of."""

    def is_stored(sha256: str) -> bool:
        with suppress(DamagedStoreError):
            stored = storage.read(layout.raw_path(sha256))
            return bool(stored and (stored == staged[sha256].read_bytes() or read_raw(storage, sha256)))
        return False

    staged = {page.sha256: file for page in pages if page.sha256 and (file := staging.raw_file(page.sha256))}
    found = in_parallel(is_stored, list(staged), 1 if storage.is_local else CONNECTIONS)
    return {layout.raw_path(one): staged[one] for one, is_found in zip(staged, found, strict=True) if not is_found}
