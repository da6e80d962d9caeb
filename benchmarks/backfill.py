"""A real history of many small pages: ATen's 28 runs, backfilled from git by this code and by the releases."""

import shutil
import sys
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.inputs import CORPUS
from benchmarks.timing import (
    FIRST_RELEASE,
    RELEASE,
    Measure,
    against,
    command,
    median_seconds,
    optrace_of,
    same_rows,
    size_against_traces,
)
from pipeline.core.times import parse_when


def measure_backfill(scratch: Path) -> Iterator[Measure]:
    if not CORPUS.is_dir():
        print("The backfill is not measured: it needs the corpus.", file=sys.stderr)
        return
    repository = scratch / "aten"
    page_bytes = _commit_runs(repository)
    stores = {name: scratch / f"backfill by {name}" for name in ("optrace", RELEASE, FIRST_RELEASE)}
    backfills = {name: partial(optrace_of(name), "backfill", repository, "--store", stores[name]) for name in stores}
    seconds = median_seconds(backfills, 2, lambda name: shutil.rmtree(stores[name], ignore_errors=True))
    same_rows(stores)
    for release, must in ((RELEASE, 1.25), (FIRST_RELEASE, 2)):
        yield against("backfill of the ATen runs", {name: seconds[name] for name in ("optrace", release)}, must)
    yield size_against_traces("the ATen runs' small pages", page_bytes, stores["optrace"], None)
    ingest = ("ingest", repository / "docs", "--date", "2025-01-01", "--store")
    ingests = {name: partial(optrace_of(name), *ingest, stores[name]) for name in ("optrace", RELEASE)}
    seconds = median_seconds(ingests, 7, lambda name: shutil.rmtree(stores[name]))
    yield against("ingest of one of those runs", seconds, 0.9)


def _commit_runs(repository: Path) -> int:
    """Makes a commit of each run. Returns the size of all their pages."""
    command("git", "init", "--quiet", repository)
    git = ("git", "-C", repository, "-c", "user.name=benchmark", "-c", "user.email=", "-c", "commit.gpgsign=false")
    pages, size = repository / "docs", 0
    for path in sorted((CORPUS / "aten").iterdir()):
        shutil.rmtree(pages, ignore_errors=True)
        with tarfile.open(path) as archive:
            archive.extractall(pages)
            size += sum(member.size for member in archive)
        when = parse_when(path.name.partition(".")[0])
        # The files all have one mtime, so git would miss a change that keeps the size.
        command(*git, "read-tree", "--empty")
        command(*git, "add", "--all")
        command("env", f"GIT_COMMITTER_DATE={when.isoformat()}Z", *git, "commit", "--quiet", "--message", path.name)
    return size
