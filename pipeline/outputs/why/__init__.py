"""Why configs or tests fail: a short rule that the failing ones meet, and the passing ones of that run don't."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import repeat
from typing import Any

from pipeline.core.errors import OptraceError
from pipeline.core.settings import chosen_feed
from pipeline.core.text import counted, for_terminal
from pipeline.core.times import show_time
from pipeline.core.work import grouped
from pipeline.outputs.why import features
from pipeline.outputs.why.features import OF_CALLS, OF_TESTS, TARGET, Feature, Term, as_sql
from pipeline.outputs.why.search import Search
from pipeline.query.runs import find_run, runs_of_feed
from pipeline.query.snapshot import Snapshot, with_literals
from pipeline.query.targets import Target

# A feed, a run, and an op. None stands for the run's tests.
Key = tuple[str, datetime, str | None]
# A config's id or a test's name, and its target.
Case = tuple[str, str | None]

_CONDITIONS = sorted({feature.only_if for feature in OF_CALLS if feature.only_if})
_OF_OPS = """
    semi join (select unnest({0}) feed, unnest({1}) run_at, unnest({2}) op) using (feed, run_at, op) where op in {2}"""
_OF_RUNS = "semi join (select unnest({0}) feed, unnest({1}) run_at) using (feed, run_at)"
_VERDICTS = f"select config_id, target, verdict, feed, run_at, op from stored.results {_OF_OPS}"
_FEATURES = ", ".join([*_CONDITIONS, *(feature.value_sql for feature in OF_CALLS)])
# Planning takes longer than reading, and much less if each field of a tensor is first made a column.
_FIELD = re.compile(r"\w+\[[^]]+\]\.\w+")
_COLUMNS = ", ".join(f'{field} as "{field}"' for field in sorted(set(_FIELD.findall(_FEATURES))))
# Python decodes JSON several times faster than DuckDB converts structs.
_CALLS = f"""
    select distinct config_id, target, to_json(attributes),
        {_FIELD.sub(lambda field: f'"{field[0]}"', _FEATURES)}, feed, run_at, op
    from (select *, {_COLUMNS} from stored.traces {_OF_OPS})"""
_TESTS = f"""
    select test, target, verdict, {", ".join(feature.value_sql for feature in OF_TESTS)}, feed, run_at, null
    from stored.tests {_OF_RUNS}"""
_WITH_SAME_CAUSE = """
    with failing as (
        select test, target, if(is_inaccurate, '', stored.masked(error)) as cause
        from stored.tests where feed = {0} and run_at = {1} and verdict = 'fail'
    )
    select test, target from failing
    semi join (from failing where test = {2}) as named on failing.cause is not distinct from named.cause"""


@dataclass(frozen=True)
class Subject:
    """The failures to explain, each as (name, target), or as a name alone for all the targets on which it fails."""

    feed: str
    run_at: datetime
    op: str | None
    # None stands for every failing config of the op.
    config_ids: Collection[str | Case] | None = None
    # These are explained unless there are configs of an op to explain.
    tests: Collection[str | Case] = ()

    @property
    def key(self) -> Key:
        return self.feed, self.run_at, None if self.tests and not self.config_ids else self.op


@dataclass(frozen=True)
class Explanation:
    feed: str
    run_at: datetime
    op: str | None
    # A config or a test counts once for each target.
    failing: int
    passing: int
    # Without a rule, nothing is covered.
    rule: str | None = None
    sql: str | None = None
    failing_covered: int = 0
    passing_covered: int = 0
    kind: str = "config"
    has_targets: bool = False

    @property
    def summary(self) -> str:
        """One sentence, not escaped."""
        failing = counted(self.failing, f"failing {self.kind}")
        if self.rule:
            passing = f"{self.passing_covered:,} of {self.passing:,} passing"
            return f"Lead: {self.rule} ({self.failing_covered:,} of {failing}, {passing})."
        if not self.op and self.kind == "config":
            return "No simple rule: the error says nothing of an op, so there are no configs to compare."
        if not self.failing:
            return f"There is no failing {self.kind} to explain in this run, which has {self.passing:,} passing."
        if not self.passing:
            none = "config of the op" if self.op else "test"
            return f"No simple rule: no {none} passes in this run, to compare the {failing} with."
        return f"No simple rule sets the {failing} apart from the {self.passing:,} passing."

    @property
    def query(self) -> str | None:
        """Lists what meets the rule."""
        if not self.rule:
            return None
        run = f"feed = {as_sql(self.feed)} and run_at = '{self.run_at}'"
        if self.kind == "test":
            return f"select distinct verdict, test, target from tests where {run}\n    and {self.sql}\norder by all;"
        shown = "config_id, target" if self.has_targets else "config_id"
        case = "(config_id, coalesce(target, ''))" if self.has_targets else "config_id"
        return (
            f"select verdict, {shown}, signature from results where {run} and {case} in (\n"
            f"    select {case} from traces where {run}\n    and {self.sql}\n) order by all;"
        )

    def as_json(self) -> dict[str, Any]:
        names = "rule sql failing failing_covered passing passing_covered feed op summary kind query"
        return {name: getattr(self, name) for name in names.split()} | {"run_at": self.run_at.isoformat()}

    def lines(self) -> Iterator[str]:
        """For a terminal."""
        yield for_terminal(f"{self.op or f'Failing {self.kind}s'} in run {show_time(self.run_at)} of feed {self.feed}")
        if not self.rule:
            yield self.summary
            if not self.failing:
                yield "To explain an earlier failure, name its incident, or its run with --run."
            return
        yield f"Lead: {for_terminal(self.rule)}."
        yield f"  Failing {self.kind}s that meet it: {self.failing_covered:,} of {self.failing:,}"
        yield f"  Passing {self.kind}s that meet it: {self.passing_covered:,} of {self.passing:,}"
        yield "This is what the failures share, which need not be their cause."
        yield f"To list the {self.kind}s that meet it, give this to `optrace sql`:\n\n{self.query}"


class Cases:
    """An op's configs in a run, or the run's tests, as the search needs them."""

    def __init__(self, verdicts: list[tuple[Any, ...]], are_tests: bool) -> None:
        """A row starts with a name, a target and a verdict. Only `pass` and `fail` are evidence."""
        self.failing: set[Case] = {row[:2] for row in verdicts if row[2] == "fail"}
        self.passing: set[Case] = {row[:2] for row in verdicts if row[2] == "pass"} - self.failing
        cases = self.failing | self.passing
        self.names = {name: place for place, name in enumerate(sorted({name for name, _ in cases}))}
        self.targets = sorted({target for _, target in cases}, key=str)
        self._bits = {case: 1 << self.targets.index(case[1]) * len(self.names) + self.names[case[0]] for case in cases}
        self._are_tests = are_tests
        # Rows of `_TESTS` or `_CALLS`. Each ends with its `Key`.
        self.rows = verdicts if are_tests else []

    def as_bits(self, cases: Iterable[Case]) -> int:
        return sum(self._bits[case] for case in cases)

    @cached_property
    def terms_by_feature(self) -> list[list[Term]]:
        names, targets, attributes, *columns = zip(*(row for row in self.rows if row[:2] in self._bits), strict=True)
        bits = [self._bits[case] for case in zip(names, targets, strict=True)]
        found: list[tuple[Feature, Sequence[Any], Sequence[int]]] = [(TARGET, targets, bits)]
        if self._are_tests:
            found += zip(OF_TESTS, columns, repeat(bits), strict=False)
        else:
            alike = defaultdict[str, int](int)
            for text, bit in zip(attributes, bits, strict=True):
                alike[text or "{}"] |= bit
            decoded = json.loads(f"[{','.join(alike)}]")
            for name in sorted(set().union(*decoded)):
                own = features.attribute_features(name, [one.get(name) for one in decoded])
                found += [(*pair, [*alike.values()]) for pair in own]
            unmet = {condition for condition, holds in zip(_CONDITIONS, columns, strict=False) if False in holds}
            pairs = zip(OF_CALLS, columns[len(_CONDITIONS) :], repeat(bits), strict=False)
            found += [pair for pair in pairs if pair[0].only_if not in unmet]
        varying = (one for one in found if one[1].count(one[1][0]) < len(one[1]))
        return [list(features.terms_of(*one, len(self._bits))) for one in varying]


def read_cases(snapshot: Snapshot, subjects: Collection[Subject]) -> dict[Key, Cases]:
    """It opens only the files of those runs, and of those ops that have configs to compare."""
    of_tests = {one.key for one in subjects if one.tests and not one.key[2]}
    of_ops = {one.key for one in subjects if one.key[2]}
    with snapshot.narrowed_to({one.run_at for one in subjects}):
        verdicts = _rows(snapshot, _TESTS, of_tests) | _rows(snapshot, _VERDICTS, of_ops)
        cases = {key: Cases(rows, key in of_tests) for key, rows in verdicts.items()}
        compared = {key for key in of_ops if cases[key].failing and cases[key].passing}
        for key, rows in _rows(snapshot, _CALLS, compared).items():
            cases[key].rows = rows
    return cases


def _rows(snapshot: Snapshot, query: str, keys: Collection[Key]) -> dict[Key, list[tuple[Any, ...]]]:
    rows = snapshot.execute(with_literals(query, *zip(*keys, strict=True))).fetchall() if keys else []
    by_key = grouped(rows, lambda row: row[-3:])
    return {key: by_key[key] for key in keys}


def explain_all(snapshot: Snapshot, subjects: Sequence[Subject]) -> list[Explanation]:
    cases = read_cases(snapshot, subjects) if subjects else {}
    return [
        _explain(one, cases[one.key]) if one.op or one.tests else Explanation(*one.key, len(one.config_ids or ()), 0)
        for one in subjects
    ]


def _explain(subject: Subject, cases: Cases) -> Explanation:
    op = subject.key[2]
    named = subject.config_ids if op else subject.tests
    wanted = cases.failing if named is None else set(named)
    failing = {case for case in cases.failing if case in wanted or case[0] in wanted}
    kind, column = ("config", "config_id") if op else ("test", "test")
    found = Explanation(*subject.key, len(failing), len(cases.passing), kind=kind, has_targets=any(cases.targets))
    if not failing or not cases.passing:
        return found
    search = Search(cases.as_bits(failing), cases.as_bits(cases.passing), len(cases.names))
    if not (rule := search.best_rule(cases.terms_by_feature)):
        return found
    conditions = [f"op = {as_sql(op)}"] if op else []
    conditions += [condition for term in rule.terms for condition in term.conditions]
    # The run's other failures are no part of an incident, and are not counted.
    uncounted = (case for case in sorted(cases.failing - failing, key=str) if cases.as_bits([case]) & rule.configs)
    for target, own in grouped(uncounted, lambda case: case[1]).items():
        others = f"{column} not in {as_sql(tuple(name for name, _ in own))}"
        conditions.append(f"({others} or target is distinct from {as_sql(target)})" if found.has_targets else others)
    return replace(
        found,
        rule=", and ".join(term.words for term in rule.terms),
        sql=" and ".join(dict.fromkeys(conditions)),
        failing_covered=rule.failing_covered,
        passing_covered=rule.passing_covered,
    )


def subject_of(snapshot: Snapshot, named: Target, run: str | None) -> Subject:
    """In the run named. By default that is an incident's own run, or the feed's latest."""
    feed = chosen_feed(named.feeds)
    run_at = named.run_at if named.run_at and run is None else find_run(runs_of_feed(snapshot, feed), run)["run_at"]
    if named.kind == "incident":
        return Subject(feed, run_at, named.op, named.config_ids, named.tests)
    rows, what = ("ops where traces > 0 and op", "trace") if named.kind == "op" else ("tests where test", "result")
    query = f"select distinct run_at from stored.{rows} = {{1}} and feed = {{0}}"
    having = sorted(row["run_at"] for row in snapshot.rows(query, feed, named.name))
    if run_at not in having:
        nearest = min(having, key=lambda other: abs(other - run_at), default=None)
        advice = f" The nearest run that has one is {show_time(nearest)}; name it with --run." if nearest else ""
        raise OptraceError(f"Run {show_time(run_at)} of feed '{feed}' has no {what} of {named.name}.{advice}")
    if named.kind == "op":
        return Subject(feed, run_at, named.name)
    with snapshot.narrowed_to([run_at]):
        alike = snapshot.execute(with_literals(_WITH_SAME_CAUSE, feed, run_at, named.name)).fetchall()
    return Subject(feed, run_at, None, tests=set(alike) or {named.name})
