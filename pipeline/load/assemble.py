"""A run's loaded pages, put together with its manifest and its per-config tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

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
    calls, measures = tally.calls.tables()
    rejects = [vars(reject) | {"page": page.record.name} for page in pages for reject in page.rejects]
    tables = {"results": tally.results(), "failures": tally.failures(), "calls": calls}
    tables["rejects"] = pa.Table.from_pylist(rejects, SCHEMAS["rejects"])
    for name in ("tests", "graphs", "measures"):
        given = [page.tables[name] for page in pages if name in page.tables]
        tables[name] = pa.concat_tables([SCHEMAS[name].empty_table(), *given])
    derived = [pa.Table.from_pylist(measures, SCHEMAS["measures"]), _pccs(tables["tests"])]
    tables["measures"] = pa.concat_tables([tables["measures"], *derived])
    for name, rows in tables.items():
        schema = SCHEMAS[name].append(rows.field("signature")) if name == "results" else SCHEMAS[name]
        tables[name] = table_of(schema, rows, feed=run.feed, run_at=run.run_at)
        if name in layout.LISTED_IN and (rows.num_rows or name == "results"):
            path = layout.history_path(run.feed, name, layout.time_key(run.run_at), info.load_id)
            files[path] = parquet.encode(tables[name].select(SCHEMAS[name].names))
    manifest = Manifest(
        **vars(run),
        load_id=info.load_id,
        pcc_threshold=info.pcc_threshold,
        ingested_at=now(),
        pages=records,
        files={path: Fingerprint.of(content_of(staged)) for path, staged in files.items()},
    )
    return StagedRun(manifest, files, tables)


def _pccs(tests: pa.Table) -> pa.Table:
    """The worst PCC of each test that ran, on each target."""
    ran = tests.filter(pc.field("pcc").is_valid() & pc.field("verdict").isin(["pass", "fail"]))
    worst = ran.group_by(["test", "target"], use_threads=False).aggregate([("pcc", "min"), ("model", "min")])
    values = {"subject": worst["test"], "model": worst["model_min"], "value": worst["pcc_min"]}
    return table_of(SCHEMAS["measures"], worst, **values, metric="pcc", better="higher")
