"""A run's rows in the tables `ops`, `pages` and `runs`."""

from typing import Any

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from pipeline.core.phrases import first_few
from pipeline.core.schema import VERDICTS
from pipeline.store import layout
from pipeline.store.records import Manifest


def op_rows(manifest: Manifest, results: pa.Table) -> list[dict[str, Any]]:
    ops: dict[str, dict[str, Any]] = {}
    # A lost page or row whose op is unknown may have been of any op that shares a page with others.
    unplaced_loss = any(not page.op and page.status in ("missing", "partial") for page in manifest.pages)
    for page in manifest.pages:
        for op in {*page.files, *([page.op] if page.op and page.status not in ("skipped", "twin") else [])}:
            row = ops.setdefault(op, dict.fromkeys(("traces", "configs", *VERDICTS), 0) | {"whole": True, "files": []})
            row["whole"] &= page.status == "stored" and not (unplaced_loss and not page.op)
            row["files"] += [page.files[op]] if op in page.files and page.files[op] not in row["files"] else []
    counts = results.group_by(["op", "verdict"], use_threads=False).aggregate([("traces", "sum"), ([], "count_all")])
    for count in counts.to_pylist():
        row = ops[count["op"]]
        row[count["verdict"]] = count["count_all"]
        row["configs"] += count["count_all"]
        row["traces"] += count["traces_sum"]
    return [{"op": op, **row} for op, row in sorted(ops.items())]


def page_rows(manifest: Manifest) -> list[dict[str, Any]]:
    twins: dict[str | None, list[str]] = {}
    for page in manifest.pages:
        twins.setdefault(page.twin_of, []).append(page.name)
    return [
        vars(page)
        | {"page": page.name, "origin": page.url or page.source, "page_bytes": page.size}
        | {"twin": ", ".join(twins.get(page.name, ())) or None}
        for page in manifest.pages
        if page.status != "twin"
    ]


def run_row(manifest: Manifest, ops: list[dict[str, Any]]) -> dict[str, Any]:
    sources = list(dict.fromkeys(page.source for page in manifest.pages))
    return {
        **vars(manifest),
        **{name: sum(op[name] for op in ops) for name in ("traces", "configs", *VERDICTS)},
        "origin": first_few(sources, 3),
        "digest": xxh3_64_hexdigest("".join(sorted(page.digest or "" for page in manifest.read_pages)).encode()),
        "contents": sorted({page.contents for page in manifest.read_pages}),
        "pages": len(manifest.read_pages),
        "missing_pages": len(manifest.missing),
        "rejects": manifest.rejects,
        "files": [path for path in manifest.files if layout.table_of(path) != layout.TRACES],
    }
