"""A run's rows in the tables `ops`, `pages` and `runs`."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from pipeline.core.phrases import first_few
from pipeline.core.schema import VERDICTS
from pipeline.store import layout
from pipeline.store.records import Manifest
from pipeline.store.steps import Row, RunTables


def op_rows(manifest: Manifest, results: pa.Table) -> list[Row]:
    ops: dict[str, Row] = {}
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


def page_rows(manifest: Manifest) -> list[Row]:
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


def run_row(manifest: Manifest, run: RunTables, ops: list[Row]) -> Row:
    def digest(texts: Iterable[str | None]) -> str:
        return xxh3_64_hexdigest(" ".join(sorted(filter(None, texts))).encode())

    pages, sources = manifest.read_pages, list(dict.fromkeys(page.source for page in manifest.pages))
    contents, parts = {page.contents for page in pages}, {part.kind for part in run.parts}
    tests = Counter(run.tests["verdict"].to_pylist())
    return {
        **vars(manifest),
        **{name: sum(op[name] for op in ops) for name in ("traces", "configs", *VERDICTS)},
        "tests": tests.total(),
        "passing_tests": tests["pass"],
        "failing_tests": tests["fail"],
        "expected_failures": pc.sum(pc.and_(run.tests["is_expected"], pc.equal(run.tests["verdict"], "fail"))).as_py()
        or 0,
        "origin": first_few(sources, 3),
        "digest": xxh3_64_hexdigest("".join(sorted(page.digest or "" for page in pages)).encode()),
        "files_digest": digest(page.sha256 for page in pages),
        # An op's page may be rendered anew from old results. A report is written only by the job that ran.
        "stamp": digest(page.stamp or (None if page.op else page.sha256) for page in pages),
        "contents": sorted(contents),
        "is_blank": ("verdicts" in contents and not parts & {"configs", "tests"})
        or ("profile" in contents and "times" not in parts)
        or (contents == {"benchmark"} and "benchmark" not in parts),
        "has_measures": run.table("measures")["better"].null_count < run.table("measures").num_rows,
        "pages": len(pages),
        "missing_pages": len(manifest.missing),
        "rejects": manifest.rejects,
        "files": [path for path in manifest.files if layout.table_of(path) != layout.TRACES],
    }
