import pytest

from pipeline.sources.git.command import Git
from tests import made_up_ci as ci
from tests.made_up import call, markdown, op_by_op
from tests.support import STORED, answers, files_of

ADD, EXP = "docs/ops/ttnn.add.md", "docs/ops/ttnn.exp.md"
EXP_PAGE = markdown([call(1, op="ttnn.exp")])
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.fixture
def commits(repository):
    first = repository.commit(
        "2025-01-01T10:00:00+02:00", {ADD: markdown([call(1)]), EXP: EXP_PAGE, "src/tensor.cpp": "x"}
    )
    repository.commit("2025-01-02T00:00:00Z", {"README.md": "Only prose changes."})
    moved = {"docs/src/ops/ttnn.add.md": markdown([call(1, 0.5)]), "docs/src/ops/ttnn.exp.md": EXP_PAGE}
    return first, repository.commit("2025-01-03T00:00:00Z", moved, remove=["docs/ops"])


@pytest.mark.parametrize("kind", ["checkout", "bare", "url"])
def test_each_commit_that_changed_a_page_is_a_run(optrace, repository, commits, sql, kind):
    repository.git("clone", "--quiet", "--bare", ".", "../bare.git")
    (repository.folder / "docs/src/ops/ttnn.add.md").write_text("Uncommitted")
    before = files_of(repository.folder)
    optrace("backfill", {"checkout": repository.folder, "bare": "bare.git", "url": repository.folder.as_uri()}[kind])
    assert sql("select run_at::varchar, commit, pages from runs order by run_at") == [
        ("2025-01-01 08:00:00", commits[0], 2),
        ("2025-01-03 00:00:00", commits[1], 2),
    ]
    assert sql("select commit_before, commit_after from regressions") == [commits]
    assert files_of(repository.folder) == before


def test_a_path_limits_the_search(optrace, repository, commits, sql):
    optrace("backfill", repository.folder, "--path", "./docs/src/")
    assert sql("select commit from runs") == [(commits[1],)]
    assert "No commit" in optrace("backfill", repository.folder, "--path", "src", status=2).err


def test_a_page_is_recognised_by_its_content(optrace, repository, sql):
    repository.commit("2025-01-01T00:00:00Z", {"out/shard.json": op_by_op({}), "package.json": '{"name": "x"}'})
    optrace("backfill", repository.folder)
    assert sql("select page from pages") == [("out/shard.json",)]


def test_only_first_parents_count_and_one_second_can_hold_two_commits(optrace, repository, sql):
    when = "2025-01-01T00:00:00Z"
    first = repository.commit(when, {ADD: markdown([call(1)])})
    repository.git("switch", "--quiet", "--create", "side")
    repository.commit(when, {ADD: markdown([call(2)])})
    repository.commit(when, {ADD: markdown([call(1, 0.5)])})
    repository.git("switch", "--quiet", "main")
    repository.git("merge", "--quiet", "--no-ff", "side", "--message", "Made up", when=when)
    optrace("backfill", repository.folder)
    assert sql("select commit from runs order by run_at") == [(first,), (repository.git("rev-parse", "HEAD"),)]


def test_a_second_call_stores_only_new_commits_and_reads_only_changed_pages(
    optrace, repository, commits, store, monkeypatch
):
    optrace("backfill", repository.folder)
    assert "Stored 0 new commits" in optrace("backfill", repository.folder).out
    repository.commit("2025-01-04T00:00:00Z", {"docs/src/ops/ttnn.add.md": markdown([call(1), call(2)])})
    repository.commit("2025-01-05T00:00:00Z", {"docs/src/ops/ttnn.add.md": markdown([call(2)])})
    read, read_object = [], Git.read_object
    monkeypatch.setattr(Git, "read_object", lambda git, blob: read.append(blob) or read_object(git, blob))
    assert "Stored 2 new commits." in optrace("backfill", repository.folder).out
    assert read.count(repository.git("rev-parse", "HEAD:docs/src/ops/ttnn.exp.md")) == 1
    reused = answers(store, STORED)
    optrace("rebuild")
    assert answers(store, STORED) == reused


def test_a_stale_copy_of_the_pages_is_not_mixed_in(optrace, repository, sql):
    repository.commit("2025-01-01T00:00:00Z", {ADD: markdown([call(1)])})
    repository.commit("2025-01-02T00:00:00Z", {"docs/new/ttnn.add.md": markdown([call(1, 0.5)])})
    optrace("backfill", repository.folder)
    assert sql("select verdict from results order by run_at") == [("pass",), ("fail",)]


def test_an_lfs_pointer_is_a_missing_page_and_a_commit_of_them_is_skipped(optrace, repository, sql):
    repository.commit("2025-01-01T00:00:00Z", {ADD: LFS, EXP: EXP_PAGE})
    unreadable = repository.commit("2025-01-02T00:00:00Z", {EXP: LFS})
    repository.commit("2025-01-03T00:00:00Z", {ADD: markdown([call(1)]), EXP: EXP_PAGE})
    result = optrace("backfill", repository.folder, status=3)
    assert f"skipped commit {unreadable[:10]}" in result.err
    assert sql("select day(date), op, 'LFS' in reason from pages where status = 'missing'") == [(1, "ttnn.add", True)]
    assert sql("select count(*) from runs") == [(2,)]


def test_a_blob_that_a_partial_clone_lacks_is_a_missing_page(optrace, repository, sql):
    repository.commit("2025-01-01T00:00:00Z", {ADD: markdown([call(size) for size in range(50)]), EXP: EXP_PAGE})
    repository.commit("2025-01-02T00:00:00Z", {ADD: markdown([call(1)])})
    repository.git("config", "uploadpack.allowFilter", "true")
    repository.git("clone", "--quiet", "--bare", "--filter=blob:limit=5k", repository.folder.as_uri(), "../partial.git")
    before = files_of("partial.git")
    assert "partial clone" in optrace("backfill", "partial.git", status=3).err
    assert sql("select pages, missing_pages from runs order by run_at") == [(1, 1), (2, 0)]
    assert files_of("partial.git") == before
    assert "Stored 0 new" in optrace("backfill", "partial.git").out
    optrace("backfill", repository.folder)
    assert sql("select sum(missing_pages) from runs") == [(0,)]


def test_what_is_no_repository_is_refused(optrace, repository, tmp_path):
    assert "no commits" in optrace("backfill", repository.folder, status=2).err
    assert "neither a folder nor a clone URL" in optrace("backfill", "nowhere", status=2).err
    assert "Cannot read the repository" in optrace("backfill", (tmp_path / "nowhere").as_uri(), status=2).err


def test_a_config_on_an_unchanged_and_on_a_changed_page_is_one_config(optrace, repository, sql):
    repository.commit("2025-01-01T00:00:00Z", {"1.json": op_by_op({}), "2.json": op_by_op({"model_name": "other"})})
    repository.commit("2025-01-02T00:00:00Z", {"2.json": op_by_op({"success": "False"})})
    optrace("backfill", repository.folder)
    assert sql("select verdict from results order by run_at") == [("pass",), ("fail",)]


def test_a_fixture_does_not_displace_a_published_page(optrace, repository, sql):
    repository.commit("2025-01-01T00:00:00Z", {ADD: markdown([call(1)]), EXP: EXP_PAGE})
    repository.commit("2025-01-02T00:00:00Z", {"tests/ttnn.add.md": markdown([call(1, 0.5)]), EXP: EXP_PAGE + "\n"})
    assert "tests has other copies" in optrace("backfill", repository.folder).err
    optrace("backfill", repository.folder / "tests", "--feed", "fixtures")
    assert sql("select distinct feed, verdict from results order by all") == [("default", "pass"), ("fixtures", "fail")]


def test_a_repositorys_own_test_data_is_left_out_unless_a_path_asks_for_it(optrace, repository, sql):
    fixtures = {"test/data/toy.mlir": ci.graph(ci.op()), "test/data/perf.csv": ci.profile(ci.kernel())}
    repository.commit("2025-01-01T00:00:00Z", fixtures)
    optrace("backfill", repository.folder, "--feed", "graphs")
    repository.commit("2025-01-02T00:00:00Z", {ADD: markdown([call(1)])})
    repository.commit("2025-01-03T00:00:00Z", {"test/data/report.xml": ci.report(ci.builder_case())})
    assert "test/data/perf.csv" in optrace("backfill", repository.folder).err
    assert optrace("backfill", repository.folder).err == ""
    optrace("backfill", repository.folder, "--path", "test", "--feed", "chosen")
    optrace("backfill", repository.folder, "--feed", "graphs")
    assert sql("select feed, list(pages order by run_at) from runs group by feed order by feed") == [
        ("chosen", [2, 3]),
        ("default", [1]),
        ("graphs", [2, 3, 4]),
    ]
