"""Which of a stored run's pages stay when more are appended."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from pipeline.core.page import Page
from pipeline.core.phrases import counted, first_few
from pipeline.core.staging import Staging
from pipeline.dialects.names import op_in_name
from pipeline.load import load_pages
from pipeline.load.identity import is_cut_copy, is_shard, ops_of
from pipeline.load.page import LoadedPage, LoadInfo
from pipeline.load.replacing import refusal
from pipeline.load.same_rows import same_rows
from pipeline.sources.fetch import path_of, with_unique_names
from pipeline.store.records import Manifest, PageRecord


class Appended(NamedTuple):
    pages: list[Page]
    warnings: list[str]


def appended(stored: Manifest, new: Sequence[LoadedPage], info: LoadInfo, staging: Staging) -> Appended:
    """A new page takes the place of the page for its op, unless the two are twins. No shard takes another's place."""
    known = {_origin(old) for old in stored.pages if is_shard(old) or old.status == "skipped"}
    new = [page for page in new if _origin(page.record) not in known]
    shards = [old for old in stored.pages if is_shard(old)]
    repeated = [page for page in new if any(is_cut_copy(page.record, whole, staging) for whole in shards)]
    if repeated:
        raise refusal(stored, f"add {repeated[0].record.name}, which is a cut copy of a shard that it has.")
    arrived = [page for page in new if page.record.was_read]
    going, warnings = set(), []
    for old in stored.pages:
        rivals = [page for page in arrived if ops_of(page.record) & ops_of(old)]
        if rivals and not (old.was_read and _is_twin(old, rivals[0], info, staging)):
            _check_is_covered(stored, old, rivals)
            going.add(old.name)
            if old.was_read and old.sha256 != rivals[0].record.sha256:
                names = first_few([page.record.name for page in rivals], 3)
                errors = f", which had {counted(old.errors, 'error')}" if old.errors else ""
                warnings.append(f"{names} took the place of the stored page {old.name}{errors}.")
        elif any(_is_failed_attempt(old, page.record, shards, staging) for page in arrived):
            going.add(old.name)
        elif old.status == "missing" and is_shard(old) and any(is_shard(page.record) for page in arrived):
            warnings.append(
                f"Nothing shows that an appended shard is a second attempt at {old.name}. "
                "If one is, ingest all the run's whole shards again without --append."
            )
    replaced_ops = {op for old in stored.pages if old.name in going for op in ops_of(old)}
    going |= {old.name for old in stored.missing if op_in_name(old.name) in replaced_ops}
    kept = [old for old in stored.pages if not going & {old.name, old.twin_of}]
    unchanged = {(old.name, old.sha256, old.model) for old in kept}
    added = [one.page for one in new if (one.page.name, one.page.sha256, one.page.model) not in unchanged]
    return Appended(with_unique_names([*(old.as_page() for old in kept), *added]), warnings)


def _origin(page: PageRecord) -> tuple[str | None, ...]:
    """The same for a file that is appended twice, though its name was made unique the first time."""
    return page.sha256, page.problem, page.model, path_of(page.as_page())


def _is_twin(old: PageRecord, new: LoadedPage, info: LoadInfo, staging: Staging) -> bool:
    if old.form == new.record.form:
        return False
    (reread,) = load_pages([old.as_page()], info, staging)
    return same_rows(reread, new, info.pcc_threshold)


def _check_is_covered(stored: Manifest, old: PageRecord, rivals: Sequence[LoadedPage]) -> None:
    """A page is kept or dropped as a whole."""
    arriving = {op for page in rivals for op in ops_of(page.record)}
    if others := sorted(ops_of(old) - arriving):
        raise refusal(
            stored,
            f"give it a second page for {first_few(sorted(arriving & ops_of(old)), 3)}, beside {old.name}, which "
            f"also has {first_few(others, 3)}. Append pages for those too, or ingest the whole run with --replace.",
        )


def _is_failed_attempt(old: PageRecord, new: PageRecord, shards: Sequence[PageRecord], staging: Staging) -> bool:
    if not is_shard(new):
        return old.status == "missing" and PurePosixPath(old.name).name == PurePosixPath(new.name).name
    # Shards share their file names. A path tells them apart, unless the run's other shards came by that path too.
    path = path_of(new.as_page())
    is_path_reused = any(shard.was_read and path_of(shard.as_page()) == path for shard in shards)
    is_second_attempt = old.status == "missing" and path_of(old.as_page()) == path and not is_path_reused
    return is_second_attempt or is_cut_copy(old, new, staging)
