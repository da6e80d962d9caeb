"""Artifacts to pages. An artifact's name is the folder of its pages, as `gh run download` has it.

Every artifact gives at least one page, and each page records its artifact's id and time. The pages of a stored run
therefore say which artifacts need not be downloaded again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pipeline.core.errors import OptraceError, PageError
from pipeline.core.page import Page, printable_name
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.core.progress import Progress
from pipeline.sources.files import DamagedArchiveError, Stager, fetch_archive
from pipeline.sources.github.api import Api
from pipeline.sources.github.replies import Artifact
from pipeline.sources.http import GoneError, NotFoundError, TransientError

_EXPIRED = "the artifact has expired or was deleted"


def artifacts_in(pages: Iterable[Page]) -> list[Artifact]:
    """The artifacts that these pages came in. They count as expired unless GitHub still lists them."""
    found = {
        Artifact(int(page.artifact), page.name.partition("/")[0], expired=True, created_at=_time_of(page))
        for page in pages
        if page.artifact
    }
    return sorted(found, key=lambda artifact: artifact.id)


def fetch_artifacts(
    api: Api, artifacts: Sequence[Artifact], source: str, known: Sequence[Page], stager: Stager, progress: Progress
) -> list[Page]:
    """`known` are pages that the store has. An artifact that cannot be downloaded becomes one missing page."""
    pages: dict[str, list[Page]] = {}
    for page in known:
        pages.setdefault(page.artifact or "", []).append(page)
    pages = {key: own for key, own in pages.items() if all(_can_be_reused(page, stager) for page in own)}

    def fetch(artifact: Artifact) -> None:
        made_at = artifact.created_at.isoformat() if artifact.created_at else None
        own = _pages_of(api, artifact, source, stager)
        pages[str(artifact.id)] = [replace(page, artifact=str(artifact.id), last_modified=made_at) for page in own]

    def fetch_the_rest() -> None:
        rest = [artifact for artifact in artifacts if str(artifact.id) not in pages]
        in_parallel(fetch, rest, CONNECTIONS, progress, "Downloading artifacts")

    api.waiting_out_limits(fetch_the_rest)
    return [page for artifact in artifacts for page in pages[str(artifact.id)]]


def _can_be_reused(page: Page, stager: Stager) -> bool:
    return stager.staging.holds(page.sha256) if page.sha256 else not page.is_transient


def _pages_of(api: Api, artifact: Artifact, source: str, stager: Stager) -> list[Page]:
    whole = Page(name=printable_name(artifact.name), source=source)
    if artifact.expired:
        return [replace(whole, problem=_EXPIRED)]
    file = stager.staging.new_path()
    try:
        api.download(f"/actions/artifacts/{artifact.id}/zip", file)
        pages = _unpacked(file, whole.name, stager)
    except GoneError:
        return [replace(whole, problem=_EXPIRED)]
    except PageError as error:
        # After a 404, the next listing shows whether the artifact was deleted.
        return [replace(whole, problem=str(error), is_transient=isinstance(error, TransientError | NotFoundError))]
    finally:
        file.unlink(missing_ok=True)
    named = [replace(page, name=f"{whole.name}/{page.name.lstrip('/')}", source=source) for page in pages]
    return named or [replace(whole, problem="the artifact has no files", is_binary=True)]


def _unpacked(file: Path, name: str, stager: Stager) -> list[Page]:
    try:
        members = fetch_archive(file, "its zip file", stager)
    except DamagedArchiveError as error:
        raise TransientError(str(error).rstrip(".")) from None
    except OptraceError as error:
        raise PageError(str(error).rstrip(".")) from None
    if members is not None:
        return members
    # An artifact that was uploaded with `archive: false` is one file, and has that file's name.
    if stager.formats.has_page_extension(name):
        return [stager.stage_file(name, name, file)]
    raise TransientError("the download is not a zip file")


def _time_of(page: Page) -> datetime | None:
    return datetime.fromisoformat(page.last_modified) if page.last_modified else None
