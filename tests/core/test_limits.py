"""Past a limit the refusal is clear, and comes within a cap on processor time and memory."""

import functools
import gzip
import os
import resource
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from pipeline.core import limits
from tests import loopback
from tests.made_up import HEADER, call, markdown, pipe_table
from tests.support import OPTRACE

PAGE = markdown([call(1)])
# Its process reads for seconds before it gets to the limit.
long_running = functools.partial(pytest.param, marks=pytest.mark.slow)


def refusal(source):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))

    command = [*OPTRACE, "ingest", source, "--date", "2025-01-01"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, timeout=120)
    assert done.returncode == 2, done
    assert not Path("store").exists()
    return done.stderr


def bomb():
    return gzip.compress(PAGE.encode()) + gzip.compress(b"\n" * (8 * limits.MIB)) * 1000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        long_running(bomb, "larger than the limit of 512 MiB"),
        (lambda: PAGE + "x" * (5 * limits.MIB) + "\n", "line 6 is longer than the limit of 4 MiB"),
        long_running(lambda: PAGE + "|" * (100 * limits.MIB), "line 6 is longer than the limit of 4 MiB"),
        (lambda: "[" * 1_000_000, "nested deeper than the limit of 32"),
        (lambda: '{"a":' * 40 + "1" + "}" * 40, "nested deeper than the limit of 32"),
        long_running(lambda: '{"a": "' + "x" * (200 * limits.MIB), "longer than the limit of 64 MiB"),
        (lambda: pipe_table([*HEADER, *["x"] * 300], []), "limit of 256 columns"),
        long_running(lambda: PAGE + "| a | 1 |\n" * 200_000, "limit of 100,000 rows"),
        (lambda: markdown([call(1, op=f"ttnn.op{n}") for n in range(500)]), "limit of 400 different ops"),
    ],
)
def test_a_page_past_a_limit(content, message):
    made = content()
    Path("page").write_bytes(made if isinstance(made, bytes) else gzip.compress(made.encode(), 1))
    assert message in refusal("page")


def test_an_archive_that_declares_too_much():
    member = tarfile.TarInfo("ttnn.add.md")
    member.size = 2 * limits.ARCHIVE_BYTES
    Path("pages.tar").write_bytes(member.tobuf() + b"x" * 10_000)
    assert "expands to more than the limit of 4,096 MiB" in refusal("pages.tar")


def test_an_archive_with_too_many_files():
    with zipfile.ZipFile("pages.zip", "w") as archive:
        for number in range(limits.FILES_PER_SOURCE + 1):
            archive.writestr(str(number), "")
    assert "limit of 20,000 files" in refusal("pages.zip")


def test_a_site_with_too_many_pages(site):
    site.publish(loopback.book([call(1)], links=[f"{number}.html" for number in range(limits.PAGES_PER_SITE)]))
    assert "limit of 5,000 pages" in refusal(site.url)
    assert len(site.requests) < 5


def test_a_pipe_in_a_folder_is_not_waited_for(optrace):
    Path("pages").mkdir()
    Path("pages/ttnn.add.md").write_text(PAGE)
    os.mkfifo("pages/pipe")
    assert "1 page," in optrace("ingest", "pages", "--date", "2025-01-01").out
