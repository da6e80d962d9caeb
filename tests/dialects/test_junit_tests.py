"""Every JUnit case as a row of `tests`. The reports are made up, or written here by pytest itself."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline import OptraceError
from pipeline.core import limits
from pipeline.dialects.paths import target_in_path, target_named
from tests.dialects.pages import reading_of, rows_of
from tests.made_up import write
from tests.made_up_ci import builder_case, case, report, result, tagged_case

CRASH = f'<testcase classname="made.up" name="test_crashed">{result("error", "worker crashed")}</testcase>'


def read_tests(page, name="report.xml"):
    return rows_of(reading_of(page, name), "tests")


def model_case(child="", name="test_toy", **tags):
    return case(name, child, tags={"model_name": "jax_toy", "bringup_status": "PASSED", **tags})


def xfail(message):
    return result("skipped", message, "pytest.xfail")


WRONG = {"bringup_status": "INCORRECT_RESULT"}
ENDINGS = [
    # The case, its verdict, whether that is expected, whether it is inaccurate, and its error.
    (model_case(pcc=0.96, pcc_threshold=0.95), "pass", False, False, None),
    (model_case(bringup_status="FAILED_RUNTIME"), "pass", False, False, None),
    (model_case(**WRONG), "fail", False, True, None),
    (model_case(pcc=0.995, pcc_threshold=0.999), "fail", False, True, None),
    (model_case(pcc="np.float64(0.5)", pcc_threshold=0.99), "fail", False, True, None),
    (model_case(pcc=float("nan"), pcc_threshold=0.99), "fail", False, True, None),
    (model_case(result("failure", "[XPASS(strict)] was broken")), "pass", False, False, None),
    (model_case(xfail("Execution marked as skip for this target")), "unknown", True, False, None),
    (model_case(result("skipped", "Too big", "pytest.skip"), **WRONG), "unknown", False, False, None),
    (model_case(xfail("Out of memory")), "fail", True, False, "Out of memory"),
    (model_case(xfail("An old reason"), **WRONG), "fail", True, True, "An old reason"),
    (model_case(result("failure", "PCC comparison failed")), "fail", False, True, "PCC comparison failed"),
    (model_case(result("failure", "assert 0.5 > 0.9"), **WRONG), "fail", False, True, "assert 0.5 > 0.9"),
    (model_case(result("failure", "KeyError: 'pcc'"), **WRONG), "fail", False, False, "KeyError: 'pcc'"),
    (model_case(result("error", "No device"), **WRONG), "fail", False, False, "No device"),
    ('<testcase name="gtest" status="notrun" result="suppressed"/>', "unknown", False, False, None),
    ('<testcase name="ctest" status="disabled"/>', "unknown", False, False, None),
    ('<testcase name="ctest" status="fail"/>', "fail", False, False, None),
    ('<testcase name="a"><flakyFailure message="once"/></testcase>', "pass", False, False, None),
    (
        '<testcase name="lit"><failure>Exit Code: 1\n--\na.mlir:3: error: no match\n--\n</failure></testcase>',
        *("fail", False, False, "error: no match"),
    ),
]


@pytest.mark.parametrize("ending", ENDINGS)
def test_how_a_case_ended(ending):
    (row,) = read_tests(report(ending[0]))
    assert (row["verdict"], row["is_expected"], row["is_inaccurate"], row["error"]) == ending[1:]


def test_the_facts_of_a_model_test():
    info = {"framework": "PyTorch", "model_arch": "toy"}
    tags = {"model_info": info, "run_mode": "training", "parallelism": "data_parallel", "pcc": 0.9, "arch": "P150"}
    (row,) = read_tests(report(model_case(xfail("Slow"), guidance=["RM_XFAIL"], pcc_threshold=0.8, **tags)))
    assert [row[name] for name in ("test", "target", "model", "pcc", "pcc_threshold", "op", "line")] == [
        *("made.up::test_toy", "p150", "jax_toy", 0.9, 0.8, None, 3)
    ]
    assert dict(row["extra"]) == {
        "framework": "pytorch",
        "family": "toy",
        "run_mode": "training",
        "parallelism": "data_parallel",
        "bringup_status": "PASSED",
        "result": "xfail",
        "xfail_passes": "True",
        "file": "made/up.py",
        "nodeid": "made/up.py::test_toy",
    }


def test_a_comparison_that_was_not_made_has_no_pcc():
    assert [row["pcc"] for row in read_tests(report(model_case(pcc=-1, atol=-1), model_case(pcc=-1, atol=9)))] == [
        None,
        -1,
    ]


def test_a_case_that_names_an_op_is_a_test_and_a_trace(read):
    page = report(
        builder_case(result=xfail("Hangs")),
        tagged_case(),
        case("test_abs", tags={"jax_op_name": "jax.numpy.abs", "shlo_op_name": "stablehlo.abs"}),
        builder_case("test_unreadable", input_shapes="[[1"),
        builder_case("test_long", op_name="x" * 99),
    )
    rejects, columns = [], ("op", "config_id", "target", "verdict", "is_expected")
    traces, tests = (
        [[row[name] for name in columns] for row in rows] for rows in (read(page, "a.xml", rejects), read_tests(page))
    )
    assert [row[0] for row in traces] == ["ttir.add", "Softmax", "stablehlo.abs"]
    assert tests == [*traces, *[[None, None, "n150", "pass", False]] * 2]
    assert len(rejects) == 2


def test_tags_that_could_hide_a_wrong_result_are_a_reject():
    reading = reading_of(report(case("a", tags="{'info': <Info>}"), case("b", tags="slow, gpu")), "report.xml")
    assert (len(rows_of(reading, "tests")), [one.line for one in reading.rejects]) == (2, [3])


@pytest.mark.parametrize(
    ("cases", "card", "targets"),
    [
        ([CRASH, model_case(arch="p150")], "n150", ["p150", "p150"]),
        ([CRASH, model_case(arch="p150"), model_case(arch="n150")], "", ["n300", "p150", "n150"]),
        ([CRASH, builder_case(), tagged_case()], "n150", ["n150"] * 3),
        (["<testsuite>", CRASH, "</testsuite>", model_case()], "n150", ["n150"] * 2),
    ],
)
def test_the_target_of_a_case(cases, card, targets):
    rows = read_tests(report(*cases, card=card), "test-reports-n300-7-41234567890/report.xml")
    assert [row["target"] for row in rows] == targets


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("test-reports-0a1b-1.7-n150-not_p150-41234567890/report.xml", "n150"),
        ("test-reports-0a1b-2.7-n300-llmbox-nightly-41234567890/report.xml", "n300-llmbox"),
        ("test-reports-llmbox-tracy-41234567890/report.xml", "n300-llmbox"),
        ("test-reports-galaxy-wh-6u-41234567890/test_a[n150].xml", "galaxy-wh-6u"),
        ("test-reports-ubuntu-2204-p150b-stable-7/report.xml", "p150"),
        ("test-reports-models-wormhole_b0-eval_1/report.xml", "wormhole_b0"),
        ("test-reports-7-41234567890/cnn150.xml", None),
    ],
)
def test_the_target_in_a_name(name, target):
    assert target_in_path(name, "/home/blackhole/downloads/night") == target == target_named(target)


SUITE = """
import os, pytest, pytest_forked

# The reports of pytest 9.2 hold an object that `marshal` refuses, which would fail every forked test.
as_dict = pytest_forked.serialize_report
pytest_forked.serialize_report = lambda report: {
    name: value for name, value in as_dict(report).items() if name != "_id"
} | {"nodeid": report.nodeid}

@pytest.fixture
def untidy():
    yield
    raise OSError("in teardown")

class TestToy:
    @pytest.mark.parametrize("size", ["a.b"])
    def test_good(self, record_property, size):
        record_property("tags", {"arch": "p150"})

def test_crash(record_property):
    record_property("tags", {"arch": "p150"})
    os.kill(os.getpid(), 9)

def test_twice(untidy):
    raise ValueError("in the test")

@pytest.mark.xfail(strict=True)
def test_fixed():
    pass
"""


@pytest.mark.parametrize("flags", [["-p", "xdist.plugin", "-n", "1"], ["-p", "pytest_forked", "--forked"]])
def test_what_pytest_writes_when_things_go_wrong(tmp_path, flags):
    write(tmp_path, {"a/test_toy.py": SUITE, "a/test_unread.py": "import nowhere", "pytest.ini": ""})
    command = [sys.executable, "-m", "pytest", *flags, "--continue-on-collection-errors", "--junitxml", "report.xml"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, capture_output=True)
    rows = read_tests(Path(tmp_path, "report.xml").read_text())
    assert sorted((dict(row["extra"])["nodeid"], row["verdict"], row["target"]) for row in rows) == [
        ("a/test_toy.py::TestToy::test_good[a.b]", "pass", "p150"),
        ("a/test_toy.py::test_crash", "fail", "p150"),
        ("a/test_toy.py::test_fixed", "pass", "p150"),
        ("a/test_toy.py::test_twice", "fail", "p150"),
        ("a/test_unread.py", "fail", "p150"),
    ]
    assert "ModuleNotFoundError: No module named 'nowhere'" in [row["error"] for row in rows]


def test_a_case_that_is_written_again_is_one_test():
    first, again = '<property name="a" value="1"/>', '<testcase name="b"><properties>{}</properties>{}</testcase>'
    rows = read_tests(
        report(
            case("a", result("failure", "first")),
            again.format(first, ""),
            again.format(first * 2, result("failure", "last attempt")),
            case("a", result("error", 'failed on teardown with "second"')),
        )
    )
    assert [(row["error"], dict(row["extra"]).get("reruns")) for row in rows] == [
        ("first", None),
        ("last attempt", "1"),
    ]


def test_only_pytest_has_node_ids():
    (row,) = read_tests('<testsuite name="lit"><testcase classname="a.b" name="c.mlir" time="0.5"/></testsuite>')
    assert (row["test"], row["seconds"], row["extra"]) == ("a.b::c.mlir", 0.5, [])


def test_the_stamp_shows_that_a_report_ran_again():
    page = report(case())
    timed = [page.replace("<testcase", f'<testcase time="{seconds}"') for seconds in ("0.000", "0.5", "0.6")]
    none, *stamps = [reading_of(one).about.stamp for one in (*timed, page.replace("card", "git_sha"))]
    assert (none, len(set(stamps) - {None})) == (None, 3)


@pytest.mark.parametrize(
    ("page", "status"),
    [
        ('<testsuites><testsuite name="pytest" tests="0" errors="0"/></testsuites>', "skipped"),
        ('<coverage><class name="testcase"/></coverage>', "skipped"),
        ('<testsuites><testsuite name="pytest" tests="0" errors="1"/></testsuites>', "missing"),
        ('<testsuite><error message="The JVM died"/></testsuite>', "missing"),
        ('<testsuite name="pytest"><testcase time="0.000"/></testsuite>', "missing"),
        ('<test-run><test-case result="Failed"/></test-run>', "missing"),
        ('{"testsuites": [{"name": "gtest", "failures": 1}]}', "missing"),
        (report(model_case(), '<testcase time="0.000"/>'), "partial"),
    ],
)
def test_a_report_that_lacks_cases(ingest, sql, page, status):
    ingest(
        "2026-01-01", {"a.xml": report(case()), "b" + ".xml" * (page[0] == "<"): page}, status=3 * (status != "skipped")
    )
    assert sql("select status from pages order by page") == [("stored",), (status,)]


def test_read_page_says_that_a_report_has_no_traces(read):
    with pytest.raises(OptraceError, match=r"no traces.*`tests`"):
        read(report(model_case()), "report.xml")


def test_the_limit_on_cases(monkeypatch):
    monkeypatch.setattr(limits, "TESTS_PER_PAGE", 2)
    assert "limit of 2 test cases" in reading_of(report(*map(case, "abc"))).failure
