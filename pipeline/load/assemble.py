"""A run's loaded pages, put together with its manifest and its per-config tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

import pyarrow as pa

from pipeline.core.files import File, content_of
from pipeline.core.times import now
from pipeline.core.vectors import table_of
from pipeline.load.page import LoadedPage, LoadInfo
from pipeline.load.tally import Tally
from pipeline.store import layout, parquet
from pipeline.store.parquet import SCHEMAS
from pipeline.store.records import Fingerprint, Manifest
from pipeline.store.staged_run import StagedRun


@dataclass(frozen=True)
class Run:
    """What is known of a run before its pages are read."""

    feed: str
    run_at: datetime
    commit: str | None = None
    # The web page of the job that made it.
    link: str | None = None
    # The hash and subject of each commit after `since_commit`, up to `commit`, oldest first.
    since_commit: str | None = None
    commits: list[tuple[str, str]] = field(default_factory=list)
    # The same for runs that one command or job stores together.
    arrival: str | None = None

    @classmethod
    def of(cls, stored: Manifest) -> "Run":
        return cls(**{one.name: getattr(stored, one.name) for one in fields(cls)})


def assemble(run: Run, pages: Sequence[LoadedPage], info: LoadInfo) -> StagedRun:
    # What the reading threads have freed is of no use to this one, and would add to the peak.
    pa.default_memory_pool().release_unused()
    files: dict[str, File] = {}
    records = []
    for number, page in enumerate(pages):
        paths = {op: layout.trace_path(op, run.run_at, info.load_id, number) for op in page.files}
        files |= {paths[op]: staged for op, staged in page.files.items()}
        records.append(replace(page.record, files=paths))
    tally = Tally(page.tally for page in pages)
    results, failures = tally.results(), tally.failures()
    rejects = [vars(reject) | {"page": page.record.name} for page in pages for reject in page.rejects]
    tables = {"results": results, "failures": failures, "rejects": pa.Table.from_pylist(rejects, SCHEMAS["rejects"])}
    for name, rows in tables.items():
        if rows.num_rows or name == "results":
            path = layout.history_path(run.feed, name, layout.time_key(run.run_at), info.load_id)
            files[path] = parquet.encode(table_of(SCHEMAS[name], rows, feed=run.feed, run_at=run.run_at))
    manifest = Manifest(
        **vars(run),
        load_id=info.load_id,
        pcc_threshold=info.pcc_threshold,
        ingested_at=now(),
        pages=records,
        files={path: Fingerprint.of(content_of(staged)) for path, staged in files.items()},
    )
    return StagedRun(manifest, files, tables | {"measures": tally.timings()})
