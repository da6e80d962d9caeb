"""One module as a graph: which op feeds which, where in the model each came from, and a digest of the whole.

A function is printed before its caller, and a location after its module, so the traces wait for the module's end.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, compress, count
from operator import itemgetter

from pipeline.core import limits
from pipeline.dialects.mlir.calls import STRING, Op
from pipeline.dialects.records import TRACES_PER_BATCH, OtherRows, Outcome, Trace

# Plain tuples, since a graph can have a million. A trace is its line, its op, whether it is const-eval, its `extra`
# so far, its location, and the text of its results and of its operands.
_Trace = tuple[int, Op, bool, dict[str, str], str, str, str]
# Any other statement is its results, its operands, and the function that it calls, if any.
_Other = tuple[str, str, str]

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


@dataclass
class _Function:
    # Its first lines, which name its arguments.
    signature: str
    statements: list[_Trace | _Other] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)


class Graph:
    def __init__(self) -> None:
        self.traces: list[_Trace] = []
        # What each alias of a location stands for.
        self.locations: dict[str, str] = {}
        self._function = _Function("")
        self._functions = {"": self._function}
        # For each function, the distinct calls of it.
        self._callers: dict[str, set[tuple[int, str]]] = defaultdict(set)

    @property
    def has_code(self) -> bool:
        return bool(self.traces) or len(self._functions) > 1

    def add_function(self, name: str, line: str) -> None:
        # A function that runs on the CPU is declared, and defined again in a module within.
        self._function = _Function(line)
        self._functions[f"{name} {len(self._functions)}" if name in self._functions else name] = self._function

    def add_op(self, trace: _Trace) -> None:
        self._function.statements.append(trace)
        self.traces.append(trace)
        if trace[1].callee:
            self._callers[trace[1].callee].add((id(self._function), trace[6]))

    def add_other(self, line: str) -> None:
        """A call, a return, an op of another dialect, or more of a function's signature."""
        function = self._function
        if _RETURN.match(line):
            function.returned = _OPERAND.findall(line.partition(" : ")[0])
        elif assignment := _ASSIGNMENT.match(line):
            callee = found[1] if (found := _CALLEE.search(line)) else ""
            if callee or self.traces:
                operands = ", ".join(_OPERAND.findall(assignment[2].partition(" : (")[0]))
                function.statements.append((assignment[1], operands, callee))
                self._callers[callee].add((id(function), operands))
        elif not function.statements and line.startswith(("%", "^")):
            function.signature += line

    def lacks_locations(self) -> bool:
        return any(at.startswith("#loc") and at not in self.locations for at in set(map(itemgetter(4), self.traces)))

    def rows(self, model: str | None, name: str) -> Iterator[list[Trace] | OtherRows]:
        flow = _Dataflow(self._functions, self._callers)
        target = self.traces[-1][3].get("chip")
        outcomes = [
            Outcome(models=[model] if model else [], is_const_eval=flag, target=target, graph=name)
            for flag in (False, True)
        ]
        has_sources = ".py" in "".join(chain(self.locations.values(), map(itemgetter(4), self.traces)))
        describe = lru_cache(1024)(self._with_layer if has_sources else self._located)
        for start in range(0, len(self.traces), TRACES_PER_BATCH):
            batch = []
            for line, (call, _, _, _), flag, facts, location, _, _ in self.traces[start : start + TRACES_PER_BATCH]:
                extra = facts | describe(location)
                if line in flow.input_results:
                    extra["input_results"] = flow.input_results[line]
                batch.append(Trace(line, call, outcomes[flag], call.op, extra, flow.fed_by.pop(line)))
            yield batch
        row = {"kind": "graph", "dialect": "mlir", "model": model, "target": target, "graph": name}
        yield OtherRows("graphs", [row | {"traces": len(self.traces), "digest": flow.digest()}])

    def _located(self, location: str) -> dict[str, str]:
        """The names as printed. Nearly every location is one name."""
        plain = _PLAIN_NAME.match(self.locations.get(location, location))
        names = plain[1] if plain else ", ".join(self._names(location, unwrap=False))
        return {"location": names} if names else {}

    def _with_layer(self, location: str) -> dict[str, str]:
        """Adds the model's own layer and source line, in short."""
        described = self._located(location)
        for name in [own] if ".py:" in (own := described.get("location", "")) else self._names(location, unwrap=True):
            if source := _SOURCE.search(name):
                return described | {"layer": f"{source[1] or ''} {source[2]}:{source[3]}".lstrip()}
            if source := _FILE_AND_LINE.search(name):
                return described | {"layer": source[0]}
        return described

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

    def __init__(self, functions: Mapping[str, _Function], callers: Mapping[str, Sized]) -> None:
        # By the line of each trace.
        self.fed_by: dict[int, Sequence[int | None]] = {}
        # Which of its maker's results each input is, for the few traces that take any but a first.
        self.input_results: dict[int, str] = {}
        self._later_results: dict[int, str] = {}
        self._functions, self._callers = functions, callers
        # For each node: its line if a trace made it, what it takes, and a hash of it with all that leads to it.
        self._lines: list[int | None] = []
        self._taken: list[Sequence[int]] = []
        self._hashes: list[int] = []
        self._returned: dict[str, list[int]] = {}
        for name in sorted(functions, key=callers.__contains__):
            self._run(name, [], 0)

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
        lines, hashes, all_taken, fed_by = self._lines, self._hashes, self._taken, self.fed_by
        later = self._later_results
        node_of, line_of, hash_of = values.__getitem__, lines.__getitem__, hashes.__getitem__
        for statement in function.statements:
            if len(statement) == 3:
                op, (results, operands, callee) = None, statement
            else:
                line, op, is_const_eval, _, _, results, operands = statement
                _, label, is_input, callee = op
            if "," in operands:
                taken = tuple(map(node_of, operands.replace(" ", "").split(",")))
            else:
                taken = (values[operands.strip()],) if operands else ()
            # The arguments of a function with several callers have no one maker.
            is_followed = callee and len(self._callers[callee]) == 1
            returned = self._run(callee, taken if is_followed else (), depth + 1) if callee else None
            if op:
                # As `_node`, which is slow to call for every op. Most ops take one tensor.
                node = len(lines)
                lines.append(line)
                all_taken.append(taken)
                if len(taken) == 1 and is_input == (True,):
                    hashes.append(hash((label + is_const_eval, hashes[taken[0]])))
                    fed_by[line] = (lines[taken[0]],)
                else:
                    hashes.append(hash((label + is_const_eval, *map(hash_of, taken))))
                    makers = tuple(map(line_of, compress(taken, is_input)))
                    fed_by[line] = makers if len(taken) == len(is_input) else (None,) * len(op.call.inputs)
                if later and not later.keys().isdisjoint(taken):
                    self.input_results[line] = " ".join(later.get(one, "1") for one in compress(taken, is_input))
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
                later.update(zip(made[1:] if op else (), map(str, count(2)), strict=False))
            values.update(zip(names, made, strict=False))
        self._returned[name] = list(map(node_of, function.returned))
        return self._returned[name]


def _result_names(results: str) -> list[str]:
    """`%values, %indices` are two, and so is `%3:2`, as `%3#0` and `%3#1`."""
    found = _RESULT.findall(results)
    return [f"{name}#{number}" if size else name for name, size in found for number in range(int(size or 1))]
