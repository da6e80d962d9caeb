"""Where everything is in a store. These paths are part of the store's format."""

import re
from datetime import datetime
from urllib.parse import quote

FORMAT = 3
CATALOG = "catalog.json"
RAW = "raw"
RUNS = "runs"
TRACES = "traces"
HISTORY = "history"
FETCHES = "fetches"
MANIFEST = "runs/{feed}/{run_at:%Y%m%dT%H%M%S.%fZ}.{load_id}.json"
DROPPED = MANIFEST.replace(".json", ".dropped")
MARK = "runs/{feed}/marks/{mark_id}.json"
FETCH = "fetches/{feed}/{day}.json"
LAST_LOOK = "fetches/{feed}/last-look.json"
HISTORY_FILE = "history/{feed}/{table}/{part}.{write_id}.parquet"
REPORT = "reports/{feed}.html"
ANNOUNCED = "alerts/{feed}/{key}.txt"
ALERT_QUEUE = "alerts/{feed}/queue.json"
# It exists while a rebuild may have files in the store that belong to no run.
REBUILD_MARKER = ".rebuilding"
# Stands for the root of a store that DuckDB cannot read by itself.
ADAPTER_PROTOCOL = "optrace"
ADAPTER_ROOT = f"{ADAPTER_PROTOCOL}://store"

# Which table lists the files of each run's own tables. The catalog lists the others.
LISTED_IN = {"traces": "ops"} | dict.fromkeys(("results", "failures", "rejects", "tests", "calls"), "runs")

# optrace deletes a file that it finds in a listing only if its name has one of these forms.
_ID = "[0-9a-f]{16}"
_RUN = rf"{RUNS}/[^/]+/\d{{8}}T\d{{6}}\.\d{{6}}Z\.{_ID}"
is_manifest = re.compile(rf"{_RUN}\.json").fullmatch
is_dropped = re.compile(rf"{_RUN}\.dropped").fullmatch
is_raw = re.compile(rf"{RAW}/([0-9a-f]{{2}})/\1[0-9a-f]{{62}}\.zst").fullmatch
is_fetch = re.compile(rf"{FETCHES}/[^/]+/\d{{4}}-\d\d-\d\d\.json").fullmatch
is_mark = re.compile(rf"{RUNS}/[^/]+/marks/{_ID}\.(json|upgraded)").fullmatch
is_history = re.compile(f"{HISTORY}/").match
_DERIVED = re.compile(
    rf"{TRACES}/op=[^/]+/date=[\d-]+/({_ID})-\d+\.parquet|{HISTORY}/[^/]+/\w+/[\w.]+\.({_ID})\.parquet"
)


def unfinished_path(path: str) -> str:
    """In a folder, where a file is until it is whole. No `*.parquet` glob matches it, nor do pyarrow's datasets."""
    return re.sub(r"[^/]+$", r".\g<0>.tmp", path)


def finished_path(path: str) -> str:
    return re.sub(r"(?<=/)\.([^/]+)\.tmp$", r"\1", path)


def raw_path(sha256: str) -> str:
    return f"{RAW}/{sha256[:2]}/{sha256}.zst"


def trace_path(op: str, run_at: datetime, load_id: str, number: int) -> str:
    value = quote(op, safe="")
    # Hive readers take these for no value at all.
    if value.upper() in ("NULL", "__HIVE_DEFAULT_PARTITION__"):
        value = f"%{ord(value[0]):02X}{value[1:]}"
    return f"{TRACES}/op={value}/date={run_at.date()}/{load_id}-{number}.parquet"


def table_of(path: str) -> str:
    """The table that a file of `traces/` or `history/` is part of."""
    return TRACES if path.startswith(f"{TRACES}/") else path.split("/")[2]


def writer_of(path: str) -> str | None:
    """The id of the write that made a file of `traces/` or `history/`. None for a file that is not optrace's."""
    found = _DERIVED.fullmatch(path)
    return (found[1] or found[2]) if found else None


def time_key(run_at: datetime) -> str:
    return run_at.strftime("%Y%m%dT%H%M%S.%fZ")


def run_prefix(feed: str, run_at: datetime | None = None) -> str:
    """Of the records of one run, or of all the feed's."""
    return f"{RUNS}/{feed}/{time_key(run_at) + '.' if run_at else ''}"


def removal_path(mark: str) -> str:
    """It stands beside its mark, so that a backup that only gains files knows of it too."""
    return f"{mark.rpartition('.')[0]}.removed"


def upgraded_path(mark: str) -> str:
    """It overrides a mark of format 2, which stays as it is for the sake of a backup that only gains files."""
    return f"{mark.rpartition('.')[0]}.upgraded"


def feed_of(record: str) -> str:
    return record.split("/")[1]


def run_time_of(record: str) -> datetime:
    return datetime.fromisoformat(record.split("/")[2].partition("Z")[0])
