"""The rows of a graph that has not changed are copied from the run before."""

import pytest

from pipeline.dialects.mlir.lines import Reader
from pipeline.store import Store
from tests.load.test_assemble import tables_of, trace_files
from tests.made_up import write
from tests.made_up_ci import graph, op

DUMP = graph(op("relu"), op("exp"))
FIRST = {"ttnn_bert_runaaaa_g0_1780925485577.mlir": DUMP, "opt/irs/ttnn_1780925485577.mlir": DUMP}
BERT, OPT = "ttnn_bert_runbbbb_g0_1790925485577.mlir", "opt/irs/ttnn_1790925485577.mlir"
ON_ANOTHER_MACHINE = DUMP.replace("grid = 10x11}", "grid = 10x13}")


@pytest.fixture
def models_read(monkeypatch):
    models, rows = [], Reader.rows
    monkeypatch.setattr(Reader, "rows", lambda self, lines: models.append(self._model) or rows(self, lines))
    return models


@pytest.mark.parametrize(
    ("files", "read"),
    [
        ({BERT: DUMP, OPT: ON_ANOTHER_MACHINE}, []),
        ({BERT: DUMP, f"again/{BERT}": ON_ANOTHER_MACHINE, f"copy/{BERT}": DUMP}, []),
        ({BERT: graph(op("relu"), op("tanh")), OPT: DUMP}, ["bert"]),
        ({BERT: DUMP.replace("blackhole", "wormhole_b0"), OPT: DUMP.replace("2x4,", "1x1,")}, ["bert", "opt"]),
        ({BERT.replace("g0", "g1"): DUMP, OPT.replace("opt", "vit"): DUMP}, ["bert", "vit"]),
        # Its number is now 1.
        ({"opt/irs/ttnn_1790925485000.mlir": graph(op("abs")), OPT: DUMP}, ["opt", "opt"]),
    ],
)
def test_only_what_changed_is_read_and_the_rows_are_the_same(ingest, optrace, store, models_read, files, read):
    ingest("2025-01-01", FIRST)
    models_read.clear()
    ingest("2025-01-02", files)
    assert sorted(models_read) == read
    folders = [path.parent for path in trace_files(store)]
    assert len(folders) == len(set(folders))
    copied = tables_of(store)
    optrace("rebuild")
    assert copied == tables_of(store)


def test_a_damaged_file_of_the_run_before_is_not_copied(ingest, store, models_read):
    ingest("2025-01-01", FIRST)
    (store / trace_files(store)[0]).write_bytes(b"damaged")
    models_read.clear()
    ingest("2025-01-02", {BERT: DUMP})
    assert (models_read, len(tables_of(store)["traces"])) == (["bert"], 2)


def test_if_the_run_before_is_dropped_meanwhile_the_configs_keep_their_signatures(ingest, optrace, sql, monkeypatch):
    def overtaken(*arguments, **more):
        monkeypatch.setattr(Store, "put_run", put_run)
        optrace("drop", "--feed", "default", "--all", "--yes")
        return put_run(*arguments, **more)

    ingest("2025-01-01", FIRST)
    put_run = Store.put_run
    monkeypatch.setattr(Store, "put_run", overtaken)
    optrace("ingest", write("night", {BERT: DUMP}), "--date", "2025-01-02")
    assert sql("select count(signature) from configs") == [(2,)]
