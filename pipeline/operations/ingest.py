"""Stores one run: its pages are fetched, read and committed."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.core.errors import ConflictError, DamagedStoreError, OptraceError
from pipeline.core.feeds import checked_feed
from pipeline.core.page import Page
from pipeline.core.phrases import first_few
from pipeline.core.progress import Progress, silent
from pipeline.core.staging import Staging
from pipeline.core.urls import is_url
from pipeline.dialects.reading import FORMATS
from pipeline.load import load_pages, new_load
from pipeline.load.appending import appended
from pipeline.load.assemble import Run, assemble
from pipeline.load.cache import PageCache
from pipeline.load.identity import is_shard
from pipeline.load.page import LoadedPage, LoadInfo
from pipeline.load.replacing import Mode, check_replacement, shrunken_pages
from pipeline.operations.rebuild import rebuild, upgrade
from pipeline.sources.fetch import fetch_pages
from pipeline.sources.files import Stager
from pipeline.store import Store, is_store_folder
from pipeline.store.records import Manifest, PageRecord
from pipeline.store.staged_run import StagedRun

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


def fetch_for(
    store: Store,
    feed: str,
    sources: Sequence[str],
    staging: Staging,
    progress: Progress = silent,
    model: str | None = None,
) -> list[Page]:
    """A page that the feed's latest run has is not downloaded again. `model` is by default that of the settings."""
    is_known = checked_feed(feed) in store.feeds()
    latest, token = None, None
    if any(map(is_url, sources)):
        token = store.settings.token(feed)
        with suppress(DamagedStoreError):
            latest = store.manifest(feed) if is_known else None
    earlier = [page.as_page() for page in latest.pages] if latest else []
    pages = fetch_pages(sources, Stager(staging, FORMATS), is_store_folder, earlier, token, progress)
    return [replace(page, model=model or store.settings.feed(feed).model) for page in pages]


def store_run(
    store: Store,
    run: Run,
    pages: Sequence[Page],
    staging: Staging,
    mode: Mode = "keep_pages",
    progress: Progress = silent,
    cache: PageCache | None = None,
) -> Stored:
    """Pages are read outside the lock. If another writer changes the run meanwhile, they are read again."""
    notes: list[str] = []
    while True:
        stored = _stored_manifest(store, run, mode)
        is_appending = bool(stored) and mode == "append"
        info = new_load(run.feed, run.run_at, store.threshold_of(run.feed))
        loaded = load_pages(pages, info, staging, progress, cache)
        # A shard whose job died, or the manifest of the shards, has no traces but can be appended alone.
        if not (is_appending and any(is_shard(page.record) for page in loaded)):
            check_has_traces([page.record for page in loaded], pages)
        ready = _prepare(run, loaded, stored, mode, info, staging, progress)
        # Only now, so that a source that is refused leaves an older store as it was.
        notes += upgrade(store, progress)
        try:
            put = store.put_run(ready.run, staging, replaces=stored)
        except ConflictError:
            continue
        if put.awaits_rebuild:
            notes.append(_catch_up(store, run.feed, progress))
        configs = ready.run.tables["results"].num_rows
        return Stored(put.manifest, configs, bool(stored), ready.rejects, notes + ready.warnings, is_appending)


class _Prepared(NamedTuple):
    run: StagedRun
    rejects: list[str]
    warnings: list[str]


def _prepare(
    run: Run,
    loaded: Sequence[LoadedPage],
    stored: Manifest | None,
    mode: Mode,
    info: LoadInfo,
    staging: Staging,
    progress: Progress,
) -> _Prepared:
    """Puts the run together, and checks that it may take the place of the stored one."""
    warnings: list[str] = []
    if stored and mode == "append":
        pages, warnings = appended(stored, loaded, info, staging)
        loaded = load_pages(pages, info, staging, progress)
    staged = assemble(run, loaded, info)
    if stored:
        check_replacement(stored, staged.manifest, mode, staging)
        warnings += shrunken_pages(stored, staged.manifest)
        if mode == "append" or _hashes(stored) == _hashes(staged.manifest):
            staged = replace(staged, manifest=_with_known_origin(staged.manifest, stored))
    rejects = [f"{page.record.name}, line {one.line}: {one.reason}" for page in loaded for one in page.rejects[:5]]
    return _Prepared(staged, rejects, warnings)


def _hashes(manifest: Manifest) -> set[str | None]:
    return {page.sha256 for page in manifest.read_pages}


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


def _with_known_origin(new: Manifest, stored: Manifest) -> Manifest:
    """A run that is added to, or stored again with the same pages, keeps its commit unless it is given another."""
    if new.commit not in (None, stored.commit) or new.commits:
        return new
    known = Run.of(stored)
    return replace(new, **vars(replace(known, link=new.link or known.link)))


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
