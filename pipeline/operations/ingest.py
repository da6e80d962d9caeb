"""Stores one run: its pages are fetched, read and committed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import PurePosixPath

from pipeline.core.errors import ConflictError, DamagedStoreError, OptraceError
from pipeline.core.page import Page
from pipeline.core.settings import checked_feed
from pipeline.core.staging import Staging
from pipeline.core.text import first_few
from pipeline.core.work import Progress, silent
from pipeline.dialects.reading import dialect_named
from pipeline.load.assemble import Earlier, assemble
from pipeline.load.copies import Mode, appended, check_replacement, is_shard, settled, to_read_again
from pipeline.load.page import LoadedPage
from pipeline.load.reading import PageCache, Reader
from pipeline.operations.rebuild import rebuild, upgrade
from pipeline.sources.fetch import fetch_for, with_unique_names
from pipeline.store import Store
from pipeline.store.history import StagedRun
from pipeline.store.records import Manifest, PageRecord, Run

__all__ = ["Mode", "Run", "Stored", "fetch_for", "ingest", "prepare_feed", "store_run"]


@dataclass(frozen=True)
class Stored:
    manifest: Manifest
    configs: int
    replaced: bool
    # The first few, for a summary.
    rejects: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The run was there already, and has been added to. `replaced` is then true too.
    appended: bool = False
    tests: int = 0
    # Those that pages give, as a benchmark's report does.
    measures: int = 0


def ingest(
    store: Store,
    run: Run,
    sources: Sequence[str],
    mode: Mode = "keep_pages",
    progress: Progress = silent,
    model: str | None = None,
) -> Stored:
    with store.staging() as staging:
        pages = fetch_for(store, run.feed, sources, staging, progress, model)
        return store_run(store, run, pages, staging, mode, progress=progress)


def store_run(
    store: Store,
    run: Run,
    pages: Sequence[Page],
    staging: Staging,
    mode: Mode = "keep_pages",
    progress: Progress = silent,
    cache: PageCache | None = None,
) -> Stored:
    """Pages are read once, outside the lock. If another writer changes the run meanwhile, it is assembled anew."""
    reader, notes, trusts_files = Reader(staging, progress, cache), list[str](), True
    while True:
        stored = _stored_manifest(store, run, mode)
        is_append, threshold = bool(stored) and mode == "append", store.threshold_of(run.feed)
        # A cache has all that the run before could give.
        base = stored if is_append else None if cache else _run_before(store, run)
        is_usable = trusts_files and base and not store.needs_upgrade() and _is_current(base, threshold)
        earlier = Earlier(base, store.storage.read) if base and is_usable else None
        if stored and is_append:
            loaded, warnings = _with_stored(stored, pages, bool(earlier), reader, threshold, staging)
        else:
            read = reader.read(pages, threshold, earlier=earlier.manifest.pages if earlier else ())
            loaded, warnings = settled(read, threshold), []
            check_has_traces([page.record for page in loaded], pages)
        records = [page.record for page in loaded]
        warnings += check_replacement(stored, records, mode, staging) if stored else []
        described = _as_known(run, stored, records, mode) if stored else run
        try:
            staged = assemble(described, loaded, threshold, staging, progress, earlier)
        except DamagedStoreError:
            # Unless another writer has replaced them, the run's files are damaged, and its pages will do instead.
            trusts_files = _stored_manifest(store, run, mode) != stored
            continue
        # Only now, so that a source that is refused leaves an older store as it was.
        notes += upgrade(store, progress)
        try:
            is_in_history = store.put_run(staged, staging, replaces=stored)
        except ConflictError:
            continue
        if not is_in_history:
            notes.append(_catch_up(store, run.feed, progress))
        return Stored(
            staged.manifest,
            configs=len(staged.tables["results"]["config_id"].unique()),
            replaced=bool(stored),
            rejects=_first_rejects(staged),
            warnings=[*notes, *warnings, *_unnamed_profiles(staged)],
            appended=is_append,
            tests=staged.tables["tests"].num_rows,
            measures=staged.tables["page_measures"].num_rows,
        )


def _with_stored(
    stored: Manifest, pages: Sequence[Page], can_keep: bool, reader: Reader, threshold: float, staging: Staging
) -> tuple[list[LoadedPage], list[str]]:
    """All the pages of a run that is appended to, and warnings."""

    def named_after(others: Sequence[PageRecord], own: Sequence[Page]) -> list[Page]:
        return with_unique_names([*(other.as_page() for other in others), *own])[len(others) :]

    read = reader.read(named_after(stored.pages, pages), threshold, stored.pages)
    by_name = {page.name: one.as_page(page) for page, one in zip(pages, read, strict=True)}
    new = settled(by_name.values(), threshold)
    # A shard whose job died, or the manifest of the shards, has no traces but can be appended alone.
    if pages and not any(is_shard(page.record) for page in new):
        check_has_traces([page.record for page in new], pages)
    kept, added, warnings = appended(stored, new, lambda old: reader.read([old], threshold)[0], threshold, staging)
    loaded = [by_name[page.name].as_page(named) for page, named in zip(added, named_after(kept, added), strict=True)]
    records = [page.record for page in loaded]
    again = to_read_again(kept, records) if can_keep else {old.name for old in kept}
    loaded += reader.read([old.as_page() for old in kept if old.name in again], threshold, [*kept, *records])
    loaded += [LoadedPage(old, old.as_page(), is_kept=True, stored_as=old) for old in kept if old.name not in again]
    return settled(loaded, threshold), warnings


def _run_before(store: Store, run: Run) -> Manifest | None:
    """Only if it is the feed's latest, as it is on a usual night."""
    latest = store.intact_manifest(run.feed)
    return latest if latest and latest.run_at < run.run_at else None


def _is_current(stored: Manifest, threshold: float) -> bool:
    """Whether its pages would be read today as they were."""
    readers = [(page.reader_version, dialect) for page in stored.pages if (dialect := dialect_named(page.dialect))]
    return stored.pcc_threshold == threshold and all(version == dialect.version for version, dialect in readers)


def _as_known(run: Run, stored: Manifest, pages: Sequence[PageRecord], mode: Mode) -> Run:
    """A run keeps its arrival. If it is added to, or has the same pages, it keeps its commit unless given another."""
    is_same = {page.sha256 for page in pages if page.was_read} == {page.sha256 for page in stored.read_pages}
    is_same_commit = run.commit == stored.commit if run.commit else mode == "append" or is_same
    if is_same_commit and not run.since_commit:
        return replace(Run.of(stored), link=run.link or stored.link)
    return replace(run, arrival=stored.arrival)


def _first_rejects(run: StagedRun) -> list[str]:
    rejects = run.tables["rejects"].select(["page", "line", "reason"]).to_pylist()
    by_page = (islice(own, 5) for _, own in groupby(rejects, lambda row: row["page"]))
    return [f"{row['page']}, line {row['line']}: {row['reason']}" for own in by_page for row in own]


def _unnamed_profiles(run: StagedRun) -> list[str]:
    graphs = run.tables["graphs"].select(["kind", "model", "page"]).to_pylist()
    pages = [row["page"] for row in graphs if row["kind"] == "profile" and row["model"] is None]
    if len({PurePosixPath(page).parent for page in pages}) == len(pages):
        return []
    return [
        f"{first_few(pages, 3)} name no model, so they count as repeats of one. "
        "If they are of several, put each in a folder with its model's name."
    ]


def prepare_feed(store: Store, feed: str, progress: Progress = silent) -> list[str]:
    """Makes a feed ready for a write that needs its history. Returns what the user should be told."""
    notes = upgrade(store, progress)
    store.clear_leftovers()
    if store.needs_rebuild(checked_feed(feed)):
        notes += rebuild(store, feed, progress=progress).losses
    return notes


def _stored_manifest(store: Store, run: Run, mode: Mode) -> Manifest | None:
    try:
        return store.manifest(run.feed, run.run_at)
    except DamagedStoreError as error:
        if mode == "replace":
            return None
        raise DamagedStoreError(f"{error}. Ingest the run with --replace to store it anew.") from None


def _catch_up(store: Store, feed: str, progress: Progress) -> str:
    try:
        losses = rebuild(store, feed, progress=progress).losses
    except OptraceError as error:
        return f"The run is stored, but queries will fail until the feed's history is rebuilt. {error}"
    note = f"The history of feed '{feed}' was out of date or at another threshold, and was rebuilt."
    return " ".join([note, *losses])


def check_has_traces(records: Sequence[PageRecord], given: Sequence[Page]) -> None:
    """A README may be among several files that were named, but a folder or a site must have a trace page."""
    sources = Counter(page.source for page in given)
    collections = [source for source, count in sources.items() if count > 1]
    has_any = any(record.was_read for record in records)
    for group in [*([source] for source in collections), list(sources)]:
        own = [record for record in records if record.source in group]
        if not (has_any and any(record.was_read or record.twin_of for record in own)):
            telling = sorted(own, key=lambda record: record.status != "missing")
            causes = "".join(f"\n  {record.name}: {record.reason}" for record in telling[:5])
            more = f"\n  and {len(own) - 5} more files" if len(own) > 5 else ""
            raise OptraceError(f"{first_few(group, 3)} has no trace page that can be read.{causes}{more}")
