import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import OptraceError
from pipeline.core import limits
from pipeline.dialects.syntax import read_literal
from tests.made_up_ci import builder_case, case, described, report, result, tagged_case
from tests.support import sized

CLEAN = report(builder_case(), tagged_case(result=result("failure", "RuntimeError: no")))


@pytest.fixture
def cases(read):
    return lambda *made, rejects=None, **suite: read(report(*made, **suite), "report.xml", rejects)


def test_a_case_of_the_builder(cases):
    (row,) = cases(builder_case(frontend="shlo", param_dim="[0, 1]", param_mode='"nearest"'))
    assert row["signature"] == (
        "stablehlo.add(f32[64,128], bf16[1,128]; backend=ttnn, card=n150, dim=[0,1], mode=nearest)"
    )
    assert (row["op"], row["dialect"], row["line"], row["verdict"]) == ("stablehlo.add", "junit", 3, "pass")
    assert dict(row["attributes"])["dim"]["ints"] == [0, 1]
    assert dict(row["extra"])["test"] == "made.up::test_add[64x128]"


def test_a_case_with_tags(cases):
    sharded = described(1, 32, data_type="BFloat16", buffer_type="L1", layout="HeightSharded", grid_shape=[8, 1])
    (row,) = cases(tagged_case(outputs=[sharded]))
    assert row["signature"] == "Softmax(f32[1,32]; dim=-1) -> bf16[1,32]"
    assert (row["models"], row["pcc"], row["atol"]) == (["bert", "opt"], 0.999, 0.5)
    assert [row["outputs"][0][name] for name in ("memory_space", "memory_layout", "grid", "layout")] == [
        "l1",
        "height_sharded",
        [8, 1],
        None,
    ]
    assert dict(row["extra"])["bringup_status"] == "PASSED"


@pytest.mark.parametrize(
    ("child", "pcc", "verdict", "error"),
    [
        ("", 0.5, "pass", None),
        ("<system-out>failure</system-out>", float("nan"), "pass", None),
        (result("failure", "a.b.GoldenError: PCC 0.9999"), 0.9999, "fail", "GoldenError: PCC 0.9999"),
        (result("error", text="def f():\nE   KeyError: 1\n\nf.py:3: KeyError"), None, "fail", "KeyError: 1"),
        (result("failure", "TT_FATAL: x\nbacktrace:\n --- 0x7f"), None, "fail", "TT_FATAL: x"),
        (result("skipped", "Out of memory", "pytest.xfail"), None, "fail", "Out of memory"),
        (result("skipped", "", "pytest.xfail"), None, "fail", "The test is expected to fail, and gives no reason."),
        (result("skipped", "Needs 8 chips", "pytest.skip"), 0.1, "unknown", None),
        (result("skipped", "Needs 8 chips", "pytest.skip") + result("error", "teardown"), None, "fail", "teardown"),
    ],
)
def test_the_threshold_of_the_feed_decides_no_verdict(cases, child, pcc, verdict, error):
    (row,) = cases(tagged_case(result=child, pcc=pcc))
    assert (row["verdict"], row["error"]) == (verdict, error)


def test_cases_that_can_fail_separately_are_separate_configs(cases):
    bare = {"input_shapes": None, "input_dtypes": None}
    uncompiled = {"inputs": None, "outputs": None}
    rows = cases(
        builder_case(),
        builder_case(backend="ttmetal"),
        builder_case("test_hoisted_add"),
        builder_case("test_add[f32]", **bare),
        builder_case("test_add[bf16]", **bare),
        tagged_case("test_module[Softmax0-[((1, 3), torch.float32)]]", **uncompiled),
        tagged_case("test_module[Softmax0-[((4,), torch.int32)]]", **uncompiled),
    ) + cases(builder_case(), card="n300")
    assert len({row["config_id"] for row in rows}) == 8
    assert rows[6]["signature"] == "Softmax(si32[4]; dim=-1)"


def test_a_long_name_is_kept(cases):
    name = f"test_concat[{'(1, 32)-' * 200}]"
    assert dict(cases(tagged_case(name))[0]["extra"])["test"] == f"made.up::{name}"


def test_a_config_outlasts_a_new_name_a_new_result_and_a_new_address(cases):
    one, other = cases(
        builder_case("test_add[shape0]", param_fn="<function relu at 0x7f4cdc3bcb10>"),
        builder_case("test_binary[3]", result("failure"), param_fn="<function relu at 0x7f00>", failure_stage="golden"),
    )
    assert one["variant_id"] == other["variant_id"]


@pytest.mark.parametrize(
    ("written", "shapes"),
    [
        ("['(1, 32)', '(4,)']", [[1, 32], [4]]),
        ("[1, 32]", [[1, 32]]),
        ("[[[1, 32], [4]]]", [[1, 32], [4]]),
        ("[[1, 32], null, []]", [[1, 32], []]),
    ],
)
def test_the_ways_in_which_tests_give_their_shapes(cases, written, shapes):
    assert [one["shape"] for one in cases(builder_case(input_shapes=written))[0]["inputs"]] == shapes


@pytest.mark.parametrize(
    "broken",
    [
        builder_case("test_broken", input_shapes="[[1, 3"),
        builder_case("test_broken", input_shapes="[[1, -3]]"),
        case("test_broken", tags="{'op_name': 'Add', 'inputs': <object>}"),
        case("test_broken", tags="{'op_name': 'Add', 'inputs': open('ran', 'w')}"),
        case("test_broken", tags="['op_name'" + ", [" * 500),
        tagged_case("test_broken", inputs=[{"shape": None}]),
    ],
)
def test_a_case_that_cannot_be_read_is_a_reject_that_names_it(cases, broken, tmp_path):
    rejects = []
    assert len(cases(builder_case(), broken, builder_case(), rejects=rejects)) == 2
    assert [(one.line, "test_broken" in one.reason) for one in rejects] == [(4, True)]
    assert not (tmp_path / "ran").exists()


@settings(max_examples=sized(8, 40))
@given(
    st.lists(st.lists(st.integers(0, 10**9), max_size=6), min_size=1, max_size=3),
    st.lists(st.text(st.characters(codec="utf-8"), min_size=1), max_size=3, unique=True),
    st.floats(-1, 1),
)
def test_tags_read_back(read, shapes, models, pcc):
    (row,) = read(report(tagged_case(inputs=[described(*one) for one in shapes], model_name=models, pcc=pcc)), "a.xml")
    assert ([one["shape"] for one in row["inputs"]], row["models"], row["pcc"]) == (shapes, models, pcc)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", ""),
        "\n" + CLEAN,
        CLEAN.replace("utf-8", "utf-16").encode("utf-16"),
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("<testsuites>", "<!-- a note -->").replace("</testsuites>", ""),
    ],
)
def test_a_saved_form_reads_as_the_clean_file(read, saved):
    def meaning(page):
        return [row | {"line": 0} for row in read(page, "report")]

    assert meaning(saved) == meaning(CLEAN)


def test_a_file_cut_anywhere_is_noticed(read):
    for end in range(1, len(CLEAN) - 1, 11):
        rejects = []
        assert len(read(CLEAN[:end], "report.xml", rejects)) == CLEAN[:end].count("</testcase>")
        assert [one.cut_off for one in rejects] == [True]


def test_damaged_xml_keeps_the_cases_before_it(read):
    rejects = []
    assert len(read(report(builder_case(), "<testcase <", builder_case()), "report.xml", rejects)) == 1
    assert [(one.line, "the rest cannot be read" in one.reason) for one in rejects] == [(4, True)]


@pytest.mark.parametrize("entity", ['<!ENTITY a "aaaa">', '<!ENTITY a SYSTEM "secret.txt">', '<!ENTITY % a "b">'])
def test_an_entity_is_never_expanded(read, entity):
    with pytest.raises(OptraceError, match="line 2 declares the XML entity 'a'"):
        read(CLEAN.replace("<testsuites>", f"<!DOCTYPE testsuites [{entity}]><testsuites>&a;"), "report.xml")


def test_limits(cases, monkeypatch):
    monkeypatch.setattr(limits, "XML_TAG_CHARS", limits.MIB)
    with pytest.raises(OptraceError, match="a tag longer than the limit of 1 MiB"):
        cases(builder_case(param_a="x" * 3 * limits.MIB))
    with pytest.raises(OptraceError, match="nested deeper than the limit of 32"):
        cases("<a>" * 40)
    assert len(cases(builder_case(result=f"<system-out>{'x' * 3 * limits.MIB}</system-out>"))) == 1


def test_a_run_of_several_reports(ingest, sql):
    model_test = case("test_bert", tags={"model_name": "bert"})
    for day, child in (("2026-01-01", ""), ("2026-01-02", result("failure", "Hangs"))):
        files = {
            "a/report.xml": report(builder_case(result=child), model_test),
            "b/report.xml": report(builder_case(), card="n300"),
            "c/report.xml": report(model_test),
        }
        ingest(day, files)
    assert sql("select op, count(*) from regressions group by all") == [("ttir.add", 1)]
    assert sql("select distinct status from pages") == [("stored",)]


@pytest.mark.parametrize(
    "text",
    [
        "{'True': 'None, False', 'a': [True, None, -1, 1e-05], 'b': {'c': False}}",
        "{'a': \"it's\", 'b': 'line\\n', 'c': '\\u00e9 é'}",
        "{'a': 'x', 1: (2, 3), 'b': nan, 'c': NaN, 'd': 1e999, 'e': Nonesuch}",
        "{'a': 9223372036854775808, 'b': 'tab\there'}",
    ],
)
def test_tags_read_the_same_whether_or_not_they_pass_for_json(text):
    # A comma at the end is no JSON.
    assert repr(read_literal(text, "tags", dict)) == repr(read_literal(text[:-1] + ",}", "tags", dict))
