"""A run's files and tables, whether its pages come at once or one by one."""

import duckdb
import pytest

from pipeline.store import open_store
from tests.made_up import call, markdown, op_by_op, write
from tests.made_up_ci import builder_case, case, graph, kernel, op, profile, report, result

DAY = "2025-01-01"
DUMP = graph(op("relu"), op("exp"))
PAGES = {
    "ttnn_bert_g0.mlir": DUMP,
    "ttnn_opt_g0.mlir": DUMP,
    "copy/ttnn_opt_g0.mlir": DUMP,
    "bert_ops_perf_results.csv": profile(kernel(ns=10), kernel(ns=30)),
    "builder.xml": report(builder_case(), builder_case("test_add[2]", result("failure", "Made up"))),
    "tests.xml": report(case("test_model", tags="{'pcc': 0.5}"), case("test_other")),
    "report.json": op_by_op({}, {"success": "False"}),
    "ttnn.add.md": markdown([call(1), call(2, "good")]),
}


def trace_files(store):
    return sorted(path.relative_to(store) for path in (store / "traces").rglob("*.parquet"))


def tables_of(store):
    """The rows of the files that the store's latest run and its history have."""
    opened, tables = open_store(store), {}
    for path in (*opened.manifest("default").files, *opened.catalog().feeds["default"].history):
        name = "traces" if path.startswith("traces") else path.split("/")[2]
        query = f"select columns(lambda c: c not in ('load_id', 'files')) from read_parquet('{store}/{path}')"
        if name not in ("runs", "pages"):
            tables.setdefault(name, []).extend(map(repr, duckdb.execute(query).fetchall()))
    return {name: sorted(rows) for name, rows in tables.items()}


def test_a_run_has_one_file_for_each_op_in_the_order_of_its_pages(ingest, store, sql):
    ingest(DAY, {f"ttnn_{model}_g0.mlir": DUMP + "\n" * len(model) for model in ("bb", "a", "ccc")})
    exp, _ = trace_files(store)
    assert duckdb.execute(f"select models[1] from '{store / exp}'").fetchall() == [("a",), ("bb",), ("ccc",)]
    assert sql("select count(*) from traces") == [(6,)]


def test_a_large_op_has_more_files(ingest, store, sql, monkeypatch):
    monkeypatch.setattr("pipeline.load.assemble._ROWS_PER_FILE", 2)
    monkeypatch.setattr("pipeline.load.assemble._ROWS_PER_GROUP", 1)
    monkeypatch.setattr("pipeline.load.reading._BYTES_IN_MEMORY", 0)
    ingest(DAY, {f"ttnn_{model}_g0.mlir": graph(op("relu")) for model in "abc"})
    assert (len(trace_files(store)), sql("select count(*) from traces")) == (2, [(3,)])


def test_appending_page_by_page_gives_the_same_run_and_leaves_its_files(optrace, store, parsed):
    write("night", PAGES)
    optrace("ingest", "night", "--date", DAY, "--store", "at-once", status=3)
    parsed.clear()
    files = []
    for name in PAGES:
        write("job", {name: PAGES[name]})
        optrace("ingest", f"job/{name}", "--date", DAY, "--append", status=None)
        assert set(files) <= set(files := trace_files(store))
    assert len(parsed) == len(PAGES)
    expected = tables_of("at-once")
    assert expected.keys() >= {"traces", "results", "failures", "rejects", "tests", "calls", "measures", "configs"}
    # The copy that came first is the one that stays.
    assert repr(tables_of(store)) == repr(expected).replace("copy/", "")
    optrace("verify")


def test_the_rows_of_a_page_that_goes_leave_the_file_that_it_shares(ingest, sql, optrace):
    whole = graph(op("relu"), op("relu"), op("exp"))
    ingest(DAY, {"ttnn_a.mlir": DUMP, "ttnn_b.mlir": whole[: whole.index("ttnn.exp")]}, status=3)
    ingest(DAY, {"ttnn_b.mlir": whole}, "--append")
    assert sql("select models[1], count(*) from traces group by all order by all") == [("a", 2), ("b", 3)]
    assert sql("from rejects") == []
    optrace("verify")


def test_an_append_mends_a_damaged_file_of_the_run(ingest, store, sql, optrace):
    ingest(DAY, {"ttnn_a.mlir": DUMP})
    (store / trace_files(store)[0]).write_bytes(b"damaged")
    ingest(DAY, {"ttnn_b.mlir": DUMP}, "--append")
    assert sql("select count(*) from traces") == [(4,)]
    optrace("verify")


def test_the_clean_up_after_a_rebuild_spares_the_files_of_an_earlier_load(ingest, optrace, sql):
    for model in "ab":
        ingest(DAY, {f"ttnn_{model}.mlir": DUMP}, "--append")
    ingest(DAY, [call(1)], "--feed", "other")
    optrace("rebuild", "--feed", "other")
    assert sql("select count(*) from traces where feed = 'default'") == [(4,)]


def test_a_runtime_s_dump_gives_way_to_an_original_that_is_appended(optrace, sql):
    for name in ("ttnn_runtime_bert_g0.mlir", "ttnn_bert_g0.mlir"):
        optrace("ingest", write("job", {name: f"{DUMP}// {name}\n"}) / name, "--date", DAY, "--append")
    assert sql("select distinct page from traces") == [("ttnn_bert_g0.mlir",)]


@pytest.mark.parametrize(("seconds", "outcome", "is_same"), [(2, "", True), (1, "<failure/>", False)])
def test_a_run_of_tests_alone_has_the_digest_of_their_results(ingest, store, seconds, outcome, is_same):
    def digest(seconds, outcome):
        tests = f'<testsuite><testcase classname="a" name="b" time="{seconds}">{outcome}</testcase></testsuite>'
        assert ingest(DAY, {"tests.xml": tests}, "--replace").out.endswith(": 1 page, 1 test.\n")
        return open_store(store).manifest("default").pages[0].digest

    assert (digest(1, "") == digest(seconds, outcome)) == is_same


def test_equal_dumps_of_two_models_are_both_appended(optrace, sql):
    for model in ("bert", "opt", "opt"):
        optrace("ingest", write(model, {"ttnn.mlir": DUMP}), "--date", DAY, "--append")
    assert sql("select models[1], count(*) from traces group by all order by all") == [("bert", 2), ("opt", 2)]


def test_equal_reports_of_two_chips_are_no_twins(ingest):
    tests = '<testsuite><testcase classname="a" name="b"/></testsuite>'
    files = dict.fromkeys(["n150/report.xml", "p150/report.xml", "copy/p150/other.xml"], tests)
    assert ingest(DAY, files).out.endswith(": 2 pages, 2 tests.\n")


def test_profiles_that_name_no_model_are_said_to_count_as_repeats(ingest):
    files = {f"ops_perf_results_2025_01_01_0{hour}_00_00.csv": profile(kernel(ns=hour)) for hour in (1, 2)}
    assert "count as repeats of one" in ingest(DAY, files).err
