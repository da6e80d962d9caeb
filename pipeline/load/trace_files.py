"""The staged Parquet files of one page: one for each of its ops."""

from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import PageError
from pipeline.core.parallel import HandOver
from pipeline.core.staging import Staging
from pipeline.core.vectors import literal
from pipeline.store.parquet import TraceWriter

_ROWS_PER_GROUP = 20_000


class TraceFiles:
    def __init__(self, staging: Staging, most_ops: int, hand_over: HandOver) -> None:
        """The last rows, which for most pages are all, are written by whoever `hand_over` gives them to."""
        self._staging, self._most_ops, self._hand_over = staging, most_ops, hand_over
        self.paths: dict[str, Path] = {}
        self._writers: dict[str, TraceWriter] = {}
        self._waiting: dict[str, list[pa.Table]] = {}
        self._rows_waiting = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self._waiting = {}
        self._hand_over(self._finish)

    def add(self, op_of_row: pa.Array, rows: pa.Table) -> None:
        ops = op_of_row.unique().to_pylist()
        if len({*self.paths, *ops}) > self._most_ops:
            raise PageError(f"it has more than the limit of {self._most_ops:,} different ops")
        for op in ops:
            if op not in self.paths:
                self.paths[op] = self._staging.new_path()
            own = rows if len(ops) == 1 else rows.filter(pc.equal(op_of_row, literal(op)))
            self._waiting.setdefault(op, []).append(own)
        self._rows_waiting += rows.num_rows
        if self._rows_waiting > _ROWS_PER_GROUP:
            self._flush()

    def _finish(self) -> None:
        try:
            self._flush(closing=True)
        finally:
            for writer in self._writers.values():
                writer.close()

    def _flush(self, closing: bool = False) -> None:
        for op, tables in self._waiting.items():
            rows = pa.concat_tables(tables)
            if op not in self._writers:
                self._writers[op] = TraceWriter(self.paths[op], rows.num_rows if closing else None)
            self._writers[op].write(rows)
            if closing:
                self._writers.pop(op).close()
        self._waiting, self._rows_waiting = {}, 0
