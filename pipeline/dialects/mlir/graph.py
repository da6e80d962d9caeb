"""One module as a graph: which op feeds which, where in the model each came from, and a digest of the whole.

A function is printed before its caller, and a location after its module, so the traces wait for the module's end.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from pipeline.core import limits
from pipeline.dialects.mlir.calls import STRING, Op
from pipeline.dialects.records import OtherRows, Outcome, TraceColumns

# An op's line, the op, whether it is const-eval, its `extra` so far, and its location.
_Trace = tuple[int, Op, bool, Mapping[str, str], str]
# A statement's results and operands, its place among the traces if it is one, and the function that it calls.
_Statement = tuple[str, list[str], int | None, str]
# The node that made a value, and which of its results it is.
_Value = tuple[int, int]

_64_BITS = (1 << 64) - 1
_NAME = r"%[\w$.-]+"
_OPERAND = re.compile(rf"{_NAME}(?:#[0-9]+)?")
_RESULT = re.compile(rf"({_NAME})(?::([0-9]{{1,5}}))?")
_ARGUMENT = re.compile(rf"({_NAME}) ?:")
_ASSIGNMENT = re.compile(r'(%[^="()]*+)= *(.*)')
_RETURN = re.compile(r'"?(?:func\.)?return\b')
_CALLEE = re.compile(r'@"?([\w$.-]+)')

# A name or a file, with its line and column; or an alias.
_PART = re.compile(rf"({STRING})((?::[0-9]+)*)(?:\(([^()]*)\))?|(#loc[0-9]*)")
_NAMES_SHOWN = 8
# tt-xla's name for an op: `…|Linear[layers[1].mlp.up]|/path/model.py:81|forward|82|aten__view`. 81 is the `def`.
_SOURCE = re.compile(r"(?:\[([^|]*)\]\|)?(?:[^|]*/)?([^|/]+\.py):[0-9]+\|[^|]*\|([0-9]+)\|")


@dataclass
class _Function:
    # Its first lines, which name its arguments.
    signature: str
    statements: list[_Statement] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)


class Graph:
    def __init__(self) -> None:
        self.traces: list[_Trace] = []
        # What each alias of a location stands for.
        self.locations: dict[str, str] = {}
        self._function = _Function("")
        self._functions = {"": self._function}

    @property
    def has_code(self) -> bool:
        return bool(self.traces) or len(self._functions) > 1

    def add_function(self, name: str, line: str) -> None:
        # A function that runs on the CPU is declared, and defined again in a module within.
        self._function = _Function(line)
        self._functions[f"{name} {len(self._functions)}" if name in self._functions else name] = self._function

    def add_op(self, results: str, operands: str, trace: _Trace) -> None:
        callee = trace[1].call.attributes.get("capture_callee")
        called = callee.text.strip('@"') if callee and callee.text else ""
        self._function.statements.append((results, _OPERAND.findall(operands), len(self.traces), called))
        self.traces.append(trace)

    def add_other(self, line: str) -> None:
        """A call, a return, an op of another dialect, or more of a function's signature."""
        function = self._function
        if _RETURN.match(line):
            function.returned = _OPERAND.findall(line)
        elif assignment := _ASSIGNMENT.match(line):
            callee = _CALLEE.search(line) if "@" in line else None
            if callee or self.traces:
                operands = _OPERAND.findall(assignment[2])
                function.statements.append((assignment[1], operands, None, callee[1] if callee else ""))
        elif not function.statements and line.startswith(("%", "^")):
            function.signature += line

    def lacks_locations(self) -> bool:
        return any(at.startswith("#loc") and at not in self.locations for *_, at in self.traces)

    def rows(self, model: str | None, name: str) -> Iterator[TraceColumns | OtherRows]:
        flow = _Dataflow(self._functions, self.traces)
        target = self.traces[-1][3].get("chip")
        outcomes = [
            Outcome(models=[model] if model else [], is_const_eval=flag, target=target, graph=name)
            for flag in (False, True)
        ]
        describe = cache(self._describe)
        for start in range(0, len(self.traces), TraceColumns.FULL):
            batch, end = TraceColumns(), start + TraceColumns.FULL
            for line, op, is_const_eval, extra, location in self.traces[start:end]:
                batch.add(line, op.call, outcomes[is_const_eval], op.call.op, {**extra, **describe(location)})
            batch.fed_by = flow.fed_by[start:end]
            yield batch
        row = {"kind": "graph", "dialect": "mlir", "model": model, "target": target, "graph": name}
        yield OtherRows("graphs", [row | {"traces": len(self.traces), "digest": flow.digest()}])

    def _describe(self, location: str) -> dict[str, str]:
        """`location` has the names as printed. `layer` is the model's own layer and source line, in short."""
        text = self.locations.get(location, location)
        # Nearly every location is one name.
        is_plain = text.startswith('"') and text.find('"', 1) == len(text) - 1
        names = [text[1:-1]] if is_plain else self._names(location, unwrap=False)
        described = {"location": ", ".join(names)} if any(names) else {}
        for name in names if is_plain else self._names(location, unwrap=True):
            if ".py:" in name:
                source = _SOURCE.search(name)
                layer = f"{source[1] or ''} {source[2]}:{source[3]}".lstrip() if source else name.rpartition("/")[2]
                return described | {"layer": layer}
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

    A node is a statement or an argument of the graph. Nodes are numbered so that each comes after those it takes.
    """

    def __init__(self, functions: Mapping[str, _Function], traces: Sequence[_Trace]) -> None:
        self.fed_by: list[list[int | None]] = [[]] * len(traces)
        self._functions, self._traces = functions, traces
        # For each node: its line if it is a trace, what it takes, and a hash of it with all that leads to it.
        self._lines: list[int | None] = []
        self._taken: list[list[_Value]] = []
        self._hashes: list[bytes] = []
        self._returned: dict[str, list[_Value]] = {}
        self._calls: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for name, function in functions.items():
            for _, operands, _, callee in function.statements:
                if callee:
                    self._calls[callee].add((name, *operands))
        for name in sorted(functions, key=self._calls.__contains__):
            self._run(name, [], 0)

    def digest(self) -> str:
        """The sum of the traces' hashes, each with all that it feeds too. No name and no order is part of it."""
        fed, total = [0] * len(self._lines), 0
        for node in reversed(range(len(fed))):
            own = xxh3_64_intdigest(self._hashes[node], fed[node] & _64_BITS)
            for place, (maker, result) in enumerate(self._taken[node]):
                fed[maker] += own * (2 * place + 1) ^ result
            if self._lines[node]:
                total += own
        return f"{total & _64_BITS:016x}"

    def _node(self, label: bytes, taken: list[_Value], line: int | None = None) -> int:
        for maker, result in taken:
            label += b"%b%d" % (self._hashes[maker], result)
        self._lines.append(line)
        self._taken.append(taken)
        self._hashes.append(xxh3_64_digest(label))
        return len(self._lines) - 1

    def _run(self, name: str, given: list[_Value], depth: int) -> list[_Value]:
        """Each function is followed once. Gives what it returns."""
        if name in self._returned or name not in self._functions or depth > limits.NESTING:
            return self._returned.get(name, [])
        self._returned[name], function, lines = [], self._functions[name], self._lines
        values: dict[str, _Value] = defaultdict(lambda: (self._node(b"argument", []), 0))
        if given:
            # The op that runs a trace takes the device first, and its function does not.
            values.update(zip(reversed(_ARGUMENT.findall(function.signature)), reversed(given), strict=False))
        for results, operands, place, callee in function.statements:
            taken = [values[operand] for operand in operands]
            is_only_call = callee and len(self._calls[callee]) == 1
            returned = self._run(callee, taken if is_only_call else [], depth + 1) if callee else None
            if place is not None:
                line, op, is_const_eval, _, _ = self._traces[place]
                node = self._node(op.label + b"c" if is_const_eval else op.label, taken, line)
                makers = zip(taken, op.is_input, strict=False)
                fed_by = [lines[maker] for (maker, _), is_input in makers if is_input]
                self.fed_by[place] = fed_by if len(taken) == len(op.is_input) else [None] * len(op.call.inputs)
            else:
                node = self._node(b"other", [] if returned and is_only_call else taken)
            if not returned and "," not in results and ":" not in results:
                values[results.rstrip("= ")] = (node, 0)
                continue
            names = _result_names(results)
            # A function that captures a trace returns the trace and its inputs first.
            made = returned[-len(names) :] if returned and len(returned) >= len(names) else []
            values.update(zip(names, made or ((node, result) for result in range(len(names))), strict=False))
        self._returned[name] = [values[operand] for operand in function.returned]
        return self._returned[name]


def _result_names(results: str) -> list[str]:
    """`%values, %indices` are two, and so is `%3:2`, as `%3#0` and `%3#1`."""
    found = _RESULT.findall(results)
    return [f"{name}#{number}" if count else name for name, count in found for number in range(int(count or 1))]
