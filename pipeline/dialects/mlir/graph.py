"""One module as a graph: which op feeds which, where in the model each came from, and a digest of the whole.

A function is printed before its caller, and a location after its module, so the traces wait for the module's end.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress, count
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.vectors import as_map, integers, strings, with_items
from pipeline.dialects.mlir.calls import STRING, Op
from pipeline.dialects.records import TRACES_PER_BATCH, Call, OtherRows, Outcome, Traces

_NAME = r"%[\w$.-]+"
_OPERAND = re.compile(rf"{_NAME}(?:#[0-9]+)?")
_RESULT = re.compile(rf"({_NAME})(?::([0-9]{{1,5}}))?")
_ARGUMENT = re.compile(rf"({_NAME}) ?:")
_ASSIGNMENT = re.compile(r'(%[^="()]*+)= *(.*)')
_RETURN = re.compile(r'"?(?:func\.)?return\b')
_CALLEE = re.compile(r'@"?([\w$.-]+)')

# A name or a file, with its line and column; or an alias.
_PART = re.compile(rf"({STRING})((?::[0-9]+)*)(?:\(([^()]*)\))?|(#loc[0-9]*)")
_PLAIN_NAME = re.compile(r'"([^"\\]+)"(?!:)')
_NAMES_SHOWN = 8
# tt-xla's name for an op: `…|Linear[layers[1].mlp.up]|/path/model.py:81|forward|82|aten__view`. 81 is the `def`.
_SOURCE = re.compile(r"(?:^|\|)(?:\w+\[([^|]*)\]\|)?(?:[^|]*/)?([^|/]+\.py):[0-9]+\|[^|]*\|([0-9]+)\|")
_FILE_AND_LINE = re.compile(r"(?<![\w.-])[\w.-]+\.py:[0-9]+")


class Context(NamedTuple):
    """What an op has in common with those around it. All but the first go to its `extra`."""

    is_const_eval: bool = False
    chip: str | None = None
    mesh: str | None = None
    function: str | None = None


class _Statements(NamedTuple):
    """By column. One that is no trace has no line, and of its op only the function that it calls."""

    lines: list[int | None]
    ops: list[Op]
    # Their numbers in `Graph.contexts`.
    contexts: list[int]
    results: list[str]
    operands: list[str]
    locations: list[str]


_FIELDS, _NO_CALL = len(_Statements._fields), Call("", "")


@dataclass
class _Function:
    # Its first lines, which name its arguments.
    signature: str
    # Its place among the statements.
    start: int
    end: int | None = None
    returned: Sequence[str] = ()


class Graph:
    def __init__(self, context: Context) -> None:
        # The last is that of the next statement.
        self.contexts, self.has_traces = [context], False
        # What each alias of a location stands for.
        self.locations: dict[str, str] = {}
        # One statement after another. A graph can have a million, and an object for each would slow all else.
        self._fields: list[Any] = []
        self._function = _Function("", 0)
        self._functions = {"": self._function}
        # For each function, the distinct calls of it.
        self._callers: dict[str, set[tuple[int, str]]] = defaultdict(set)

    @property
    def has_code(self) -> bool:
        return self.has_traces or len(self._functions) > 1

    def add_function(self, name: str, line: str) -> None:
        self._function.end = len(self._fields) // _FIELDS
        self._function = _Function(line, self._function.end)
        # A function that runs on the CPU is declared, and defined again in a module within.
        self._functions[f"{name} {len(self._functions)}" if name in self._functions else name] = self._function

    def add(self, line: int | None, op: Op, location: str, results: str, operands: str) -> None:
        self._fields += line, op, len(self.contexts) - 1, results, operands, location
        if line:
            self.has_traces = True
        if op.callee:
            self._callers[op.callee].add((self._function.start, operands))

    def add_other(self, line: str) -> None:
        """A call, a return, an op of another dialect, or more of a function's signature."""
        function = self._function
        if _RETURN.match(line):
            function.returned = _OPERAND.findall(line.partition(" : ")[0])
        elif assignment := _ASSIGNMENT.match(line):
            callee = found[1] if (found := _CALLEE.search(line)) else ""
            if callee or self.has_traces:
                operands = ", ".join(_OPERAND.findall(assignment[2].partition(" : (")[0]))
                self.add(None, Op(_NO_CALL, 0, (), callee), "", assignment[1], operands)
        elif len(self._fields) == function.start * _FIELDS and line.startswith(("%", "^")):
            function.signature += line

    def lacks_locations(self) -> bool:
        return any(at.startswith("#loc") for at in set(self._fields[_FIELDS - 1 :: _FIELDS]).difference(self.locations))

    def rows(self, model: str | None, name: str) -> Iterator[Traces | OtherRows]:
        statements = _Statements(*(self._fields[field::_FIELDS] for field in range(_FIELDS)))
        flags, *facts = zip(*self.contexts, strict=True)
        flow = _Dataflow(statements, flags, self._functions, self._callers)
        wanted: list[list[Any]] = [statements.lines, statements.ops, statements.contexts, statements.locations]
        lines, ops, contexts, locations = (list(compress(column, statements.lines)) for column in wanted)
        numbers, places, target = integers(lines), integers(contexts), self.contexts[contexts[-1]].chip
        extra = {key: strings(own).take(places) for key, own in zip(Context._fields[1:], facts, strict=True)}
        extra["location"] = strings(list(map(cache(self._located), locations)))
        if ".py" in "".join(chain(self.locations.values(), locations)):
            extra["layer"] = strings(list(map(cache(self._layer), locations)))
        if flow.input_results:
            extra["input_results"] = strings(list(map(flow.input_results.get, lines)))
        models = [model] if model else []
        either = [Outcome(models=models, is_const_eval=flag, target=target, graph=name) for flag in (False, True)]
        calls, outcomes = list(map(attrgetter("call"), ops)), [either[flags[context]] for context in contexts]
        columns = numbers, calls, outcomes, list(map(attrgetter("op"), calls)), as_map(extra), flow.fed_by(numbers)
        for start in range(0, len(lines), TRACES_PER_BATCH):
            yield Traces(*(column[start : start + TRACES_PER_BATCH] for column in columns))
        row = {"kind": "graph", "dialect": "mlir", "model": model, "target": target, "graph": name}
        yield OtherRows("graphs", [row | {"traces": len(lines), "digest": flow.digest()}])

    def _located(self, location: str) -> str | None:
        """The names as printed. Nearly every location is one name."""
        plain = _PLAIN_NAME.match(self.locations.get(location, location))
        return plain[1] if plain else ", ".join(self._names(location, unwrap=False)) or None

    def _layer(self, location: str) -> str | None:
        """The model's own layer and source line, in short."""
        for name in [own] if ".py:" in (own := self._located(location) or "") else self._names(location, unwrap=True):
            if source := _SOURCE.search(name):
                return f"{source[1] or ''} {source[2]}:{source[3]}".lstrip()
            if source := _FILE_AND_LINE.search(name):
                return source[0]
        return None

    def _names(self, location: str, unwrap: bool) -> list[str]:
        """A pass names an op that it adds after the op that it came from, and wraps that one's location."""
        names: dict[str, None] = {}
        waiting = [location]
        # The bound also ends a cycle of aliases.
        for _ in range(limits.NESTING):
            if not waiting or len(names) == _NAMES_SHOWN:
                break
            text = waiting.pop()
            text = self.locations.get(text, text)
            if text.startswith('"') and (part := _PART.match(text)):
                names[part[1][1:-1] + part[2]] = None
                waiting += [part[3]] if unwrap and part[3] else []
            elif "[" in text or "(" in text:
                # `fused[a, b]` is both. `callsite(a at b)` is the first.
                parts = [part[0] for part in _PART.finditer(text)]
                waiting += reversed(parts if text.startswith("fused") else parts[:1])
        return list(names)


class _Dataflow:
    """Follows each value from the op that makes it to the ops that take it, into functions and out again.

    A node is a value, or an op that makes none or several. Each is numbered after the nodes that it takes.
    Python's hash of a tuple of integers is the same in every process, and several times as fast as any other.
    """

    def __init__(
        self,
        statements: _Statements,
        flags: Sequence[bool],
        functions: dict[str, _Function],
        callers: Mapping[str, Sized],
    ) -> None:
        """`flags` says of each context whether it is const-eval."""
        # Which of its maker's results each input is, for the few traces that take any but a first.
        self.input_results: dict[int, str] = {}
        self._later_results: dict[int, str] = {}
        self._statements, self._flags, self._functions, self._callers = statements, flags, functions, callers
        # For each node: its line if a trace made it, what it takes, and a hash of it with all that leads to it.
        self._lines: list[int | None] = []
        self._taken: list[Sequence[int]] = []
        self._hashes: list[int] = []
        self._returned: dict[str, list[int]] = {}
        for name in sorted(functions, key=callers.__contains__):
            self._run(name, [], 0)

    def fed_by(self, lines: pa.Array) -> pa.ListArray:
        """For the trace on each line, the lines of those that made its inputs. Its node is the first with its line."""
        nodes, taken = integers(self._lines), pa.array(self._taken, pa.list_(pa.int32()))
        return with_items(taken, nodes.take(taken.values)).take(pc.index_in(lines, nodes))

    def digest(self) -> str:
        """The sum of the traces' hashes, each with all that it feeds too. No name and no order is part of it."""
        fed = [0] * len(self._lines)
        for node in reversed(range(len(fed))):
            fed[node] = share = hash((self._hashes[node], fed[node]))
            for maker in self._taken[node]:
                fed[maker] += share
                share *= 3
        return f"{sum(compress(fed, self._lines)) % (1 << 64):016x}"

    def _node(self, label: int = 0, taken: Sequence[int] = (), line: int | None = None) -> int:
        hashes = self._hashes
        self._lines.append(line)
        self._taken.append(taken)
        hashes.append(hash((label, *map(hashes.__getitem__, taken))))
        return len(hashes) - 1

    def _run(self, name: str, given: Sequence[int], depth: int) -> list[int]:
        """Each function is followed once. Gives what it returns."""
        if name in self._returned or name not in self._functions or depth > limits.NESTING:
            return self._returned.get(name, [])
        self._returned[name], function = [], self._functions[name]
        # What nothing here has made is an argument.
        values: dict[str, int] = defaultdict(self._node)
        if given:
            # The op that runs a trace takes the device first, and its function does not.
            values.update(zip(reversed(_ARGUMENT.findall(function.signature)), reversed(given), strict=False))
        lines, hashes, all_taken, later = self._lines, self._hashes, self._taken, self._later_results
        node_of, line_of, hash_of = values.__getitem__, lines.__getitem__, hashes.__getitem__
        flags, own = self._flags, (column[function.start : function.end] for column in self._statements[:-1])
        for line, (call, label, is_input, callee), context, results, operands in zip(*own, strict=True):
            if "," in operands:
                taken = tuple(map(node_of, operands.replace(" ", "").split(",")))
            else:
                taken = (values[operands.strip()],) if operands else ()
            # The arguments of a function with several callers have no one maker.
            is_followed = callee and len(self._callers[callee]) == 1
            returned = self._run(callee, taken if is_followed else (), depth + 1) if callee else None
            if line:
                if len(taken) != len(call.inputs):
                    is_typed = len(taken) == len(is_input)
                    taken = tuple(compress(taken, is_input) if is_typed else (self._node() for _ in call.inputs))
                # As `_node`, which is slow to call for every op. Most ops take one tensor.
                node, label = len(lines), label + flags[context]
                lines.append(line)
                all_taken.append(taken)
                hashes.append(hash((label, hashes[taken[0]]) if len(taken) == 1 else (label, *map(hash_of, taken))))
                if later and not later.keys().isdisjoint(taken):
                    self.input_results[line] = " ".join(later.get(one, "1") for one in taken)
            elif not (returned and is_followed):
                node = self._node(0, taken)
            if not returned and "," not in results and ":" not in results:
                values[results.rstrip("= ")] = node
                continue
            names = _result_names(results)
            if returned and len(returned) >= len(names):
                # A function that captures a trace returns the trace and its inputs first.
                made = returned[-len(names) :]
                made = made if is_followed else [self._node(0, [node, one], line_of(one)) for one in made]
            else:
                made = [] if returned else [self._node(number, [node], line_of(node)) for number in range(len(names))]
                later.update(zip(made[1:] if line else (), map(str, count(2)), strict=False))
            values.update(zip(names, made, strict=False))
        self._returned[name] = list(map(node_of, function.returned))
        return self._returned[name]


def _result_names(results: str) -> list[str]:
    """`%values, %indices` are two, and so is `%3:2`, as `%3#0` and `%3#1`."""
    found = _RESULT.findall(results)
    return [f"{name}#{number}" if size else name for name, size in found for number in range(int(size or 1))]
