"""Spares a backfill or a rebuild from reading a page that the run before had too, as it had most small pages.

Encoding a small Parquet file costs as much as parsing its page, so the finished files are kept. They are written
with a random time and load id, and each run gets a copy that has its own in their place.
"""

import secrets
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta

from pipeline.core import limits
from pipeline.core.files import File, content_of
from pipeline.core.page import Page
from pipeline.load.identity import is_shard
from pipeline.load.page import LoadedPage, LoadInfo
from pipeline.store.parquet import with_load
from pipeline.store.records import FetchRecord

# A larger run is not kept in memory.
_RUN_BYTES = 128 * limits.MIB

Read = Callable[[Sequence[Page], LoadInfo], list[LoadedPage]]
# Their files are in memory.
_Entries = dict[tuple[object, ...], LoadedPage]


class PageCache:
    """The pages of the run that was loaded last."""

    def __init__(self) -> None:
        self._entries: _Entries = {}
        self._run_at = datetime.min + timedelta(microseconds=secrets.randbits(58))
        self._load_id = secrets.token_hex(8)

    def load(self, pages: Sequence[Page], info: LoadInfo, read: Read) -> list[LoadedPage]:
        """Gives what `read(pages, info)` would, and calls it only for the pages that are new."""
        if _is_too_large(pages):
            return read(pages, info)
        entries = self._with_new(pages, info, read)
        self._entries = _those_to_keep(entries)
        return [self._copy(entries[_key(page, info)], page, info) for page in pages]

    def for_next_run(self, pages: Sequence[Page], info: LoadInfo, read: Read) -> "PageCache":
        """A cache that has these pages already. This one is not changed, and another thread may be using it."""
        following = copy(self)
        following._entries = _those_to_keep(following._entries)
        if not _is_too_large(pages):
            following._entries = following._with_new(pages, info, read)
        return following

    def _with_new(self, pages: Sequence[Page], info: LoadInfo, read: Read) -> _Entries:
        """An entry for each page."""
        entries = {key: self._entries[key] for page in pages if (key := _key(page, info)) in self._entries}
        new = [page for page in pages if _key(page, info) not in entries]
        for loaded in read(new, replace(info, run_at=self._run_at, load_id=self._load_id)):
            files: dict[str, File] = {op: content_of(file) for op, file in loaded.files.items()}
            entries[_key(loaded.page, info)] = replace(loaded, files=files)
        return entries

    def _copy(self, entry: LoadedPage, page: Page, info: LoadInfo) -> LoadedPage:
        old, new = (self._run_at, self._load_id), (info.run_at, info.load_id)
        files: dict[str, File] = {op: with_load(content_of(file), old, new) for op, file in entry.files.items()}
        return replace(entry, page=page, record=replace(entry.record, **vars(FetchRecord.of(page))), files=files)


def _key(page: Page, info: LoadInfo) -> tuple[object, ...]:
    return page.name, page.sha256, page.model, page.was_stored, info.feed, info.pcc_threshold


def _is_too_large(pages: Sequence[Page]) -> bool:
    return sum(page.size or 0 for page in pages) > _RUN_BYTES


def _those_to_keep(entries: _Entries) -> _Entries:
    return {key: entry for key, entry in entries.items() if _can_be_kept(entry)}


def _can_be_kept(page: LoadedPage) -> bool:
    """A shard's rows depend on more than its bytes: its models may come from its path, or from a manifest."""
    return page.record.status == "stored" and not is_shard(page.record)
