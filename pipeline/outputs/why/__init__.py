"""Why configs fail: a short rule that an op's failing configs meet, and its passing configs of that run don't."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from pipeline.core.errors import OptraceError
from pipeline.core.escaping import for_terminal
from pipeline.core.feeds import chosen_feed
from pipeline.core.phrases import counted
from pipeline.core.times import show_time
from pipeline.outputs.why.features import FEATURES, Term, as_sql, attribute_features, terms_of
from pipeline.outputs.why.search import Search
from pipeline.query.runs import find_run, runs_of_feed
from pipeline.query.snapshot import Snapshot, with_literals
from pipeline.query.targets import find_target

# A feed, a run and an op.
Key = tuple[str, datetime, str]

_CONDITIONS = sorted({feature.only_if for feature in FEATURES if feature.only_if})
# Python decodes JSON several times faster than DuckDB converts structs.
_CALLS = f"""
    select distinct
        feed, run_at, op, config_id, config_verdict, to_json(attributes),
        {", ".join([*_CONDITIONS, *(feature.value_sql for feature in FEATURES)])}
    from stored.traces
    semi join (select unnest({{0}}) as feed, unnest({{1}}) as run_at, unnest({{2}}) as op) using (feed, run_at, op)
    join (select feed, run_at, config_id, verdict as config_verdict from stored.results where op in {{2}})
        using (feed, run_at, config_id)
    -- A config that is mixed, fell back or was not measured is evidence for neither side.
    where op in {{2}} and config_verdict in ('pass', 'fail')"""


class Calls:
    def __init__(self, rows: list[tuple[Any, ...]]) -> None:
        """Rows of `_CALLS`, from `config_id` on."""
        self.failing = {row[0] for row in rows if row[1] == "fail"}
        self.passing = {row[0] for row in rows if row[1] == "pass"}
        self._bits = {config: 1 << place for place, config in enumerate(sorted(self.failing | self.passing))}
        self._rows = rows

    def as_bits(self, config_ids: Iterable[str]) -> int:
        return sum(self._bits[config] for config in config_ids)

    @cached_property
    def terms_by_feature(self) -> list[list[Term]]:
        config_ids, _, attributes, *columns = zip(*self._rows, strict=True)
        bits = [self._bits[config] for config in config_ids]
        unmet = {condition for condition, holds in zip(_CONDITIONS, columns, strict=False) if False in holds}
        decoded = {text: json.loads(text or "{}") for text in set(attributes)}
        features = [
            *attribute_features([decoded[text] for text in attributes]),
            *(pair for pair in zip(FEATURES, columns[len(_CONDITIONS) :], strict=True) if pair[0].only_if not in unmet),
        ]
        configs = len(self._bits)
        return [list(terms_of(feature, values, bits, configs)) for feature, values in features if _differ(values)]


def read_calls(snapshot: Snapshot, keys: Collection[Key]) -> dict[Key, Calls]:
    """One query, which opens only the files of those ops in those runs."""
    feeds, runs, ops = (list(part) for part in zip(*keys, strict=True))
    with snapshot.narrowed_to(set(runs)):
        rows = snapshot.execute(with_literals(_CALLS, feeds, runs, ops)).fetchall()
    grouped: dict[Key, list[tuple[Any, ...]]] = {key: [] for key in keys}
    for row in rows:
        grouped[row[:3]].append(row[3:])
    return {key: Calls(own) for key, own in grouped.items()}


def _differ(values: Sequence[object]) -> bool:
    return values.count(values[0]) < len(values)


@dataclass(frozen=True)
class Subject:
    feed: str
    run_at: datetime
    op: str
    # The failures to explain, such as an incident's. None stands for every failing config of the op.
    config_ids: Collection[str] | None = None

    @property
    def key(self) -> Key:
        return self.feed, self.run_at, self.op


def find_subject(snapshot: Snapshot, name: str, run: str | None) -> Subject:
    """An op or an incident in the run named. By default that is the incident's own run, or the feed's latest."""
    target = find_target(snapshot, name, ("op", "incident"))
    feed = chosen_feed(target.feeds)
    if target.run_at and run is None:
        return Subject(feed, target.run_at, target.op, target.config_ids)
    run_at = find_run(runs_of_feed(snapshot, feed), run)["run_at"]
    rows = snapshot.rows("select run_at from stored.ops where feed = {} and op = {} and traces > 0", feed, target.op)
    with_op = sorted(row["run_at"] for row in rows)
    if run_at not in with_op:
        nearest = min(with_op, key=lambda other: abs(other - run_at), default=None)
        advice = f" The nearest run that has one is {show_time(nearest)}; name it with --run." if nearest else ""
        raise OptraceError(f"Run {show_time(run_at)} of feed '{feed}' has no trace of {target.op}.{advice}")
    return Subject(feed, run_at, target.op, target.config_ids or None)


@dataclass(frozen=True)
class Explanation:
    feed: str
    run_at: datetime
    op: str
    failing: int
    passing: int
    # Without a rule, nothing is covered.
    rule: str | None = None
    sql: str | None = None
    failing_covered: int = 0
    passing_covered: int = 0

    @property
    def summary(self) -> str:
        """One sentence, not escaped."""
        if self.rule:
            return (
                f"Lead: {self.rule} ({self.failing_covered:,} of {counted(self.failing, 'failing config')}, "
                f"{self.passing_covered:,} of {self.passing:,} passing)."
            )
        if not self.failing:
            return f"There is no failing config to explain in this run, which has {self.passing:,} passing."
        failing = counted(self.failing, "failing config")
        if not self.passing:
            return f"No simple rule: no config of the op passes in this run, to compare the {failing} with."
        return f"No simple rule sets the {failing} apart from the {self.passing:,} passing."

    def as_json(self) -> dict[str, Any]:
        names = ("rule", "sql", "failing", "failing_covered", "passing", "passing_covered", "feed", "op", "summary")
        return {name: getattr(self, name) for name in names} | {"run_at": self.run_at.isoformat()}

    def lines(self) -> Iterator[str]:
        """For a terminal."""
        yield for_terminal(f"{self.op} in run {show_time(self.run_at)} of feed {self.feed}")
        if not self.rule:
            yield self.summary
            if not self.failing:
                yield "To explain an earlier failure, name its incident, or its run with --run."
            return
        yield f"Lead: {for_terminal(self.rule)}."
        yield f"  Failing configs that meet it: {self.failing_covered:,} of {self.failing:,}"
        yield f"  Passing configs that meet it: {self.passing_covered:,} of {self.passing:,}"
        yield "This is what the failures share, which need not be their cause."
        yield "To list the configs that meet it, give this to `optrace sql`:"
        run = f"feed = {as_sql(self.feed)} and run_at = '{self.run_at}'"
        yield f"\nselect verdict, config_id, signature from results where {run} and config_id in ("
        yield f"    select config_id from traces where {run}\n    and {self.sql}\n) order by all;"


def explain(snapshot: Snapshot, subject: Subject) -> Explanation:
    return explain_all(snapshot, [subject])[0]


def explain_all(snapshot: Snapshot, subjects: Sequence[Subject]) -> list[Explanation]:
    calls = read_calls(snapshot, {subject.key for subject in subjects}) if subjects else {}
    return [_explain(subject, calls[subject.key]) for subject in subjects]


def _explain(subject: Subject, calls: Calls) -> Explanation:
    failing = calls.failing if subject.config_ids is None else calls.failing.intersection(subject.config_ids)
    unexplained = Explanation(*subject.key, len(failing), len(calls.passing))
    if not failing or not calls.passing:
        return unexplained
    rule = Search(calls.as_bits(failing), calls.as_bits(calls.passing)).best_rule(calls.terms_by_feature)
    if rule is None:
        return unexplained
    conditions = [f"op = {as_sql(subject.op)}", *(condition for term in rule.terms for condition in term.conditions)]
    # The op's other failures are no part of an incident, and are not counted.
    if uncounted := sorted(one for one in calls.failing - failing if calls.as_bits([one]) & rule.configs):
        conditions.append(f"config_id not in {as_sql(tuple(uncounted))}")
    return replace(
        unexplained,
        rule=", and ".join(term.words for term in rule.terms),
        sql=" and ".join(dict.fromkeys(conditions)),
        failing_covered=rule.failing_covered,
        passing_covered=rule.passing_covered,
    )
