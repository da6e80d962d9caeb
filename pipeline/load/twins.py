"""A page and its JSON twin, its rendering or its copy hold the same rows. Only one of them is stored."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from pipeline.core.page import stem_of
from pipeline.dialects.models import graph_numbers
from pipeline.dialects.names import op_in_name
from pipeline.load.identity import is_misnamed, is_shard
from pipeline.load.page import LoadedPage, without_rows
from pipeline.load.same_rows import same_models, same_rows
from pipeline.store.records import PageRecord

# JSON has the models and the full PCCs that the markdown lacks.
_RICHEST_FIRST = {form: rank for rank, form in enumerate(("json", "markdown", "csv", "html"))}


def without_twins(pages: Iterable[LoadedPage], threshold: float) -> list[LoadedPage]:
    """The pages, of which only the best of each set of twins still has its rows."""
    kept: dict[tuple[str, object], list[LoadedPage]] = {}
    settled = []
    for page in sorted(pages, key=_preference):
        record = page.record
        keys: list[tuple[str, object]] = [("place", _place(record)), ("calls", page.calls_digest)]
        rivals = [] if record.status in ("skipped", "twin") else [one for key in keys for one in kept.get(key, ())]
        outcome = next(filter(None, (_beside(page, better, threshold) for better in rivals)), page)
        settled.append(outcome)
        if outcome is page and record.was_read:
            for key in keys:
                kept.setdefault(key, []).append(page)
    return settled


def _preference(page: LoadedPage) -> tuple[object, ...]:
    record = page.record
    is_whole = (not record.was_read, record.is_cut_off, record.rejects)
    richness = (not record.errors, _RICHEST_FIRST.get(record.form or "", len(_RICHEST_FIRST)))
    return *is_whole, is_misnamed(record), *richness, not op_in_name(record.name), record.name


def _beside(page: LoadedPage, better: LoadedPage, threshold: float) -> LoadedPage | None:
    """What becomes of a page next to a better one; None if they are two pages."""
    record, other = page.record, better.record
    twin = without_rows(page.page, "twin", None, twin_of=other.name)
    if is_shard(record) or is_shard(other):
        return twin if _is_same_shard(page, better, threshold) else None
    are_neighbours = _place(record) == _place(other)
    if (are_neighbours or record.traces or record.op == other.op) and same_rows(page, better, threshold):
        if is_misnamed(record) and not are_neighbours:
            return without_rows(page.page, "missing", f"it has the rows of {other.name}, and none of its own")
        return twin
    if not are_neighbours:
        return None
    if record.status == "stored":
        reason = f"its rows differ from those of its twin {other.name}, which was stored"
        return without_rows(page.page, "missing", reason, op=None)
    # The op's rows are there. The run is incomplete only if this twin has errors, or may have, that the other lacks.
    may_have_errors = record.errors or (stem_of(record.name) + ".json" in record.name and not record.was_read)
    if may_have_errors and other.traces and other.errors is None:
        return without_rows(page.page, "missing", record.reason, op=None)
    return without_rows(page.page, "twin", record.reason, twin_of=other.name)


def _is_same_shard(one: LoadedPage, other: LoadedPage, threshold: float) -> bool:
    """Two shards can have the same calls and results, so only a copy or an export in another form is a twin."""
    ours, theirs = one.record, other.record
    is_copy = ours.sha256 == theirs.sha256 or (ours.traces and ours.form != theirs.form)
    if not ours.traces and ours.digest != theirs.digest:
        return False
    if not (is_copy and ours.model == theirs.model and same_rows(one, other, threshold) and same_models(one, other)):
        return False
    if ours.contents != "graph":
        return True
    # Two graphs of one model can be equal, and so can those of two models. If no model is named, the folder tells.
    has_model = bool(one.column("models").combine_chunks().flatten())
    is_same_model = has_model or _place(ours).parent == _place(theirs).parent
    return is_same_model and graph_numbers(ours.name) == graph_numbers(theirs.name)


def _place(record: PageRecord) -> PurePosixPath:
    return PurePosixPath(record.name).parent / stem_of(record.name).lower()
