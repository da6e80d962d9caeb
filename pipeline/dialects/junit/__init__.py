"""JUnit XML, from pytest, lit, ctest or gtest. Every case is a test, and one that names an op is a trace too.

A case has a PCC threshold of its own, so the feed's plays no part.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, Literal

from xxhash import xxh3_64, xxh3_64_hexdigest

from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.junit.cases import Case, Result, call_of, read_cases
from pipeline.dialects.paths import target_in_path, target_named
from pipeline.dialects.records import AboutPage, Call, OtherRows, Outcome, Trace, UnreadableError, fault_in_op_name
from pipeline.dialects.syntax import read_literal
from pipeline.tables.cells import Reject
from pipeline.tables.json_rows import as_dict

Facts = Mapping[str, Any]
_Targets = dict[int, set[str | None]]

_PROLOG = r"(?:\s|<\?[^>]*>|<!--.*?-->)*+"
_REPORT = re.compile(rf"(?s){_PROLOG}(?:<testsuites?[\s>/]|<!DOCTYPE(?! (?i:html)).*<testsuite)")
_ONLY_A_START = re.compile(r"\s*(?:<\?xml[^>]*>?)?\s*(?:<\??\w*)?")
_NAMES_AN_OP = re.compile(r"""['"]op_name['"]""")
_ARCH_TAG = re.compile(r"""['"]arch['"]: *['"]([^'"]+)""")
_TESTS_PER_BATCH = 4096

# These are in a trace's call or have a column, so they are not repeated in its `extra`.
_TYPED = re.compile(r"op_name|input_shapes|input_dtypes|param_.*|tags|op_params|inputs|outputs|model_name|pcc|atol")
_FACTS_OF_A_TEST = (
    *("run_mode", "parallelism", "bringup_status", "model_test_status", "category", "group", "owner", "backend"),
    *("failure_stage", "execution_stage", "achieved_compile_depth", "pcc_assertion_enabled", "git_sha"),
)
# tt-forge repeats its compiler's whole configuration in every case.
_EXTRA_CHARS = 1000
_FRAMEWORKS = {
    **{name: name for name in ("pytorch", "jax", "onnx", "tensorflow", "tflite", "paddlepaddle")},
    "pt": "pytorch",
    "torch": "pytorch",
    "tf": "tensorflow",
    "pd": "paddlepaddle",
}

_ERROR_CHARS = 4000
_EXCEPTION_LINE = re.compile(r"(?m)^E +(\S.*)")
# What a compiler or FileCheck says in lit's output, where the first error is the cause of the rest.
_DIAGNOSTIC = re.compile(r"(?im)\berror: \S.*")
# The last is all that XLA passes on of any failure in its plugin.
_SAYS_NOTHING = re.compile(r"collection failure|internal error|Failed|[\w.: ]*Error code: \d+")
# A C++ stack differs between two occurrences of one fault, and would split its cause. `sql/_causes.sql` knows only
# that of tt-metal, and these tests also raise with that of torch.
_STACK = re.compile(r"\s(?:backtrace:|Exception raised from |frame #0: )")
_MODULE_OF_EXCEPTION = re.compile(r"^(?:[a-z_]\w*\.)+(?=[A-Z]\w*: )")
_COMPARISON = re.compile(
    r"(?i)(?<![a-z])(?:pcc|atol|allclose)(?![a-z'\"]).{0,80}?(?:fail|below|too low|less than|required|expected| < )"
    r"|data mismatch|are not close|not equal to tolerance|GoldenException"
)
_RAISED_BY_A_CHECK = re.compile(r"(?i)assert|failed: ")
# A scalar that was not made a float: `np.float64(0.99)`, `Array(0.99, dtype=float32)`.
_WRAPPED_NUMBER = re.compile(r"[\w.]+\(([^,()]+)[^()]*\)")


def _claims(document: Document) -> bool:
    head = document.text.head
    return bool(_REPORT.match(head) or (document.name.lower().endswith(".xml") and _ONLY_A_START.fullmatch(head)))


def _read(document: Document) -> Iterator[Trace | OtherRows | AboutPage | Reject]:
    in_path, by_suite = target_in_path(document.name, document.source), cache(partial(_targets_by_suite, document))
    tests: list[dict[str, Any]] = []
    stamp, is_empty = xxh3_64(), True
    for case in read_cases(document.text):
        is_empty = False
        if isinstance(case, Reject):
            yield case
            continue
        stamp.update(_signs_of_a_run(case).encode())
        if not case.name and not case.results:
            # pytest writes this for the test that was running when it was stopped.
            yield Reject(case.line, "", "a test case has no name and no result, so the run was interrupted")
            continue
        tags, call = {}, None
        try:
            tags = _tags(case.properties.get("tags", ""))
            call = call_of(case, tags)
        except UnreadableError as error:
            yield Reject(case.line, f"{case.name}: {case.properties}", f"in test case {case.name[:200]}, {error}")
        test, trace = _rows(case, tags, call, _target(case, tags, by_suite) or in_path)
        tests.append(test)
        if trace:
            yield trace
        if len(tests) == _TESTS_PER_BATCH:
            yield OtherRows("tests", tests)
            tests = []
    if is_empty:
        raise SkippedPageError("it is a test report with no test case")
    if tests:
        yield OtherRows("tests", tests)
    yield AboutPage(stamp.hexdigest() if stamp.digest() != xxh3_64().digest() else None)


def _signs_of_a_run(case: Case) -> str:
    """What would be different if the case had run again."""
    times = (case.attributes.get("timestamp"), case.properties.get("start_timestamp"))
    of_suite = (case.suite.attributes.get("timestamp"), case.suite.properties.get("git_sha"))
    durations = (_number(attributes.get("time")) for attributes in (case.attributes, case.suite.attributes))
    return "".join(f"{sign} " for sign in (*times, *of_suite, *durations) if sign)


def _target(case: Case, tags: Facts, by_suite: Callable[[], _Targets]) -> str | None:
    """A case that died before it could write its tags ran where the cases around it did."""
    named = {target_named(tags.get("arch"))}
    if not tags and "op_name" not in case.properties:
        named = by_suite().get(case.suite.cases_before) or set().union(*by_suite().values())
    return (next(iter(named)) if len(named) == 1 else None) or target_named(case.suite.properties.get("card"))


def _targets_by_suite(document: Document) -> _Targets:
    """Takes a second pass, since the case that died can be the first."""
    named = defaultdict(set)
    with document.reopen() as text:
        for case in read_cases(text):
            if isinstance(case, Case) and (arch := _ARCH_TAG.search(case.properties.get("tags", ""))):
                named[case.suite.cases_before].add(target_named(arch[1]))
    return named


def _rows(case: Case, tags: Facts, call: Call | None, target: str | None) -> tuple[dict[str, Any], Trace | None]:
    """The case as a test, and as a trace if it is one."""
    facts = {**case.suite.properties, **case.properties, **tags}
    failure = next(filter(_is_failure, case.results), None)
    outcome = _outcome(case, facts, failure, target)
    ending, trace = _ending(case, facts, failure, outcome.verdict), None
    if call:
        extra = {name: value for name, value in facts.items() if not _TYPED.fullmatch(name)}
        trace = Trace(case.line, call, outcome, case.name, _short(extra | ending) | {"test": case.test})
    call = None if not call or fault_in_op_name(call.op) else call
    return {
        "test": case.test or case.suite.attributes.get("name") or "(no name)",
        "target": outcome.target,
        "model": outcome.models[0] if len(outcome.models) == 1 else None,
        "verdict": outcome.verdict,
        # Of a test that did not run, it says that its project meant it not to.
        "is_expected": outcome.is_expected or (not failure and any(one.type == "pytest.xfail" for one in case.results)),
        "is_inaccurate": _is_inaccurate(facts, failure, outcome),
        "error": outcome.error,
        "pcc": outcome.pcc,
        "pcc_threshold": _number(facts.get("pcc_threshold")),
        "seconds": _number(case.attributes.get("time")),
        "op": call and call.op,
        "config_id": call and xxh3_64_hexdigest(call.signature.encode()),
        "line": case.line,
        "extra": _short(_about(case, facts, outcome) | ending) | _pytest_address(case),
    }, trace


def _tags(text: str) -> Any:
    """Other projects have a property of this name too, with a list of words."""
    is_ours = text.lstrip().startswith("{") or _NAMES_AN_OP.search(text)
    return read_literal(text, "a Python dict of tags", dict) if is_ours else {}


def _outcome(case: Case, facts: Facts, failure: Result | None, target: str | None) -> Outcome:
    models = facts.get("model_name") or []
    pcc, atol = facts.get("pcc"), facts.get("atol")
    # tt-torch writes -1 for both if it compared nothing.
    correlation, distance = (None, None) if atol == -1 else (_number(pcc), _number(atol))
    return Outcome(
        _verdict(case, facts, failure),
        _error(failure, case.properties.get("error_message")) if failure else None,
        list(dict.fromkeys(map(str, models))) if isinstance(models, list) else [str(models)],
        pcc=correlation if correlation is not None and abs(correlation) <= 1.1 else None,
        pcc_text=None if pcc is None else str(pcc),
        atol=distance,
        atol_text=None if atol is None else str(atol),
        target=target,
        is_expected=bool(failure and failure.tag == "skipped"),
    )


def _verdict(case: Case, facts: Facts, failure: Result | None) -> Literal["pass", "fail", "unknown"]:
    if failure or any(map(_is_xpass, case.results)):
        return "fail" if failure else "pass"
    # ctest and gtest can say in an attribute alone how a case ended.
    states = {case.attributes.get(name, "").lower() for name in ("status", "result")}
    if states & {"fail", "failed", "failure", "error"}:
        return "fail"
    if case.results or states & {"notrun", "disabled", "skipped", "suppressed"}:
        return "unknown"
    # With its PCC check switched off, a model's test is green whatever the result.
    is_wrong = facts.get("bringup_status") == "INCORRECT_RESULT" and not facts.get("op_name")
    return "fail" if is_wrong or _is_below_threshold(facts) else "pass"


def _is_failure(result: Result) -> bool:
    if result.tag == "skipped":
        # tt-mlir's `skip_exec` only compiles, and then calls `pytest.xfail`.
        return result.type == "pytest.xfail" and "Execution marked as skip" not in result.message + result.text
    return not _is_xpass(result)


def _is_xpass(result: Result) -> bool:
    return result.tag == "failure" and (result.message or result.text).startswith("[XPASS(strict)]")


def _is_below_threshold(facts: Facts) -> bool:
    pcc, threshold = _number(facts.get("pcc")), _number(facts.get("pcc_threshold"))
    return threshold is not None and (str(facts.get("pcc")) == "nan" if pcc is None else pcc < threshold)


def _is_inaccurate(facts: Facts, failure: Result | None, outcome: Outcome) -> bool:
    status = str(facts.get("bringup_status"))
    is_wrong = status == "INCORRECT_RESULT" or facts.get("comparison_passed") is False or _is_below_threshold(facts)
    if not failure or failure.tag == "error":
        return is_wrong and outcome.verdict == "fail" and not failure
    error = outcome.error or ""
    # An xfail's message can be out of date, and so can the status of a test that raised something else.
    if outcome.is_expected:
        return is_wrong or (not status.startswith("FAILED") and bool(_COMPARISON.search(error)))
    return bool(_COMPARISON.search(error) or (is_wrong and _RAISED_BY_A_CHECK.match(error)))


def _error(failure: Result, recorded: str | None) -> str:
    """An xfail's message is the reason that someone once wrote down, so the error that was recorded comes first."""
    is_xfail = failure.tag == "skipped"
    said = None if _SAYS_NOTHING.fullmatch(failure.message) else failure.message
    raised = _EXCEPTION_LINE.findall(failure.text)[-1:] or _DIAGNOSTIC.findall(failure.text)[:1]
    last_line = failure.text.strip("-* \t\r\n").rpartition("\n")[2]
    first = recorded if is_xfail or (failure.message and not said) else None
    messages = [first, said, *raised, last_line, recorded, failure.message]
    message = next((text.strip() for text in messages if text and text.strip()), None)
    if not message:
        return "The test is expected to fail, and gives no reason." if is_xfail else "The test failed with no message."
    return _MODULE_OF_EXCEPTION.sub("", _STACK.split(message[:_ERROR_CHARS])[0].rstrip())


def _ending(case: Case, facts: Facts, failure: Result | None, verdict: str) -> dict[str, Any]:
    """What the verdict does not tell of how the case ended."""
    if any(map(_is_xpass, case.results)) and not failure:
        return {"result": "xpass", "xfail_passes": True}
    if failure and failure.tag == "skipped":
        # tt-xla calls `pytest.xfail` at the end of a listed test even if all went well, and says so in its tags.
        passes = facts.get("bringup_status") == "PASSED" and "RM_XFAIL" in str(facts.get("guidance"))
        return {"result": "xfail", "skip_reason": None, "xfail_passes": passes or None}
    if failure:
        return {"result": failure.tag, "skip_reason": None}
    if verdict == "unknown":
        reasons = (result.message or result.text.strip() for result in case.results)
        return {"result": "skipped", "skip_reason": next(reasons, case.attributes.get("status", ""))[:_EXTRA_CHARS]}
    return {}


def _about(case: Case, facts: Facts, outcome: Outcome) -> dict[str, Any]:
    """What tests can be grouped by. Older reports have the framework and the family only in names."""
    info, reason = as_dict(facts.get("model_info")), as_dict(facts.get("failing_reason"))
    folders = case.attributes.get("classname", "").split(".")[:-1]
    prefixes = [model.partition("_")[0] for model in outcome.models if len(outcome.models) == 1]
    stated = str(info.get("framework") or facts.get("framework") or "").lower()
    frameworks = (_FRAMEWORKS.get(name) for name in (*prefixes, *folders))
    below = folders[folders.index("models") + 1 :] if "models" in folders else []
    return {name: facts.get(name) for name in _FACTS_OF_A_TEST} | {
        "framework": _FRAMEWORKS.get(stated, stated) or next(filter(None, frameworks), None),
        "family": info.get("model_arch") or info.get("model") or (below and below[-(below[0] in _FRAMEWORKS)]) or None,
        "failing_reason": reason.get("name"),
        "atol": outcome.atol,
        "reruns": case.reruns or None,
    }


def _pytest_address(case: Case) -> dict[str, str]:
    """pytest writes the node id `a/test_b.py::TestC::test_d` as the class `a.test_b.TestC` and the name `test_d`."""
    file, classname = (case.attributes.get(name, "") for name in ("file", "classname"))
    if not case.suite.is_pytest or not case.name or classname == "pytest":
        return {"file": file} if file else {}
    # A module that could not be collected has no class, and stands as the name.
    parts = (classname or case.name).split(".")
    module = file.removesuffix(".py").replace("\\", "/").replace("/", ".").split(".")
    count = len(module)
    if parts[:count] != module:
        count = max((n for n, part in enumerate(parts, 1) if not part[:1].isupper()), default=1)
        file = "/".join(parts[:count]) + ".py"
    return {"file": file, "nodeid": "::".join([file, *parts[count:], *([case.name] if classname else [])])}


def _short(facts: Facts) -> dict[str, str]:
    texts = {name: str(value) for name, value in facts.items() if value is not None}
    return {name: text for name, text in texts.items() if 0 < len(text) <= _EXTRA_CHARS}


def _number(value: Any) -> float | None:
    wrapped = isinstance(value, str) and _WRAPPED_NUMBER.fullmatch(value[:100])
    try:
        number = float(wrapped[1] if wrapped else value)
    except (TypeError, ValueError):
        return None
    return None if math.isnan(number) or isinstance(value, bool) else number


DIALECT = Dialect(
    "junit", [RecordReader("xml", _claims, _read)], version=2, extensions=["xml"], is_sharded=True, rows_ran_alone=True
)
