"""The test cases of a JUnit report, one at a time, and the call that each made."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from xml.parsers import expat

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.dialects.records import Call, UnreadableError
from pipeline.dialects.syntax import Tensors, call_with, dtype_named, read_literal, read_value, signature
from pipeline.tables.cells import Reject, cut_off
from pipeline.tables.text import Text

_SUITES = ("testsuites", "testsuite")
_RESULTS = ("failure", "error", "skipped")
# Attempts before the last, as Surefire, nextest and their like write them. They decide nothing.
_RERUNS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun")
# Of a traceback only the end is kept, which is where the exception is.
_TRACEBACK_CHARS = 20_000


@dataclass
class Result:
    """A `<failure>`, an `<error>` or a `<skipped>`."""

    tag: str
    type: str
    message: str
    text: str = ""


@dataclass(eq=False)
class Suite:
    attributes: dict[str, str]
    # With those of the suites around it.
    properties: dict[str, str]
    line: int = 1
    cases_before: int = 0
    is_pytest: bool = False


@dataclass
class Case:
    line: int
    name: str
    test: str
    attributes: dict[str, str]
    suite: Suite
    properties: dict[str, str] = field(default_factory=dict)
    # A name may be written again, and then its last value counts.
    written: list[tuple[str, str]] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    reruns: int = 0


def full_name(classname: str, name: str) -> str:
    return f"{classname}::{name}".removeprefix("::")


def read_cases(text: Text) -> Iterator[Case | Reject]:
    """Each case once, though pytest writes it again for an error in its teardown and for each re-run."""
    held: Case | None = None
    failed: set[tuple[str, Suite]] = set()
    for case in _Parser().read(text):
        if isinstance(case, Case):
            is_again = held is not None and held.test == case.test and held.suite is case.suite
            is_teardown = [(one.tag, "teardown" in one.message[:20]) for one in case.results] == [("error", True)]
            if is_teardown and (case.test, case.suite) in failed:
                # With xdist, other cases can come between the two.
                if held and is_again:
                    held.properties = case.properties | held.properties
                    held.results += case.results
                continue
            if held and is_again and _was_run_again(held, case):
                case.reruns, held = held.reruns + 1, None
            if any(result.tag == "failure" for result in case.results):
                failed.add((case.test, case.suite))
        if held:
            yield held
        held = case if isinstance(case, Case) else None
        if not held:
            yield case
    if held:
        yield held


def _was_run_again(first: Case, second: Case) -> bool:
    """pytest-rerunfailures writes a failed attempt as if it had passed, and the next attempt repeats its properties."""
    before, after = first.written, second.written
    goes_on = after[: len(before)] == before and (before[0][0] in dict(after[len(before) :]) if before else not after)
    return first.suite.is_pytest and not first.results and goes_on


class _Parser:
    """Gives the cases as they are written."""

    def __init__(self) -> None:
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler, self._expat.EndElementHandler = self._start, self._end
        self._expat.CharacterDataHandler, self._expat.EntityDeclHandler = self._text, self._refuse_entity
        self._finished: list[Case | Reject] = []
        self._open_tags: list[str] = []
        self._case: Case | None = None
        self._suites, self._count, self._lines_before, self._last_name = [Suite({}, {})], 0, 0, ""

    def read(self, text: Text) -> Iterator[Case | Reject]:
        """If the XML breaks off or goes wrong, a reject is the last item."""
        # XML allows nothing before its declaration, but an editor may have put a blank line there.
        first, size = text.read(limits.MIB), 0
        self._lines_before = first.removesuffix(first.lstrip()).count("\n")
        for chunk in chain([first.lstrip()], iter(lambda: text.read(limits.MIB), ""), [""]):
            try:
                self._expat.Parse(chunk, not chunk)
            except expat.ExpatError as error:
                yield from [*self._finished, self._damage(error, is_cut=not chunk)]
                return
            yield from self._finished
            self._finished, size = [], size + len(chunk)
            if chunk and size - self._expat.CurrentByteIndex > limits.XML_TAG_CHARS:
                raise PageError(f"it has a tag longer than the limit of {limits.mib(limits.XML_TAG_CHARS)}")

    def _damage(self, error: expat.ExpatError, is_cut: bool) -> Reject:
        # A report is often one long line, so a case's name says more than the line does.
        where = self._last_name and f"{'in' if self._case else 'after'} test case {self._last_name}"
        line = error.lineno + self._lines_before
        reason = f"the XML is damaged at column {error.offset + 1} ({expat.ErrorString(error.code)})"
        return cut_off(line, where) if is_cut else Reject(line, where, f"{reason}, and the rest cannot be read", True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open_tags.append(tag)
        if len(self._open_tags) > limits.NESTING:
            raise PageError(f"its elements are nested deeper than the limit of {limits.NESTING}")
        line, suite, case = self._expat.CurrentLineNumber + self._lines_before, self._suites[-1], self._case
        if tag == "property":
            name, value = attributes.get("name", ""), attributes.get("value", "")
            (case or suite).properties[name] = value
            if case:
                case.written.append((name, value))
        elif tag == "testcase":
            self._count += 1
            if self._count > limits.TESTS_PER_PAGE:
                raise PageError(f"it has more than the limit of {limits.TESTS_PER_PAGE:,} test cases")
            self._last_name = name = attributes.get("name", "")
            self._case = Case(line, name, full_name(attributes.get("classname", ""), name), attributes, suite)
        elif tag in _SUITES:
            is_pytest = suite.is_pytest or attributes.get("name") in ("pytest", "pytest tests")
            self._suites.append(Suite(attributes, dict(suite.properties), line, self._count, is_pytest))
        elif case and tag in _RESULTS:
            case.results.append(Result(tag, attributes.get("type", ""), attributes.get("message", "")))
        elif case and tag in _RERUNS:
            case.reruns += 1
        elif tag in ("failure", "error"):
            message = attributes.get("message", "")
            self._finished.append(Reject(line, message, f"the run failed outside any test case: {message[:200]!r}"))

    def _end(self, tag: str) -> None:
        self._open_tags.pop()
        if tag == "testcase" and self._case:
            self._finished.append(self._case)
            self._case = None
        elif tag in _SUITES:
            suite = self._suites.pop()
            counts = {name: suite.attributes.get(name, "") for name in ("tests", "failures", "errors")}
            said = ", ".join(f"{name}={count[:20]}" for name, count in counts.items() if count.strip("0 "))
            if said and self._count == suite.cases_before:
                self._finished.append(Reject(suite.line, said, f"a suite has no test case, though it says {said}"))

    def _text(self, text: str) -> None:
        result, tag = self._case and self._case.results and self._case.results[-1], self._open_tags[-1]
        # ctest says no more than "Failed", and then gives the test's output.
        if result and (tag in _RESULTS or (tag, result.message) == ("system-out", "Failed")):
            result.text = (result.text + text)[-_TRACEBACK_CHARS:]

    def _refuse_entity(self, name: str, *_: object) -> None:
        line = self._expat.CurrentLineNumber + self._lines_before
        raise PageError(f"line {line} declares the XML entity '{name}', and entities are never expanded")


_FRONTENDS = {"shlo": "stablehlo"}
_MEMORY_SPACES = {"owned": "system_memory", "borrowed": "system_memory", "systemmemory": "system_memory"}
# In the name of a tt-forge case: `test_module[Conv2D97-[((1, 3, 300, 300), torch.float32)]]`.
_TENSOR_IN_NAME = re.compile(r"\(\(([0-9]{1,18}(?:, [0-9]{1,18})*),?\), torch\.(\w+)\)")
# Python's default `repr` has the object's address, which differs in every run.
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def call_of(case: Case, tags: Mapping[str, Any]) -> Call | None:
    """From the properties of tt-mlir's builder, or the `tags` of tt-forge. None if the case names no op."""
    if tags.get("op_name"):
        return _tagged_call(case, tags)
    if case.properties.get("op_name"):
        return _builder_call(case)
    # tt-xla's op tests have no shapes, and their names repeat from module to module.
    op = next(filter(None, (tags.get(f"{kind}_op_name") for kind in ("shlo", "jax", "torch"))), None)
    return Call(op, signature(op, [], [f"test={case.test}"], [])) if isinstance(op, str) else None


def _builder_call(case: Case) -> Call:
    properties = case.properties
    name, frontend = properties["op_name"], properties.get("frontend", "")
    op = f"{_FRONTENDS.get(frontend, frontend)}.{name}" if frontend.isidentifier() and "." not in name else name
    parameters = {key.removeprefix("param_"): text for key, text in properties.items() if key.startswith("param_")}
    # One op is tested on several backends and cards, and on the CPU. If they shared a config, a failure on one
    # of them would only make it `mixed`, and would never be reported as a break.
    targets = {
        "backend": properties.get("backend"),
        "card": case.suite.properties.get("card"),
        "hoisted": "True" if "hoist" in case.name else None,
    }
    parameters |= {key: text for key, text in targets.items() if text}
    return _call(op, case, _builder_inputs(properties), [], parameters)


def _tagged_call(case: Case, tags: Mapping[str, Any]) -> Call:
    op, parameters = tags["op_name"], tags.get("op_params") or {}
    if not isinstance(op, str) or not isinstance(parameters, dict):
        raise UnreadableError(f"{op}, {parameters}", "an op's name and a dict of its parameters")
    sides = [tags.get(side) or [] for side in ("inputs", "outputs")]
    for side in sides:
        if not isinstance(side, list) or not all(isinstance(one, dict) for one in side):
            raise UnreadableError(str(side), "a list of tensors")
    inputs, outputs = (list(map(_described_tensor, side)) for side in sides)
    # A case that failed to compile has no tensors in its tags.
    inputs = inputs or [
        {"shape": [int(size) for size in sizes.split(",")], "dtype": dtype_named(dtype)}
        for sizes, dtype in _TENSOR_IN_NAME.findall(case.name)
    ]
    return _call(op, case, inputs, outputs, {key: str(value) for key, value in parameters.items()})


def _call(op: str, case: Case, inputs: Tensors, outputs: Tensors, parameters: Mapping[str, str]) -> Call:
    typed, spelled = {}, []
    for name, text in parameters.items():
        plain = text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text
        value, spelling = read_value(_ADDRESS.sub("", plain))
        typed[name] = value._replace(text=text)
        spelled.append(f"{name}={spelling}")
    if not inputs:
        # Without shapes, only its name tells a case from the op's other cases.
        spelled.append(f"test={case.name}")
    return call_with(op, inputs, outputs, typed, spelled, ("layout", "memory_space", "memory_layout", "grid"))


def _builder_inputs(properties: Mapping[str, str]) -> Tensors:
    keys = ("input_shapes", "input_dtypes")
    shapes, dtypes = (read_literal(properties.get(key) or "[]", f"a list of {key}", list) for key in keys)
    # A test that gives its one shape as a list, or its shapes as a tuple, is one level off.
    if shapes and all(isinstance(size, int) for size in shapes):
        shapes = [shapes]
    elif len(shapes) == 1 and isinstance(shapes[0], list) and any(isinstance(one, list) for one in shapes[0]):
        shapes, dtypes = shapes[0], dtypes * len(shapes[0])
    names = [dtype_named(str(dtype)) for dtype in dtypes] + [None] * len(shapes)
    # An optional input that is not passed has the shape `null`.
    return [{"shape": _shape(one), "dtype": name} for one, name in zip(shapes, names, strict=False) if one is not None]


def _described_tensor(described: Mapping[str, Any]) -> dict[str, Any]:
    dtype, space, layout = (str(described.get(key) or "") for key in ("data_type", "buffer_type", "layout"))
    layout = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", layout).lower()
    return {
        "shape": _shape(described.get("shape")),
        "dtype": dtype_named(dtype) or None,
        "memory_space": _MEMORY_SPACES.get(space.lower(), space.lower()) or None,
        "layout" if layout in ("tile", "row_major") else "memory_layout": layout or None,
        "grid": _shape(described["grid_shape"]) if described.get("grid_shape") else None,
    }


def _shape(sizes: Any) -> list[int]:
    if isinstance(sizes, str):
        # The first builder reports have each shape as the text of a tuple.
        sizes = read_literal(sizes, "a shape", list)
    if not isinstance(sizes, list) or not all(type(size) is int and size >= 0 for size in sizes):
        raise UnreadableError(str(sizes), "a shape such as `[1, 32]`")
    return sizes
