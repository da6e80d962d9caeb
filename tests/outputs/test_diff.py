import gzip
import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from pipeline.cli.main import run
from tests.made_up import as_json, aten, call, markdown, mdbook, op_by_op, pages_of, write
from tests.made_up_ci import benchmark, builder_case, case, graph, kernel, op, profile, report, result, tagged_case


def stored(folder, *runs):
    """A store of runs, each its pages and its flags."""
    for number, (pages, *flags) in enumerate(runs):
        source = write(folder / str(number), pages)
        assert run(["ingest", str(source), *flags, "--store", str(folder / "store")]) == 0
    return folder / "store"


@pytest.fixture(scope="module")
def history_store(tmp_path_factory):
    return stored(
        tmp_path_factory.mktemp("history"),
        (pages_of([call(1), call(2, 0.5), call(3), call(4)]), "--date=2025-01-01", "--commit=aaaa1111"),
        (pages_of([call(1), call(2, 0.5), call(3), call(4, "nan")]), "--date=2025-01-02T05:00", "--commit=bbbb2222"),
        (pages_of([call(1, 0.98999), call(2), call(4, 0.1)]), "--date=2025-01-03", "--commit=cccc3333"),
    )


@pytest.fixture
def history(history_store, store):
    shutil.copytree(history_store, store)


def test_it_says_what_regressed_what_was_fixed_and_what_was_lost(history, optrace):
    out = optrace("diff").out
    assert out.splitlines()[:2] == [
        "Feed default: 2025-01-02 05:00:00 (bbbb2222) → 2025-01-03 (cccc3333)",
        "2 regressed, 1 fixed, of 3 compared. Mind the warnings.",
    ]
    assert "PCC 1.0000 → 0.9899  ttnn.add(bf16[1,3], bf16[1,3]) -> bf16[1,3]" in out
    assert "last passed in 2025-01-01 (aaaa1111)" in out
    assert "Coverage lost: 1 config of 1 op" in out


@pytest.mark.parametrize(
    "runs", [["2025-01-01", "2025-01-02"], ["aaaa", "bbbb2222"], ["20250101", "2025-01-02T06:00+01:00"]]
)
def test_runs_are_named_by_date_time_or_commit(history, optrace, runs):
    assert "0 regressed, 0 fixed, of 3 compared" in optrace("diff", *runs, "--fail-on-regression").out


def test_only_a_regression_fails_the_check(history, optrace):
    rows = json.loads(optrace("diff", "--fail-on-regression", "--format", "json", status=1).out)
    assert sorted(row["change"] for row in rows) == ["fixed", "lost", "regressed", "regressed"]


def test_a_long_list_is_cut_with_the_query_for_the_rest(ingest, optrace, sql):
    ingest("2025-01-01", [call(size) for size in range(100)])
    ingest("2025-01-02", [call(size, 0.5) for size in range(100)])
    out = optrace("diff").out
    assert out.count("PCC") < 20
    assert len(sql(out.split('"')[1])) == 100


@pytest.mark.parametrize(
    ("second", "warning"),
    [
        ([call(1), call(1, op="ttnn.exp")], "is a copy"),
        ([call(1), call(2)], "pages are missing, in whole or in part, for ttnn.exp"),
        ([call(1), call(2, "good"), call(1, op="ttnn.exp")], "is partial"),
        ([call(1, "nan"), call(1, "nan", "ttnn.exp")], "has nothing measured"),
    ],
)
def test_it_warns_when_a_comparison_means_little(once, ingest, optrace, second, warning):
    once(lambda: ingest("2025-01-01", [call(1), call(1, op="ttnn.exp")]))
    ingest("2025-01-02", second, status=None)
    shown = optrace("diff", "--format", "markdown")
    assert (warning in shown.err, warning in shown.out) == (True, True)


def test_nothing_compared_never_reads_as_no_regression(ingest, optrace):
    ingest("2025-01-01", [call(1)])
    assert "nothing was compared" in optrace("diff", status=2).err
    ingest("2025-01-02", [call(2, 0.5), call(3)])
    out = optrace("diff", "--fail-on-regression").out
    assert "Nothing was compared" in out
    assert "0 regressed" not in out


def test_an_unclear_run_or_feed_is_refused_with_the_choices(ingest, optrace):
    for when in ("2025-01-01T01:00", "2025-01-01T02:00"):
        ingest(when, [call(1)], "--feed", "one")
    assert "fits 2 runs. Name one by its time: 2025-01-01T" in optrace("diff", *["2025-01-01"] * 2, status=2).err
    assert "earlier run" in optrace("diff", "2025-01-01T02:00", "2025-01-01T01:00", status=2).err
    ingest("2025-01-01", [call(1)], "--feed", "two")
    assert "--feed: one, two" in optrace("diff", status=2).err


def test_show_draws_a_config_run_by_run(history, ingest, optrace, sql):
    ingest("2025-01-04", [call(size) for size in range(5, 40)])
    ingest("2025-01-05", [call(1, op="ttnn.exp")])
    ((config,),) = sql("select config_id from regressions where pcc_after = 0.1")
    out = optrace("show", config[:9].upper()).out
    assert "✓?✗·_" in out
    assert out.splitlines()[7].split() == [
        "2025-01-03",
        "cccc3333",
        "✗",
        "fail",
        "0.1000",
        "██" + "░" * 18,
        "regressed",
    ]
    ((shared,),) = sql("select config_id[1] from configs group by all having count(*) > 1 limit 1")
    assert "Give more of it" in optrace("show", shared, status=2).err


@pytest.mark.parametrize(
    "error", ["At /made/up.cpp\nOut of memory\nbacktrace:\n --- add()\n", "Out of memory backtrace: --- add()"]
)
def test_a_regression_by_an_error_says_what_happened(optrace, error):
    write(".", {"old/ttnn.add.md": markdown([call(1)]), "new.json": as_json([call(1, "N/A", compile_error=error)])})
    assert optrace("diff", "old", "new.json").out.splitlines()[-1].strip() == "Out of memory"


def aten_night(**results):
    """One config for each keyword, with its (Isolated, PCC)."""
    rows = [(f"Tensor<[2, 2]> {name} = ?", *result) for name, result in results.items()]
    return {"aten.abs.default.md": aten("aten.abs.default", rows)}


PASSES, FAILS, RAISES = ("Done", 0.9999), ("Done", 0.5), ("Failed", "N/A")
ON_HOST, NOT_RUN = ("Fallback", 1), ("Unknown", "N/A")


@pytest.fixture(scope="module")
def eventful_store(tmp_path_factory):
    first = {"raises": PASSES, "moved": ON_HOST, "sent_back": PASSES, "skipped": FAILS, "blurred": PASSES}
    last = {"raises": RAISES, "moved": FAILS, "sent_back": ON_HOST, "skipped": NOT_RUN, "blurred": ("Done", 0.995)}
    return stored(
        tmp_path_factory.mktemp("eventful"),
        (aten_night(**first, old_failure=FAILS, dropped=PASSES, never_run=NOT_RUN), "--date=2025-01-01"),
        (aten_night(**first, dropped=PASSES, never_run=NOT_RUN), "--date=2025-01-02"),
        (aten_night(**last, old_failure=FAILS, added=FAILS), "--date=2025-01-03"),
    )


@pytest.fixture
def eventful_night(eventful_store, store):
    shutil.copytree(eventful_store, store)


def test_it_hides_no_kind_of_change(eventful_night, optrace):
    out = optrace("diff").out
    assert "Also 2 newly failing, 1 fell back to the host, 1 no longer measured, 1 less accurate." in out
    for text in (
        "Newly failing: 2 configs",
        "Fallen back to the host: 1 config",
        "No longer measured: 1 config",
        "Less accurate: 1 config",
        "Coverage lost: 2 configs of 1 op (1 measured, 1 not measured)",
        "PCC 0.9999 → the call raised",
        "ran on the host before",
    ):
        assert text in out
    assert "old_failure" not in out


def test_json_has_the_other_changes_only_with_all(eventful_night, optrace):
    usual, complete = (json.loads(optrace("diff", "--format", "json", *flags).out) for flags in ([], ["--all"]))
    assert sorted(row["change"] for row in usual) == ["lost", "lost", "regressed"]
    added = sorted(row["change"] for row in complete if row["config_id"] not in {one["config_id"] for one in usual})
    assert added == ["fell back", "less accurate", "newly failing", "newly failing", "no longer measured"]


def test_a_cut_list_of_new_failures_names_the_command_that_lists_them_all(ingest, optrace):
    ingest("2025-01-01T03:00", [call(1)])
    ingest("2025-01-02T03:00", [call(1), *(call(size, 0.5) for size in range(2, 32))])
    command = optrace("diff", "--fail-on-regression").out.split("25 more: optrace ")[1]
    assert optrace(*command.split()).out.count("PCC 0.5000") == 30


def test_one_run_is_compared_with_the_run_before_it(history, optrace):
    assert optrace("diff", "bbbb").out == optrace("diff", "aaaa", "bbbb").out
    assert "no run before 2025-01-01" in optrace("diff", "2025-01-01", status=2).err
    assert "The nearest is 2025-01-03" in optrace("diff", "2025-01-04", status=2).err


def test_a_config_that_was_flaky_long_ago_is_not_called_flaky(ingest, optrace):
    for day, pcc in enumerate([1, 0.5, 1, 0.5, *[1] * 8, 0.5], 1):
        ingest(f"2025-01-{day:02}", [call(1, pcc), call(2)])
    assert "flaky" in optrace("diff", "2025-01-04").out
    assert "flaky" not in optrace("diff").out


def test_regressions_of_a_run_that_lists_failures_only_may_be_bystanders(ingest, optrace):
    ingest("2025-01-01", [call(1), call(2)])
    ingest("2025-01-02", [call(1, 0.5)])
    assert "may be bystanders" in optrace("diff").err
    ingest("2025-01-03", [call(1), call(2, 0.5)])
    assert "bystanders" not in optrace("diff").err


def test_show_says_that_a_call_raised(eventful_night, optrace, sql):
    ((config,),) = sql("select config_id from regressions")
    assert "regressed: the call raised" in optrace("show", config).out


ROWS = [call(1), call(2, 0.75), call(2, 0.25), call(3)]
OPS = [{"model_name": "first"}, {"op_name": '"ttir.exp"'}, {"success": "False", "error_message": '0.25 {"x'}, {}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ttnn.add.md", markdown(ROWS)),
        ("ttnn.add.md", markdown(ROWS).replace("\n", "\r\n").encode("utf-16")),
        ("ttnn.add.md.gz", gzip.compress(markdown(ROWS).encode())),
        ("ttnn.add.html", mdbook(ROWS)),
        ("ttnn.add.html", mdbook(ROWS).replace("\n", "")),
        ("ttnn.add.json", as_json(ROWS)),
        ("ttnn.add.json", json.dumps(json.loads(as_json(ROWS)))),
        ("report.json", op_by_op(*OPS)),
    ],
    ids=["markdown", "utf-16", "gzip", "html", "html on one line", "json", "json on one line", "op by op"],
)
def test_show_gives_the_worst_row_as_published_and_where_it_came_from(ingest, optrace, sql, name, content):
    ingest("2025-01-01", {name: content})
    ((config, line),) = sql("select config_id, line from traces where pcc = 0.25 or error is not null")
    place, row = optrace("show", config).out.split("As published in run 2025-01-01")[1].split("\n", 2)[1:]
    assert re.fullmatch(rf"  {name}, line {line}, from .*source-0.*", place)
    assert "0.25" in row
    assert not re.search(r"0\.75|first|ttir|\[[13],3,bf16\]>\W+tensor<\[1,3", row)
    assert row.count("ttnn.add") + row.count("op_name") == 1


def test_show_finds_a_test_case_among_those_of_its_line(ingest, optrace, sql):
    failure = result("failure", "Made up", text="two\nlines")
    cases = [builder_case("first", failure), tagged_case("other"), tagged_case('a "<b>"', failure, op_params={})]
    ingest("2025-01-01", {"report.xml": report("".join(cases))})
    ((config,),) = sql("select config_id from results where op = 'Softmax' and verdict = 'fail'")
    assert optrace("show", config).out.endswith("\n  " + cases[2].replace("\n", "\n  ") + "\n")


def test_show_takes_an_incident_and_writes_markdown(history, optrace, sql):
    ((incident, (config, *_)),) = sql("select incident_id, config_ids from incidents")
    assert "2 configs regressed" in optrace("show", incident[:8], "--format", "markdown").out
    lines = optrace("show", config, "--format", "markdown").out.splitlines()
    assert lines[0].startswith(f"    {config}")
    assert all(line.startswith("    ") for line in lines if line)


def test_real_nights_that_the_count_of_regressions_calls_quiet(aten_store_in_order, optrace):
    assert "25 newly failing" in optrace("diff", "2024-10-30", "--store", aten_store_in_order).out
    rows = json.loads(optrace("diff", "2025-04-24", "--store", aten_store_in_order, "--format", "json", "--all").out)
    assert [row["change"] for row in rows if row["op"] == "aten.tanh.default"] == ["less accurate"] * 16


def rows_of(optrace, *names):
    return json.loads(optrace("diff", *names, "--format", "json", "--all").out)


def model_tests(chips=("n150",), **outcomes):
    """A report for each chip. Each test has a PCC, or an error."""
    cases = [
        case(name, result("failure", one))
        if isinstance(one, str)
        else case(name, tags={"pcc": one, "model_name": name})
        for name, one in outcomes.items()
    ]
    return {f"{chip}.xml": report(*cases, card=chip) for chip in chips}


def test_a_test_on_three_chips_is_one_line(optrace):
    chips = ("n150", "n300", "p150")
    write("old", model_tests(chips, vit=0.999, bert=0.999))
    write("new", model_tests(chips, vit="Out of memory", bert=0.999))
    (line,) = (line for line in optrace("diff", "old", "new").out.splitlines() if "made.up::vit" in line)
    assert all(chip in line for chip in chips)
    assert [row["target"] for row in rows_of(optrace, "old", "new")] == list(chips)


def test_runs_that_are_no_neighbours_are_compared_by_their_own_values(ingest, optrace):
    nights = [
        (0.9999, 0.9999, "Hang", "Hang", 64),
        (0.998, 0.991, "No memory", "Hang", 63),
        (0.996, 0.9999, "Hang", "No memory", 62),
    ]
    for day, (*outcomes, samples) in enumerate(nights, 1):
        tests = model_tests(**dict(zip(("sinks", "dips", "wavers", "turns"), outcomes, strict=True)))
        ingest(f"2025-01-0{day}", tests | {"toy.json": benchmark([("samples_per_sec", samples)])})
    assert [(row["change"], row["test"] or row["detail"]) for row in rows_of(optrace, "2025-01-01", "2025-01-03")] == [
        ("another cause", "made.up::turns"),
        ("less accurate", "made.up::sinks"),
        ("measure changed", "samples_per_sec 64/s → 62/s (-3.1%)"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ({"bert_g0.mlir": graph(op("add"))}, {"other_g1.mlir": graph(op("multiply"))}, "graph changed"),
        ({"bert.csv": profile(kernel("Matmul"))}, {"other.csv": profile(kernel("Conv2d"))}, "time changed"),
        ({"a.json": benchmark()}, {"b.json": benchmark([("samples_per_sec", 9)], run_type="other")}, "measure changed"),
    ],
)
def test_two_files_are_compared_whatever_their_models_are_called(optrace, old, new, change):
    write(".", old | new)
    rows = rows_of(optrace, *old, *new)
    assert change in {row["change"] for row in rows}
    assert {row[name] for row in rows for name in ("run_at", "run_at_before")} == {None}


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_two_paths_need_no_store_and_leave_nothing(optrace, monkeypatch, tmp_path, is_interrupted):
    def press_ctrl_c(*_, **__):
        assert list(Path("tmp").rglob("*.parquet"))
        raise KeyboardInterrupt

    write("old", pages_of([call(size) for size in range(30)]))
    write("new one", pages_of([*(call(size, 0.5) for size in range(30)), call(31, "no number")]))
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    before = sorted(tmp_path.rglob("*"))
    if is_interrupted:
        monkeypatch.setattr("pipeline.outputs.diff.Diff", press_ctrl_c)
    shown = optrace("diff", "old", "new one", "--fail-on-regression", status=130 if is_interrupted else 1)
    assert sorted(tmp_path.rglob("*")) == before
    if not is_interrupted:
        assert shown.out.startswith("old → new one\n")
        assert re.findall("optrace.*", shown.out + shown.err) == ["optrace diff old 'new one' --all"]
        assert re.search(r"ttnn.add.md.*line 35.*no number", shown.err)


def test_a_name_means_a_run_if_the_feed_has_both(history, optrace):
    for name in ("2025-01-01", "2025-01-03", "2025-01-09"):
        write(name, pages_of([call(1)]))
    assert optrace("diff", "2025-01-01", "2025-01-03").out.startswith("Feed default")
    assert optrace("diff", "./2025-01-01", "./2025-01-03").out.startswith("./2025-01-01 → ./2025-01-03")
    assert optrace("diff", "2025-01-01", "2025-01-09").out.startswith("2025-01-01 → 2025-01-09")
    assert "typo.mlir does not exist" in optrace("diff", "2025-01-01", "typo.mlir", status=2).err
