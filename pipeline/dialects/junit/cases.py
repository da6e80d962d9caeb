"""The test cases of a JUnit report, one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.tables.cells import Reject, cut_off
from pipeline.tables.text import Text

_RESULTS = ("failure", "error", "skipped")
# Of a traceback only the end is kept, which is where the exception is.
_TRACEBACK_CHARS = 20_000


@dataclass
class Result:
    """A `<failure>`, an `<error>` or a `<skipped>`."""

    tag: str
    type: str
    message: str
    text: str = ""


@dataclass
class Case:
    line: int
    name: str
    classname: str
    suite_properties: dict[str, str]
    properties: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)


def full_name(classname: str, name: str) -> str:
    """What a trace has as `extra['test']`."""
    return f"{classname}::{name}".removeprefix("::")


def read_cases(text: Text) -> Iterator[Case | Reject]:
    """If the XML breaks off or goes wrong, a reject is the last item."""
    collector = _Collector()
    # XML allows nothing before its declaration, but an editor may have put a blank line there.
    chunk = text.read(limits.MIB)
    collector.lines_before = chunk[: len(chunk) - len(chunk.lstrip())].count("\n")
    chunk, size = chunk.lstrip(), 0
    while True:
        try:
            collector.parser.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            yield from collector.take()
            line, where = error.lineno + collector.lines_before, collector.position()
            reason = f"the XML is damaged at column {error.offset + 1} ({expat.ErrorString(error.code)})"
            yield Reject(line, where, f"{reason}, and the rest cannot be read", True) if chunk else cut_off(line, where)
            return
        yield from collector.take()
        if not chunk:
            return
        size += len(chunk)
        if size - collector.parser.CurrentByteIndex > limits.XML_TAG_CHARS:
            raise PageError(f"it has a tag longer than the limit of {limits.mib(limits.XML_TAG_CHARS)}")
        chunk = text.read(limits.MIB)


class _Collector:
    """Expat's handlers."""

    def __init__(self) -> None:
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.EntityDeclHandler = self._refuse_entity
        self.lines_before = 0
        self._finished: list[Case] = []
        self._open_tags: list[str] = []
        self._suite_properties: dict[str, str] = {}
        self._case: Case | None = None
        self._last_name = ""

    def take(self) -> list[Case]:
        finished, self._finished = self._finished, []
        return finished

    def position(self) -> str:
        """A report is often one long line, so a case's name says more than the line does."""
        return f"{'in' if self._case else 'after'} test case {self._last_name}" if self._last_name else ""

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open_tags.append(tag)
        if len(self._open_tags) > limits.NESTING:
            raise PageError(f"its elements are nested deeper than the limit of {limits.NESTING}")
        if tag == "testsuite":
            self._suite_properties = {}
        elif tag == "testcase":
            self._last_name = attributes.get("name", "")
            line = self.parser.CurrentLineNumber + self.lines_before
            self._case = Case(line, self._last_name, attributes.get("classname", ""), self._suite_properties)
        elif tag == "property":
            properties = self._case.properties if self._case else self._suite_properties
            properties[attributes.get("name", "")] = attributes.get("value", "")
        elif tag in _RESULTS and self._case:
            self._case.results.append(Result(tag, attributes.get("type", ""), attributes.get("message", "")))

    def _end(self, tag: str) -> None:
        self._open_tags.pop()
        if tag == "testcase" and self._case:
            self._finished.append(self._case)
            self._case = None

    def _text(self, text: str) -> None:
        if self._case and self._case.results and self._open_tags[-1] in _RESULTS:
            result = self._case.results[-1]
            result.text = (result.text + text)[-_TRACEBACK_CHARS:]

    def _refuse_entity(self, name: str, *_: object) -> None:
        line = self.parser.CurrentLineNumber + self.lines_before
        raise PageError(f"line {line} declares the XML entity '{name}', and entities are never expanded")
