"""What the command imports, which can be seen only in a process of its own."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests import made_up

WATCHED = """
import atexit, json, sys
from pipeline.cli.main import main

atexit.register(lambda: print(json.dumps([*sys.modules])))
main()
"""


@pytest.fixture
def at_exit(tmp_path, sql):
    """The modules of a process that has ingested a page."""
    folder = made_up.write(tmp_path / "pages", made_up.pages_of([made_up.call(1)]))
    command = [sys.executable, "-c", WATCHED, "ingest", folder, "--date", "2025-01-01"]
    summary, seen = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert summary.startswith("Stored run 2025-01-01")
    assert sql("select op from traces") == [("ttnn.add",)]
    return json.loads(seen)


def test_an_ingest_imports_no_large_library_that_it_does_not_use(at_exit):
    large = {"pandas", "numpy", "pyarrow.dataset", "duckdb", "dagster", "boto3", "rich"}
    assert all(map(find_spec, large))
    assert large & set(at_exit) == set()
