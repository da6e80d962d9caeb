import io
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.page import Page
from pipeline.sources.fetch import with_unique_names
from pipeline.sources.files import DamagedArchiveError, fetch_archive
from pipeline.store import open_store
from tests.github import zipped
from tests.made_up import as_json, call, markdown, mdbook, op_by_op, pages_of, write

PAGES = pages_of([call(1), call(2, op="ttnn.exp")])
CLUTTER = {"__MACOSX/night/._ttnn.add.md": "\0\5", "night/._ttnn.add.md": "\0\5", "night/.DS_Store": "\0"}


def archive(name, files):
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as out:
            for member, text in files.items():
                out.writestr(member, text)
    else:
        with tarfile.open(name, "w:" + {"tar": ""}.get(name.split(".")[-1], name.split(".")[-1])) as out:
            for member, text in files.items():
                info = tarfile.TarInfo(member)
                info.size = len(text)
                out.addfile(info, io.BytesIO(text.encode()))
    return name


@pytest.mark.parametrize("extension", ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"])
def test_an_archive_with_clutter_and_a_wrapping_folder(optrace, sql, extension):
    files = {f"night/{name}": page for name, page in PAGES.items()} | CLUTTER | {"night/README.md": "Hello"}
    assert "README.md" in optrace("ingest", archive(f"2025-02-14.{extension}", files)).err
    assert sql("select page, status from pages order by all") == [
        ("night/README.md", "skipped"),
        ("night/ttnn.add.md", "stored"),
        ("night/ttnn.exp.md", "stored"),
    ]


@pytest.mark.parametrize(
    ("extension", "kept"),
    [("zip", 200), ("tar.gz", -6), ("tar.gz", 30), ("tar.bz2", -20), ("tar.xz", -6), ("tar", 600), ("tar", 1024)],
)
def test_a_cut_archive_is_refused(optrace, store, extension, kept):
    path = Path(archive(f"2025-02-14.{extension}", PAGES))
    path.write_bytes(path.read_bytes()[:kept])
    assert "cannot be read to its end" in optrace("ingest", path, status=2).err
    assert not store.exists()


def test_a_small_tar_gz_is_known_for_a_cut_archive_wherever_it_is_cut():
    path = Path(archive("night.tar.gz", PAGES))
    whole = path.read_bytes()
    with open_store().staging() as staging:
        for kept in range(3, len(whole)):
            path.write_bytes(whole[:kept])
            with pytest.raises(DamagedArchiveError):
                fetch_archive(path, path.name, staging)


@pytest.mark.parametrize("extension", ["zip", "tar"])
def test_no_name_leads_outside_the_store(optrace, sql, tmp_path, extension):
    ops = ["../../../escaped", "/tmp/escaped", "a=b/c%2F", "NULL", "..", "it's *"]
    files = {"../../escaped.md": markdown([call(1, op=op) for op in ops])}
    optrace("ingest", archive(f"2025-02-14.{extension}", files), "--store", "deep/er/store")
    assert sorted(op for (op,) in sql("select op from traces", "deep/er/store")) == sorted(ops)
    outside = [path for path in tmp_path.rglob("*") if path.is_file() and "deep/er/store/" not in str(path)]
    assert outside == [tmp_path / f"2025-02-14.{extension}"]


@pytest.mark.parametrize("feed", ["../x", "a/b", "", ".hidden", "it's", "x\n"])
def test_a_feed_name_cannot_be_a_path(ingest, store, feed):
    assert "cannot name a feed" in ingest("2025-01-01", PAGES, "--feed", feed, status=2).err
    assert not store.exists()


def test_a_source_with_no_date_asks_for_one(optrace):
    assert "--date" in optrace("ingest", write("pages", PAGES), status=2).err


def test_dated_sources_are_a_run_each_unless_a_date_makes_them_one(optrace, sql):
    sources = [write("2025-01-01", pages_of([call(1)])), write("2025-01-02", pages_of([call(2, op="ttnn.exp")]))]
    optrace("ingest", *sources)
    optrace("ingest", *sources, "--date", "2025-01-03")
    assert sql("select traces from runs order by run_at") == [(1,), (1,), (2,)]


def test_a_source_with_no_trace_page_is_refused_with_the_cause(optrace, store):
    good, bad = write("good", PAGES), write("bad", {"README.md": "Hello", "ttnn.add.md": ""})
    refusal = optrace("ingest", good, bad, "--date", "2025-01-01", status=2).err
    assert "bad has no trace page" in refusal
    assert "ttnn.add.md: it is empty" in refusal
    assert not store.exists()


def test_a_readme_among_named_files_is_only_skipped(optrace, sql):
    folder = write("pages", PAGES | {"README.md": "Hello", "ttnn.add.json": as_json([call(1)])})
    optrace("ingest", *folder.iterdir(), "--date", "2025-01-01")
    assert sql("select pages, traces from runs") == [(2, 2)]


def test_shards_of_one_name_are_all_kept(optrace, sql):
    shards = [write(f"job{n}", {"report.json": op_by_op({"model_name": str(n)})}) / "report.json" for n in range(3)]
    optrace("ingest", *shards[:2], "--date", "2025-01-01")
    optrace("ingest", shards[2], shards[2], "--date", "2025-01-01", "--append")
    assert sql("select models[1] from traces order by all") == [("0",), ("1",), ("2",)]


def test_a_downloaded_book_is_not_counted_twice(ingest, sql):
    page = mdbook([call(1)])
    ingest(
        "2025-01-01",
        {
            "ops/ttnn.add.html": page,
            "print.html": page + " ",
            "index.html": page + "  ",
            "src/ttnn.add.md": markdown([call(1)]),
            "logo.png": b"\x89PNG\0",
        },
    )
    assert sql("select count(*) from traces") == [(1,)]


def test_twins_that_disagree_are_reported(ingest, sql):
    result = ingest(
        "2025-01-01", {"ttnn.add.md": markdown([call(1, 0.5)]), "ttnn.add.json": as_json([call(1)])}, status=3
    )
    assert "ttnn.add.md is missing: its rows differ from those of its twin" in result.err
    assert sql("select page from traces") == [("ttnn.add.json",)]


def test_a_whole_page_is_preferred_to_its_cut_twin(ingest, sql):
    traces = [call(1), call(2)]
    assert (
        "cut off" in ingest("2025-01-01", {"ttnn.add.md": markdown(traces), "ttnn.add.json": as_json(traces)[:-40]}).err
    )
    assert sql("select page, traces from pages") == [("ttnn.add.md", 2)]


def test_traces_in_a_form_that_is_not_understood_are_missing_and_not_skipped(ingest):
    rows = as_json([call(size) for size in range(9)])
    files = PAGES | {"export.txt": f"Some words\n{rows}", "commented.txt": f"// A comment\n{rows}"}
    told = ingest("2025-01-01", files, status=3).err
    assert "export.txt is missing: it seems to hold traces" in told
    assert "commented.txt is missing: its JSON has a comment" in told


def test_a_folder_of_several_dated_runs_is_not_merged(ingest):
    files = {f"2025-01-0{day}/ttnn.add.md": markdown([call(1, day - 1)]) for day in (1, 2)}
    assert "several dates" in ingest("2025-01-03", files, status=2).err


def test_a_copy_under_another_name_is_a_twin(ingest, sql):
    ingest("2025-01-01", {"ttnn.add.md": markdown([call(1)]), "ttnn.add - A book.html": mdbook([call(1)])})
    assert sql("select page, twin, traces from pages") == [("ttnn.add.md", "ttnn.add - A book.html", 1)]


@pytest.mark.parametrize("kept", [0, 30])
def test_a_shard_that_is_cut_before_its_first_op_is_missing(ingest, kept):
    assert (
        "2.json is missing"
        in ingest("2025-01-01", {"1.json": op_by_op({}), "2.json": op_by_op({})[:kept]}, status=3).err
    )


def test_linked_folders_are_followed_once(optrace, sql):
    Path("2025-01-01").mkdir()
    Path("2025-01-01/linked").symlink_to(write("elsewhere", PAGES).absolute())
    Path("elsewhere/loop").symlink_to(".")
    optrace("ingest", "2025-01-01")
    assert sql("select count(*) from pages") == [(2,)]


def test_an_lfs_pointer_is_a_missing_page_only_if_it_stands_for_one(ingest, sql):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
    ingest("2025-01-01", PAGES | {"logo.png": pointer})
    ingest("2025-01-02", PAGES | {"report.json": pointer}, status=3)
    found = sql("select page, status from pages where 'LFS' in reason order by run_at")
    assert found == [("logo.png", "skipped"), ("report.json", "missing")]


NAMES = st.sampled_from(["report.json", "report.md", "(2)/report.json", "(3)/report.json", "(2)/(2)/report.json"])
SOURCES = st.sampled_from(["/a", "/b", "/a/report.json", "/b/report.json", "/c/report.json"])


@given(st.lists(st.builds(Page, name=NAMES, source=SOURCES), max_size=12), st.integers(0, 12))
def test_no_two_pages_share_a_name_and_earlier_pages_keep_theirs(pages, count):
    earlier = with_unique_names(pages[:count])
    together = with_unique_names([*earlier, *pages[count:]])
    assert len({page.name for page in together}) == len(pages)
    assert together[: len(earlier)] == earlier


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_shards_of_one_name_in_an_archive_are_all_kept(optrace, sql):
    with zipfile.ZipFile("2025-01-01.zip", "w") as shards:
        for model in ("a", "b", "b"):
            shards.writestr("report.json", op_by_op({"model_name": model}))
    optrace("ingest", "2025-01-01.zip")
    assert sql("select models from traces order by all") == [(["a"],), (["b"],)]


@pytest.mark.parametrize("outer", ["folder", "zip"])
def test_an_archive_within_a_source_is_a_folder_and_a_cut_one_a_missing_page(optrace, sql, outer):
    add, exp = ({name: page} for name, page in sorted(PAGES.items()))
    tar = Path(archive("exp.tar.gz", exp)).read_bytes()
    files = {"job/add.zip": zipped(add), "more.zip": zipped({"exp.tar.gz": tar}), "cut.zip": zipped(add)[:-30]}
    source = write("night", files) if outer == "folder" else write(".", {"night.zip": zipped(files)}) / "night.zip"
    optrace("ingest", source, "--date", "2025-01-01", status=3)
    assert sql("select page, status from pages order by all") == [
        ("cut.zip", "missing"),
        ("job/add/ttnn.add.md", "stored"),
        ("more/exp/ttnn.exp.md", "stored"),
    ]


def test_an_archive_beside_its_unpacked_files_is_not_read_twice(optrace, sql):
    optrace("ingest", write("2025-01-01", PAGES | {"pages.zip": zipped(PAGES)}))
    assert sql("select page from pages order by all") == [(name,) for name in sorted(PAGES)]


def test_archives_within_archives_share_the_limits(optrace, monkeypatch):
    deep = zipped(PAGES)
    for _ in range(3):
        deep = zipped({"inner.zip": deep})
    write(".", {"2025-01-01.zip": deep, "2025-01-02.zip": zipped({f"{n}.zip": zipped(PAGES) for n in range(3)})})
    assert "an archive within 3 others" in optrace("ingest", "2025-01-01.zip", status=2).err
    monkeypatch.setattr("pipeline.core.limits.FILES_PER_SOURCE", 8)
    assert "the limit of 8 files" in optrace("ingest", "2025-01-02.zip", status=2).err
