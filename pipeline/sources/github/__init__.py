"""A GitHub Actions workflow as a source: each completed workflow run is a run, and its artifacts hold the pages.

An artifact's name is the folder of its pages, as `gh run download` has it. Every artifact gives at least one page,
which records the artifact's id and time. A stored run therefore says which artifacts need not be downloaded again.
"""

import fnmatch
import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from urllib.parse import quote

from pipeline.core.errors import OptraceError, PageError
from pipeline.core.page import Page, printable_name
from pipeline.core.settings import Feed
from pipeline.core.staging import Staging
from pipeline.core.text import counted, first_few
from pipeline.core.times import show_time
from pipeline.core.work import CONNECTIONS, Progress, in_parallel, silent
from pipeline.dialects.reading import has_page_extension
from pipeline.sources import TICK, Listed, Notice, free_time, github_site
from pipeline.sources.files import DamagedArchiveError, fetch_archive, has_traces, stage_file
from pipeline.sources.github.api import Api, Artifact, Job, ListedCommit, WorkflowRun
from pipeline.sources.github.attempts import Attempts
from pipeline.sources.http import NotFoundError, TransientError
from pipeline.store import StoredRun
from pipeline.store.records import Commit, DroppedRun

_MOST_COMMITS = 1000
_EXPIRED = "the artifact has expired or was deleted"
_NO_RESULTS = "a re-run replaced an artifact that had results with this one, which has none"
_log = logging.getLogger(__name__)


class Workflow:
    unit = "workflow run"
    # A run can take 35 days, and be run again for 30.
    changes_for = timedelta(days=36)

    def __init__(self, api: Api, feed: Feed, progress: Progress = silent) -> None:
        self._api, self._file, self._patterns, self._progress = api, feed.workflow or "", feed.artifacts, progress
        self._branch = feed.branch or api.default_branch()
        self.selection = repr((api.repository, self._file, self._branch, sorted(self._patterns)))
        # What is reported once, at the end.
        self._names: dict[WorkflowRun, list[str]] = {}
        self._unmatched: list[WorkflowRun] = []
        self._expired: list[WorkflowRun] = []

    def state(self) -> str | None:
        """From one request: a text that changes when a run or a re-run completes. None if there is no run."""
        latest = next(self._api.search(self._file, self._branch, None, None)).workflow_runs
        versions = sorted(run.version for run in latest if run.has_tested(self._branch))
        return hashlib.sha256(" ".join(versions).encode()).hexdigest() if versions else None

    def runs(self, stored: Sequence[StoredRun], dropped: Sequence[DroppedRun], since: datetime | None) -> list[Listed]:
        """Oldest first."""
        self._since, self._has_runs = since, bool(stored)
        self._runs = {run.version: run for run in self._api.completed_runs(self._file, self._branch, since)}
        # A run's link ends in its id, which stays when the repository is renamed.
        by_id = {run.link.rpartition("/")[2]: run.run_at for run in stored if run.link}
        gone = {(run.run_at.replace(microsecond=0), run.commit): run.run_at for run in dropped}
        taken, listed = {run.run_at for run in stored} | {run.run_at for run in dropped}, []
        for run in self._runs.values():
            run_at = by_id.get(str(run.id)) or gone.get((run.run_at, run.head_sha))
            taken.add(run_at := run_at or free_time(run.run_at, TICK, taken))
            listed.append(Listed(_named([run]), run_at, run.head_sha, run.html_url, run.version))
        return listed

    def one_run(self, run_id: int) -> Listed:
        """Of any branch and any workflow."""
        run = self._api.run(run_id)
        if run.status != "completed":
            _log.warning("The %s has not ended, so only what it has uploaded so far is read.", _named([run]))
        self._runs = {run.version: run}
        return Listed(_named([run]), run.run_at, run.head_sha, run.html_url, run.version)

    def pages(self, run: Listed, have: Sequence[Page], staging: Staging) -> list[Page]:
        """An artifact that was downloaded before counts even if GitHub no longer lists it."""
        own = self._runs[run.version or ""]
        known: dict[int, list[Page]] = {}
        artifacts: dict[int, Artifact] = {}
        for page in have:
            if page.artifact and page.artifact.isdecimal():
                known.setdefault(key := int(page.artifact), []).append(page)
                made_at = datetime.fromisoformat(page.last_modified) if page.last_modified else None
                # It counts as expired unless GitHub still lists it.
                if made_at or key not in artifacts:
                    artifacts[key] = Artifact(key, page.name.partition("/")[0], expired=True, created_at=made_at)
        listed = (artifacts | {one.id: one for one in self._api.of_run(own, "artifacts", Artifact)}).values()
        self._names[own] = [artifact.name for artifact in listed]
        matched = {name for pattern in self._patterns for name in fnmatch.filter(self._names[own], pattern)}
        wanted = [one for one in listed if one.id in known or one.name in matched]
        if not wanted or (not have and all(artifact.expired for artifact in wanted)):
            (self._expired if wanted else self._unmatched).append(own)
            return []
        attempts = Attempts(own, self._api.of_run(own, "jobs", Job, filter="all") if own.run_attempt > 1 else [])
        current = attempts.current(wanted)
        fetched = self._fetch(list(current), known, own.html_url, staging)
        pages = []
        for artifact, replaced in current.items():
            pages += (new := fetched[artifact.id])
            before = [page for one in replaced for page in known.get(one.id, [])]
            had_results = any(page.problem == _NO_RESULTS or has_traces(page, staging) for page in before)
            if had_results and not any(
                has_traces(page, staging) or (page.problem and not page.is_binary) for page in new
            ):
                pages.append(_missing(f"{artifact.name}/results", own, _NO_RESULTS, str(artifact.id)))
        for job in attempts.emptied(listed):
            problem = "it was run again and uploaded nothing, and what it had uploaded before is gone"
            pages.append(_missing(f"job {job.name}", own, problem, f"job-{job.id}"))
        # What `ingest --append` added stays.
        return pages + [page for page in have if not page.artifact]

    def subjects(self, base: str, head: str) -> list[Commit]:
        """For when git cannot read the repository."""
        name, site = self._api.repository, github_site()
        try:
            path = f"/compare/{quote(base, safe='')}...{quote(head, safe='')}"
            found = islice(self._api.items(path, "commits", ListedCommit), _MOST_COMMITS)
            subjects = {one.sha: one.commit.message.partition("\n")[0].strip() for one in found}
        except OptraceError as error:
            cause = str(error).partition(". ")[0].rstrip(".")
            raise OptraceError(f"{cause}. Listing commits needs the permission `contents: read`.") from None
        return [Commit(sha, subject, name, f"{site}/{name}/commit/{sha}") for sha, subject in subjects.items()]

    def notices(self) -> Iterator[Notice]:
        if self._expired:
            yield Notice(f"skipped {_named(self._expired)}: The artifacts have expired.", skipped=len(self._expired))
        problem = None
        if not self._runs:
            period = f" since {show_time(self._since)}" if self._since else ""
            problem = (
                f"{self._file} of {self._api.repository} has no completed run on the branch '{self._branch}'{period}. "
                f"Check the branch{', or start from an earlier date' if period else ''}."
            )
        elif len(self._names) == len(self._runs):
            # Only then, since the newest runs alone may lack the artifacts of a weekly job.
            problem = _idle_patterns(self._file, self._patterns, [name for own in self._names.values() for name in own])
        if problem and len(self._unmatched) == len(self._runs) and not self._has_runs:
            raise OptraceError(problem)
        if problem or self._unmatched:
            yield Notice(problem or f"No artifact matches in {_named(self._unmatched)}.")

    def _fetch(
        self, artifacts: Sequence[Artifact], known: dict[int, list[Page]], link: str, staging: Staging
    ) -> dict[int, list[Page]]:
        """The pages of each artifact, by its id. One that cannot be downloaded becomes one missing page."""

        def is_lost(page: Page) -> bool:
            return not staging.holds(page.sha256) if page.sha256 else page.is_transient

        def fetch(artifact: Artifact) -> None:
            made_at = artifact.created_at.isoformat() if artifact.created_at else None
            own = _pages_of(self._api, artifact, link, staging)
            pages[artifact.id] = [replace(page, artifact=str(artifact.id), last_modified=made_at) for page in own]

        def fetch_the_rest() -> None:
            rest = [artifact for artifact in artifacts if artifact.id not in pages]
            in_parallel(fetch, rest, CONNECTIONS, self._progress, "Downloading artifacts")

        pages = {key: own for key, own in known.items() if not any(map(is_lost, own))}
        self._api.waiting_out_limits(fetch_the_rest)
        return pages


def _named(runs: Sequence[WorkflowRun]) -> str:
    if len(runs) == 1:
        return f"workflow run {runs[0].id} of {show_time(runs[0].run_at)}"
    return f"{counted(len(runs), 'workflow run')} ({first_few([str(run.run_at.date()) for run in runs[::-1]], 3)})"


def _missing(name: str, run: WorkflowRun, problem: str, artifact: str) -> Page:
    return Page(name=printable_name(name), source=run.html_url, problem=problem, artifact=artifact)


def _pages_of(api: Api, artifact: Artifact, source: str, staging: Staging) -> list[Page]:
    whole = Page(name=printable_name(artifact.name), source=source)
    if artifact.expired:
        return [replace(whole, problem=_EXPIRED)]
    file = staging.new_path()
    try:
        api.download(artifact, file)
        try:
            pages = fetch_archive(file, "its zip file", staging)
        except OptraceError as error:
            kind = TransientError if isinstance(error, DamagedArchiveError) else PageError
            raise kind(str(error).rstrip(".")) from None
        if pages is None:
            # An artifact that was uploaded with `archive: false` is one file, and has that file's name.
            if not has_page_extension(whole.name):
                raise TransientError("the download is not a zip file")
            pages = [stage_file(whole.name, source, file, staging)]
    except PageError as error:
        if str(error).startswith("HTTP 410"):
            return [replace(whole, problem=_EXPIRED)]
        # After a 404, the next listing shows whether the artifact was deleted.
        return [replace(whole, problem=str(error), is_transient=isinstance(error, TransientError | NotFoundError))]
    finally:
        file.unlink(missing_ok=True)
    named = [replace(page, name=f"{whole.name}/{page.name.lstrip('/')}", source=source) for page in pages]
    return named or [replace(whole, problem="the artifact has no files", is_binary=True)]


def _idle_patterns(file: str, patterns: Sequence[str], names: Sequence[str]) -> str | None:
    """The message for patterns that match none of these names, which are in the order of their runs."""
    idle = [one for one in patterns if not fnmatch.filter(names, one)]
    if not idle:
        return None
    problem = f"No artifact of {file} matches {' or '.join(map(repr, idle))}."
    if not names:
        return f"{problem} Its runs have no artifacts at all: check that this is the workflow that uploads them."
    # One name for each kind, since names often differ only in a hash, a shard or a job's id.
    kinds = dict.fromkeys(re.sub(r"(?<=[-_])[^-_]*\d.*", "*", name) for name in reversed(names))
    return f"{problem} A pattern must match the whole name. The names are like {first_few(list(kinds), 12)}."
