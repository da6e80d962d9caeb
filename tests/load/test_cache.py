import json
from dataclasses import replace
from datetime import datetime

import pytest

from pipeline.core.files import content_of
from pipeline.load import reading
from pipeline.load.cache import PageCache
from tests.load.conftest import INFO
from tests.made_up import as_json, call, markdown, op_by_op

FILES = {
    "ttnn.add.md": markdown([call(size, 0.95) for size in range(200)]),
    "ttnn.exp.md": markdown([call(1, op="ttnn.exp")]),
    "ttnn.exp.json": as_json([call(1, op="ttnn.exp")]),
    "two ops.md": markdown([call(1, op="ttnn.neg"), call(1, op="ttnn.abs")]),
}


def everything(pages):
    return [
        (page.record, page.tally.results(), {op: content_of(file) for op, file in page.files.items()}) for page in pages
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"run_at": datetime(1970, 1, 1), "load_id": "0" * 16},
        {"run_at": datetime(2025, 1, 2, 3, 4, 5), "feed": "other"},
        {"pcc_threshold": 0.9},
    ],
)
def test_a_cached_page_gives_the_same_files_byte_for_byte(load, change):
    cache, later = PageCache(), replace(INFO, **change)
    assert everything(load(FILES, INFO, cache)) == everything(load(FILES, INFO))
    assert everything(load(FILES, later, cache)) == everything(load(FILES, later))


def test_only_pages_that_changed_are_read(load, monkeypatch):
    cache, read, reading_class = PageCache(), [], reading.Reading
    load(FILES, cache=cache)
    monkeypatch.setattr(reading, "Reading", lambda page, *more: read.append(page.name) or reading_class(page, *more))
    pages = load(FILES | {"ttnn.add.md": markdown([call(1)])}, cache=cache)
    assert (read, pages[0].record.traces) == (["ttnn.add.md"], 1)


def test_an_unchanged_shard_follows_its_manifest(load):
    cache = PageCache()
    for model in ("one", "other"):
        manifest = json.dumps({"manifest": [{"op_dir": "op_1_add", "origin_models": [model]}]})
        files = {"report.json": op_by_op({"model_name": "op_1_add"}), "unique_ops_manifest.json": manifest}
        assert load(files, cache=cache)[0].column("models").to_pylist() == [[model]]


def test_a_backfill_that_reads_ahead_reads_each_page_once(repository, optrace, sql, monkeypatch):
    read, reading_class = [], reading.Reading
    monkeypatch.setattr(reading, "Reading", lambda page, *more: read.append(page.name) or reading_class(page, *more))
    for day in (1, 2, 3):
        pages = {"ttnn.add.md": markdown([call(1)] * day), "ttnn.exp.md": FILES["ttnn.exp.md"]}
        repository.commit(f"2025-01-0{day}T00:00:00Z", pages)
    optrace("backfill", repository.folder)
    assert sorted(read) == ["ttnn.add.md"] * 3 + ["ttnn.exp.md"]
    assert sql("select day(run_at), count(*) from traces group by all order by all") == [(1, 2), (2, 3), (3, 4)]
