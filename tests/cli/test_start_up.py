"""What the command does to start and end quickly. Each part has to be seen in a process of its own."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests import made_up

WATCHED = """
import atexit, gc, json, sys
from pipeline.cli.main import main

def report():
    seen = {"modules": [*sys.modules], "frozen": gc.get_freeze_count(), "threshold": gc.get_threshold()[0]}
    print(json.dumps(seen | {"collects": gc.isenabled()}))

atexit.register(report)
main()
"""


@pytest.fixture
def at_exit(tmp_path, sql):
    """How a process stands when it has ingested a page."""
    folder = made_up.write(tmp_path / "pages", made_up.pages_of([made_up.call(1)]))
    command = [sys.executable, "-c", WATCHED, "ingest", folder, "--date", "2025-01-01"]
    summary, seen = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert summary.startswith("Stored run 2025-01-01")
    assert sql("select op from traces") == [("ttnn.add",)]
    return json.loads(seen)


def test_an_ingest_imports_no_large_library_that_it_does_not_use(at_exit):
    large = {"pandas", "numpy", "pyarrow.dataset", "duckdb", "dagster", "boto3", "rich"}
    assert all(map(find_spec, large))
    assert large & set(at_exit["modules"]) == set()


def test_garbage_is_collected_rarely_and_not_at_exit(at_exit):
    assert (at_exit["collects"], at_exit["threshold"]) == (True, 50_000)
    assert at_exit["frozen"] > len(at_exit["modules"])
