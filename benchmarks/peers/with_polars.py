"""Polars, lazily, with its regex expressions."""

from pathlib import Path

import polars as pl

from benchmarks.peers import COLUMNS, LAYOUT, LAYOUT_FIELDS, SHAPE


def from_markdown(pages: Path, out: Path) -> None:
    lines = pl.scan_csv(pages / "*.md", separator="\x1f", has_header=False, quote_char=None, schema={"line": pl.String})
    cells = pl.col("line").str.split_exact("|", len(COLUMNS)).struct.rename_fields(["edge", *COLUMNS])
    shape = pl.element().str.extract_groups(SHAPE).struct.rename_fields(["shape", "dtype"])
    shape = shape.struct.with_fields(pl.field("shape").str.split(",").cast(pl.List(pl.Int64), strict=False))
    layout = pl.element().str.extract_groups(LAYOUT).struct.rename_fields(LAYOUT_FIELDS)
    layout = layout.struct.with_fields(pl.field("rows").cast(pl.Int64), pl.field("columns").cast(pl.Int64))
    frame = (
        lines.filter(pl.col("line").str.starts_with("| ttnn."))
        .select(cells)
        .unnest("line")
        .drop("edge")
        .with_columns(
            pl.col("op", "attributes").str.strip_chars(),
            pl.col("input_shapes", "output_shapes").str.extract_all(r"tensor<[^>]*>").list.eval(shape),
            pl.col("input_layouts", "output_layouts")
            .str.extract_all(r"mapping_from[^<]*(<[^b][^<]*)?")
            .list.eval(layout),
            pl.col("pcc", "atol").str.strip_chars().cast(pl.Float64, strict=False).fill_nan(None),
        )
        .collect()
    )
    frame.write_parquet(out, partition_by="op", compression="zstd")
