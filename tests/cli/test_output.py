"""Where results and stores may be, and what a failure to write them does."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

from pipeline.cli.main import run
from pipeline.store import Store
from tests.made_up import call
from tests.support import OPTRACE, in_subprocess


def test_a_file_is_replaced_only_by_a_whole_one(ingest):
    ingest("2025-01-01", [call(1)])
    Path("out").mkdir()
    Path("out/report.html").write_text("the old one")

    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    done = in_subprocess("report", "--out", "out/report.html", preexec_fn=small_files_only)
    assert (done.returncode, "out/report.html: File too large" in done.stderr) == (2, True), done
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"report.html": "the old one"}


def test_a_report_can_be_piped(ingest):
    ingest("2025-01-01", [call(1)])
    assert in_subprocess("report", "--out", "/dev/stdout").stdout.rstrip().endswith("</html>")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure(ingest):
    ingest("2025-01-01", [call(1)])
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*OPTRACE, "status", "--format", "json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: No space left on device\n")


def test_a_bug_does_not_end_with_the_status_of_a_regression(monkeypatch, capsys):
    monkeypatch.setattr(Store, "require_exists", lambda *_: 1 / 0)
    assert run(["verify"]) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("path", ["a\\b[1]/store", os.fsdecode(b"caf\xe9/store"), "op=x/it's {a}*/store"], ids=ascii)
def test_a_store_may_have_any_path(ingest, sql, path):
    ingest("2025-01-01", [call(1)], "--store", path)
    ingest("2025-01-02", [call(1, 0.5)], "--store", path)
    assert sql("select op, (select count(*) from traces where op = 'ttnn.add') from regressions", path) == [
        ("ttnn.add", 2)
    ]
