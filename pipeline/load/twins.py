"""A page and its JSON twin, or its rendering, hold the same rows. Only one of them is stored."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.load.page import LoadedPage, without_rows

# JSON has the errors and models that the markdown lacks.
_RICHEST_FIRST = ("json", "markdown", "csv", "html", "")
# The markdown prints two decimals.
_ROUNDING = 0.0051


def without_twins(namesakes: Sequence[LoadedPage]) -> list[LoadedPage]:
    """Of pages whose file names differ only in the extension, the rows of each distinct one."""
    kept: list[LoadedPage] = []
    settled = []
    for page in sorted(namesakes, key=_preference):
        verdicts = (_beside(page, better) for better in kept if page.record.status != "skipped")
        outcome = next(filter(None, verdicts), page)
        settled.append(outcome)
        if outcome is page and page.record.is_held:
            kept.append(page)
    return settled


def _preference(page: LoadedPage) -> tuple[bool, bool, int, int, str]:
    record = page.record
    return not record.is_held, record.is_cut_off, record.rejects, _RICHEST_FIRST.index(page.form), record.name


def _beside(page: LoadedPage, better: LoadedPage) -> LoadedPage | None:
    """What becomes of a page next to a better namesake; None if they are two pages."""
    record, name = page.record, better.record.name
    neighbours = PurePosixPath(record.name).parent == PurePosixPath(name).parent
    if (neighbours or page.form != better.form) and _same_rows(page, better):
        return without_rows(record, "twin", None, twin_of=name)
    if not neighbours:
        return None
    if record.status != "stored":
        return without_rows(record, "twin", record.reason, twin_of=name)
    return without_rows(record, "missing", f"its rows differ from those of its twin {name}, which was stored", op=None)


def _same_rows(one: LoadedPage, other: LoadedPage) -> bool:
    if not one.record.is_held or one.calls_digest != other.calls_digest:
        return False
    ours, theirs = (pa.chunked_array(page.pccs, pa.float64()) for page in (one, other))
    apart = pc.greater(pc.abs(pc.subtract(ours, theirs)), _ROUNDING)
    return not pc.any(pc.coalesce(apart, pc.not_equal(ours.is_valid(), theirs.is_valid()))).as_py()
