"""A file's lines to modules, functions and ops.

A file can hold several modules, of several stages, with log lines between them. The compiler prints one op a line,
but people wrap and annotate long lines. So an op that cannot be read is tried again with the lines that follow, and
without comments.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.core.errors import PageError
from pipeline.dialects.mlir.calls import STRING, CallReader
from pipeline.dialects.mlir.graph import Context, Graph
from pipeline.dialects.records import OtherRows, Traces, UnreadableError
from pipeline.tables.cells import Reject, cut_off

_RESULTS = r"%[^=\"()]*+= *"
# What follows the last `loc(` of an op. A slash outside a string starts a comment.
_LOCATION = rf'(#loc[0-9]*+|(?:[^"/]|{STRING})*)\)\s*$'
# An op's results, name and operands. Then its text and location, or else its text alone.
_OP = rf'({_RESULTS})?"(ttnn\.[^"\s]++)" *\(([^)]*+)\)?(?:(?>(.*) loc\(){_LOCATION}|(.*))'
# It has no group, and no second op on its line.
_FREES_MEMORY = r'"ttnn\.deallocate"[^"]*+(?:"(?!ttnn\.)[^"]*+)*+$'
# One match tells apart the three kinds of line that nearly all are. The first is a location.
_USUAL = re.compile(rf"(?s)(#loc[0-9]*+) = loc\((.+)\)$|\s*+(?:{_FREES_MEMORY}|{_OP})")
_MENTIONS_OP = re.compile(r'"ttnn\.[^"\s]+" *\([%)]')
# Control flow has a syntax of its own, and is no trace: the ops in its regions, or in the function it calls, are.
_CONTROL_FLOW = r"(?:while|case|yield)(?: |$)|\w+ @"
_DAMAGED_OP = re.compile(rf'(?:{_RESULTS}"?|"|(?=ttnn\.\w+ *[%(]))ttnn\.(?!{_CONTROL_FLOW})')
_STATEMENT = re.compile(
    rf'\s*(?:{_RESULTS}|"\w+\.[\w.]+" *\(|return\b|func\.|module\b|#\w+ = |\}}\)|\}}(?: loc\(.*)?\s*$)'
)
_STRING_OR_COMMENT = re.compile(rf"({STRING})|//.*")
_LINES_PER_OP = 2000

_ALIAS_DEFINITION = re.compile(r"(?s)\s*+([#!][\w$-]+) *= *(.*)")
_ENDS_ALIAS = re.compile(r"\s*(?:[#!][\w$-]+ *=|module\b|func\.)")
# A name with a dot, or with `<` after it, is an attribute or a type of a dialect.
_ALIAS_NAME = r"[\w$-]++(?![.<])"
# A search is much faster if each alternative starts with one fixed character.
_ALIAS_OR_STRING = re.compile(f"(#{_ALIAS_NAME}|!{_ALIAS_NAME}|{STRING})")
# Far above the longest real one, a `ttnn.generic` op's program. It stops aliases that double at every step.
_ALIAS_CHARS = 1 << 20
_OPENS_CODE = re.compile(r'(?:builtin\.)?module\b.*\{|func\.func\b|"(?:builtin\.module|func\.func)"\(')
_FUNCTION = re.compile(r'func\.func (?:\w+ )?@"?([^"(]+)|"func\.func".*\bsym_name = "([^"]*)"')
_CONST_EVAL = re.compile(r'const_eval(?:(?<![^{, ]const_eval) *(?:[,}]|$)|(?<=function_type = "const_eval)")')
_CHIP = re.compile(r"\barch = <?(\w+)")
_MESH = re.compile(r"\bmeshShape = ([0-9x]*)")

_Rows = Iterator[Traces | OtherRows | Reject]


class Reader:
    def __init__(self, model: str | None, graph_name: str, is_named_ttnn: bool) -> None:
        self._model, self._graph_name = model, graph_name
        self._graph, self._graphs_ended = Graph(Context()), 0
        self._aliases: dict[str, str] = {}
        self._calls = CallReader(self._expanded)
        # The number of open braces. It is 0 in the log lines around a module.
        self._depth = 0
        # Aliases come before their module, so a file that ends after one is cut. This is the line of the last such
        # alias, 0 at the start of a file that is named as a graph, and -1 if no module is expected.
        self._module_expected_after = 0 if is_named_ttnn else -1
        self._module_line, self._last_op_line, self._last_op = 0, 0, ""
        # The first line outside a module that has an op in it, as a log's error message does.
        self._first_mention = 0

    def rows(self, lines: Iterable[str]) -> _Rows:
        # An op that could not be read from its first line, or an alias that has not ended.
        unfinished: list[str] = []
        number, start, last_line = 0, 0, ""
        for number, line in enumerate(lines, 1):
            if unfinished:
                if _continues(unfinished, line):
                    unfinished.append(line.strip())
                    continue
                yield from self._finish(start, unfinished)
                unfinished = []
            last_line = line or last_line
            if not (found := _USUAL.match(line)):
                if (found := _ALIAS_DEFINITION.match(line)) and _is_open(found[2]):
                    start, unfinished = number, [line.strip()]
                else:
                    yield from self._other_line(number, line)
            elif found.lastindex == 2:
                if found[1] in self._graph.locations:
                    yield from self._end_graph()
                self._graph.locations[found[1]] = found[2]
            elif found.lastindex:
                self._last_op_line = number
                try:
                    self._add(number, found)
                except UnreadableError:
                    start, unfinished = number, [line.strip()]
        if unfinished and unfinished[0].startswith(("#", "!")):
            yield from self._finish(start, unfinished)
            unfinished = []
        if self._first_mention and not self._last_op_line:
            raise PageError(f"line {self._first_mention} has a TTNN op, but other text stands before it on the line")
        # A cut among a module's locations loses none of its ops, but another module may have followed.
        ends_among_locations = last_line.startswith("#") and self._graph.lacks_locations()
        if self._depth or ends_among_locations or self._module_expected_after >= self._last_op_line:
            yield cut_off(start if unfinished else number, last_line.strip())
        elif unfinished:
            yield from self._finish(start, unfinished)
        yield from self._end_graph()
        # The reader and its caches refer to each other, so they would stay until a full garbage collection.
        self._calls.forget()

    def _add(self, number: int, found: re.Match[str]) -> None:
        _, _, results, name, operands, text, location, unlocated = found.groups("")
        op = self._calls.read(name, text or unlocated, self._last_op == "ttnn.empty")
        self._last_op = name
        self._graph.add(number, op, location, results, operands)

    def _finish(self, number: int, lines: list[str]) -> _Rows:
        text = " ".join(_STRING_OR_COMMENT.sub(r"\1", line) for line in lines).strip()
        # Wrapping leaves a space inside the brackets, where the compiler prints none.
        joined = re.sub(r"(?<=[<(\[{]) +| +(?=[>)\]}])", "", text)
        if not ((found := _USUAL.match(joined)) and found[4]):
            yield from self._other_line(number, joined)
            return
        try:
            self._add(number, found)
        except UnreadableError as error:
            has_region = lines[0].endswith("({")
            self._depth += has_region
            yield Reject(number, text, "an op with a region of its own cannot be read" if has_region else str(error))

    def _end_graph(self) -> _Rows:
        graph, self._graph = self._graph, Graph(self._graph.contexts[-1])
        if graph.has_traces:
            name = f"{self._graph_name}.{self._graphs_ended}" if self._graphs_ended else self._graph_name
            self._graphs_ended += 1
            yield from graph.rows(self._model, name)

    def _other_line(self, number: int, line: str) -> _Rows:
        # Only the outermost module is not indented.
        if line.startswith("module"):
            if self._depth and self._last_op_line > self._module_line:
                yield Reject(number, line.strip(), "the module above this line is cut off", cut_off=True)
            self._depth, self._module_line = 0, number
            if self._graph.has_code:
                yield from self._end_graph()
        line = line.strip()
        if line.startswith("//"):
            return
        if ('"ttnn.' in line and _MENTIONS_OP.search(line)) or _DAMAGED_OP.match(line):
            if self._depth or line.startswith(("#", "module")):
                yield Reject(number, line, 'it is not one op in the form `%1 = "ttnn.add"(%0, %0) : (…) -> …`')
            elif _MENTIONS_OP.search(line):
                self._first_mention = self._first_mention or number
        if function := _FUNCTION.match(line):
            self._start_function(line, function)
            return
        if alias := _ALIAS_DEFINITION.match(line):
            yield from self._define(number, alias[1], alias[2].partition(" //")[0].rstrip())
        elif self._depth or _OPENS_CODE.match(line):
            self._graph.add_other(line)
            self._note_code(line)
        if "arch = " in line and (chip := _CHIP.search(line)):
            self._learn(chip=chip[1])
        if "meshShape" in line and (mesh := _MESH.search(line)):
            self._learn(mesh=mesh[1] or None)

    def _learn(self, **facts: Any) -> None:
        self._graph.contexts.append(self._graph.contexts[-1]._replace(**facts))

    def _define(self, number: int, name: str, definition: str) -> _Rows:
        """Locations follow their module, and are numbered anew in the next. Other aliases come before theirs."""
        is_location = definition.startswith("loc(")
        if name in self._graph.locations if is_location else self._graph.has_code and not self._depth:
            yield from self._end_graph()
        if is_location:
            self._graph.locations[name] = definition[4:-1]
            return
        self._module_expected_after = -1 if self._depth else number
        self._calls.forget()
        try:
            self._aliases[name] = self._expanded(definition)
        except UnreadableError:
            # The ops that use it are rejected.
            self._aliases.pop(name, None)

    def _expanded(self, text: str) -> str:
        """The text with each alias replaced by what it stands for, so that its number no longer matters."""
        if "#" not in text and "!" not in text:
            return text
        if text in self._aliases:
            return self._aliases[text]
        parts = _ALIAS_OR_STRING.split(text)
        for place in range(1, len(parts), 2):
            if parts[place] in self._aliases:
                parts[place] = self._aliases[parts[place]]
            elif not parts[place].startswith('"'):
                raise UnreadableError(parts[place], "defined above the op")
        if sum(map(len, parts)) - len(text) > _ALIAS_CHARS:
            raise UnreadableError(text, "within the limit of 1 MiB once its aliases are written out")
        return "".join(parts)

    def _start_function(self, line: str, function: re.Match[str]) -> None:
        self._graph.add_function(name := function[1] or function[2], line)
        # The generic form prints a function's attributes only after its body.
        self._learn(function=name or None, is_const_eval="_const_eval_" in (function[2] or ""))
        # The line lists all of a model's weights. If it is whole, only the attributes at its end matter.
        self._note_code(line.rpartition(" attributes ")[2] if line.endswith("} {") else line)

    def _note_code(self, line: str) -> None:
        self._module_expected_after = -1
        if "const_eval" in line and not line.startswith("%") and _CONST_EVAL.search(line):
            self._learn(is_const_eval=True)
        if "{" in line or "}" in line:
            # Every second piece between quotes is a string.
            code = "".join(line.replace('\\"', "").split('"')[::2]).partition("//")[0]
            self._depth = max(0, self._depth + code.count("{") - code.count("}"))


def _is_open(definition: str) -> bool:
    code = _STRING_OR_COMMENT.sub("", definition) if '"' in definition or "//" in definition else definition
    return not code.strip() or code.count("<") + code.count("->") > code.count(">") or code.count("(") > code.count(")")


def _continues(unfinished: list[str], line: str) -> bool:
    if len(unfinished) >= _LINES_PER_OP:
        return False
    if unfinished[0].startswith(("#", "!")):
        return not _ENDS_ALIAS.match(line) and _is_open("\n".join(unfinished).partition("=")[2])
    return not _STATEMENT.match(line)
