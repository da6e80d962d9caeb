"""How the store's Parquet is encoded."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.schema import TABLES, TRACE_FILE
from pipeline.core.staging import File
from pipeline.core.vectors import arrow_schema, table_of

_OPTIONAL = (
    *("pcc", "pcc_text", "atol", "atol_text", "error", "stage", "kernel_ns", "is_const_eval", "host_fallbacks"),
    *("target", "graph", "fed_by", "device", "host_ns", "is_repeat", "is_expected"),
)
TRACE_SCHEMA = pa.schema([field.with_nullable(field.name in _OPTIONAL) for field in arrow_schema(TRACE_FILE)])
SCHEMAS = {name: arrow_schema(columns) for name, columns in TABLES.items()}


def _leaves() -> list[str]:
    """The columns of a trace file as Parquet names them, such as `inputs.list.element.dtype`."""
    pq.write_metadata(TRACE_SCHEMA, sink := pa.BufferOutputStream())
    return [column.path for column in pq.read_metadata(pa.BufferReader(sink.getvalue())).schema]


# Hashes are too many for a dictionary, and lines mostly count up by one.
_ENCODINGS = {
    "config_id": "DELTA_LENGTH_BYTE_ARRAY",
    "variant_id": "DELTA_LENGTH_BYTE_ARRAY",
    "line": "DELTA_BINARY_PACKED",
}
# These are nearly always null or constant, and a dictionary page would only add to them.
_PLAIN = (
    *("name", "symbolic_shape", "is_destination", "bool", "floats", "tile_height", "tile_width", "stage"),
    *("memory_layout", "grid", "kernel_ns", "is_const_eval", "host_fallbacks", "pcc", "atol"),
    *("target", "graph", "fed_by", "device", "host_ns"),
)
_DICTIONARY = [leaf for leaf in _leaves() if leaf not in _ENCODINGS and not set(leaf.split(".")) & set(_PLAIN)]
# Setting up a dictionary and zstd for each of some 70 columns takes a small file long, and saves little.
_SMALL_FILE_ROWS = 64


class TraceWriter:
    def __init__(self, path: Path, rows: int) -> None:
        """`rows` may be a guess. A small file stays in memory."""
        is_small = rows < _SMALL_FILE_ROWS
        self.file: File = path
        # Unbuffered, each column costs several system calls.
        self._sink = pa.BufferOutputStream() if is_small else pa.output_stream(path, None, buffer_size=1 << 20)
        self._writer = pq.ParquetWriter(
            self._sink,
            TRACE_SCHEMA,
            compression="snappy" if is_small else "zstd",
            use_dictionary=False if is_small else _DICTIONARY,
            column_encoding=_ENCODINGS,
            # Version 2 leaves the nesting levels uncompressed, which adds a fifth to the size.
            data_page_version="1.0",
            write_statistics=["run_at", "graph"],
            store_schema=False,
            write_batch_size=1 << 14,
        )

    def write(self, rows: pa.Table) -> None:
        self._writer.write_table(rows)

    def close(self) -> None:
        with self._sink:
            self._writer.close()
        if isinstance(self._sink, pa.BufferOutputStream):
            self.file = self._sink.getvalue().to_pybytes()


def encode(table: pa.Table) -> bytes:
    """A table of `history/`."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=[name for name in table.column_names if name not in ("config_id", "signature")],
        write_statistics=["feed", "run_at"],
        store_schema=False,
    )
    return bytes(sink.getvalue())


def decode(content: bytes, schema: pa.Schema) -> pa.Table:
    """A column that an earlier format lacks is null."""
    return table_of(schema, pq.ParquetFile(pa.BufferReader(content)).read())
