"""SQL that reads named Parquet files, and finds a day's among a year's quickly."""

import duckdb

from pipeline.core.escaping import quoted
from pipeline.query.binder import PATH_COLUMNS

# A query pays a little for every period, and for every file of the periods that it reads. Most queries ask about
# the last days, so the latest period is short, and each earlier one is several times as long as the next.
_DAYS_OF_LATEST_PERIOD = 5
_GROWTH = 4


def file_list(root: str, paths: str) -> str:
    """`paths` are joined by `|`, which no path within a store has. One string is parsed far faster than a list.

    A name in a struct is taken as it is. A bare one would be a pattern, and be looked for on the disk.
    """
    return f"[{{filename: {quoted(root + '/')} || path}} for path in string_split({quoted(paths)}, '|')]"


def read_files(files: str) -> str:
    return f"from read_parquet({files}, hive_partitioning = false)"


def scan_traces(connection: duckdb.DuckDBPyConnection, root: str, listed: str, table: str) -> str | None:
    """A query for the rows of the files that `listed` selects. It needs an index of them, which is kept as `table`.

    There is a scan for each period. DuckDB drops those that contradict a filter, and a join with the index picks
    files in the rest. Hive partitioning would parse every path of a year in each query.
    """
    periods = connection.execute(f"""
        create schema if not exists stored_files;
        create table {table} as
        select *, (row_number() over (partition by period order by date, path) - 1)::ubigint as place
        from (
            select *, (max(date) over () - date) / {_DAYS_OF_LATEST_PERIOD} as age,
                floor(log({_GROWTH}, 1 + {_GROWTH - 1} * age))::integer as period
            from (select path, {PATH_COLUMNS.format(path="path")} from ({listed}))
        );
        select period, min(date), max(date), string_agg(path, '|' order by place) from {table}
        group by period order by period desc""").fetchall()
    if not periods:
        return None
    from_variables: list[str] = []
    from_text: list[str] = []
    for period, first, last, paths in periods:
        variable, files = f"{table}.{period}", file_list(root, paths)
        connection.execute(f'set variable "{variable}" = {files}')
        for scans, names in ((from_variables, f"getvariable('{variable}')"), (from_text, files)):
            scans.append(
                f"select op, date, scanned.* {read_files(names)} as scanned join {table} "
                f"on period = {period} and place = scanned.file_index where date between '{first}' and '{last}'"
            )
    # Variables spare each query the splitting of the text, but a cursor does not see those of its connection.
    connection.execute(f"""
        set variable "{table}" = {quoted(" union all ".join(from_variables))};
        create view {table}_for_cursors with (defer_binding) as {" union all ".join(from_text)}""")
    return f"from query(coalesce(getvariable('{table}'), 'from {table}_for_cursors'))"
