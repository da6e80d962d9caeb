"""A GitHub Actions workflow as a source: each completed workflow run is a run, and its artifacts hold the pages.

An artifact's name is the folder of its pages, as `gh run download` has it. Every artifact gives at least one page,
which records the artifact's id and time. A stored run therefore says which artifacts need not be downloaded again.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from pipeline.core.errors import OptraceError, PageError
from pipeline.core.page import Page, printable_name
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.core.phrases import counted, first_few
from pipeline.core.progress import Progress, silent
from pipeline.core.times import show_time
from pipeline.sources import SourceNotFoundError
from pipeline.sources.files import DamagedArchiveError, Stager, fetch_archive
from pipeline.sources.github.api import (
    PER_PAGE,
    Api,
    Artifact,
    Artifacts,
    Comparison,
    Job,
    Jobs,
    RateLimitError,
    Repository,
    WorkflowRun,
    WorkflowRuns,
)
from pipeline.sources.github.attempts import Attempts
from pipeline.sources.http import GoneError, NotFoundError, TransientError
from pipeline.sources.source import Listed, Notice, PastRun, Skipped, Source

_EXPIRED = "the artifact has expired or was deleted"
_NO_RESULTS = "a re-run replaced an artifact that had results with this one, which has none"
_PAGES_OF_COMMITS = 10
_SEARCH_TIME = "%Y-%m-%dT%H:%M:%SZ"


@dataclass(frozen=True)
class Workflow:
    """What a feed follows."""

    # OWNER/REPO
    repository: str
    # Its file in .github/workflows, or its number.
    file: str
    # Shell patterns for the names of artifacts.
    patterns: tuple[str, ...]
    # None means the repository's default branch.
    branch: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", self.repository, re.ASCII):
            raise OptraceError("A GitHub repository is written OWNER/REPO, as in tenstorrent/tt-xla.")

    def wants(self, artifact_name: str) -> bool:
        return any(fnmatchcase(artifact_name, pattern) for pattern in self.patterns)

    def unmatched(self, artifact_names: Sequence[str]) -> str | None:
        """The message for patterns that match none of these names, which are in the order of their runs."""
        idle = [one for one in self.patterns if not any(fnmatchcase(name, one) for name in artifact_names)]
        if not idle:
            return None
        problem = f"No artifact of {self.file} matches {' or '.join(map(repr, idle))}."
        if not artifact_names:
            return f"{problem} Its runs have no artifacts at all: check that this is the workflow that uploads them."
        # One name for each kind, since names often differ only in a job's id.
        kinds = dict.fromkeys(re.sub(r"\d{4,}.*", "*", name) for name in reversed(artifact_names))
        return f"{problem} A pattern must match the whole name. The names are like {first_few(list(kinds), 12)}."

    def without_runs(self, branch: str, since: datetime | None) -> str:
        """The message for a search that found nothing."""
        period = f" since {show_time(since)}" if since else ""
        return (
            f"{self.file} of {self.repository} has no completed run on the branch '{branch}'{period}. "
            f"Check the branch{', or start from an earlier date' if since else ''}."
        )


class WorkflowSource(Source):
    unit = "workflow run"
    # A run can take 35 days, and be run again for 30.
    changes_for = timedelta(days=36)

    def __init__(self, api: Api, workflow: Workflow, progress: Progress = silent) -> None:
        self._api, self._workflow, self._progress = api, workflow, progress
        self._branch = _branch_of(api, workflow)
        self.selection = repr((workflow.repository, workflow.file, self._branch, sorted(workflow.patterns)))
        # What is reported once, at the end.
        self._names: dict[WorkflowRun, list[str]] = {}
        self._unmatched: list[WorkflowRun] = []
        self._expired: list[WorkflowRun] = []
        self._comparison_errors: list[str] = []

    def state(self) -> str | None:
        """From one request: a text that changes when a run or a re-run completes. None if there is no run."""
        found = next(_search(self._api, self._workflow, self._branch, None, None)).workflow_runs
        versions = sorted(run.version for run in found if _counts(run, self._branch))
        return hashlib.sha256(" ".join(versions).encode()).hexdigest() if versions else None

    def runs(self, past: Sequence[PastRun], since: datetime | None) -> list[Listed]:
        self._since, self._has_runs = since, any(run.pages for run in past)
        self._runs = {run.version: run for run in _completed_runs(self._api, self._workflow, self._branch, since)}
        # A run's link ends in its id, which stays when the repository is renamed.
        stored = {run.link.rpartition("/")[2]: run.run_at for run in past if run.link}
        dropped = {(run.run_at.replace(microsecond=0), run.commit): run.run_at for run in past if not run.pages}
        taken, listed = {run.run_at for run in past}, []
        for run in self._runs.values():
            run_at = stored.get(str(run.id)) or dropped.get((run.run_at, run.head_sha))
            if run_at is None:
                run_at = run.run_at
                while run_at in taken:  # GitHub counts whole seconds.
                    run_at += timedelta(microseconds=1)
                taken.add(run_at)
            listed.append(Listed(_named([run]), run_at, run.head_sha, run.html_url, run.version))
        return listed

    def pages(self, run: Listed, have: Sequence[Page], stager: Stager) -> list[Page]:
        """An artifact that was downloaded before counts even if GitHub no longer lists it."""
        own, known = self._runs[run.version or ""], _by_artifact(have)
        listed = {one.id: one for one in (*_artifacts_in(known), *_artifacts_of(self._api, own))}.values()
        self._names[own] = [artifact.name for artifact in listed]
        wanted = [one for one in listed if str(one.id) in known or self._workflow.wants(one.name)]
        if not wanted or (not have and all(artifact.expired for artifact in wanted)):
            (self._expired if wanted else self._unmatched).append(own)
            return []
        attempts = Attempts(own, _jobs_of(self._api, own) if own.run_attempt > 1 else [])
        current = attempts.current(wanted)
        fetched = self._fetch(list(current), known, own.html_url, stager)
        pages = []
        for artifact, replaced in current.items():
            pages += (new := fetched[str(artifact.id)])
            before = [page for one in replaced for page in known.get(str(one.id), [])]
            had_results = any(page.problem == _NO_RESULTS or stager.has_traces(page) for page in before)
            if had_results and not any(
                stager.has_traces(page) or (page.problem and not page.is_binary) for page in new
            ):
                pages.append(replace(_missing(f"{artifact.name}/results", own, _NO_RESULTS), artifact=str(artifact.id)))
        for job in attempts.emptied(listed):
            problem = "it was run again and uploaded nothing, and what it had uploaded before is gone"
            pages.append(replace(_missing(f"job {job.name}", own, problem), artifact=f"job-{job.id}"))
        # What `ingest --append` added stays.
        return pages + [page for page in have if not page.artifact]

    def commits_before(self, run: Listed, earlier: Sequence[str]) -> tuple[str, list[tuple[str, str]]] | None:
        if not earlier:
            return None
        base, head = earlier[-1], run.commit or ""
        try:
            return base, _commits_between(self._api, base, head) if base != head else []
        except RateLimitError:
            raise
        except OptraceError as error:
            cause = str(error).partition(". ")[0].rstrip(".")
            self._comparison_errors.append(
                f"The commits before {run.what} are not recorded. {cause}. "
                "Listing them needs the permission `contents: read`, and a history that no force push has changed."
            )
            return None

    def notices(self, run: Listed | None = None) -> Iterator[Notice | Skipped]:
        if run:
            return
        if self._expired:
            yield Skipped(_named(self._expired), "The artifacts have expired.", count=len(self._expired))
        problem = None
        if not self._runs:
            problem = self._workflow.without_runs(self._branch, self._since)
        elif len(self._names) == len(self._runs):
            # Only then, since the newest runs alone may lack the artifacts of a weekly job.
            problem = self._workflow.unmatched([name for names in self._names.values() for name in names])
        if problem and len(self._unmatched) == len(self._runs) and not self._has_runs:
            raise OptraceError(problem)
        if problem or self._unmatched:
            yield Notice(problem or f"No artifact matches in {_named(self._unmatched)}.")
        yield from map(Notice, self._comparison_errors[:1])

    def _fetch(
        self, artifacts: Sequence[Artifact], known: dict[str, list[Page]], link: str, stager: Stager
    ) -> dict[str, list[Page]]:
        """The pages of each artifact, by its id. One that cannot be downloaded becomes one missing page."""
        pages = {key: own for key, own in known.items() if all(_can_be_reused(page, stager) for page in own)}

        def fetch(artifact: Artifact) -> None:
            made_at = artifact.created_at.isoformat() if artifact.created_at else None
            own = _pages_of(self._api, artifact, link, stager)
            pages[str(artifact.id)] = [replace(page, artifact=str(artifact.id), last_modified=made_at) for page in own]

        def fetch_the_rest() -> None:
            rest = [artifact for artifact in artifacts if str(artifact.id) not in pages]
            in_parallel(fetch, rest, CONNECTIONS, self._progress, "Downloading artifacts")

        self._api.waiting_out_limits(fetch_the_rest)
        return pages


def _named(runs: Sequence[WorkflowRun]) -> str:
    if len(runs) == 1:
        return f"workflow run {runs[0].id} of {show_time(runs[0].run_at)}"
    return f"{counted(len(runs), 'workflow run')} ({first_few([str(run.run_at.date()) for run in runs[::-1]], 3)})"


def _missing(name: str, run: WorkflowRun, problem: str) -> Page:
    return Page(name=printable_name(name), source=run.html_url, problem=problem)


def _by_artifact(pages: Iterable[Page]) -> dict[str, list[Page]]:
    grouped: dict[str, list[Page]] = {}
    for page in pages:
        if page.artifact and page.artifact.isdecimal():
            grouped.setdefault(page.artifact, []).append(page)
    return grouped


def _artifacts_in(known: dict[str, list[Page]]) -> Iterator[Artifact]:
    """They count as expired unless GitHub still lists them."""
    for key, pages in known.items():
        made_at = next((datetime.fromisoformat(page.last_modified) for page in pages if page.last_modified), None)
        yield Artifact(int(key), pages[0].name.partition("/")[0], expired=True, created_at=made_at)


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


def _branch_of(api: Api, workflow: Workflow) -> str:
    if workflow.branch:
        return workflow.branch
    # If the repository is not found, the request for its runs says so.
    with suppress(SourceNotFoundError):
        return next(api.pages("", Repository)).default_branch or "main"
    return "main"


def _completed_runs(api: Api, workflow: Workflow, branch: str, since: datetime | None) -> list[WorkflowRun]:
    """Oldest first."""
    runs: dict[int, WorkflowRun] = {}
    until = None
    # One search gives the newest 1,000 runs at most, so the next search ends where the last one stopped.
    while True:
        pages = list(_search(api, workflow, branch, since, until))
        found = {run.id: run for page in pages for run in page.workflow_runs}
        is_whole = len(found) >= pages[0].total_count or found.keys() <= runs.keys()
        runs |= found
        if is_whole:
            break
        until = min(run.run_at for run in found.values())
    wanted = (run for run in runs.values() if _counts(run, branch) and (since is None or run.run_at >= since))
    return sorted(wanted, key=lambda run: (run.run_at, run.id))


def _artifacts_of(api: Api, run: WorkflowRun) -> list[Artifact]:
    """Those of all its attempts. A run that has been deleted since it was listed has none."""
    with suppress(SourceNotFoundError):
        pages = api.pages(f"/actions/runs/{run.id}/artifacts", Artifacts, per_page=PER_PAGE)
        return [artifact for page in pages for artifact in page.artifacts]
    return []


def _jobs_of(api: Api, run: WorkflowRun) -> list[Job]:
    """Those of all its attempts."""
    with suppress(SourceNotFoundError):
        pages = api.pages(f"/actions/runs/{run.id}/jobs", Jobs, filter="all", per_page=PER_PAGE)
        return [job for page in pages for job in page.jobs]
    return []


def _commits_between(api: Api, base: str, head: str) -> list[tuple[str, str]]:
    """The hash and subject of each commit after `base`, oldest first."""
    pages = api.pages(f"/compare/{quote(base, safe='')}...{quote(head, safe='')}", Comparison, per_page=PER_PAGE)
    commits = (commit for page in islice(pages, _PAGES_OF_COMMITS) for commit in page.commits)
    return [(commit.sha, commit.commit.message.partition("\n")[0].strip()) for commit in commits]


def _search(
    api: Api, workflow: Workflow, branch: str, since: datetime | None, until: datetime | None
) -> Iterator[WorkflowRuns]:
    query = {"branch": branch, "status": "completed"}
    if since and until:
        query["created"] = f"{since:{_SEARCH_TIME}}..{until:{_SEARCH_TIME}}"
    elif since or until:
        query["created"] = f">={since:{_SEARCH_TIME}}" if since else f"<={until:{_SEARCH_TIME}}"
    path = f"/actions/workflows/{quote(PurePosixPath(workflow.file).name, safe='')}/runs"
    try:
        yield from api.pages(path, WorkflowRuns, per_page=PER_PAGE, **query)
    except SourceNotFoundError:
        raise OptraceError(
            f"GitHub finds no workflow {workflow.file} in {workflow.repository} (HTTP 404). Check the repository's "
            "name and that of the file in .github/workflows. A private repository looks the same to a token that "
            "lacks the permission `actions: read` for it."
        ) from None


def _counts(run: WorkflowRun, branch: str) -> bool:
    """A pull request from a fork's branch of the same name is listed too, but did not test this branch."""
    own, head = (repository.id if repository else None for repository in (run.repository, run.head_repository))
    is_of_a_fork = (run.event or "").startswith("pull_request") and own != head
    return run.status == "completed" and run.head_branch == branch and not is_of_a_fork
