"""GitHub's REST API: its replies, paging, rate limits, and messages for what it refuses."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from types import GenericAlias
from typing import TypeVar
from urllib.parse import quote

import httpx
import msgspec

from pipeline.core import limits
from pipeline.core.errors import OptraceError, PageError, SourceError
from pipeline.core.text import is_url
from pipeline.core.times import as_utc
from pipeline.core.work import Progress
from pipeline.sources import SourceNotFoundError, http
from pipeline.sources.http import Session, TransientError

T = TypeVar("T")

_PER_PAGE = 100
_SEARCH_TIME = "%Y-%m-%dT%H:%M:%SZ"
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "Accept-Encoding": "gzip"}
# The hourly limit is the longest that GitHub has.
_LONGEST_WAIT_SECONDS = 3700
_WAITS_IN_A_ROW = 5
_TOKEN_ADVICE = (
    "The token needs read access to the repository's Actions: the permission `actions: read`, "
    "or for a classic token the scope `repo`."
)


class Repository(msgspec.Struct, frozen=True):
    id: int | None = None
    default_branch: str | None = None


class WorkflowRun(msgspec.Struct, frozen=True):
    id: int
    html_url: str
    head_sha: str
    head_branch: str | None
    status: str | None
    # A re-run keeps this time, and `id`.
    created_at: datetime
    event: str | None = None
    updated_at: datetime | None = None
    run_attempt: int = 1
    # When the latest attempt began.
    run_started_at: datetime | None = None
    repository: Repository | None = None
    head_repository: Repository | None = None

    @property
    def run_at(self) -> datetime:
        return as_utc(self.created_at)

    @property
    def version(self) -> str:
        """Changes when the run is run again."""
        return f"{self.id}/{self.run_attempt}/{self.updated_at}"

    def has_tested(self, branch: str) -> bool:
        """A pull request from a fork's branch of the same name is listed too, but did not test this branch."""
        own, head = (one.id if one else None for one in (self.repository, self.head_repository))
        is_of_a_fork = (self.event or "").startswith("pull_request") and own != head
        return self.status == "completed" and self.head_branch == branch and not is_of_a_fork


class WorkflowRuns(msgspec.Struct):
    total_count: int
    workflow_runs: list[WorkflowRun]


class Artifact(msgspec.Struct, frozen=True):
    id: int
    name: str
    expired: bool
    created_at: datetime | None = None


class Step(msgspec.Struct, frozen=True):
    name: str
    conclusion: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None


class Job(Step, frozen=True, kw_only=True):
    id: int
    run_attempt: int = 1
    steps: tuple[Step, ...] = ()


class Message(msgspec.Struct):
    """Of a commit, or of a refusal."""

    message: str = ""


class ListedCommit(msgspec.Struct):
    sha: str
    commit: Message


class RateLimitError(SourceError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"GitHub's rate limit is used up for the next {seconds:.0f} s.")


class Api:
    """The API of one repository. Paths are relative to /repos/OWNER/REPO."""

    def __init__(self, client: httpx.Client, repository: str, token: str, progress: Progress | None) -> None:
        """Rate limits are waited out if there is a `progress` to report the wait to."""
        self.repository, self._progress = repository, progress
        self._root = _api_root()
        self._base = f"{str(self._root).rstrip('/')}/repos/{repository}"
        self._session = Session(client, self._root, token)
        self._blocked_until, self._waits = 0.0, 0

    def default_branch(self) -> str:
        # If the repository is not found, the request for its runs says so.
        with suppress(SourceNotFoundError):
            return next(self._pages("", Repository)).default_branch or "main"
        return "main"

    def completed_runs(self, workflow: str, branch: str, since: datetime | None) -> list[WorkflowRun]:
        """Oldest first."""
        runs: dict[int, WorkflowRun] = {}
        until = None
        # One search gives the newest 1,000 runs at most, so the next search ends where the last one stopped.
        while True:
            pages = list(self.search(workflow, branch, since, until))
            found = {run.id: run for page in pages for run in page.workflow_runs}
            is_whole = len(found) >= pages[0].total_count or found.keys() <= runs.keys()
            runs |= found
            if is_whole:
                break
            until = min(run.run_at for run in found.values())
        wanted = (run for run in runs.values() if run.has_tested(branch) and run.run_at >= (since or datetime.min))
        return sorted(wanted, key=lambda run: (run.run_at, run.id))

    def run(self, run_id: int) -> WorkflowRun:
        return next(self._pages(f"/actions/runs/{run_id}", WorkflowRun))

    def of_run(self, run: WorkflowRun, key: str, item: type[T], **query: str) -> list[T]:
        """Its artifacts or its jobs. A run that has been deleted since it was listed has none."""
        with suppress(SourceNotFoundError):
            return list(self.items(f"/actions/runs/{run.id}/{key}", key, item, **query))
        return []

    def download(self, artifact: Artifact, into: Path) -> None:
        """Raises PageError if only this download failed, and RateLimitError instead of waiting."""
        url = httpx.URL(f"{self._base}/actions/artifacts/{artifact.id}/zip")
        self._get(url, lambda response: http.save_body(response, into, limits.ARCHIVE_BYTES))

    def waiting_out_limits(self, work: Callable[[], T]) -> T:
        """Only the caller's thread sleeps, so Ctrl-C ends a wait at once."""
        while True:
            try:
                return work()
            except RateLimitError:
                self._waits += 1
                seconds = math.ceil(self._blocked_until - time.monotonic())
                if self._progress is None or seconds > _LONGEST_WAIT_SECONDS or self._waits > _WAITS_IN_A_ROW:
                    raise
                for waited in range(seconds):
                    self._progress("Waiting for GitHub's rate limit, in seconds", waited, seconds)
                    time.sleep(1)

    def search(self, file: str, branch: str, since: datetime | None, until: datetime | None) -> Iterator[WorkflowRuns]:
        query = {"branch": branch, "status": "completed"}
        if since and until:
            query["created"] = f"{since:{_SEARCH_TIME}}..{until:{_SEARCH_TIME}}"
        elif since or until:
            query["created"] = f">={since:{_SEARCH_TIME}}" if since else f"<={until:{_SEARCH_TIME}}"
        path = f"/actions/workflows/{quote(Path(file).name, safe='')}/runs"
        try:
            yield from self._pages(path, WorkflowRuns, per_page=_PER_PAGE, **query)
        except SourceNotFoundError:
            raise OptraceError(
                f"GitHub finds no workflow {file} in {self.repository} (HTTP 404). Check the repository's name "
                "and that of the file in .github/workflows. A private repository looks the same to a token that "
                "lacks the permission `actions: read` for it."
            ) from None

    def items(self, path: str, key: str, item: type[T], **query: str) -> Iterator[T]:
        """The list under `key`, through all its pages."""
        reply = msgspec.defstruct("Reply", [(key, GenericAlias(list, item))])
        for page in self._pages(path, reply, per_page=_PER_PAGE, **query):
            yield from getattr(page, key)

    def _pages(self, path: str, reply: type[T], **query: str | int) -> Iterator[T]:
        """Each page of a list, as it is asked for."""
        url: httpx.URL | None = httpx.URL(self._base + path).copy_merge_params(query)
        seen = set()
        while url and url not in seen:
            seen.add(url)
            try:
                page, url = self.waiting_out_limits(partial(self._get, url, partial(_decoded, reply)))
            except PageError as error:
                raise http.cannot_fetch(self._base + path, error) from None
            yield page

    def _get(self, url: httpx.URL, read: Callable[[httpx.Response], T]) -> T:
        def receive(response: httpx.Response) -> T:
            if http.same_origin(response.url, self._root):
                self._check_refusal(response)
            elif response.status_code == httpx.codes.FORBIDDEN:
                raise TransientError("HTTP 403 from the artifact's storage")  # Its link lasts only a minute.
            http.check_status(response)
            self._waits = 0
            return read(response)

        # GitHub may ban a client that goes on asking, so one thread's rate limit stops the others too.
        if (seconds := self._blocked_until - time.monotonic()) > 0:
            raise RateLimitError(seconds)
        return self._session.get(url, receive, _HEADERS)

    def _check_refusal(self, response: httpx.Response) -> None:
        if response.status_code not in (401, 403, 429):
            return
        message = ""
        with suppress(msgspec.DecodeError):
            message = msgspec.json.decode(response.read(), type=Message).message[:300].rstrip(".")
        status = f"HTTP {response.status_code} {message}".strip()
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise OptraceError(f"GitHub does not accept the token ({status}). If it has expired, make a new one.")
        seconds = _rate_limit_wait(response, message, self._waits)
        if seconds is None:
            raise OptraceError(f"GitHub refuses access to {self.repository} ({status}). {_TOKEN_ADVICE}")
        self._blocked_until = max(self._blocked_until, time.monotonic() + seconds)
        raise RateLimitError(seconds)


@contextmanager
def open_api(repository: str, token: str | None, progress: Progress | None) -> Iterator[Api]:
    if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", repository, re.ASCII):
        raise OptraceError("A GitHub repository is written OWNER/REPO, as in tenstorrent/tt-xla.")
    if not token:
        raise OptraceError(
            "GitHub hands out artifacts only for a token, even those of a public repository. "
            f"Set GITHUB_TOKEN, for example to the output of `gh auth token`. {_TOKEN_ADVICE}"
        )
    with http.open_client() as client:
        yield Api(client, repository, token, progress)


def _api_root() -> httpx.URL:
    address = os.environ.get("GITHUB_API_URL", "").strip() or "https://api.github.com"
    with suppress(httpx.InvalidURL):
        if is_url(address) and (url := httpx.URL(address)).host and not url.userinfo:
            return url
    raise OptraceError("GITHUB_API_URL must be the URL of GitHub's API, such as https://HOST/api/v3.")


def _decoded(reply: type[T], response: httpx.Response) -> tuple[T, httpx.URL | None]:
    """The reply, and the URL of its next page."""
    try:
        page = msgspec.json.decode(response.read(), type=reply)
    except msgspec.DecodeError as error:
        raise TransientError(f"the reply is not what GitHub's API sends ({error})") from None
    following = response.links.get("next", {}).get("url")
    return page, response.url.join(following) if following else None


def _rate_limit_wait(response: httpx.Response, message: str, earlier_waits: int) -> float | None:
    """The seconds to wait, by the rules in GitHub's docs. None if the refusal is no rate limit."""
    reset = response.headers.get("x-ratelimit-reset", "")
    if "Retry-After" in response.headers:
        return max(http.retry_after(response), 1)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        sent = http.time_in(response.headers.get("Date"))  # The reset is by the server's clock, not by ours.
        return max(int(reset) - (sent.timestamp() if sent else time.time()), 1)
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS or "rate limit" in message.lower():
        return 60.0 * 2.0**earlier_waits
    return None
