"""A feed's history: small tables from which every cross-run view is answered.

Most say how a run differs from the one before it. Storing or dropping a run, even an old one, therefore needs only
its two neighbours, however long the feed is. Tables are cut by quarter, so that a night rewrites little and a year
is few files.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from pipeline.core.schema import VERDICTS
from pipeline.core.staging import File
from pipeline.core.text import first_few
from pipeline.core.vectors import rows_where, table_of
from pipeline.core.work import grouped, in_parallel
from pipeline.store import layout, parquet, records
from pipeline.store.parquet import SCHEMAS
from pipeline.store.records import DroppedRun, Fingerprint, Manifest, Mark
from pipeline.store.steps import Row, RunTables, commits_between, differences, with_identities, without

_BY_RUN = ("runs", "ops", "pages", "measures", "graphs", "steps", "onsets", "part_steps", "renames", "commits")
_NOT_BY_QUARTER = ("runs", "marks", "renames")
_ALL = "all"
_Read = Callable[[str], bytes | None]
_Dropped = Callable[[], Sequence[DroppedRun]]


@dataclass(frozen=True)
class StagedRun:
    """A run that has been read, and is ready to be committed."""

    manifest: Manifest
    # By the path that each will have in the store.
    files: dict[str, File]
    # What the feed's history is made from, by the names in `schema.TABLES`. One without rows may be left out.
    # `results` has each config's signature too.
    tables: dict[str, pa.Table]
    # The run from which rows were copied. Their signatures are in the history only for as long as it is there.
    copied_from: Manifest | None = None


class History:
    def __init__(self, feed: str, files: dict[str, Fingerprint], read: _Read, dropped: _Dropped) -> None:
        """`read` gives the feed's files and manifests by path: from the store, or from among those of a rebuild."""
        self._feed, self._files, self._read_file, self._dropped = feed, files, read, dropped
        self._paths = {(layout.table_of(path), path.rpartition("/")[2].partition(".")[0]): path for path in files}
        self._changed: dict[tuple[str, str], pa.Table] = {}
        self._last_added: RunTables | None = None

    def loads(self) -> dict[datetime, str]:
        """The `load_id` of each run."""
        runs = self._read("runs", _ALL)
        return dict(zip(runs["run_at"].to_pylist(), runs["load_id"].to_pylist(), strict=True))

    def add(self, staged: StagedRun) -> None:
        """Put a run in its place, instead of any at the same time."""
        manifest, run_at = staged.manifest, staged.manifest.run_at
        run = RunTables(manifest, lambda table: staged.tables.get(table, _empty(table)))
        earlier, later = self._neighbours(run_at)
        self._link(earlier, run)
        self._link(run, later)
        self._add_signatures(earlier.table("results"), run.table("results"), run_at)
        ops = _op_rows(manifest, run.table("results"))
        self._put("ops", run_at, ops)
        self._put("pages", run_at, _page_rows(manifest))
        self._put("runs", run_at, [_run_row(manifest, run, ops)])
        for table in ("measures", "graphs"):
            self._put(table, run_at, run.table(table))
        self._last_added = run

    def remove(self, times: Collection[datetime]) -> None:
        # One run for each stretch of removed runs that has a run after it.
        ends = [one for one, after in pairwise(sorted(self.loads())) if one in times and after not in times]
        for table in _BY_RUN:
            for part in {_part(table, run_at) for run_at in times}:
                self._changed[table, part] = _without_runs(self._read(table, part), times)
        for earlier, later in map(self._neighbours, ends):
            self._link(earlier, later)

    def set_marks(self, marks: Sequence[Mark]) -> None:
        rows = [vars(mark) | {"target": target} for mark in marks for target in mark.targets]
        self._changed["marks", _ALL] = pa.Table.from_pylist(rows, SCHEMAS["marks"])

    def save(self) -> tuple[dict[str, bytes], dict[str, Fingerprint]]:
        """The files to write, and all the files that the history then consists of."""
        write_id = secrets.token_hex(8)
        if (renames := self._changed.get(("renames", _ALL))) is not None:
            self._changed["renames", _ALL] = pa.Table.from_pylist(with_identities(renames), renames.schema)
        tables = {
            layout.HISTORY_FILE.format(feed=self._feed, table=table, part=part, write_id=write_id): rows
            for (table, part), rows in self._changed.items()
            if rows.num_rows
        }
        new = dict(zip(tables, in_parallel(parquet.encode, list(tables.values())), strict=True))
        kept = {path: self._files[path] for key, path in self._paths.items() if key not in self._changed}
        return new, kept | {path: Fingerprint.of(content) for path, content in new.items()}

    def _link(self, earlier: RunTables, later: RunTables) -> None:
        if later.manifest:
            commits = commits_between(earlier.manifest, later.manifest, self._dropped)
            for table, rows in (differences(earlier, later) | {"commits": commits}).items():
                self._put(table, later.manifest.run_at, rows)

    def _add_signatures(self, earlier: pa.Table, results: pa.Table, run_at: datetime) -> None:
        """Signatures are never removed, so those of the run before are there already."""
        new = without(results, earlier, "config_id")
        # After an append, the configs that the run had already come without theirs.
        if new.num_rows and (new := rows_where(new, new["signature"].is_valid())).num_rows:
            part = _part("configs", run_at)
            known = self._read("configs", part)
            if (new := without(new, known, "config_id")).num_rows:
                rows = table_of(SCHEMAS["configs"], new, feed=self._feed)
                self._changed["configs", part] = pa.concat_tables([known, rows])

    def _neighbours(self, run_at: datetime) -> tuple[RunTables, RunTables]:
        loads = self.loads()
        before = max((time for time in loads if time < run_at), default=None)
        after = min((time for time in loads if time > run_at), default=None)
        return self._run(before, loads), self._run(after, loads)

    def _run(self, run_at: datetime | None, loads: dict[datetime, str]) -> RunTables:
        if run_at is None:
            return RunTables(None, _empty)
        if (last := self._last_added) and last.manifest and last.manifest.load_id == loads[run_at]:
            return last
        record = layout.MANIFEST.format(feed=self._feed, run_at=run_at, load_id=loads[run_at])
        manifest = records.decode(Manifest, record, self._read_file(record))
        paths = {layout.table_of(path): path for path in manifest.files}

        @cache
        def table(name: str) -> pa.Table:
            if name in layout.LISTED_IN:
                return self._decode(name, paths.get(name), manifest.files)
            rows = self._read(name, _part(name, run_at))
            return rows.filter(pc.equal(rows["run_at"], pa.scalar(run_at, pa.timestamp("us"))))

        return RunTables(manifest, table)

    def _read(self, table: str, part: str) -> pa.Table:
        if (table, part) in self._changed:
            return self._changed[table, part]
        return self._decode(table, self._paths.get((table, part)), self._files)

    def _decode(self, table: str, path: str | None, fingerprints: dict[str, Fingerprint]) -> pa.Table:
        if path is None:
            return _empty(table)
        return parquet.decode(fingerprints[path].check(path, self._read_file(path)), SCHEMAS[table])

    def _put(self, table: str, run_at: datetime, rows: pa.Table | list[Row]) -> None:
        """Replace the run's rows of a table."""
        schema, part = SCHEMAS[table], _part(table, run_at)
        before = self._read(table, part)
        others = _without_runs(before, [run_at])
        if len(rows) or others.num_rows < before.num_rows:
            own = pa.Table.from_pylist(rows, schema) if isinstance(rows, list) else rows
            own = table_of(schema, own, feed=self._feed, run_at=run_at)
            self._changed[table, part] = pa.concat_tables([others, own])


@cache
def _empty(table: str) -> pa.Table:
    return SCHEMAS[table].empty_table()


def _without_runs(rows: pa.Table, times: Collection[datetime]) -> pa.Table:
    return rows_where(rows, pc.invert(pc.is_in(rows["run_at"], pa.array(list(times), pa.timestamp("us")))))


def _part(table: str, run_at: datetime) -> str:
    return _ALL if table in _NOT_BY_QUARTER else f"{run_at.year}q{(run_at.month + 2) // 3}"


def _op_rows(manifest: Manifest, results: pa.Table) -> list[Row]:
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


def _page_rows(manifest: Manifest) -> list[Row]:
    twins = grouped(manifest.pages, lambda page: page.twin_of)
    return [
        vars(page)
        | {"page": page.name, "origin": page.url or page.source, "page_bytes": page.size}
        | {"twin": ", ".join(twin.name for twin in twins[page.name]) or None}
        for page in manifest.pages
        if page.status != "twin"
    ]


def _run_row(manifest: Manifest, run: RunTables, ops: list[Row]) -> Row:
    def digest(texts: Iterable[str | None]) -> str:
        return xxh3_64_hexdigest(" ".join(sorted(filter(None, texts))).encode())

    pages, sources = manifest.read_pages, list(dict.fromkeys(page.source for page in manifest.pages))
    contents, parts = {page.contents for page in pages}, {part.kind for part in run.parts}
    expected_failures = pc.and_(run.tests["is_expected"], pc.equal(run.tests["verdict"], "fail"))
    tests = Counter(run.tests["verdict"].to_pylist())
    return {
        **vars(manifest),
        **{name: sum(op[name] for op in ops) for name in ("traces", "configs", *VERDICTS)},
        "tests": tests.total(),
        "passing_tests": tests["pass"],
        "failing_tests": tests["fail"],
        "expected_failures": pc.sum(expected_failures).as_py() or 0,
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
