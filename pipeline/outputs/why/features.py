"""What a rule can say of a call or a test, as expressions on a row of `traces` or `tests`, and the terms made of them.

DuckDB evaluates these expressions for the search, and a rule's SQL repeats them, so the two cannot disagree.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import or_
from typing import Any, NamedTuple

from pipeline.core.text import quoted, shortened
from pipeline.query.snapshot import literal

TILE = 32
# The fields of `schema.ATTRIBUTE` that can be compared, the most telling first.
_FIELDS = ("int", "float", "bool", "word", "ints", "words", "text")
_VERBS = {"=": "is", "<>": "is not", ">=": "is at least", "<=": "is at most"}
_LONGEST_SHOWN = 80


class Feature(NamedTuple):
    # The subject of a sentence: "the first input's rank". With `denial`, a whole statement.
    name: str
    expression: str
    # For a feature that is true or false: the statement that it is false.
    denial: str = ""
    # Where this condition does not hold, a row has no value.
    guard: str = ""
    # The feature means nothing for an op that has a row for which this condition is false.
    only_if: str = ""
    # Whether a row without a value meets "… is not 3". An absent attribute does; an unknown size does not.
    absence_differs: bool = False
    # One of very many names, so that "… is not mnist" would say nothing.
    is_a_name: bool = False

    @property
    def value_sql(self) -> str:
        return f"case when {self.guard} then {self.expression} end" if self.guard else self.expression


def _statement(subject: str, quality: str, expression: str, guard: str = "", only_if: str = "") -> Feature:
    return Feature(f"{subject} is {quality}", expression, f"{subject} is not {quality}", guard, only_if)


def _of_size(name: str, size: str, guard: str) -> Iterator[Feature]:
    yield _statement(name, f"a multiple of {TILE}", f"{size} % {TILE} = 0", guard)
    yield Feature(name, size, guard=guard)


def _of_tensor(name: str, tensor: str, guard: str = "") -> Iterator[Feature]:
    shape = f"{tensor}.shape"
    is_numeric = " and ".join(filter(None, [guard, f"{tensor}.symbolic_shape is null"]))
    yield _statement(name, "empty", f"list_contains({shape}, 0)", guard)
    yield Feature(f"{name}'s dtype", f"{tensor}.dtype", guard=guard)
    yield Feature(f"{name}'s rank", f"len({shape})", guard=guard)
    yield from _of_size(f"{name}'s last dimension", f"{shape}[-1]", guard)
    yield from _of_size(f"{name}'s second to last dimension", f"{shape}[-2]", guard)
    yield _statement(name, "made of whole tiles", f"{shape}[-1] % {TILE} = 0 and {shape}[-2] % {TILE} = 0", guard)
    yield _statement(f"{name}'s last dimension", "even", f"{shape}[-1] % 2 = 0", guard)
    yield Feature(f"{name}'s layout", f"{tensor}.layout", guard=guard)
    yield Feature(f"{name}'s memory", f"{tensor}.memory_space", guard=guard)
    yield Feature(f"{name}'s memory layout", f"{tensor}.memory_layout", guard=guard)
    yield Feature(f"{name}'s number of elements", f"list_product({shape} || [1])", guard=is_numeric)
    yield Feature(f"{name}'s first dimension", f"{shape}[1]", guard=guard)
    yield _statement(f"{name}'s shape", "symbolic", f"{tensor}.symbolic_shape is not null", guard)


def _is_stretched(shape: str, to: str) -> str:
    stretched = f"(i > len({shape}) or {shape}[-i] = 1) and {to}[-i] is distinct from 1"
    return f"list_contains([{stretched} for i in range(1, len({to}) + 1)], true)"


def _of_calls() -> Iterator[Feature]:
    """Where several features give the same rule, the one with the fewest values is shown, and of those the first."""
    yield from _of_tensor("the first input", "inputs[1]")
    one, two, guard = "inputs[1].shape", "inputs[2].shape", "not inputs[2].is_destination"
    first, second = _is_stretched(one, two), _is_stretched(two, one)
    # A matmul's or a convolution's shapes differ without any broadcast.
    fits = f"{one}[-i] = {two}[-i] or {one}[-i] = 1 or {two}[-i] = 1"
    is_elementwise = f"inputs[2].is_destination or list_bool_and([{fits} for i in range(1, len({one}) + 1)])"
    only = guard, is_elementwise
    yield Feature("both inputs are broadcast", f"{first} and {second}", "at most one input is broadcast", *only)
    yield Feature("an input is broadcast", f"{first} or {second}", "neither input is broadcast", *only)
    yield _statement("the first input", "broadcast", first, *only)
    yield _statement("the second input", "broadcast", second, *only)
    for quality, of in {"rank": "len({}.shape)", "dtype": "{}.dtype", "layout": "{}.layout"}.items():
        is_same = f"{of.format('inputs[1]')} = {of.format('inputs[2]')}"
        yield _statement(f"the second input's {quality}", "that of the first", is_same, guard)
    yield from _of_tensor("the second input", "inputs[2]", guard)

    # Counted from the end, because a kernel treats the last two dimensions apart whatever the rank is.
    rank = "len(inputs[1].shape)"
    for name in ("dim", "dimension", "axis"):
        given = f"attributes['{name}'].int"
        from_end, guard = f"if({given} < 0, {given}, {given} - {rank})", f"{given} < {rank}"
        yield Feature(f"{name}, counted from the end,", from_end, guard=guard)
        yield from _of_size(f"the first input's size along {name}", f"inputs[1].shape[{from_end}]", guard)
    for name in ("dim", "dims", "dim_arg", "dimensions"):
        from_end = f"[if(d < 0, d, d - {rank}) for d in attributes['{name}'].ints]"
        yield Feature(f"{name}, counted from the end and sorted,", f"list_sort({from_end})", guard=f"{rank} > 0")
        for place, which in [(-1, "last"), (-2, "second to last")]:
            yield _statement(f"the {which} dimension", f"in {name}", f"list_contains({from_end}, {place})")

    def some(condition: str) -> str:
        return f"list_contains([{condition} for t in inputs if not t.is_destination], true)"

    yield Feature("the number of input tensors", "len([t for t in inputs if not t.is_destination])")
    yield Feature("an input is empty", some("list_contains(t.shape, 0)"), "no input is empty")
    unaligned = f"some input's last dimension is not a multiple of {TILE}"
    aligned = f"every known last dimension of an input is a multiple of {TILE}"
    yield Feature(unaligned, some(f"t.shape[-1] % {TILE} <> 0"), aligned)
    yield _statement("the output's dtype", "that of the first input", "outputs[1].dtype = inputs[1].dtype")
    for place, name in [(-1, "last"), (-2, "second to last")]:
        kept = f"outputs[1].shape[{place}] = inputs[1].shape[{place}]"
        yield _statement(f"the output's {name} dimension", "that of the first input", kept)
    yield from _of_tensor("the output", "outputs[1]")
    yield from _of_tensor("the third input", "inputs[3]", "not inputs[3].is_destination")


OF_CALLS = tuple(_of_calls())
OF_TESTS = (
    Feature("the framework", "extra['framework']"),
    Feature("the run mode", "extra['run_mode']"),
    Feature("the parallelism", "extra['parallelism']"),
    Feature("the model family", "extra['family']", is_a_name=True),
)
TARGET = Feature("the target", "target")


def attribute_features(name: str, attributes: list[dict[str, Any] | None]) -> Iterator[tuple[Feature, list[Any]]]:
    """Given an attribute in each row: each of its features, with its value in each row."""
    lookup = f"attributes[{as_sql(name)}]"
    values = {field: [one and one[field] for one in attributes] for field in _FIELDS}
    used = {next((field for field in _FIELDS if one[field] is not None), "text") for one in attributes if one}
    yield Feature(f"{name} is given", f"{lookup} is not null", f"{name} is not given"), list(map(bool, attributes))
    if {"int", "float"} <= used:
        used -= {"int", "float"}
        numbers = [one and (one["float"] if one["int"] is None else float(one["int"])) for one in attributes]
        yield Feature(name, f"coalesce({lookup}.int, {lookup}.float)", absence_differs=True), numbers
    for field in (one for one in _FIELDS if one in used):
        yield Feature(name, f"{lookup}.{field}", absence_differs=True), values[field]
    if "ints" in used:
        for what, function, of in (("length", "len", len), ("least item", "list_min", min)):
            feature = Feature(f"the {what} of {name}", f"{function}({lookup}.ints)", guard=f"{lookup}.ints <> []")
            yield feature, [of(items) if items else None for items in values["ints"]]


class Term(NamedTuple):
    feature: Feature
    comparison: str
    value: Any
    # Those that have a row that meets it, as an integer with a bit for each config or test on each target.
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
        having[tuple(value) if type(value) is list else value] |= bit
    varies = sum(configs.bit_count() for configs in having.values()) > total
    absent = having.pop(None, 0)
    ordered = sorted(having)
    sets = [having[value] for value in ordered]
    below = [0, *accumulate(sets, or_)]
    above = [*reversed([*accumulate(reversed(sets), or_)]), 0]

    for value, configs in zip(ordered, sets, strict=True):
        yield Term(feature, "=", value, configs, varies)
    if feature.denial or feature.is_a_name:
        return
    if ordered and type(ordered[0]) in (int, float):
        for place, value in enumerate(ordered):
            yield Term(feature, ">=", value, above[place], varies)
            yield Term(feature, "<=", value, below[place + 1], varies)
    for place, value in enumerate(ordered):
        others = below[place] | above[place + 1] | (absent if feature.absence_differs else 0)
        yield Term(feature, "<>", value, others, varies)


def as_sql(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(as_sql, value))}]"
    if isinstance(value, str):
        # Anything but printable ASCII is spelled with `chr`, so that the SQL can be copied from a terminal.
        parts = re.split("([^ -~])", value)
        spelled = [f"chr({ord(part)})" if place % 2 else quoted(part) for place, part in enumerate(parts) if part]
        return f"concat({', '.join(spelled)})" if len(parts) > 1 else quoted(value)
    if isinstance(value, float) and not _is_whole(value):
        # A bare 0.1 would be a DECIMAL, and `inf` a column.
        return f"'{value!r}'::double"
    return literal(int(value) if isinstance(value, float) else value)


def as_words(value: Any) -> str:
    if isinstance(value, tuple):
        return shortened(f"[{', '.join(str(item) for item in value)}]", _LONGEST_SHOWN)
    if type(value) is int or (isinstance(value, float) and _is_whole(value)):
        return f"{int(value):,}"
    return shortened(str(value), _LONGEST_SHOWN) or "empty"


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) < 2**53
