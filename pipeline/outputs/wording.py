"""How runs, results and errors are put into words, wherever they are shown."""

import math
import re

from pipeline.core.escaping import shortened
from pipeline.core.times import show_run
from pipeline.query.snapshot import Row

RAISED = "the call raised"
# Where the stack that tt-metal appends begins, as in `sql/_masked.sql`.
_STACK = re.compile(r"\sbacktrace:")


def describe_run(run: Row) -> str:
    return show_run(run["run_at"], run["commit"])


def show_pcc(pcc: float | None) -> str:
    """Cut, not rounded: 0.98999 must not read as the 0.99 that passes."""
    return "none" if pcc is None else f"{math.floor(round(pcc * 10_000, 6)) / 10_000:.4f}"


def pcc_change(row: Row) -> str:
    """From `pcc_before` to `pcc_after`. Where the row has `has_raised` or `error`, they explain a missing PCC."""
    before, after = row["pcc_before"], row["pcc_after"]
    if after is None and (row.get("has_raised") or row.get("error")):
        ending = RAISED if row.get("has_raised") else "an error"
        return ending if before is None else f"PCC {show_pcc(before)} → {ending}"
    if before is None:
        return "no PCC" if after is None else f"PCC {show_pcc(after)}"
    return f"PCC {show_pcc(before)} → {show_pcc(after)}"


def show_duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(nanoseconds) >= size:
            return f"{nanoseconds / size:,.2f} {unit}"
    return f"{nanoseconds:,.0f} ns"


def one_line(text: str, longest: int) -> str:
    return shortened(" ".join(text.split()), longest)


def gist_of(error: str) -> str:
    """An error's first line is mostly a path in the compiler's source. The last before its stack says what happened."""
    return _STACK.split(error.strip())[0].rstrip().rpartition("\n")[2]
