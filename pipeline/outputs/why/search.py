"""The search for a rule of one or two terms that tells failing configs from passing ones.

Among thousands of terms, some fit any verdicts. So the search has a budget for being wrong, which it splits before
it looks at a verdict: evenly among the features, and within a feature among its terms. A rule is claimed only if the
chance of its fit is within its own share. With shuffled verdicts, the chance that any rule is claimed is then at
most the whole budget (a weighted Bonferroni bound). It also makes "is empty" win over a threshold picked to fit.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from math import lgamma, log
from typing import Any, NamedTuple

from pipeline.outputs.why.features import Term

# Together, one search in twenty.
_BUDGET_FOR_ONE_TERM, _BUDGET_FOR_TWO_TERMS = 0.04, 0.01
# The share of failing configs that a rule covers must exceed its share of passing ones by this much.
_LEAST_SEPARATION = 0.5
# A rule that leaves a failing config out must be this many times less likely by chance than one that covers all.
_ODDS_FOR_COVERING_ALL = 100
_FIRST_TERMS_OF_PAIRS = 12


class Rule(NamedTuple):
    terms: tuple[Term, ...]
    configs: int
    failing_covered: int
    passing_covered: int
    separation: float
    merit: float


class _Candidate(NamedTuple):
    term: Term
    # Its part of the budget, and the failing and the passing configs that it covers, each as a part of all those.
    share: float
    failing: float
    passing: float


class Search:
    def __init__(self, failing: int, passing: int, names: int) -> None:
        """`failing` and `passing` are sets of bits, and neither is empty. Each target has `names` bits in a row."""
        self._failing, self._passing, self._names = failing, passing, names
        self._failing_count, self._passing_count = failing.bit_count(), passing.bit_count()

    def best_rule(self, terms_by_feature: Iterable[Iterable[Term]]) -> Rule | None:
        wide = self._candidates(terms_by_feature)
        apart = (one for one in wide if one.failing - one.passing >= _LEAST_SEPARATION)
        single = _best(self._rule((one.term,), one.share * _BUDGET_FOR_ONE_TERM) for one in apart)
        if single and single.separation == 1:
            return single
        # A second term has to halve what the rule gets wrong.
        return _best([single, *self._pairs(wide, (1 + single.separation) / 2 if single else _LEAST_SEPARATION)])

    def _candidates(self, terms_by_feature: Iterable[Iterable[Term]]) -> list[_Candidate]:
        """The shares depend only on the sizes of the two sets, and shuffling the verdicts does not change those."""
        counted, least = self._failing | self._passing, _LEAST_SEPARATION * self._failing_count
        sizes = range(max(1, int(least)), counted.bit_count())
        features = []
        for terms in terms_by_feature:
            distinct: dict[int, tuple[Term, int]] = {}
            for term in terms:
                if (size := (configs := term.configs & counted).bit_count()) in sizes:
                    distinct.setdefault(configs, (term, size))
            features += [distinct] if distinct else []
        # Terms that select the same configs are one, and pool their shares.
        pooled: dict[int, list[Any]] = {}
        for distinct in sorted(features, key=len):
            share = 1 / len(features) / len(distinct)
            for configs, (term, size) in distinct.items():
                if (hits := (configs & self._failing).bit_count()) >= least:
                    covered = hits / self._failing_count, (size - hits) / self._passing_count
                    pooled.setdefault(configs, [term, 0.0, *covered])[1] += share
        return list(map(_Candidate._make, pooled.values()))

    def _pairs(self, wide: list[_Candidate], least: float) -> Iterator[Rule | None]:
        wide = [one for one in wide if one.failing >= least]
        # The most promising term of each of the most promising features. A second term can shed passing configs, but
        # cannot bring a failing one back.
        firsts: dict[str, _Candidate] = {}
        for one in sorted(wide, key=lambda one: 3 * one.failing - one.passing, reverse=True):
            firsts.setdefault(one.term.feature.expression, one)
        # Of the pairs that cover as many failing and passing configs, the one with the largest budget is the best.
        best: dict[tuple[int, int], tuple[float, tuple[Term, Term]]] = {}
        for first, share, most, spared in islice(firsts.values(), _FIRST_TERMS_OF_PAIRS):
            failing, passing = first.configs & self._failing, first.configs & self._passing
            # A second term sheds no more passing configs than it leaves out.
            limit = most - least + 1 - spared + 1e-9
            for second, other_share, _, _ in [one for one in wide if one.passing <= limit]:
                # One trace must meet both terms. Sets of configs tell that only if one term holds for all its traces.
                if second is first or (first.varies and second.varies):
                    continue
                if (hits := (failing & second.configs).bit_count()) / self._failing_count < least:
                    continue
                covered = hits, (passing & second.configs).bit_count()
                is_apart = hits / self._failing_count - covered[1] / self._passing_count >= least
                if is_apart and (covered not in best or best[covered][0] < share * other_share):
                    best[covered] = share * other_share, (first, second)
        # Either term of a pair can be its first, hence the 2.
        return (self._rule(pair, 2 * share * _BUDGET_FOR_TWO_TERMS) for share, pair in best.values())

    def _rule(self, terms: tuple[Term, ...], budget: float) -> Rule | None:
        configs = terms[0].configs & terms[-1].configs
        failing, passing = (configs & self._failing).bit_count(), (configs & self._passing).bit_count()
        separation = failing / self._failing_count - passing / self._passing_count
        cells = [self._distinct(side & part) for side in (self._failing, self._passing) for part in (configs, ~configs)]
        evidence = log(budget) - log_chance(*cells)
        bonus = log(_ODDS_FOR_COVERING_ALL) if failing == self._failing_count else 0
        return Rule(terms, configs, failing, passing, separation, evidence + bonus) if evidence >= 0 else None

    def _distinct(self, bits: int) -> int:
        """One config that fails on three targets is one piece of evidence, not three."""
        while others := bits >> self._names:
            bits = bits & ((1 << self._names) - 1) | others
        return bits.bit_count()


def _best(rules: Iterable[Rule | None]) -> Rule | None:
    return max(filter(None, rules), key=lambda rule: rule.merit, default=None)


def is_lead(failing_with: int, failing_without: int, healthy_with: int, healthy_without: int, tried: int = 1) -> bool:
    """Whether a trait sets the failing apart from the healthy, and better than chance would let the best of `tried`."""
    failing, healthy = failing_with + failing_without, healthy_with + healthy_without
    if not failing or not healthy or failing_with / failing - healthy_with / healthy < _LEAST_SEPARATION:
        return False
    budget = (_BUDGET_FOR_ONE_TERM + _BUDGET_FOR_TWO_TERMS) / tried
    return log_chance(failing_with, failing_without, healthy_with, healthy_without) <= log(budget)


@lru_cache(maxsize=1 << 16)
def log_chance(failing_covered: int, failing_left: int, passing_covered: int, passing_left: int) -> float:
    """The logarithm of the chance that as many as are covered, drawn at random, include as many failing ones or more.

    This is Fisher's exact test, one-sided. It is 0 where the failing ones are not favoured.
    """
    if failing_covered * passing_left <= passing_covered * failing_left:
        return 0
    failing, passing = failing_covered + failing_left, passing_covered + passing_left
    drawn = failing_covered + passing_covered
    exactly = _log_ways(failing, failing_covered) + _log_ways(passing, passing_covered)
    # The chances of the more extreme draws, each as a multiple of the chance of this one.
    total = ratio = 1.0
    for hits in range(failing_covered, min(failing, drawn)):
        ratio *= (failing - hits) * (drawn - hits) / ((hits + 1) * (passing - drawn + hits + 1))
        total += ratio
        if ratio < 1e-9:
            break
    return exactly - _log_ways(failing + passing, drawn) + log(total)


def _log_ways(among: int, chosen: int) -> float:
    return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)
