"""`optrace why`, on made-up runs."""

import json
import random
import re
from datetime import datetime
from fractions import Fraction
from itertools import product
from math import comb, exp
from types import SimpleNamespace

import pytest

from pipeline.outputs.why import Subject, explain_all, read_cases, subject_of
from pipeline.outputs.why.search import is_lead, log_chance
from pipeline.query import ask
from pipeline.store import open_store
from tests.made_up import DEVICE, Trace, as_json, aten, call, layout, op_by_op, tensor
from tests.made_up_ci import case, described, report, result, tagged_case

COUNTS = ("failing_covered", "failing", "passing_covered", "passing")
DAY = datetime(2025, 1, 1)
SIZES = [3, 7, 20, 32, 50, 64, 96, 100]


@pytest.fixture
def why(optrace, sql):
    """The rule and its counts, once its SQL has been seen to select as many configs."""

    def ask_why(*arguments):
        found = json.loads(optrace("why", *arguments, "--format", "json").out)
        if found["rule"]:
            assert sql(selected_by(found)) == [(found["failing_covered"], found["passing_covered"])]
        return found["rule"], *(found[name] for name in COUNTS)

    return ask_why


def selected_by(found):
    in_run = f"feed = '{found['feed']}' and run_at = '{found['run_at']}'"
    return f"""select count(*) filter (verdict = 'fail'), count(*) filter (verdict = 'pass') from results
        where {in_run} and config_id in (select config_id from traces where {in_run} and {found["sql"]})"""


def explained(*subjects):
    return ask(open_store(None), lambda snapshot: explain_all(snapshot, subjects))


def exp_of(*shape, fails=False, dtype="bf16", **fields):
    both = [tensor(*shape, dtype=dtype)]
    return Trace("ttnn.exp", both, output_shapes=both, pcc=0.5 if fails else 1.0, **fields)


def test_one_term(ingest, why, optrace):
    ingest("2025-01-01", [exp_of(rows, last, fails=last % 32) for rows, last in product(SIZES, SIZES)])
    assert why("ttnn.exp") == ("the first input's last dimension is not a multiple of 32", 40, 40, 0, 24)
    query = optrace("why", "ttnn.exp").out.partition("\n\n")[2]
    assert [row["verdict"] for row in json.loads(optrace("sql", query, "--format", "json").out)] == ["fail"] * 40


def test_two_terms_where_one_leaves_many_passing(ingest, why):
    cases = product(SIZES, SIZES, ["bf16", "f32"])
    ingest(
        "2025-01-01", [exp_of(*shape, dtype=dtype, fails=shape[0] % 32 and dtype == "f32") for *shape, dtype in cases]
    )
    rule, *counts = why("ttnn.exp")
    assert counts == [40, 40, 0, 88]
    assert set(rule.split(", and ")) == {
        "the first input's dtype is f32",
        "the first input's second to last dimension is not a multiple of 32",
    }


def test_a_second_term_is_not_spent_on_one_exception(ingest, why):
    cases = product(SIZES, SIZES, ["bf16", "f32"])
    traces = [exp_of(*shape, dtype=dtype, fails=dtype == "f32" and shape != [3, 3]) for *shape, dtype in cases]
    ingest("2025-01-01", traces)
    assert why("ttnn.exp") == ("the first input's dtype is f32", 63, 63, 1, 65)


def test_the_dimension_worked_on_is_counted_from_the_end(ingest, why):
    rows = [
        (f"Tensor<{[size] * rank}> self = ?,<br>int dim = {dim}", "Done", 0.1 if dim % rank == rank - 2 else 1.0)
        for size, rank in product(SIZES[:3], [2, 3, 4])
        for dim in range(-rank, rank)
    ]
    ingest("2025-01-01", {"aten.cumsum.default.md": aten("aten.cumsum.default", rows)})
    assert why("aten.cumsum.default") == ("dim, counted from the end, is -2", 18, 18, 0, 36)


def test_a_config_meets_a_rule_if_one_of_its_variants_does(ingest, why):
    in_l1 = [exp_of(size, 3, fails=True, input_layouts=[layout(space="l1")]) for size in range(0, 40, 2)]
    mixed = [exp_of(99, 3, fails=True), exp_of(99, 3, input_layouts=[layout(space="l1")])]
    ingest("2025-01-01", [*in_l1, *(exp_of(size, 3, fails=size % 2 == 0) for size in range(40)), *mixed])
    assert why("ttnn.exp") == ("the first input's memory is l1", 20, 20, 0, 20)


def test_two_terms_are_not_met_by_two_different_variants(ingest, why):
    def variant(size, space, element):
        return exp_of(size, 3, fails=size % 4 == 0, input_layouts=[layout(element=element, space=space)])

    tiled, plain = "tile<32x32, bf16>", "bf16"
    places = [[("l1", plain), ("dram", tiled)], [("l1", plain)], [("dram", tiled)], [("dram", plain)]]
    ingest("2025-01-01", [variant(size, *place) for size in range(1, 200) for place in places[size % 4]])
    assert why("ttnn.exp")[1:3] == (49, 49)


def test_an_attribute_stays_text(ingest, why, optrace):
    text = 'it\'s; drop table x -- {0} a\\b \x1b[31m\u202e é "%" $1 ?'
    traces = [exp_of(n, 3, fails=n % 2, attributes={"mode": text if n % 2 else f"other {n}"}) for n in range(40)]
    ingest("2025-01-01", {"ttnn.exp.json": as_json(traces)})
    assert why("ttnn.exp") == (f"mode is {text}", 20, 20, 0, 20)
    assert not {"\x1b", "\u202e"} & set(optrace("why", "ttnn.exp").out)


def test_every_term_selects_in_sql_the_configs_that_it_counts(ingest):
    pair, destined = [tensor(2, 32), tensor(1, 32)], {"operandSegmentSizes": "array<i32: 1, 1, 1>"}
    values = ["1 : i32", "-2 : i32", "7 : i32", "0.1 : f32", "0xFF800000 : f32", "0x7FC00000 : f32", "[]", "[0, -1]"]
    values += ["True", "#ttnn.layout<tile>", "[0.5, 1.5]", "o'clock"]
    traces = [
        *(Trace(input_shapes=pair, attributes={"dim": value}) for value in values),
        Trace(input_shapes=[*pair, tensor(2, 32)], output_shapes=[tensor(2, 32)], attributes=destined),
        Trace(input_shapes=pair, output_shapes=[tensor(2, 32)], input_layouts=[layout(space="l1")] * 2),
        Trace(input_shapes=[tensor(dtype="f32"), DEVICE]),
        Trace(input_shapes=[tensor(0, 4), tensor(1, 1, 4), tensor(2**40, 2**40)], input_layouts=[]),
        Trace(input_shapes=[], output_shapes=[], pcc=0.5),
        Trace(input_shapes=[tensor(5)], pcc=1.0),
    ]
    symbolic = ["Tensor<[s0, 32]> self = ?,<br>Tensor<[1, s1]> other = ?", "Tensor self = ?,<br>Tensor other = 2"]
    symbolic += ["Tensor<[4, 1]> self = ?,<br>Tensor<[4]> other = ?,<br>List[int] dim = [1, <s0>]"]
    page = aten("aten.add.Tensor", [(text, "Done", n / 2) for n, text in enumerate(symbolic)])
    ingest("2025-01-01", {"ttnn.add.json": as_json(traces), "aten.add.Tensor.md": page})

    def check(snapshot):
        # Looking for what a thousand conditions share would take DuckDB seconds.
        snapshot.rows("set disabled_optimizers = 'common_subexpressions'")
        subjects = [Subject("default", DAY, op) for op in ("ttnn.add", "aten.add.Tensor")]
        for (*_, op), calls in read_cases(snapshot, subjects).items():
            terms = [term for own in calls.terms_by_feature for term in own]
            conditions = ", ".join(" and ".join(term.conditions) for term in terms)
            rows = snapshot.rows(f"select config_id, [{conditions}] as meets from traces where op = '{op}'")
            assert len(terms) > 20
            for place, term in enumerate(terms):
                assert (
                    calls.as_bits({(row["config_id"], None) for row in rows if row["meets"][place]}) == term.configs
                ), term

    ask(open_store(None), check)


def test_it_says_so_when_it_has_no_rule(ingest, optrace):
    failing = {"exp": {17}, "log": set(random.Random(1).sample(range(40), 12)), "sin": range(40), "cos": ()}
    traces = [call(n, 0.5 if n in failing[op] else 1.0, op=f"ttnn.{op}") for op in failing for n in range(40)]
    ingest("2025-01-01", traces)
    found = explained(*(Subject("default", DAY, f"ttnn.{op}") for op in failing), Subject("default", DAY, None, ["a"]))
    assert [(one.rule, one.failing, one.passing) for one in found] == [
        (None, *counts) for counts in [(1, 39), (12, 28), (40, 0), (0, 40), (1, 0)]
    ]
    assert len({re.sub(r"\d+|s\b", "", one.summary) for one in found}) == 4
    assert "--run" in optrace("why", "ttnn.cos").out


def test_an_incident_is_explained_in_its_own_run_without_older_failures(ingest, optrace, sql, why):
    for day, broken in [(1, ()), (2, range(30, 40)), (3, ())]:
        ingest(f"2025-01-0{day}", [exp_of(n, 3, fails=n in broken or n in (2, 5, 11)) for n in range(1, 40)])
    ((incident,),) = sql("select incident_id from incidents")
    found = json.loads(optrace("why", incident[:6], "--format", "json").out)
    assert [found[name] for name in ("run_at", *COUNTS)] == ["2025-01-02T00:00:00", 10, 10, 0, 26]
    assert why(incident, "--run", "2025-01-03") == (None, 0, 0, 0, 36)
    assert json.loads(optrace("why", "ttnn.exp", "--run", "2025-01-02", "--format", "json").out)["failing"] == 13


def test_the_sql_of_an_incident_leaves_out_an_older_failure_that_meets_its_rule(ingest, why, sql):
    for day, broken in [(1, [35]), (2, range(30, 40))]:
        ingest(f"2025-01-0{day}", [exp_of(n, 3, fails=n in broken) for n in range(1, 40)])
    ((incident,),) = sql("select incident_id from incidents")
    assert why(incident)[1:] == (9, 9, 0, 29)


def test_mistakes_are_errors_that_say_what_to_do(ingest, optrace):
    ingest("2025-01-01", [exp_of(1, 3)], "--feed", "a")
    ingest("2025-01-02", [call(1)], "--feed", "a")
    ingest("2025-01-02", [call(1)], "--feed", "b")
    assert "Did you mean ttnn.exp?" in optrace("why", "exp", status=2).err
    assert "The nearest run that has one is 2025-01-01" in optrace("why", "ttnn.exp", status=2).err
    assert "Choose a feed with --feed: a, b" in optrace("why", "ttnn.add", status=2).err
    assert "has no run '2024-01-01'" in optrace("why", "ttnn.exp", "--run", "2024-01-01", status=2).err


@pytest.mark.parametrize("counts", [(3, 3, 0, 352), (8, 8, 6, 33), (5, 9, 2, 40), (421, 548, 130, 513)])
def test_the_chance_of_a_fit_is_exact(counts):
    hits, failing, misses, passing = counts
    drawn = hits + misses
    ways = sum(comb(failing, n) * comb(passing, drawn - n) for n in range(hits, min(failing, drawn) + 1))
    assert exp(log_chance(hits, failing - hits, misses, passing - misses)) == pytest.approx(
        float(Fraction(ways, comb(failing + passing, drawn))), abs=0, rel=1e-6
    )


def test_a_config_that_failed_alone_is_a_failing_one_though_it_also_passed(ingest, why, sql):
    ingest("2025-01-01", {"report.json": op_by_op({}, {"success": "False"})})
    assert sql("select verdict from results") == [("fail",)]
    assert why("stablehlo.add") == (None, 0, 1, 0, 0)


def test_a_trait_is_a_lead_if_it_separates_and_beats_chance():
    # One draw in 286 has all three.
    assert [is_lead(3, 0, 0, 10, tried) for tried in (1, 14, 15)] == [True, True, False]
    assert not any(is_lead(*counts) for counts in [(400, 600, 0, 1000), (0, 9, 9, 0), (9, 0, 0, 0), (0, 0, 0, 9)])


def on_chips(make, chips=("n150", "p150")):
    return {f"{chip}.xml": report(*make(chip), card=chip) for chip in chips}


def sized(size, fails):
    return tagged_case(f"test_op[{size}]", result("failure", "wrong") if fails else "", inputs=[described(size, 3)])


def test_a_config_counts_on_each_target(ingest, sql):
    ingest("2025-01-01", on_chips(lambda chip: [sized(n, chip == "p150" and n % 3) for n in range(1, 31)]))
    ((op,),) = sql("select distinct op from stored.results")
    (found,) = explained(Subject("default", DAY, op))
    assert (found.rule, *(getattr(found, name) for name in COUNTS)) == ("the target is p150", 20, 20, 10, 40)
    listed = sql(found.query.replace("from ", "from stored.").replace(", signature", ""))
    assert [(verdict, target) for verdict, _, target in listed] == [("fail", "p150")] * 20 + [("pass", "p150")] * 10


def test_one_failure_on_many_targets_is_no_more_evidence_than_on_one(ingest, sql):
    chips = ("n150", "n300", "p100", "p150")
    ingest("2025-01-01", on_chips(lambda _: [sized(n, n == 17) for n in range(1, 21)], chips))
    (found,) = explained(Subject("default", DAY, sql("select op from stored.results")[0][0]))
    assert (found.rule, found.failing, found.passing) == (None, 4, 76)


def test_tests_that_share_a_cause_are_explained_by_what_they_have(ingest, sql):
    def model(chip, number):
        mode = "training" if number % 4 == 0 else "inference"
        error = f"no gradient of {number}" if mode == "training" else "hangs" if chip == "p150" and number < 30 else ""
        return case(f"test_model[{number}]", error and result("failure", error), tags={"run_mode": mode})

    ingest("2025-01-01", on_chips(lambda chip: [model(chip, number) for number in range(60)]))

    def like(number):
        named = SimpleNamespace(kind="test", name=f"made.up::test_model[{number}]", feeds=["default"], run_at=None)
        return ask(open_store(None), lambda snapshot: subject_of(snapshot, named, None))

    on_one_chip = Subject("default", DAY, None, tests=[(f"made.up::test_model[{n}]", "n150") for n in range(0, 60, 4)])
    found = explained(like(4), like(5), on_one_chip, like(59))
    assert [(one.kind, one.rule, *(getattr(one, name) for name in COUNTS)) for one in found] == [
        ("test", "the run mode is training", 30, 30, 0, 68),
        ("test", "the target is p150", 22, 22, 23, 68),
        ("test", "the run mode is training", 15, 15, 0, 68),
        ("test", None, 0, 0, 0, 68),
    ]
    for one in found[:3]:
        listed = [verdict for verdict, *_ in sql(one.query.replace("from tests", "from stored.tests"))]
        assert listed == ["fail"] * one.failing_covered + ["pass"] * one.passing_covered


def test_a_family_is_a_lead_where_it_fails_and_not_where_it_passes(ingest):
    families = {n: "good" if n < 20 else "bad" if n < 30 else f"other{n}" for n in range(50)}
    cases = [
        case(f"test_{n}", result("failure") if n >= 20 else "").replace("made.up", f"models.{family}.test_it")
        for n, family in families.items()
    ]
    ingest("2025-01-01", {"report.xml": report(*cases)})
    names = [f"models.{family}.test_it::test_{n}" for n, family in families.items()]
    found = explained(*(Subject("default", DAY, None, tests=tests) for tests in (names[20:30], names[20:])))
    assert [(one.rule, one.failing) for one in found] == [("the model family is bad", 10), (None, 30)]
