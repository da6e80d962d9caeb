"""How a test case ended. Each has a PCC threshold of its own, so its result decides the verdict, and not its PCC."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pipeline.dialects.junit.cases import Case, Result, full_name
from pipeline.dialects.records import Outcome, Verdict

# These are in the call or have a column, so they are not repeated in `extra`.
_TYPED = re.compile(r"op_name|input_shapes|input_dtypes|param_.*|tags|op_params|inputs|outputs|model_name|pcc|atol")
# tt-forge repeats its compiler's whole configuration in every case.
_EXTRA_CHARS = 1000
_ERROR_CHARS = 4000
_EXCEPTION_LINE = re.compile(r"(?m)^E +(\S.*)")
# A C++ stack differs between two occurrences of one fault, and would split its cause. `sql/_masked.sql` knows only
# that of tt-metal, and these tests also raise with that of torch.
_STACK = re.compile(r"\s(?:backtrace:|Exception raised from |frame #0: )")
_MODULE_OF_EXCEPTION = re.compile(r"^(?:[a-z_]\w*\.)+(?=[A-Z]\w*: )")


def outcome_and_extra(case: Case, tags: Mapping[str, Any]) -> tuple[Outcome, dict[str, str]]:
    facts = {**case.suite_properties, **case.properties, **tags}
    failure = next(filter(_is_failure, case.results), None)
    return _outcome(case, facts, failure), _extra(case, facts, failure)


def _outcome(case: Case, facts: Mapping[str, Any], failure: Result | None) -> Outcome:
    verdict: Verdict = "fail" if failure else "unknown" if case.results else "pass"
    models = facts.get("model_name") or []
    pcc, atol = (facts.get(name) for name in ("pcc", "atol"))
    correlation = _number(pcc)
    return Outcome(
        verdict,
        _error(failure, case.properties.get("error_message")) if failure else None,
        list(dict.fromkeys(map(str, models))) if isinstance(models, list) else [str(models)],
        pcc=correlation if correlation is not None and abs(correlation) <= 1.1 else None,
        pcc_text=None if pcc is None else str(pcc),
        atol=_number(atol),
        atol_text=None if atol is None else str(atol),
    )


def _extra(case: Case, facts: Mapping[str, Any], failure: Result | None) -> dict[str, str]:
    extra = {name: str(value) for name, value in facts.items() if not _TYPED.fullmatch(name) and value is not None}
    if failure:
        extra |= {"result": "xfail" if failure.tag == "skipped" else failure.tag, "skip_reason": ""}
    elif case.results:
        extra |= {"result": "skipped", "skip_reason": case.results[0].message[:_EXTRA_CHARS]}
    short = {name: text for name, text in extra.items() if 0 < len(text) <= _EXTRA_CHARS}
    return short | {"test": full_name(case.classname, case.name)}


def _is_failure(result: Result) -> bool:
    return result.tag != "skipped" or result.type == "pytest.xfail"


def _error(failure: Result, recorded: str | None) -> str:
    """An xfail's message is the reason that someone once wrote down, so the error that was recorded comes first."""
    raised = _EXCEPTION_LINE.findall(failure.text)
    last_line = failure.text.strip().rpartition("\n")[2]
    is_xfail = failure.tag == "skipped"
    messages = [recorded if is_xfail else None, failure.message, *raised[-1:], last_line, recorded]
    message = next((text.strip() for text in messages if text and text.strip()), None)
    if not message:
        return "The test is expected to fail, and gives no reason." if is_xfail else "The test failed with no message."
    return _MODULE_OF_EXCEPTION.sub("", _STACK.split(message[:_ERROR_CHARS])[0].rstrip())


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return None if math.isnan(number) or isinstance(value, bool) else number
