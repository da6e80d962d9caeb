"""Which copy of a page wins?

A shard is known by its content, and any other page by its ops.

1. Twins have the same rows. The most whole, and then the richest, is stored.
2. An op has one page in a run. Another that is not its twin is reported as missing.
3. An appended page takes the place of the page for its op, or of a failed attempt at itself, and of nothing else.
4. A run that is stored again loses no page, no end of a page and no errors, unless the user says so.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.errors import OptraceError
from pipeline.core.page import Page, stem_of
from pipeline.core.staging import Staging
from pipeline.core.text import counted, first_few
from pipeline.core.times import show_time
from pipeline.dialects.paths import graph_numbers, model_in_path, target_in_path
from pipeline.dialects.reading import dialect_named, op_in_name
from pipeline.load.page import LoadedPage, without_rows
from pipeline.sources.fetch import path_of
from pipeline.store.records import Manifest, PageRecord

# What to do if the run is already stored.
#   keep_pages: replace it, unless that would drop a page, the end of one, or its errors.
#   repeat: the same, but a page that the source no longer lists may go. For a nightly job that runs again.
#   replace: replace it in any case.
#   append: add the pages to it.
Mode = Literal["keep_pages", "repeat", "replace", "append"]

# JSON has the models and the full PCCs that the markdown lacks.
_RICHEST_FIRST = {form: rank for rank, form in enumerate(("json", "markdown", "csv", "html"))}
# The markdown prints two decimals.
_ROUNDING = 0.0051
_FAR_FEWER = 0.75


# What a page is known by


def is_shard(page: PageRecord) -> bool:
    dialect = dialect_named(page.dialect)
    return bool(dialect and dialect.is_sharded)


def copy_key(page: Page) -> tuple[object, ...]:
    """Its bytes, and all that a reader takes from its path. Of the pages that share this, only one is parsed."""
    model = page.model or model_in_path(page.name, page.source)
    target = target_in_path(page.name, page.source)
    return page.sha256, PurePosixPath(page.name).name, page.model, model, target, graph_place(page.name, bool(model))


def graph_place(name: str, has_model: bool) -> tuple[str, ...]:
    """Two graphs of one model can be equal, and so can those of two models. If no model is named, the folder tells."""
    return *graph_numbers(name), "" if has_model else str(PurePosixPath(name).parent)


def _ops_of(page: PageRecord) -> set[str]:
    """The ops whose page it is, even if it has no rows."""
    return set() if is_shard(page) else {*page.files, *([page.op] if page.op else [])}


def _place(page: PageRecord) -> PurePosixPath:
    """What a page shares with the twin that is published beside it."""
    return PurePosixPath(page.name).parent / stem_of(page.name).lower()


def _is_misnamed(page: PageRecord) -> bool:
    """Its name says one op and its rows another, as when a host answers for a lost page with its neighbour."""
    named = op_in_name(page.name)
    return bool(named and page.op and not f"{named.lower()}.".startswith(f"{page.op.lower()}."))


def _is_cut_copy(part: PageRecord, whole: PageRecord, staging: Staging) -> bool:
    """Whether `part` could not be read in full, and `whole` starts with the same bytes."""
    if part.status not in ("partial", "missing") or not (part.size and whole.sha256 and whole.was_read):
        return False
    digest, left = hashlib.sha256(), part.size
    with staging.open(whole.sha256) as stream:
        while left and (block := stream.read(min(left, limits.MIB))):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest() == part.sha256


# 1 and 2: within a run


def settled(pages: Iterable[LoadedPage], threshold: float) -> list[LoadedPage]:
    """The pages in the order of their names. Only those that count still have rows."""
    return sorted(_one_page_per_op(_without_twins(pages, threshold)), key=lambda page: page.record.name)


def _without_twins(pages: Iterable[LoadedPage], threshold: float) -> Iterable[LoadedPage]:
    def preference(page: LoadedPage) -> tuple[object, ...]:
        record = page.record
        damage = (not record.was_read, record.is_cut_off, record.rejects, _is_misnamed(record))
        richness = (not record.errors, _RICHEST_FIRST.get(record.form or "", len(_RICHEST_FIRST)))
        return not page.is_kept, *damage, *richness, not op_in_name(record.name), record.name

    winners: dict[object, list[LoadedPage]] = defaultdict(list)
    for page in sorted(pages, key=preference):
        keys = (_place(page.record), page.record.likeness)
        is_open = not page.is_kept and page.record.status != "skipped"
        alike = [one for key in keys for one in winners[key]] if is_open else []
        outcome = next(filter(None, (_beside(page, better, threshold) for better in alike)), page)
        if outcome is page and page.record.was_read:
            for key in keys:
                winners[key].append(page)
        yield outcome


def _beside(page: LoadedPage, better: LoadedPage, threshold: float) -> LoadedPage | None:
    """What becomes of a page next to a better one; None if they are two pages."""
    record, other = page.record, better.record
    if is_shard(record) or is_shard(other):
        # Two jobs can have the same results, so only a copy or an export in another form is a twin.
        is_copy = record.sha256 == other.sha256 or (record.traces and record.form != other.form)
        is_twin = is_copy and record.was_read and record.likeness == other.likeness
        return without_rows(page.page, "twin", None, twin_of=other.name) if is_twin else None
    are_neighbours = _place(record) == _place(other)
    if (are_neighbours or record.traces or record.op == other.op) and _same_rows(page, better, threshold):
        if _is_misnamed(record) and not are_neighbours:
            return without_rows(page.page, "missing", f"it has the rows of {other.name}, and none of its own")
        return without_rows(page.page, "twin", None, twin_of=other.name)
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


def _same_rows(one: LoadedPage, other: LoadedPage, threshold: float) -> bool:
    """The same calls, with the same PCCs, verdicts and errors.

    A twin may round its PCCs, or have no column for errors. A verdict may differ for those reasons only.
    """
    if not (one.record.was_read and other.record.was_read) or one.record.likeness != other.record.likeness:
        return False
    pages = (one, other)
    pccs, verdicts, errors = zip(*(page.columns("pcc", "verdict", "error") for page in pages), strict=True)
    if _any(pc.coalesce(pc.greater(pc.abs(pc.subtract(*pccs)), _ROUNDING), pc.xor(*map(pc.is_valid, pccs)))):
        return False
    unexplained = pc.not_equal(*verdicts)
    if one.record.errors is None or other.record.errors is None:
        unexplained = pc.and_(unexplained, pc.and_(*map(pc.is_null, errors)))
    elif _any(pc.not_equal(*(without_spacing(own.fill_null("")) for own in errors))):
        return False
    is_rounded = pc.or_(*(pc.less(pc.abs(pc.subtract(pcc, pc.round(pcc, 2))), 1e-9) for pcc in pccs))
    by_pcc = pc.and_(*map(pc.equal, verdicts, (pc.if_else(pc.less(pcc, threshold), "fail", "pass") for pcc in pccs)))
    return not _any(pc.and_not(unexplained, pc.and_(is_rounded, by_pcc).fill_null(False)))


def without_spacing(errors: pa.Array) -> pa.Array:
    """Each form has its own way to break a line."""
    return pc.replace_substring_regex(errors, r"(?i)\s|<br ?/?>", "") if len(errors) else errors


def _any(mask: pa.ChunkedArray) -> bool:
    return bool(pc.any(mask).as_py())


def _one_page_per_op(pages: Iterable[LoadedPage]) -> Iterable[LoadedPage]:
    """If two were stored, a row that breaks in one would only make its config `mixed`."""

    def preference(page: LoadedPage) -> tuple[object, ...]:
        record = page.record
        doubts = (_is_misnamed(record), record.is_cut_off, -record.traces, not op_in_name(record.name))
        return not page.page.was_stored, *doubts, record.name

    page_of: dict[str, str] = {}
    for page in sorted(pages, key=preference):
        record = page.record
        ops = [] if is_shard(record) else list(record.files)
        # An earlier release stored such pages side by side. A rebuild does not take rows away.
        if taken := [op for op in ops if op in page_of and not page.page.was_stored]:
            reason = f"it is a second page for {first_few(taken, 3)}, beside {page_of[taken[0]]}, which was stored"
            lost_op = op_in_name(record.name) if _is_misnamed(record) else None
            yield without_rows(page.page, "missing", reason, op=lost_op)
        else:
            page_of = dict.fromkeys(ops, record.name) | page_of
            yield page


# 3: appending


def appended(
    stored: Manifest, new: Sequence[LoadedPage], read: Callable[[Page], LoadedPage], threshold: float, staging: Staging
) -> tuple[list[PageRecord], list[Page], list[str]]:
    """Which of a run's pages stay, which of the new ones join them, and warnings."""
    known = {_origin(old) for old in stored.pages if is_shard(old) or old.status == "skipped"}
    new = [page for page in new if _origin(page.record) not in known]
    shards = [old for old in stored.pages if is_shard(old)]
    if cut := [page for page in new if any(_is_cut_copy(page.record, whole, staging) for whole in shards)]:
        raise _refusal(stored, f"add {cut[0].record.name}, which is a cut copy of a shard that it has.")
    arrived = [page for page in new if page.record.was_read]
    going, warnings = set(), []
    for old in stored.pages:
        rivals = [page for page in arrived if _ops_of(page.record) & _ops_of(old)]
        may_be_twin = rivals and old.was_read and old.form != rivals[0].record.form
        if rivals and not (may_be_twin and _same_rows(read(old.as_page()), rivals[0], threshold)):
            _check_is_covered(stored, old, rivals)
            going.add(old.name)
            if old.was_read and old.sha256 != rivals[0].record.sha256:
                names = first_few([page.record.name for page in rivals], 3)
                errors = f", which had {counted(old.errors, 'error')}" if old.errors else ""
                warnings.append(f"{names} took the place of the stored page {old.name}{errors}.")
        elif old.status != "stored" and any(_is_failed_attempt(old, one.record, shards, staging) for one in arrived):
            going.add(old.name)
        elif old.status == "missing" and is_shard(old) and any(is_shard(page.record) for page in arrived):
            warnings.append(
                f"Nothing shows that an appended shard is a second attempt at {old.name}. "
                "If one is, ingest all the run's whole shards again without --append."
            )
    replaced_ops = {op for old in stored.pages if old.name in going for op in _ops_of(old)}
    going |= {old.name for old in stored.missing if op_in_name(old.name) in replaced_ops}
    kept = [old for old in stored.pages if not going & {old.name, old.twin_of}]
    unchanged = {(old.name, copy_key(old.as_page())) for old in kept}
    added = [one.page for one in new if (one.page.name, copy_key(one.page)) not in unchanged]
    return kept, added, warnings


def _origin(page: PageRecord) -> tuple[str | None, ...]:
    """The same for a file that is appended twice, though its name was made unique the first time."""
    return page.sha256, page.problem, page.model, path_of(page.as_page())


def _check_is_covered(stored: Manifest, old: PageRecord, rivals: Sequence[LoadedPage]) -> None:
    """A page is kept or dropped as a whole."""
    arriving = {op for page in rivals for op in _ops_of(page.record)}
    if others := sorted(_ops_of(old) - arriving):
        raise _refusal(
            stored,
            f"give it a second page for {first_few(sorted(arriving & _ops_of(old)), 3)}, beside {old.name}, which "
            f"also has {first_few(others, 3)}. Append pages for those too, or ingest the whole run with --replace.",
        )


def _is_failed_attempt(old: PageRecord, new: PageRecord, shards: Sequence[PageRecord], staging: Staging) -> bool:
    if old.status != "missing":
        return is_shard(new) and _is_cut_copy(old, new, staging)
    if not is_shard(new):
        return PurePosixPath(old.name).name == PurePosixPath(new.name).name
    # Shards share their file names. A path tells them apart, unless every job of the run writes to it.
    path = path_of(new.as_page())
    if path_of(old.as_page()) == path and not any(one.was_read and path_of(one.as_page()) == path for one in shards):
        return True
    return _is_cut_copy(old, new, staging)


def to_read_again(kept: Sequence[PageRecord], added: Sequence[PageRecord]) -> set[str]:
    """The names of the few stored pages that appended ones may change, or whose rows they must be compared with."""
    tables = [new for new in added if not is_shard(new) and new.status != "skipped"]
    ops, places = {op for new in tables for op in _ops_of(new)}, {_place(new) for new in tables}
    compared = {old.name for old in kept if not is_shard(old) and (_ops_of(old) & ops or _place(old) in places)}
    names = compared | {old.name for old in kept if any(changes_reading(old, new) for new in added)}
    names |= {old.twin_of for old in kept if old.name in names and old.twin_of}
    return names | {old.name for old in kept if old.twin_of in names}


def changes_reading(page: PageRecord, other: PageRecord) -> bool:
    """A report looks for a manifest, which has no rows. A dump or a profile looks at its model's others beside it."""
    if not (page.looks_at_others and page.was_read and page.dialect == other.dialect):
        return False
    if page.contents == "verdicts":
        return not other.was_read
    return other.was_read and _folder_and_model(page.name, page.model) == _folder_and_model(other.name, other.model)


@lru_cache(maxsize=4096)
def _folder_and_model(name: str, model: str | None) -> tuple[str, str | None]:
    return name.rpartition("/")[0], model or model_in_path(name)


# 4: storing a run again


def check_replacement(stored: Manifest, new: Sequence[PageRecord], mode: Mode, staging: Staging) -> list[str]:
    """Refuses to drop a page, its end or its errors, as far as the mode forbids that. Returns warnings."""
    before, after = _pages_by_op(stored.pages), _pages_by_op(new)
    ops = [op for op in before if op not in after]
    shards = [] if mode == "replace" else _dropped_shards(stored, new, staging)
    kept = [(page, after[op]) for op, page in before.items() if op in after]
    cut = {now.name for then, now in kept if now.is_cut_off and not then.is_cut_off}
    errors = {then.name for then, now in kept if then.errors and now.errors is None and mode != "append"}
    if mode == "repeat":
        missing = [page for page in new if page.status == "missing"]
        ops = [op for op in ops if any(page.op in (op, None) for page in missing)]
        shards = shards if missing or any(page.is_cut_off for page in new) else []
    if mode == "replace" or not (ops or shards or cut or errors):
        return _shrunken(stored, new)
    if dropped := sorted([*ops, *shards]):
        loss = f"drop {len(dropped)} of its pages: {first_few(dropped, 8)}"
        advice = "Use --replace to drop them, or --append to add to the run."
    elif cut:
        loss = f"replace whole pages with ones that are cut off: {first_few(sorted(cut), 8)}"
        advice = "Use --replace to store them as they are."
    else:
        loss = f"drop the errors that only these pages have: {first_few(sorted(errors), 8)}"
        advice = "Ingest those pages too, or use --replace to drop the errors."
    raise _refusal(stored, f"{loss}." if mode == "repeat" else f"{loss}. {advice}")


def _refusal(stored: Manifest, consequence: str) -> OptraceError:
    run = f"Run {show_time(stored.run_at)} of feed '{stored.feed}'"
    return OptraceError(f"{run} is already stored, and this would {consequence}")


def _pages_by_op(pages: Iterable[PageRecord]) -> dict[str, PageRecord]:
    return {op: page for page in pages if page.was_read for op in _ops_of(page)}


def _dropped_shards(stored: Manifest, new: Sequence[PageRecord], staging: Staging) -> list[str]:
    # Counted, since two models can compile to the same graph.
    copies = Counter(page.sha256 for page in new)
    dropped = []
    for shard in filter(is_shard, stored.read_pages):
        copies[shard.sha256] -= 1
        if copies[shard.sha256] < 0 and not any(_is_cut_copy(shard, page, staging) for page in new):
            dropped.append(shard.name)
    return dropped


def _shrunken(stored: Manifest, new: Sequence[PageRecord]) -> list[str]:
    """A page that is cut between two rows looks whole, and only its length gives it away."""
    after = _pages_by_op(new)
    warnings = []
    for page in stored.read_pages:
        if successors := {after[op].name: after[op].traces for op in _ops_of(page) if op in after}:
            warnings += _if_far_fewer(first_few(sorted(successors), 3), sum(successors.values()), page.traces)
    return warnings or _if_far_fewer("The run", sum(page.traces for page in new), stored.traces)


def _if_far_fewer(subject: str, now: int, before: int) -> list[str]:
    if now >= _FAR_FEWER * before:
        return []
    return [f"{subject} has {counted(now, 'row')}, far fewer than the {before:,} that it replaced. Is it cut short?"]
