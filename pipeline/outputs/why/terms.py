"""The terms that a rule is made of. A set of configs is an integer with a bit for each config."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import or_
from typing import Any, NamedTuple

from pipeline.outputs.why.features import Feature
from pipeline.outputs.why.literals import as_sql, as_words

_VERBS = {"=": "is", "<>": "is not", ">=": "is at least", "<=": "is at most"}


class Term(NamedTuple):
    feature: Feature
    comparison: str
    value: Any
    # The configs that have a trace that meets it.
    configs: int
    # Some config's traces differ in the feature, as its variants do in their layouts.
    varies: bool

    @property
    def words(self) -> str:
        if self.feature.denial:
            return self.feature.name if self.value else self.feature.denial
        return f"{self.feature.name} {_VERBS[self.comparison]} {as_words(self.value)}"

    @property
    def conditions(self) -> list[str]:
        feature = self.feature
        if feature.denial:
            test = f"({feature.expression})" if self.value else f"not ({feature.expression})"
        else:
            counts_absence = self.comparison == "<>" and feature.absence_differs
            comparison = "is distinct from" if counts_absence else self.comparison
            test = f"{feature.expression} {comparison} {as_sql(self.value)}"
        return [test, feature.guard] if feature.guard else [test]


def terms_of(feature: Feature, values: Sequence[Any], bits: Sequence[int], total: int) -> Iterator[Term]:
    """Every term about a feature, given its value in each trace and the bit of each trace's config, of `total`."""
    having: dict[Any, int] = defaultdict(int)
    for value, bit in zip(values, bits, strict=True):
        having[tuple(value) if isinstance(value, list) else value] |= bit
    varies = sum(configs.bit_count() for configs in having.values()) > total
    absent = having.pop(None, 0)
    ordered = sorted(having)
    sets = [having[value] for value in ordered]
    below = [0, *accumulate(sets, or_)]
    above = [*reversed([*accumulate(reversed(sets), or_)]), 0]

    for value, configs in zip(ordered, sets, strict=True):
        yield Term(feature, "=", value, configs, varies)
    if feature.denial:
        return
    if ordered and type(ordered[0]) in (int, float):
        for place, value in enumerate(ordered):
            yield Term(feature, ">=", value, above[place], varies)
            yield Term(feature, "<=", value, below[place + 1], varies)
    for place, value in enumerate(ordered):
        others = below[place] | above[place + 1] | (absent if feature.absence_differs else 0)
        yield Term(feature, "<>", value, others, varies)
