"""SQL that reads a stored table from its files, wherever the store is."""

import re

from pipeline.schema import TABLES


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def as_pattern(root: str) -> str:
    """DuckDB takes every path for a glob."""
    return re.sub(r"[*?\[]", r"[\g<0>]", root)


def column_list(table: str) -> str:
    return ", ".join(f'"{column.name}"' for column in TABLES[table])


def scan(table: str, root: str, files: str, options: str = "") -> str:
    """`files` is an SQL expression for a glob or a list of paths."""
    if table != "traces":
        return f"from read_parquet({files}, hive_partitioning = false{options})"
    if "=" not in root:
        return f"from read_parquet({files}, hive_partitioning = true, hive_types = {{op: varchar, date: date}}{options})"
    # A folder named `op=…` above the store would override the column. This way is right, but prunes no file.
    return (
        "select *, url_decode(split_part(filename, '/', -3)[4:]) as op, split_part(filename, '/', -2)[6:]::date as date "
        f"from read_parquet({files}, hive_partitioning = false{options})"
    )
