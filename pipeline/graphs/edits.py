"""The edits between two runs' graphs of a model: what became what, how often, and where."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count, product, zip_longest
from operator import itemgetter
from typing import Any

from xxhash import xxh3_64_intdigest

from pipeline.core.text import counted, first_few, shortened
from pipeline.graphs.alignment import NONE, Flow, Stretch, align, stretches

Row = dict[str, Any]
# What differs, and its values before and after.
Difference = tuple[str, str, str]

_LOCATIONS, _OPS_NAMED, _MEMBERS_NAMED, _OPS_DRAWN, _VALUE_CHARS = 3, 6, 4, 40, 80
_OF_AN_OP = ("lines", "fed_by", "places", "results")
# A member of a setting, with a value whose brackets hold no further members.
_MEMBER = re.compile(r"(\w+) = ((?:[^,<>\[\]]|<[^<>=]*>|\[[^\[\]=]*\])+)")
# The compiler's own notes and names.
_NO_ATTRIBUTE = re.compile(r".*\..*|.*callee|operandSegmentSizes")
# Each group follows from those before it, and so is only shown if they are equal.
_TENSOR_PARTS = (
    {"dtype": "{}", "shape": "{}", "layout": " {}", "memory_space": " {}", "memory_layout": " {}"},
    {"element_type": "stored as {}", "grid": " grid {}"},
    {"mapping_to": "mapped to ({})"},
    {"memory_rows": "({} rows)", "memory_columns": " ({} columns)"},
)


class _Graph(Flow):
    def __init__(self, listed: Row) -> None:
        self.name, self.page, calls = listed["graph"], listed["page"], listed["calls"]
        for call in calls:
            names = call["variant_id"], f"{call['op']}{[tensor['shape'] for tensor in call['outputs']]}", call["op"]
            call["labels"] = [xxh3_64_intdigest(name.encode(), call["is_const_eval"]) for name in names]
        columns = [list(chain.from_iterable(map(itemgetter(name), calls))) for name in _OF_AN_OP]
        columns.append(list(chain.from_iterable([call] * len(call["lines"]) for call in calls)))
        order = sorted(range(len(columns[0])), key=columns[0].__getitem__)
        self.lines, fed_by, self.places, self.results, self.calls = ([own[op] for op in order] for own in columns)
        self.is_const_eval = [call["is_const_eval"] for call in self.calls]
        number = defaultdict[int | None, int](lambda: NONE, zip(self.lines, count())).__getitem__
        labels = list(zip(*map(itemgetter("labels"), self.calls), strict=True)) or [()] * 3
        super().__init__([tuple(map(number, lines)) for lines in fed_by], labels)

    def names(self, ops: Sequence[int]) -> list[str]:
        return [self.calls[op]["op"] if op != NONE else "an argument" for op in ops]

    def drawn(self, ops: Sequence[int]) -> list[Row]:
        return [
            {"op": self.calls[op]["op"], "line": self.lines[op], "location": self.places[op]}
            | {role: list(map(_tensor, self.calls[op][role])) for role in ("inputs", "outputs")}
            | {"fed_by": [None if maker == NONE else self.lines[maker] for maker in self.makers[op]]}
            for op in ops[:_OPS_DRAWN]
        ]


def edits_of(graphs: str) -> list[Row]:
    """Of a row of `stored.changed_graphs`. Beside the columns of `graph_edits`, each has:

    `differences`: of a changed call, what differs, with its values before and after.
    `before`, `after`, `makers`, `readers`: the ops of its first place, and those that feed and read them.
    `rank`: 0 and 1 change the computation, by other ops and by other calls. 2 and 3 do the same to the rest.
    """
    given = sorted(json.loads(graphs), key=itemgetter("graph", "page"))
    sides = ([_Graph(one) for one in given if one["is_after"] == side] for side in (False, True))
    empty = _Graph(defaultdict(list))
    edits = []
    for old, new in _paired(*sides):
        if old and new:
            edits += _between(old, new)
        # Otherwise the job that would have dumped it has died.
        elif given[0]["is_whole"] and (graph := old or new):
            change = f"a graph of {counted(len(graph.order), 'op')} {'went' if old else 'came'}"
            ops = (graph.order, []) if old else ([], graph.order)
            edits.append(_edit(old or empty, new or empty, [ops], change, 0) | {"is_const_eval": False})
    return sorted(edits, key=lambda edit: (edit["is_const_eval"], edit["rank"], -edit["times"], edit["line"]))


def _paired(old: list[_Graph], new: list[_Graph]) -> Iterator[tuple[_Graph | None, _Graph | None]]:
    """The most alike first. Graphs of two names need half their ops in common, unless there are no others."""
    if len(old) == len(new) == 1:
        yield old[0], new[0]
        return
    held = {graph: Counter(label for own in graph.labels[1:] for label in own) for graph in old + new}
    ops = {graph: Counter(graph.labels[-1]) for graph in held}

    def share(pair: tuple[_Graph, _Graph], counts: dict[_Graph, Counter[int]]) -> float:
        first, second = map(counts.__getitem__, pair)
        return 2 * (first & second).total() / (first.total() + second.total())

    for one, other in sorted(product(old, new), key=lambda pair: (-share(pair, held), pair[0].name != pair[1].name)):
        is_alike = one.name == other.name or share((one, other), ops) >= 0.5
        if is_alike and one in held and other in held:
            del held[one], held[other]
            yield one, other
    yield from ((graph, None) if graph in old else (None, graph) for graph in held)


def _stretches(old: _Graph, new: _Graph) -> list[Stretch]:
    """Pairs the ops, with what is known of ops that only move data."""
    align(old, new)
    was, now = old.labels[1], new.labels[1]
    # Reshapes are everywhere, so two that differ and hang on different pairs are not one.
    for one in old.paired_around(free := old.free(), old.readers) + old.paired_around(free, old.makers):
        if (other := old.partners[one]) != NONE and old.calls[one]["is_plumbing"] and was[one] != now[other]:
            around = {old.partners[op] for op in (*old.makers[one], *old.readers[one]) if op != NONE} - {NONE}
            beside = {*new.paired_around([other], new.makers), *new.paired_around([other], new.readers)}
            if around and beside and around.isdisjoint(beside):
                old.partners[one] = new.partners[other] = NONE
    found, kept = stretches(old, new, (old.is_const_eval, new.is_const_eval)), False
    # An op that only has other conversions all around it is still that op.
    for went, came in found:
        ones, others = (
            [op for op in own if not graph.calls[op]["is_plumbing"]] for graph, own in ((old, went), (new, came))
        )
        before, after = old.names(ones), new.names(others)
        for name in set(before) & set(after):
            if before.count(name) == after.count(name) == 1:
                one, other, kept = ones[before.index(name)], others[after.index(name)], True
                old.partners[one], new.partners[other] = other, one
    return stretches(old, new, (old.is_const_eval, new.is_const_eval)) if kept else found


def _between(old: _Graph, new: _Graph) -> list[Row]:
    was, now = old.labels[1], new.labels[1]
    # By whether it is const-eval, its rank, its words, its differences and its ops.
    found: dict[tuple[Any, ...], list[Stretch]] = defaultdict(list)
    for went, came in _stretches(old, new):
        graph, ops = (new, came) if came else (old, went)
        change = f"{_listed(old.names(went))} became {_listed(new.names(came))}"
        if not (went and came):
            change = f"{_listed(graph.names(ops))} {'came' if came else 'went'}"
            for word, neighbours in (("before", graph.readers), ("after", graph.makers)):
                if beside := graph.paired_around(ops, neighbours):
                    change += f" {word} {first_few(sorted(set(graph.names(beside))), 3)}"
                    break
        is_plumbing = all(own.calls[op]["is_plumbing"] for own, side in ((old, went), (new, came)) for op in side)
        names = (tuple(sorted(own)) for own in (old.names(went), new.names(came)))
        found[graph.is_const_eval[ops[0]], 2 * is_plumbing, change, (), *names].append((went, came))
    partners, known = [*old.partners, NONE], dict[tuple[int, int], tuple[Difference, ...]]()
    for one, other in enumerate(old.partners):
        if other == NONE:
            continue
        is_fed_alike = tuple(map(partners.__getitem__, old.makers[one])) == new.makers[other]
        is_read_alike = is_fed_alike and old.results[one] == new.results[other]
        differences = rewired = () if is_read_alike else tuple(_rewired(old, new, one, other))
        before, after = old.calls[one], new.calls[other]
        if (pair := (was[one], now[other]))[0] != pair[1]:
            differences += known.get(pair) or known.setdefault(pair, tuple(_differences(before, after)))
        if differences:
            is_computed = rewired or (before["config_id"] != after["config_id"] and not after["is_plumbing"])
            found[after["is_const_eval"], 1 if is_computed else 3, after["op"], differences].append(([one], [other]))
    edits = [
        _edit(old, new, own, change, rank, differences) for (_, rank, change, differences, *_), own in found.items()
    ]
    # The digests differ, and also know of what stands between the ops, such as a call of a function on the CPU.
    change = "the same calls are connected in another way"
    return edits or [_edit(old, new, [([], new.order[-1:])], change, 1) | {"ops_after": [], "is_const_eval": False}]


def _edit(
    old: _Graph, new: _Graph, places: list[Stretch], change: str, rank: int, differences: Sequence[Difference] = ()
) -> Row:
    side = int(bool(places[0][1]))
    graph = (old, new)[side]
    # A stretch is where its first op is that does more than move data.
    leads = [min(own[side], key=lambda op: (graph.calls[op]["is_plumbing"], graph.lines[op])) for own in places]
    ordered = sorted(zip(leads, places, strict=True), key=lambda pair: graph.lines[pair[0]])
    lead, (went, came) = ordered[0]
    file = graph.page.rpartition("/")[2]
    locations = dict.fromkeys(graph.places[op] or f"{file}:{graph.lines[op]}" for op, _ in ordered)
    if differences:
        change += ": " + "; ".join(f"{what} {before} → {after}" for what, before, after in differences)
    return (
        {"graph": new.name or old.name, "is_const_eval": graph.is_const_eval[lead], "rank": rank}
        | {"ops_before": old.names(went), "ops_after": new.names(came), "times": len(places), "change": change}
        | {"locations": list(locations)[:_LOCATIONS], "page": graph.page, "line": graph.lines[lead]}
        | {"differences": [dict(zip(("what", "before", "after"), one, strict=True)) for one in differences]}
        | {"before": old.drawn(went), "after": new.drawn(came)}
        | {side: graph.drawn(graph.paired_around(came or went, getattr(graph, side))) for side in ("makers", "readers")}
    )


def _listed(ops: list[str]) -> str:
    return first_few([op if times == 1 else f"{op} ({times:,})" for op, times in Counter(ops).items()], _OPS_NAMED)


def _rewired(old: _Graph, new: _Graph, one: int, other: int) -> Iterator[Difference]:
    """Inputs that come from another op or are another of its results, where no op that went or came explains it."""
    results = [
        defaultdict(lambda: "1", enumerate((own or "").split(), 1)) for own in (old.results[one], new.results[other])
    ]
    for place, (was, now) in enumerate(zip(old.makers[one], new.makers[other], strict=False), 1):
        if old.is_free(was) or new.is_free(now):
            continue
        (before,), (after,) = old.names([was]), new.names([now])
        if (NONE if was == NONE else old.partners[was]) != now:
            yield f"input {place} from", before, f"another {after}" if after == before else after
        elif results[0][place] != results[1][place]:
            yield f"input {place} from {after}'s result", results[0][place], results[1][place]


def _differences(was: Row, now: Row) -> list[Difference]:
    tensors: dict[tuple[str, str], list[str]] = defaultdict(list)
    for role in ("input", "output"):
        before, after = ([one for one in call[f"{role}s"] if not one["is_destination"]] for call in (was, now))
        for place, (one, other) in enumerate(zip_longest(before, after), 1):
            if one != other:
                name = f"{role} {place}" if max(len(before), len(after)) > 1 else role
                tensors[_tensor(one, other), _tensor(other, one)].append(name)
    found = [(", ".join(names), before, after) for (before, after), names in tensors.items()]
    old, new = _attributes(was, now), _attributes(now, was)
    # These repeat what the output says.
    repeats = ("memory_config", "dtype", "layout", "shape") if was["outputs"] != now["outputs"] else ()
    names = (name for name in old | new if old.get(name) != new.get(name) and name not in repeats)
    found += [(name, _shown(old.get(name)), _shown(new.get(name))) for name in names]
    return found or [("a long constant or setting", "one value", "another")]


def _attributes(call: Row, other: Row) -> Row:
    """By their meaning, since spellings change from version to version. A setting gives its members."""
    values: Row = {}
    for name, value in call["attributes"].items():
        if value != other["attributes"].get(name) and not _NO_ATTRIBUTE.fullmatch(name):
            meaning = next((one for key, one in value.items() if key != "text" and one is not None), value["text"])
            if name.endswith("memory_config") and value["words"]:
                meaning = " ".join(word for word in value["words"] if word != "ttnn")
            members = {f"{name}.{member}": text for member, text in _MEMBER.findall(value["text"] or "")}
            # A long setting that came or went is one difference, and so is one of another kind.
            theirs = other["attributes"].get(name, {}).get("text", "")
            is_one = len(members) > _MEMBERS_NAMED and value["text"].partition("<")[0] != theirs.partition("<")[0]
            values |= {name: meaning} if is_one or not members else members
    return values


def _shown(value: object) -> str:
    if isinstance(value, list):
        value = f"[{','.join('?' if item is None else str(item) for item in value)}]"
    text = str(value).lower() if type(value) is bool else str(value)
    return "unset" if value is None else shortened(text, _VALUE_CHARS)


def _tensor(tensor: Row | None, other: Row | None = None) -> str:
    """Such as `bf16[32,64] tile dram interleaved`, or as much of it as differs from `other`."""
    if tensor is None:
        return "none"
    for parts in _TENSOR_PARTS:
        if keys := [key for key in parts if other is None or tensor[key] != other[key]]:
            words = (parts[key].format(_shown(tensor[key])) for key in keys if tensor[key] is not None)
            return "".join(words).strip() or "unset"
    return "another tile"
