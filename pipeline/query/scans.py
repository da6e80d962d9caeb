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
    # A folder named `op=…` above the store would override the column.
    is_hive = table == "traces" and "=" not in root
    hive = "true, hive_types = {op: 'varchar', date: 'date'}" if is_hive else "false"
    read = f"from read_parquet({files}, hive_partitioning = {hive}{options})"
    if is_hive or table != "traces":
        return read
    op, date = "url_decode(split_part(filename, '/', -3)[4:])", "split_part(filename, '/', -2)[6:]::date"
    return f"select *, {op} as op, {date} as date {read}"
