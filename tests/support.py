"""Helpers that tests import."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from pipeline.core.schema import TABLES
from pipeline.query import ask
from pipeline.query.binder import definitions, needed_for
from pipeline.store import open_store

CHECKOUT = Path(__file__).parents[1]
CORPUS = Path(os.environ.get("OPTRACE_CORPUS") or CHECKOUT.parent / "shared" / "corpus")
IN_CI = bool(os.environ.get("CI"))
OPTRACE = [sys.executable, "-m", "pipeline"]
VIEWS = [name for name, one in definitions().items() if one.is_public and not one.parameters]
# Between them these show every stored table, and they take a third of the time of all views.
BASE_VIEWS = ["runs", "pages", "traces", "results", "rejects", "commits", "marks", "timings", "op_trend"]
BASE_VIEWS += ["stored.steps", "stored.onsets", "stored.failures"]
# Every view follows from these, and planning the views costs far more. `stored.configs` keeps what no run has any more.
STORED = [f"stored.{table}" for table in TABLES if table != "configs"] + ["results"]
_MUCH_USED = [f"stored.{name}" for name in ("parts", "lost_subjects", "spans", "marked_spans", "standings")]


def sized(quick, in_ci):
    """How many examples a test tries."""
    return in_ci if IN_CI else quick


def need(present, what):
    if not present:
        (pytest.fail if IN_CI else pytest.skip)(f"needs {what}")
    return present


def need_program(name):
    return need(shutil.which(name), f"{name} on PATH")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = need_program("chromium")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    # Without a graphics card, it would emulate one.
    flags += ["--disable-gpu", "--disable-software-rasterizer"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


def in_subprocess(*arguments, **options):
    return subprocess.run([*OPTRACE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def parts_of(query):
    """The views that DuckDB would plan many times over for this query. CI asks as a user does, with none made first."""
    used = {one.name for one in needed_for(query)[0]}
    return [name for name in _MUCH_USED if name in used and "stored.marked_spans" in used and not IN_CI]


def executed(snapshot, query):
    snapshot.keep(*parts_of(query))
    return snapshot.execute(query)


def answers(store, views=VIEWS):
    """What every view says, without what differs between two equal ingests."""
    kept = "columns(lambda name: name not in ('load_id', 'ingested_at', 'origin', 'files', 'arrival'))"

    def question(snapshot):
        return {view: executed(snapshot, f"select {kept} from {view} order by all").fetchall() for view in views}

    return ask(open_store(store), question)


def files_of(store):
    return {str(path.relative_to(store)): path.read_bytes() for path in Path(store).rglob("*") if path.is_file()}


def rows_in_plain_glob(store):
    return duckdb.execute(f"select count(*) from '{store}/traces/*/*/*.parquet'").fetchone()[0]
