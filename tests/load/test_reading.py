"""A page is parsed once."""

import json
from datetime import datetime

from pipeline.load.reading import PageCache
from pipeline.operations.ingest import Run
from pipeline.operations.ingest import ingest as ingest_run
from pipeline.store import Store, open_store
from tests.made_up import call, markdown, op_by_op, write
from tests.made_up_ci import graph, op

FILES = {"ttnn.add.md": markdown([call(1, 0.95)]), "ttnn.exp.md": markdown([call(1, op="ttnn.exp")])}


def test_only_pages_that_changed_are_read(load, parsed):
    cache = PageCache()
    load(FILES, cache=cache)
    parsed.clear()
    pages = load(FILES | {"ttnn.add.md": markdown([call(1), call(2)])}, cache=cache)
    assert (parsed, [page.record.traces for page in pages]) == (["ttnn.add.md"], [2, 1])


def test_a_cached_page_is_judged_by_the_threshold_of_its_run(load):
    cache = PageCache()
    for threshold, verdict in ((0.99, "fail"), (0.9, "pass")):
        page, _ = load(FILES, threshold, cache)
        assert page.columns("verdict")[0].to_pylist() == [verdict]


def test_an_unchanged_shard_follows_its_manifest(load):
    cache = PageCache()
    for model in ("one", "other"):
        manifest = json.dumps({"manifest": [{"op_dir": "op_1_add", "origin_models": [model]}]})
        files = {"report.json": op_by_op({"model_name": "op_1_add"}), "unique_ops_manifest.json": manifest}
        assert load(files, cache=cache)[0].columns("models")[0].to_pylist() == [[model]]


def test_the_copy_of_a_dump_in_another_artifact_is_not_parsed(load, parsed):
    dump = "ttnn_bert_run1a2b_g0_1780925485577.mlir"
    names = [f"perf-reports-51234567890/irs/{dump}", f"ttnn-mlir-ttnn_bert_1780925485577/{dump}"]
    pages = load(dict.fromkeys(names, graph(op("relu"))))
    assert (sorted(page.record.status for page in pages), len(parsed)) == (["stored", "twin"], 1)


def test_a_backfill_that_reads_ahead_reads_each_page_once(repository, optrace, sql, parsed):
    for day in (1, 2, 3):
        repository.commit(f"2025-01-0{day}T00:00:00Z", FILES | {"ttnn.add.md": markdown([call(1)] * day)})
    optrace("backfill", repository.folder)
    assert sorted(parsed) == ["ttnn.add.md"] * 3 + ["ttnn.exp.md"]
    assert sql("select day(run_at), count(*) from traces group by all order by all") == [(1, 2), (2, 3), (3, 4)]


def test_an_append_that_is_overtaken_parses_nothing_again(monkeypatch, parsed, sql):
    def append(name):
        source = write(name, {f"{name}.json": op_by_op({"model_name": f"op_1_{name}"})})
        ingest_run(open_store(), Run("default", datetime(2025, 1, 1)), [str(source)], "append")

    def overtaken(*arguments, **more):
        monkeypatch.setattr(Store, "put_run", put_run)
        append("fast")
        return put_run(*arguments, **more)

    put_run = Store.put_run
    append("first")
    monkeypatch.setattr(Store, "put_run", overtaken)
    append("slow")
    assert parsed == ["first.json", "slow.json", "fast.json"]
    assert sql("select count(*) from traces") == [(3,)]
