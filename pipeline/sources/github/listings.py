"""The lists that GitHub keeps: a workflow's runs, a run's artifacts and jobs, and the commits between two runs."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import PurePosixPath
from urllib.parse import quote

from pipeline.core.errors import OptraceError
from pipeline.sources import SourceNotFoundError
from pipeline.sources.github import Workflow
from pipeline.sources.github.api import PER_PAGE, Api
from pipeline.sources.github.replies import (
    Artifact,
    Artifacts,
    Comparison,
    Job,
    Jobs,
    Repository,
    WorkflowRun,
    WorkflowRuns,
)

_PAGES_OF_COMMITS = 10
_SEARCH_TIME = "%Y-%m-%dT%H:%M:%SZ"


def branch_of(api: Api, workflow: Workflow) -> str:
    if workflow.branch:
        return workflow.branch
    # If the repository is not found, the request for its runs says so.
    with suppress(SourceNotFoundError):
        return next(api.pages("", Repository)).default_branch or "main"
    return "main"


def completed_runs(api: Api, workflow: Workflow, branch: str, since: datetime | None) -> list[WorkflowRun]:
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


def latest_runs(api: Api, workflow: Workflow, branch: str) -> list[WorkflowRun]:
    """The completed runs that one request gives."""
    return [run for run in next(_search(api, workflow, branch, None, None)).workflow_runs if _counts(run, branch)]


def artifacts_of(api: Api, run: WorkflowRun) -> list[Artifact]:
    """Those of all its attempts. A run that has been deleted since it was listed has none."""
    with suppress(SourceNotFoundError):
        pages = api.pages(f"/actions/runs/{run.id}/artifacts", Artifacts, per_page=PER_PAGE)
        return [artifact for page in pages for artifact in page.artifacts]
    return []


def jobs_of(api: Api, run: WorkflowRun) -> list[Job]:
    """Those of all its attempts."""
    with suppress(SourceNotFoundError):
        pages = api.pages(f"/actions/runs/{run.id}/jobs", Jobs, filter="all", per_page=PER_PAGE)
        return [job for page in pages for job in page.jobs]
    return []


def commits_between(api: Api, base: str, head: str) -> list[tuple[str, str]]:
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
