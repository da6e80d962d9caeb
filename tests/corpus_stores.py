"""Stores of the real runs. Each is made once, and shared by all tests and all of pytest's workers."""

import fcntl
import os
import random
import shutil
import tarfile
from pathlib import Path

from pipeline.cli.main import run
from pipeline.core.times import parse_when
from tests.made_up import Repository

_KEPT_IN = os.environ.get("OPTRACE_TEST_STORES")


def shared(tmp_path_factory, name, make, *arguments, keep_in=_KEPT_IN):
    """OPTRACE_TEST_STORES names a folder in which they are kept from one test run to the next."""
    own = tmp_path_factory.getbasetemp()
    top = Path(keep_in or (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own))
    folder = top / name.replace(" ", "-")
    top.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder, *arguments)
            (folder / "done").touch()
    return folder / "store"


def unpacked(archive, folder=None):
    folder = Path(folder or f"{archive.parent.name}-{archive.name.partition('.')[0]}")
    with tarfile.open(archive) as packed:
        packed.extractall(folder)
    return folder


def tt_torch(folder, corpus):
    _optrace(folder, "ingest", *(corpus / "tt-torch").iterdir())


def aten(folder, corpus, way):
    archives = sorted((corpus / "aten").iterdir())
    if way != "from git":
        for archive in archives if way == "in order" else random.Random(1).sample(archives, len(archives)):
            _optrace(folder, "ingest", archive)
        return
    repository = Repository(folder / "repository")
    for number, archive in enumerate(archives):
        shutil.rmtree(repository.folder / "docs", ignore_errors=True)
        unpacked(archive, repository.folder / ("docs/ops" if number < 9 else "docs/src/ops"))
        # The files all have one mtime, so git would miss a change that keeps the size.
        repository.git("read-tree", "--empty")
        repository.commit(f"{parse_when(archive.name.partition('.')[0]).isoformat()}Z", {})
    _optrace(folder, "backfill", repository.folder)


def _optrace(folder, *arguments):
    assert run([*map(str, arguments), "--store", str(folder / "store")]) == 0
