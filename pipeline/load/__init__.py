"""A run's pages to a load: everything that the store will hold of the run, ready to be committed."""

import itertools
import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PurePosixPath

import pyarrow as pa

from pipeline.load.page import LoadedPage, Stamp, load_together, without_rows
from pipeline.load.reuse import StoredRun
from pipeline.load.tally import Tally
from pipeline.load.twins import without_twins
from pipeline.parallel import CORES, in_parallel
from pipeline.progress import Progress, silent
from pipeline.sources.page import Page, op_in_name, stem_of
from pipeline.staging import Staging
from pipeline.store import layout, parquet
from pipeline.store.manifest import Manifest
from pipeline.store.parquet import SCHEMAS
from pipeline.store.sealed import Fingerprint
from pipeline.times import now
from pipeline.vectors import table_of

# mdBook copies every chapter into the first, and the first chapter into the second.
_BOOK_COPIES = ("print.html", "index.html")
_BYTES_PER_BUNDLE = 16 << 20
# Opening and closing a page and its Parquet file takes as long as reading this much more of it.
_BYTES_LIKE_A_FILE = 150_000


@dataclass(frozen=True)
class Load:
    manifest: Manifest
    # Staged files, by their path in the store.
    files: dict[str, Path]
    # One row per config, with its signature.
    results: pa.Table


def new_stamp(feed: str, run_at: datetime, pcc_threshold: float) -> Stamp:
    return Stamp(feed, run_at, secrets.token_hex(8), pcc_threshold)


def load_pages(
    pages: Sequence[Page],
    stamp: Stamp,
    staging: Staging,
    earlier: StoredRun | None = None,
    progress: Progress = silent,
) -> list[LoadedPage]:
    done = itertools.count(1)

    def done_one() -> None:
        progress("Reading pages", next(done), len(pages))

    def load(bundle: list[list[Page]]) -> list[LoadedPage]:
        reused = [earlier.reuse(namesakes, stamp, staging) if earlier else None for namesakes in bundle]
        fresh = [page for namesakes, found in zip(bundle, reused, strict=True) if not found for page in namesakes]
        # Pages of one form mostly have one header, and then share their batches.
        fresh.sort(key=lambda page: PurePosixPath(page.name).suffix)
        read = dict(zip(fresh, load_together(fresh, stamp, staging, done_one), strict=True))
        return [
            page
            for namesakes, found in zip(bundle, reused, strict=True)
            for page in found or without_twins([read[page] for page in namesakes])
        ]

    loaded, groups = [], dict[str, list[Page]]()
    originals: dict[tuple[str | None, str | None], Page] = {}
    has_chapters = any(op_in_name(page.name) and page.name.endswith(".html") for page in pages)
    for page in pages:
        original = originals.setdefault((page.sha256, op_in_name(page.name)), page)
        if has_chapters and page.sha256 and PurePosixPath(page.name).name in _BOOK_COPIES:
            loaded.append(without_rows(page, "skipped", "it repeats other pages of the book"))
        elif page.sha256 and original is not page:
            loaded.append(without_rows(page, "skipped", f"it is a copy of {original.name}"))
        else:
            groups.setdefault(stem_of(page.name).lower(), []).append(page)
    for bundle in in_parallel(load, _bundles(groups.values())):
        loaded += bundle
    return sorted(loaded, key=lambda page: page.record.name)


def _bundles(groups: Iterable[list[Page]]) -> list[list[list[Page]]]:
    """Work for one thread each, largest first, of about equal cost."""

    def cost(group: list[Page]) -> int:
        return sum((page.size or 0) + _BYTES_LIKE_A_FILE for page in group)

    ordered = sorted(groups, key=cost, reverse=True)
    total = sum(map(cost, ordered))
    count = min(len(ordered), CORES * math.ceil(total / (CORES * _BYTES_PER_BUNDLE)))
    bundles: list[list[list[Page]]] = [[] for _ in range(count)]
    costs = [0] * count
    for group in ordered:
        lightest = costs.index(min(costs))
        bundles[lightest].append(group)
        costs[lightest] += cost(group)
    return bundles


def assemble(pages: Sequence[LoadedPage], stamp: Stamp, commit: str | None, staging: Staging) -> Load:
    files: dict[str, Path] = {}
    records = []
    for number, page in enumerate(pages):
        paths = {op: layout.trace_path(op, stamp.run_at, stamp.load_id, number) for op in page.files}
        files |= {paths[op]: staged for op, staged in page.files.items()}
        records.append(replace(page.record, files=paths))
    tally = Tally(page.tally for page in pages)
    results = tally.results()
    rejects = [vars(reject) | {"page": page.record.name} for page in pages for reject in page.rejects]
    for name, rows in (
        ("results", results),
        ("failures", tally.failures()),
        ("rejects", pa.Table.from_pylist(rejects, SCHEMAS["rejects"])),
    ):
        if rows.num_rows or name == "results":
            path = layout.history_path(stamp.feed, name, layout.stamp(stamp.run_at), stamp.load_id)
            files[path] = staging.new_path()
            files[path].write_bytes(parquet.encode(table_of(SCHEMAS[name], rows, **vars(stamp))))
    fingerprints = {path: Fingerprint.of(staged.read_bytes()) for path, staged in files.items()}
    return Load(
        Manifest(**vars(stamp), commit=commit, ingested_at=now(), pages=records, files=fingerprints),
        files,
        results,
    )
