"""One page's traces, written to staged Parquet and summed up on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64

from pipeline.core import limits
from pipeline.core.files import File
from pipeline.core.page import Page
from pipeline.core.parallel import HandOver
from pipeline.core.staging import Staging
from pipeline.core.vectors import table_of, value_bytes
from pipeline.dialects.base import Dialect
from pipeline.dialects.names import op_in_name
from pipeline.load.tally import Tally
from pipeline.load.trace_files import TraceFiles
from pipeline.store.parquet import TRACE_SCHEMA
from pipeline.store.records import PageRecord, Status
from pipeline.tables.cells import Reject


@dataclass(frozen=True)
class LoadInfo:
    """What every row of a load has in common."""

    feed: str
    run_at: datetime
    load_id: str
    pcc_threshold: float


@dataclass
class LoadedPage:
    page: Page
    record: PageRecord
    tally: Tally = field(default_factory=Tally)
    rejects: list[Reject] = field(default_factory=list)
    # The Parquet file of each op.
    files: dict[str, File] = field(default_factory=dict)
    # A hash of its calls in their order. Only pages that share it can be twins.
    calls_digest: str = ""
    # Its rows of the tables that readers fill.
    tables: dict[str, pa.Table] = field(default_factory=dict)

    def column(self, name: str) -> pa.ChunkedArray:
        """Reads a column of its traces back, op by op."""
        sources = (pa.BufferReader(file) if isinstance(file, bytes) else file for file in self.files.values())
        parts = [pq.ParquetFile(source).read([name], use_threads=False)[name] for source in sources]
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], TRACE_SCHEMA.field(name).type)


def without_rows(page: Page, status: Status, reason: str | None, **more: Any) -> LoadedPage:
    more.setdefault("op", op_in_name(page.name) if status == "missing" else None)
    return LoadedPage(page, PageRecord.of(page, **more, status=status, reason=reason))


def write_traces(
    page: Page,
    dialect: Dialect,
    batches: Iterable[pa.RecordBatch],
    info: LoadInfo,
    staging: Staging,
    hand_over: HandOver,
) -> LoadedPage:
    """Its files are complete once the task that `hand_over` is given has been done."""
    loaded = without_rows(page, "stored", None)
    # Two profiles of one model differ in their times alone.
    hashed = ["variant_id", "verdict", "pcc", "atol", *(["kernel_ns"] if dialect.contents == "profile" else [])]
    digests = {name: xxh3_64() for name in hashed}
    count = errors = 0
    most_ops = limits.OPS_PER_SHARD if dialect.is_sharded else limits.OPS_PER_PAGE
    with TraceFiles(staging, most_ops, hand_over) as files:
        for batch in batches:
            files.add(batch["op"], table_of(TRACE_SCHEMA, batch, **vars(info), page=page.name))
            loaded.tally.add(batch.append_column("page", pa.repeat(page.name, batch.num_rows)), info.pcc_threshold)
            count += batch.num_rows
            errors += batch.num_rows - batch["error"].null_count
            for name, digest in digests.items():
                digest.update(value_bytes(batch[name]))
    whole = xxh3_64(b"".join(digest.digest() for digest in digests.values()))
    return replace(
        loaded,
        record=replace(loaded.record, traces=count, errors=errors, digest=whole.hexdigest()),
        files=dict(files.paths),
        calls_digest=digests["variant_id"].hexdigest(),
    )
