"""JUnit cases with their verdicts and tags, through junitparser and pandas. It makes no traces and no history."""

import ast
import os
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from junitparser import JUnitXml, Properties, Skipped, TestCase


def _row(case: TestCase) -> dict[str, Any]:
    properties = {one.name: one.value for one in case.child(Properties) or ()}  # type: ignore[no-untyped-call]
    tags = ast.literal_eval(properties.get("tags", "{}"))
    failures = [one for one in case.result if not isinstance(one, Skipped) or one.type == "pytest.xfail"]
    return {
        "test": f"{case.classname}::{case.name}",
        "verdict": "fail" if failures else "unknown" if case.result else "pass",
        "error": failures[0].message if failures else None,
        "seconds": case.time,
        "model": tags.get("model_name"),
        **{name: tags.get(name) for name in ("arch", "pcc", "pcc_threshold", "bringup_status", "shlo_op_name")},
    }


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.mkdir()
    suites = (suite for path in source.rglob("*.xml") for suite in JUnitXml.fromfile(str(path)))
    pd.DataFrame([_row(case) for suite in suites for case in suite]).to_parquet(out / "tests.parquet")
    # It skips the teardown, in which pyarrow's threads now and then abort the process.
    os._exit(0)
