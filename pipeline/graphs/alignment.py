"""Which op of one graph is which op of another, and which of the rest belong together.

1. Each graph is put in an order that only its dataflow decides.
2. The two orders are aligned. Ops that the alignment pairs are seeds, those of the longest equal stretch first.
3. From each seed, pairs spread along the tensors. So an op that only moved in the order is found all the same.

Steps 2 and 3 are repeated for the ops that are left, with ever less of an op having to be equal.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, permutations

from rapidfuzz.distance import Levenshtein

# In place of an op: an input that no op made, or the partner of an op that has none.
NONE = -1
Pair = tuple[int, int]
# The ops that went, and those that came in their place.
Stretch = tuple[list[int], list[int]]
_MANY_OPERANDS, _MANY_DIFFERENCES = 8, 5000


class Flow:
    """A graph whose ops are numbered from 0."""

    def __init__(self, makers: Sequence[Sequence[int]], labels: Sequence[Sequence[int]]) -> None:
        """`makers` has the op behind each input of each op. `labels` has the ops' names, from exact to vague."""
        self.makers, self.partners = makers, [NONE] * len(makers)
        # Each list has a place for NONE at its end.
        self.readers: list[list[int]] = [[] for _ in range(len(makers) + 1)]
        exact, around, depths = [*labels[0], 0], [0] * len(self.readers), [0] * len(self.readers)
        for op, own in enumerate(makers):
            for maker in own:
                self.readers[maker].append(op)
                around[maker] += exact[op]
                if depths[maker] >= depths[op]:
                    depths[op] = depths[maker] + 1
        self.readers.pop()
        near = [hash((exact[op], around[op], *map(exact.__getitem__, own))) for op, own in enumerate(makers)]
        self.labels = [near, *labels]
        self.ends = [op for op, own in enumerate(self.readers) if not own]
        self.ends.sort(key=lambda op: (-depths[op], *(label[op] for label in reversed(self.labels))))
        self.order = self._makers_first()

    def _makers_first(self) -> list[int]:
        order, is_seen, waiting = [], [False] * len(self.makers) + [True], self.ends[::-1]
        while waiting:
            if (op := waiting.pop()) < NONE:
                order.append(-2 - op)
            elif not is_seen[op]:
                is_seen[op] = True
                waiting.append(-2 - op)
                waiting += self.makers[op][::-1]
        return order

    def is_free(self, op: int) -> bool:
        return op != NONE and self.partners[op] == NONE

    def free(self) -> list[int]:
        return [op for op in self.order if self.partners[op] == NONE]

    def paired_around(self, ops: Iterable[int], neighbours: Sequence[Sequence[int]]) -> list[int]:
        """Of their `makers` or `readers`, those that have a partner."""
        found = dict.fromkeys(chain.from_iterable(map(neighbours.__getitem__, ops)))
        return [op for op in found if op != NONE and self.partners[op] != NONE]

    def free_readers(self, op: int, label: Sequence[int]) -> dict[Pair, int]:
        """By their label and the place at which they take it. NONE where that does not tell two apart."""
        found: dict[Pair, int] = {}
        for reader in self.readers[op]:
            if self.partners[reader] == NONE:
                key = label[reader], self.makers[reader].index(op)
                found[key] = reader if found.get(key, reader) == reader else NONE
        return found


def align(old: Flow, new: Flow) -> None:
    """Fills in the `partners` of both."""
    for labels in zip(old.labels, new.labels, strict=True):
        was, now = labels
        wanted = {now[op] for op in new.free()}
        if not (free := [op for op in old.free() if was[op] in wanted]):
            continue
        # Pairs that several neighbours speak for come first.
        border = old.paired_around(free, old.makers) + old.paired_around(free, old.readers)
        votes = Counter(pair for op in dict.fromkeys(border) for pair in _neighbours(old, new, op, *labels))
        _spread(old, new, [pair for pair, _ in votes.most_common()], labels)
        for seed in chain(_aligned(old, new, was, now), _loose_ends(old, new, was, now), _unique(was, now)):
            _spread(old, new, [seed], labels)


def _spread(old: Flow, new: Flow, pairs: list[Pair], labels: Sequence[Sequence[int]]) -> None:
    for one, other in pairs:
        if old.partners[one] == new.partners[other] == NONE:
            old.partners[one], new.partners[other] = other, one
            pairs += _neighbours(old, new, one, *labels)


def _neighbours(old: Flow, new: Flow, op: int, was: Sequence[int], now: Sequence[int]) -> Iterator[Pair]:
    """Free ops that stand to `op` and to its partner in the same way."""
    partner = old.partners[op]
    unlike = []
    for one, other in zip(old.makers[op], new.makers[partner], strict=False):
        if one != NONE != other and was[one] == now[other]:
            if old.partners[one] == NONE:
                yield one, other
        elif one != NONE or other != NONE:
            unlike.append((one, other))
    # Operands may have changed places.
    for (one, _), (_, other) in permutations(unlike, 2) if 1 < len(unlike) < _MANY_OPERANDS else ():
        if old.is_free(one) and other != NONE and was[one] == now[other]:
            yield one, other
    # Most ops have one reader, and this is quicker.
    if len(ones := old.readers[op]) == len(others := new.readers[partner]) == 1:
        one, other = ones[0], others[0]
        is_alike = old.partners[one] == NONE and was[one] == now[other]
        if is_alike and old.makers[one].index(op) == new.makers[other].index(partner):
            yield one, other
    elif readers := old.free_readers(op, was):
        for key, other in new.free_readers(partner, now).items():
            if readers.get(key, NONE) != NONE != other:
                yield readers[key], other


def _aligned(old: Flow, new: Flow, was: Sequence[int], now: Sequence[int]) -> Iterator[Pair]:
    """Pairs stay in the sequences, so that an op that went is not taken for a like one that came far away."""
    first = [
        label if partner == NONE else op for op, (label, partner) in enumerate(zip(was, old.partners, strict=True))
    ]
    second = [label if partner == NONE else partner for label, partner in zip(now, new.partners, strict=True)]
    common = {label: code for code, label in enumerate(set(first) & set(second), 2)}
    is_crowded = sum(label not in common for label in chain(first, second)) > _MANY_DIFFERENCES

    def coded(order: list[int], labels: list[int], lacking: int) -> tuple[list[int], list[int]]:
        ops, codes = [NONE], [0]
        for op in order:
            if (code := common.get(labels[op], lacking)) or codes[-1] or not is_crowded:
                ops.append(op if code > 1 else NONE)
                codes.append(code)
        return ops, codes

    # Where many ops are in one graph only, each run of them is one 0. An edit in every layer is then no difference.
    (ones, before), (others, after) = coded(old.order, first, 0), coded(new.order, second, int(not is_crowded))
    # With a hint, the time follows the number of differences.
    blocks = Levenshtein.editops(before, after, score_hint=64).as_matching_blocks()
    for block in sorted(blocks, key=lambda block: -block.size):
        pairs = zip(ones[block.a : block.a + block.size], others[block.b : block.b + block.size], strict=True)
        yield from (pair for pair in pairs if old.is_free(pair[0]))


def _loose_ends(old: Flow, new: Flow, was: Sequence[int], now: Sequence[int]) -> Iterator[Pair]:
    """A part that hangs on no pair can stand anywhere in the order, and so can twins that hang on the same pairs."""
    waiting = defaultdict(list)
    for op in filter(new.is_free, reversed(new.ends)):
        waiting[now[op], *(new.partners[maker] for maker in new.paired_around([op], new.makers))].append(op)
    for op in filter(old.is_free, old.ends):
        if others := waiting.get((was[op], *old.paired_around([op], old.makers))):
            yield op, others.pop()


def _unique(was: Sequence[int], now: Sequence[int]) -> Iterator[Pair]:
    """A label that each graph has once. Pairing it now spares the vaguer rounds much work."""
    before, after = Counter(was), Counter(now)
    others = {label: op for op, label in enumerate(now) if before[label] == after[label] == 1}
    yield from ((op, others[label]) for op, label in enumerate(was) if label in others)


def stretches(old: Flow, new: Flow, kinds: Sequence[Sequence[Hashable]]) -> list[Stretch]:
    """The ops without a partner. `kinds` are never mixed."""
    flows, leaders = (old, new), dict[Pair, Pair]()

    def leader(op: Pair) -> Pair:
        while (above := leaders.get(op, op)) != op:
            leaders[op] = leaders.get(above, above)
            op = above
        return op

    def join(one: Pair, other: Pair) -> None:
        if kinds[one[0]][one[1]] == kinds[other[0]][other[1]]:
            leaders[leader(one)] = leader(other)

    def grouped() -> list[Stretch]:
        groups: dict[Pair, Stretch] = defaultdict(lambda: ([], []))
        for side, own in enumerate(free):
            for op in own:
                groups[leader((side, op))][side].append(op)
        return list(groups.values())

    free = old.free(), new.free()
    for reader in old.paired_around(free[0], old.readers):
        for one, other in zip(old.makers[reader], new.makers[old.partners[reader]], strict=False):
            if old.is_free(one) and new.is_free(other):
                join((0, one), (1, other))
    # An op that serves several stretches, as a mask does every layer, does not make them one.
    for side, flow in enumerate(flows):
        for op in reversed(free[side]):
            if len(served := {leader((side, one)) for one in flow.readers[op] if flow.is_free(one)}) == 1:
                join((side, op), *served)
    # What no pair reads is known by the pairs that feed it.
    ends = defaultdict(list)
    for group in grouped():
        side = int(not group[0])
        flow, own = flows[side], group[side]
        if not all(group) and not flow.paired_around(own, flow.readers):
            fed_by = (new.partners[op] if side else op for op in flow.paired_around(own, flow.makers))
            ends[kinds[side][own[-1]], frozenset(fed_by)].append((side, own[-1]))
    for alike in ends.values():
        if [side for side, _ in alike] == [0, 1]:
            join(*alike)
    return grouped()
