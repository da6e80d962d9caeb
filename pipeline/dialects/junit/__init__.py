"""JUnit XML as pytest writes it for tt-mlir, tt-forge and tt-xla. A test case that names an op is a trace."""

import re
from collections.abc import Iterator
from typing import Any

from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.junit.calls import builder_call, tagged_call
from pipeline.dialects.junit.cases import Case, read_cases
from pipeline.dialects.junit.outcomes import outcome_and_extra
from pipeline.dialects.literals import read_literal
from pipeline.dialects.records import Trace, UnreadableError
from pipeline.tables.cells import Reject

_PROLOG = r"(?:\s|<\?[^>]*>|<!--.*?-->)*+"
_REPORT = re.compile(rf"(?s){_PROLOG}(?:<testsuites?[\s>/]|<!DOCTYPE(?! (?i:html)).*<testsuite)")
_ONLY_A_START = re.compile(r"\s*(?:<\?xml[^>]*>?)?\s*(?:<\??\w*)?")
_NAMES_AN_OP = re.compile(r"""['"]op_name['"]""")


def _claims(document: Document) -> bool:
    head = document.text.head
    return bool(_REPORT.match(head) or (document.name.lower().endswith(".xml") and _ONLY_A_START.fullmatch(head)))


def _read(document: Document) -> Iterator[Trace | Reject]:
    is_empty = True
    for case in read_cases(document.text):
        if row := case if isinstance(case, Reject) else _row(case):
            is_empty = False
            yield row
    if is_empty:
        raise SkippedPageError("it is a test report in which no case names an op")


def _row(case: Case) -> Trace | Reject | None:
    try:
        tags = _tags(case.properties.get("tags", ""))
        if tags.get("op_name"):
            call = tagged_call(case, tags)
        elif case.properties.get("op_name"):
            call = builder_call(case)
        else:
            return None
    except UnreadableError as error:
        return Reject(case.line, f"{case.name}: {case.properties}", f"in test case {case.name[:200]}, {error}")
    outcome, extra = outcome_and_extra(case, tags)
    return Trace(case.line, call, outcome, case.name, extra)


def _tags(text: str) -> dict[str, Any]:
    """The tags of a model's test are not read, so nothing that they hold can cause a reject."""
    tags = read_literal(text, "a Python dict of tags") if _NAMES_AN_OP.search(text) else {}
    if not isinstance(tags, dict):
        raise UnreadableError(text, "a Python dict of tags")
    return tags


DIALECT = Dialect(
    "junit", [RecordReader("xml", _claims, _read)], extensions=["xml"], is_sharded=True, rows_ran_alone=True
)
