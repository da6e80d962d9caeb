"""DuckDB SQL alone."""

from pathlib import Path

import duckdb

from benchmarks.peers import LAYOUT, LAYOUT_FIELDS, SHAPE


def from_markdown(pages: Path, out: Path) -> None:
    layout = LAYOUT.replace("'", "''")
    with duckdb.connect() as connection:
        connection.execute(f"""
            create macro shapes(cell) as [
                {{shape: string_split(nullif(found.sizes, ''), ',')::bigint[], dtype: found.dtype}}
                for found in regexp_extract_all(cell, '{SHAPE}', ['sizes', 'dtype'])
            ];
            create macro layouts(cell) as [
                struct_update(found, rows := found.rows::bigint, "columns" := found."columns"::bigint)
                for found in regexp_extract_all(cell, '{layout}', {LAYOUT_FIELDS})
            ];
            create macro measure(cell) as nullif(try_cast(trim(cell) as double), 'nan');
            copy (
                select trim(c[2]) as op, shapes(c[3]) as input_shapes, layouts(c[4]) as input_layouts,
                    trim(c[5]) as attributes, shapes(c[6]) as output_shapes, layouts(c[7]) as output_layouts,
                    measure(c[8]) as pcc, measure(c[9]) as atol
                from (
                    select string_split(line, '|') as c
                    from read_csv('{pages}/*.md', columns = {{line: varchar}}, delim = e'\\x1f', quote = '',
                        header = false, auto_detect = false)
                    where starts_with(line, '| ttnn.')
                )
            ) to '{out}' (format parquet, partition_by (op), compression zstd);
        """)
