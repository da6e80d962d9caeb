import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.made_up import call, pages_of, write
from tests.store import victim
from tests.support import answers, files_of

REPLACE = ["ingest", "new", "--date", "2025-01-01", "--replace"]


@pytest.fixture(autouse=True)
def _stored(ingest):
    ingest("2025-01-01", [call(1)])
    write("new", pages_of([call(1, 0.5), call(1, op="ttnn.exp")]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harm", "status", "message"), [("full disk", 2, "No space left on device"), ("ctrl-c", 130, "Interrupted")]
)
def test_a_write_that_fails_before_its_commit_leaves_the_store_as_it_was(store, harm, status, message):
    before = files_of(store)
    shutil.copytree(store, "before")
    steps, commit = (whole := victim.command(*REPLACE)).steps, whole.commit
    shutil.rmtree(store)
    shutil.copytree("before", store)
    for step in range(commit, 0, -1 if victim.ALL_CRASHES else -commit // 6):
        ended = victim.command(*REPLACE, harm=harm, at_step=step)
        assert (ended.status, message in ended.errors) == (status, True), (steps[step - 1], ended.errors)
        assert files_of(store) == before, steps[step - 1]


def test_no_room_for_temporary_files(store):
    write("new", pages_of([call(height) for height in range(1, 300)]))
    before = files_of(store)
    ended = victim.command(*REPLACE, harm="small files only")
    assert (ended.status, "TMPDIR" in ended.errors, "File too large" in ended.errors) == (2, True, True), ended
    assert files_of(store) == before


def test_a_read_only_store_refuses_a_write_and_still_answers(tmp_path, monkeypatch):
    # Outside pytest's private folder, so that the unprivileged user that root becomes can enter it.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(tmp_path, folder, dirs_exist_ok=True)
        monkeypatch.chdir(folder)
        Path(folder).chmod(0o755)
        for path in [Path("store"), *Path("store").rglob("*")]:
            path.chmod(0o555)
        before = files_of("store")
        ended = victim.command(*REPLACE, harm="read-only")
        assert (ended.status, "Cannot write to the store" in ended.errors) == (2, True), ended
        assert victim.command("verify", harm="read-only").status == 0
        assert len(answers("store", ["traces"])["traces"]) == 1
        assert files_of("store") == before
        os.chdir(tmp_path)


def test_what_a_manifest_names_is_flushed_before_it_and_it_before_the_commit():
    steps, commit = (whole := victim.command(*REPLACE)).steps, whole.commit
    published = {Path(step.split(" ", 1)[1]): at for at, step in enumerate(steps) if step.startswith("os.rename")}
    manifest = next(path for path in published if path.parent.parent.name == "runs")
    data = [path for path in published if path.suffix in (".parquet", ".zst")]
    assert len(data) > 6
    for path, deadline in [*((path, published[manifest]) for path in data), (manifest, commit - 1)]:
        assert f"fsync {path.with_name(f'.{path.name}.tmp')}" in steps[: published[path]]
        assert f"fsync {path.parent}" in steps[published[path] : deadline]
