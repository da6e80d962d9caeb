"""Reads each page once, on every core, and records what became of it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64, xxh3_64_hexdigest

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.page import Page
from pipeline.core.staging import Staging
from pipeline.core.vectors import table_of, value_bytes
from pipeline.core.work import CORES, Progress, grouped, in_groups, in_parallel, silent
from pipeline.core.workers import Workers
from pipeline.dialects.base import Dialect
from pipeline.dialects.reading import Reading, op_in_name, parse
from pipeline.load.copies import changes_reading, copy_key, graph_place, without_spacing
from pipeline.load.page import LoadedPage, Piece, Slice, joined, packed, without_rows
from pipeline.store.parquet import SCHEMAS
from pipeline.store.records import PageRecord

# The pages of the run that was read last, in memory. In a backfill, the next run has most of them too.
# By all that its rows depend on: a page, and those that it could look at.
PageCache = dict[tuple[object, ...], tuple[LoadedPage, object]]

# The rows of pages that together are larger wait on disk.
_BYTES_IN_MEMORY, _BYTES_IN_CACHE = 24 * limits.MIB, 128 * limits.MIB
# A thread's task fills a batch. A process's is smaller, to even them out. A page counts for more than its size.
_BYTES_PER_BATCH, _BYTES_PER_TASK, _BYTES_PER_PAGE = 5 * limits.MIB, limits.MIB, 20_000
# A worker process takes about as long to start as this much takes to read.
_BYTES_PER_WORKER, _MOST_WORKERS = 3 * limits.MIB, 16
# To a worker that stays for a whole backfill, and leaves this process free to store the run before.
_BYTES_WORTH_SENDING = 100_000
_ROWS_PER_PIECE = 8_000
# mdBook copies every chapter into the first, and the first chapter into the second.
_BOOK_COPIES = ("print.html", "index.html")
# The ids and results of the rows that are no traces.
_RESULTS = {
    "tests": ["test", "model", "target", "verdict", "is_expected", "pcc"],
    "measures": ["subject", "model", "target", "metric", "value"],
}


class Reader:
    """It parses no page that it has parsed before, or that is in the cache, and no copy of one."""

    def __init__(
        self,
        staging: Staging,
        progress: Progress = silent,
        cache: PageCache | None = None,
        workers: Workers | None = None,
    ) -> None:
        """Given a cache, which it leaves as it is, it has a new one for the next reader."""
        self._staging, self._progress, self._workers, self._caches = staging, progress, workers, cache is not None
        self.cache, self._known = cache or {}, dict(cache or {})

    def read(
        self,
        pages: Sequence[Page],
        threshold: float,
        others: Sequence[PageRecord] = (),
        earlier: Sequence[PageRecord] = (),
    ) -> list[LoadedPage]:
        """In the order of `pages`. `others` are the rest of their run, and `earlier` the pages of the run before."""
        has_chapters = any(op_in_name(page.name) and page.name.endswith(".html") for page in pages)
        loaded = {page.name: one for page in pages if (one := _unread(page, has_chapters))}
        unread = (page for page in pages if page.name not in loaded)
        copies = grouped(sorted(unread, key=lambda page: (not page.was_stored, page.name)), copy_key)
        keys = {one.name: (*key, one.name, one.was_stored, not one.url, threshold) for key, (one, *_) in copies.items()}
        together = frozenset((page.name, page.sha256) for page in pages)

        def seen_by(page: LoadedPage) -> object:
            seen = {other.sha256 for other in others if changes_reading(page.record, other)}
            return (together, seen) if page.record.looks_at_others else None

        def is_known(page: Page) -> bool:
            entry = self._known.get(keys[page.name])
            return entry is not None and entry[1] == seen_by(entry[0])

        is_cached = self._caches and _size_of(pages) <= _BYTES_IN_CACHE
        new = [own[0] for own in copies.values() if not is_known(own[0])]
        everyone: list[Page | PageRecord] = [*others, *pages]
        hashes = {page.name: page.sha256 for page in everyone if page.sha256}
        stored = {old.essence: old for old in earlier if old.essence and old.status == "stored"}
        task = _Task(new, threshold, hashes, self._staging.open, frozenset(stored), is_cached)
        read = {own[0].name: self._known[keys[own[0].name]][0] for own in copies.values() if is_known(own[0])}
        for one in self._parse(task):
            if old := stored.get(one.record.essence or ""):
                record = replace(old, looks_at_others=one.record.looks_at_others)
                read[one.page.name] = LoadedPage(record, one.page, stored_as=old)
            else:
                read[one.page.name] = one
                self._known[keys[one.page.name]] = one, seen_by(one)
        if is_cached:
            self.cache = {key: self._known[key] for key in keys.values() if key in self._known}
        for own in copies.values():
            loaded |= {page.name: read[own[0].name].as_page(page) for page in own}
        return [loaded[page.name] for page in pages]

    def _parse(self, task: "_Task") -> list[LoadedPage]:
        # An op's page is a table, which Arrow reads outside the GIL.
        in_python = _size_of(page for page in task.pages if not op_in_name(page.name))
        count = min(pa.cpu_count(), _MOST_WORKERS, len(task.pages), in_python // _BYTES_PER_WORKER)
        if count > 1 or (self._workers and _size_of(task.pages) > _BYTES_WORTH_SENDING):
            for page in task.pages:
                self._staging.bring(task.hashes[page.name])
            files = {sha256: str(file) for sha256 in task.hashes.values() if (file := self._staging.raw_file(sha256))}
            with suppress(_NotStagedError), closing(Workers(joins_in=True)) as own:
                portable = replace(task, open=partial(_open_staged, files))
                return self._shared(portable, max(count, 1), self._workers or own)
        return self._shared(task, CORES)

    def _shared(self, whole: "_Task", count: int, workers: Workers | None = None) -> list[LoadedPage]:
        """Among so many workers, or else threads."""

        def progress(stage: str, done: int, _: int | None) -> None:
            self._progress(stage, sum(len(task.pages) for task in tasks[:done]), len(pages))

        # Pages of one form mostly have one header, and so share batches. Small ones come last, to even out the cores.
        pages = sorted(whole.pages, key=lambda page: (PurePosixPath(page.name).suffix, -(page.size or 0)))
        share = (_size_of(pages) + _BYTES_PER_PAGE * len(pages)) // count
        enough = _BYTES_PER_TASK if workers and count > 1 else min(_BYTES_PER_BATCH, share)
        is_in_memory = whole.is_cached or _size_of(pages) <= _BYTES_IN_MEMORY
        tasks = [
            replace(whole, pages=own, aside=None if is_in_memory else self._staging.new_path())
            for own in in_groups(pages, lambda page: (page.size or 0) + _BYTES_PER_PAGE, enough)
        ]
        read = partial(workers.call, _read_in_turn) if workers else _read_in_turn
        done = in_parallel(read, tasks, count, progress, "Reading pages", workers.close if workers else None)
        if not is_in_memory:
            # What these threads have freed is of no use to the writing ones, and would add to the peak.
            pa.default_memory_pool().release_unused()
        return [page for own in done for page in own]


def read_ahead(pages: Sequence[Page], threshold: float, staging: Staging, cache: PageCache, by: Workers) -> PageCache:
    """A new cache with which a reader need not read these pages, if they fit."""
    reader = Reader(staging, cache=cache, workers=by)
    if _size_of(pages) <= _BYTES_IN_CACHE:
        reader.read(pages, threshold)
    return reader.cache


@dataclass(frozen=True)
class _Task:
    pages: Sequence[Page]
    threshold: float
    # Of all the pages of their run, by name. `open` takes one.
    hashes: Mapping[str, str]
    open: Callable[[str], IO[bytes]]
    # A page with one of these need not be read.
    essences: frozenset[str]
    is_cached: bool
    # The file for their rows, unless those stay in memory.
    aside: Path | None = None


class _NotStagedError(Exception):
    """A reader looks into a page that is only in the store, which a worker cannot reach."""


def _open_staged(files: Mapping[str, str], sha256: str) -> IO[bytes]:
    if sha256 not in files:
        raise _NotStagedError
    return cast(IO[bytes], pa.CompressedInputStream(files[sha256], "zstd"))


def _size_of(pages: Iterable[Page]) -> int:
    return sum(page.size or 0 for page in pages)


def _unread(page: Page, has_chapters: bool) -> LoadedPage | None:
    if not page.sha256:
        return without_rows(page, "skipped" if page.is_binary else "missing", page.problem)
    if has_chapters and PurePosixPath(page.name).name in _BOOK_COPIES:
        return without_rows(page, "skipped", "it repeats other pages of the book")
    return None


class _Traces:
    """A page's traces, counted and hashed as they are set aside."""

    def __init__(self) -> None:
        self.pieces: dict[str, list[Piece]] = {}
        self.count = self.errors = 0
        self.has_model = False
        self._hashes: dict[str, xxh3_64] = defaultdict(xxh3_64)

    def take(self, batches: Iterable[pa.RecordBatch], dialect: Dialect, keep: Callable[..., Piece]) -> None:
        most_ops = limits.OPS_PER_SHARD if dialect.is_sharded else limits.OPS_PER_PAGE
        for batch in joined(batches, _ROWS_PER_PIECE):
            self.count += batch.num_rows
            self.errors += batch.num_rows - batch["error"].null_count
            columns = {name: batch[name] for name in _trace_results(dialect)}
            if dialect.is_sharded:
                models, errors = batch["models"].flatten(), without_spacing(batch["error"].drop_null())
                columns |= {"models": models, "target": pc.fill_null(batch["target"], ""), "error": errors}
                self.has_model |= bool(models)
            for name, column in columns.items():
                self._hashes[name].update(value_bytes(column) if len(column) else b"")
            counts = sorted((one["values"], one["counts"]) for one in batch["op"].value_counts().to_pylist())
            if len({*self.pieces, *dict(counts)}) > most_ops:
                raise PageError(f"it has more than the limit of {most_ops:,} different ops")
            by_op, start = batch.take(pc.sort_indices(batch["op"])) if len(counts) > 1 else batch, 0
            for op, count in counts:
                self.pieces.setdefault(op, []).append(keep(by_op, start, count))
                start += count

    def hash_of(self, names: Iterable[str]) -> str:
        return xxh3_64_hexdigest(b"".join(self._hashes[name].digest() for name in names))


def _trace_results(dialect: Dialect) -> list[str]:
    # Two profiles of one model differ in their times alone.
    return ["variant_id", "verdict", "pcc", "atol", *(["kernel_ns"] if dialect.contents == "profile" else [])]


def _read_in_turn(task: _Task) -> list[LoadedPage]:
    """Pages are taken one at a time, and small ones share their batches."""
    run_pages = cache(lambda: {name: partial(task.open, sha256) for name, sha256 in task.hashes.items()})
    openers = ((page, partial(task.open, task.hashes[page.name])) for page in task.pages)
    taken = {Reading(page, opener, run_pages, task.essences): _Traces() for page, opener in openers}
    with task.aside.open("wb") if task.aside else nullcontext() as aside:
        keep = partial(packed, aside=aside) if aside or task.is_cached else Slice
        for reading, pairs in groupby(parse(taken, task.threshold, once=True), key=lambda pair: pair[0]):
            assert reading.dialect
            try:
                taken[reading].take((batch for _, batch in pairs), reading.dialect, keep)
            except PageError as error:
                reading.failure = str(error)
    return [_outcome(reading, traces) for reading, traces in taken.items()]


def _outcome(reading: Reading, traces: _Traces) -> LoadedPage:
    page, dialect = reading.page, reading.dialect
    read_as: dict[str, Any] = {"form": reading.form or None, "looks_at_others": reading.looks_at_others}
    if dialect:
        read_as |= {"dialect": dialect.name, "reader_version": dialect.version, "contents": dialect.contents}
    rejects = sorted(reading.rejects, key=lambda reject: reject.line)
    cut = next((reject for reject in rejects if reject.cut_off), None)
    first = cut or next(iter(rejects), None)
    reason = f"line {first.line}: {first.reason}" if first else None
    # A download can be tried again, so half of one is not kept as if it were all there is.
    if reading.failure or (cut and page.url and not page.was_stored):
        return without_rows(page, "missing", reading.failure or reason, **read_as)
    if reading.skipped:
        return without_rows(page, "skipped", reading.skipped, **read_as)
    given = {name: pa.Table.from_batches(batches) for name, batches in reading.tables.items()}
    tables = {name: table_of(SCHEMAS[name], rows, dialect=read_as["dialect"]) for name, rows in given.items() if rows}
    ops: list[str | None] = [*traces.pieces] or [reading.title or op_in_name(page.name)]
    record = PageRecord.of(
        page,
        **read_as,
        **vars(reading.about),
        **(_digests(page, dialect, traces, tables) if dialect else {}),
        status="stored" if not first else "partial" if traces.count or tables else "missing",
        reason=reason,
        essence=reading.essence,
        op=ops[0] if len(ops) == 1 and not (dialect and dialect.is_sharded) else op_in_name(page.name),
        traces=traces.count,
        rejects=len(rejects),
        errors=traces.errors if reading.can_have_errors else None,
        is_cut_off=bool(cut),
        # `assemble` gives the paths.
        files=dict.fromkeys(traces.pieces, ""),
    )
    if rejects:
        tables["rejects"] = pa.Table.from_pylist([vars(reject) for reject in rejects], SCHEMAS["rejects"])
    return LoadedPage(record, page, traces.pieces, tables)


def _digests(page: Page, dialect: Dialect, traces: _Traces, tables: Mapping[str, pa.Table]) -> dict[str, str]:
    digest = traces.hash_of(_trace_results(dialect))
    if others := [tables[name].select(columns).to_pydict() for name, columns in _RESULTS.items() if name in tables]:
        digest = xxh3_64_hexdigest(f"{digest}{others}".encode())
    if not dialect.is_sharded:
        return {"digest": digest, "likeness": traces.hash_of(["variant_id"])}
    place = graph_place(page.name, traces.has_model) if dialect.contents == "graph" else None
    subjects = traces.hash_of(["models", "target", "error"])
    return {"digest": digest, "likeness": xxh3_64_hexdigest(f"{digest}{subjects}{place!a}".encode())}
