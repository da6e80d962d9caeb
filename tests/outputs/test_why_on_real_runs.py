"""The rules of real failures, and of the same ops with their verdicts shuffled."""

import random

import pytest

from pipeline.outputs.why import Subject, explain_all, read_cases
from pipeline.outputs.why.search import Search
from pipeline.query import ask
from pipeline.store import open_store
from tests.outputs.test_why import COUNTS, selected_by

KNOWN_RULES = {
    ("2024-11-25", "aten.mean.dim"): ("dim is [-1, -2]", 59, 59, 8, 28),
    ("2024-11-25", "aten.select.int"): ("the first input is empty", 4, 4, 0, 104),
    ("2024-12-16", "aten.sub.Tensor"): ("both inputs are broadcast", 11, 11, 0, 66),
    ("2024-12-19", "aten.constant_pad_nd.default"): ("pad is [0, 1, 0, 1]", 8, 8, 6, 33),
    ("2025-05-12", "aten.cat.default"): ("the second input's last dimension is 1", 3, 3, 0, 352),
}
# Every failing config of the op in an incident's run, so that the rule's SQL selects no others.
OPS_OF_INCIDENTS = "select distinct feed, run_at, op from incidents order by all"
TTNN_OPS = "select feed, run_at, op from stored.ops where run_at = '2025-01-17' and fail > 0 and pass > 0 order by op"


@pytest.fixture(scope="module")
def aten_calls(aten_store_in_order):
    """Reading them takes longer than searching them, so the tests share one reading."""

    def read(snapshot):
        return read_cases(snapshot, [Subject(**row) for row in snapshot.rows(OPS_OF_INCIDENTS)])

    return ask(open_store(aten_store_in_order), read)


def checked_rules(store, subjects):
    def check(snapshot):
        found = [one for one in explain_all(snapshot, [Subject(**row) for row in snapshot.rows(subjects)]) if one.rule]
        for one in found:
            (row,) = snapshot.rows(selected_by(one.as_json()))
            assert list(row.values()) == [one.failing_covered, one.passing_covered], one
        return {(str(one.run_at.date()), one.op): (one.rule, *(getattr(one, name) for name in COUNTS)) for one in found}

    return ask(open_store(store), check)


def test_aten_incidents(aten_store_in_order, aten_calls, monkeypatch):
    monkeypatch.setattr("pipeline.outputs.why.read_cases", lambda *_: aten_calls)
    rules = checked_rules(aten_store_in_order, OPS_OF_INCIDENTS)
    assert {key: rules.get(key) for key in KNOWN_RULES} == KNOWN_RULES


def test_ttnn_ops_with_variants_and_destinations(tt_torch_store):
    rules = checked_rules(tt_torch_store, TTNN_OPS)
    assert rules["2025-01-17", "ttnn.rsqrt"] == ("the first input's dtype is bf16", 6, 6, 0, 31)
    assert ("2025-01-17", "ttnn.from_device") not in rules


def test_shuffled_verdicts_seldom_give_a_rule(aten_calls):
    chance, claims = random.Random(1), []
    for calls in aten_calls.values():
        configs, failing = sorted(calls.failing | calls.passing), len(calls.failing)
        for _ in range(15 if calls.passing and len(configs) < 500 else 0):
            chance.shuffle(configs)
            search = Search(calls.as_bits(configs[:failing]), calls.as_bits(configs[failing:]), len(configs))
            claims.append(search.best_rule(calls.terms_by_feature) is not None)
    assert len(claims) > 200
    assert sum(claims) <= len(claims) / 20
