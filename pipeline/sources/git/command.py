"""Reads a repository's objects and commits with git. Every call has a time limit, and none prompts for a password."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from pipeline.core import limits
from pipeline.core.errors import OptraceError, SourceError
from pipeline.core.page import printable_name
from pipeline.core.streams import too_big
from pipeline.core.urls import without_secrets
from pipeline.sources import GIT_TIMEOUT_VARIABLE, git_timeout_seconds

# A partial clone would otherwise fetch each absent blob, one by one, from a remote that may be gone.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
# Dagster gives a sensor one minute.
_SECONDS_TO_ANSWER = 30


def head_of(source: str) -> str | None:
    """The latest commit of a folder or a clone URL. None if it has no commits."""
    seconds = min(_SECONDS_TO_ANSWER, git_timeout_seconds())
    found = _run(["ls-remote", "--", source, "HEAD"], without_secrets(source), {}, seconds).split()
    return found[0].decode() if found else None


def _clone(source: str, into: Path) -> None:
    head_of(source)  # A server that does not answer at all is noticed sooner this way.
    arguments = ["clone", "--quiet", "--bare", "--single-branch", "--", source, str(into)]
    _run(arguments, without_secrets(source), {}, git_timeout_seconds())


class Git:
    """Reads one local repository. `source` is its name in messages."""

    def __init__(self, folder: Path, source: str) -> None:
        self._folder, self.source = folder, source
        self._reader: subprocess.Popen[bytes] | None = None

    def output(self, *arguments: str) -> bytes:
        return _run(["-C", str(self._folder), *arguments], self.source, _OFFLINE, git_timeout_seconds())

    def read_object(self, object_id: str) -> bytes:
        """Raises OSError if it is absent or too large. One process serves all objects, since starting git is slow."""
        if self._reader is None:
            self._reader = _start(["-C", str(self._folder), "cat-file", "--batch"], _OFFLINE, subprocess.DEVNULL)
        requests, replies = self._reader.stdin, self._reader.stdout
        assert requests
        assert replies
        with _time_limit(self._reader, self.source, git_timeout_seconds()):
            requests.write(f"{object_id}\n".encode())
            requests.flush()
            header = replies.readline().split()
            size = int(header[2]) if len(header) == 3 else -1
            content = replies.read(size) if 0 <= size <= limits.PAGE_BYTES else None
            if content is not None and replies.read(1) == b"\n":
                return content
        self.close()
        absent = "its blob is not in the repository, which is a partial clone or damaged"
        raise OSError(str(too_big()) if size > limits.PAGE_BYTES else absent)

    def close(self) -> None:
        if self._reader:
            _kill(self._reader)
            with suppress(OSError):
                self._reader.communicate()
            self._reader = None


@contextmanager
def open_git(source: str, spare: Path) -> Iterator[Git]:
    """A checkout or a bare repository is read where it is, and a URL through a clone in `spare`."""
    folder, shown = Path(source).absolute(), without_secrets(source)
    if folder.is_dir():
        shown = printable_name(str(folder))
    elif ":" in source or folder.is_file():
        _clone(source, folder := spare)
    else:
        raise OptraceError(f"{shown} is neither a folder nor a clone URL.")
    with closing(Git(folder, shown)) as git:
        yield git


def _run(arguments: Sequence[str], source: str, environment: dict[str, str], seconds: float) -> bytes:
    with _start(arguments, environment, subprocess.PIPE) as process, _time_limit(process, source, seconds):
        output, errors = process.communicate()
    if process.returncode:
        lines = without_secrets(errors.decode(errors="replace")).strip().splitlines()
        cause = next((line for line in lines if not line.lower().startswith(("warning:", "hint:"))), "git failed")
        cause = "it has no commits" if "'HEAD'" in cause else cause.removeprefix("fatal: ")
        raise SourceError(f"Cannot read the repository {source}: {cause}")
    return output


def _start(arguments: Sequence[str], environment: dict[str, str], stderr: int) -> subprocess.Popen[bytes]:
    # Inside a git hook these name the hook's repository, not the one asked for.
    inherited = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        return subprocess.Popen(
            ["git", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=inherited | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"} | environment,
            start_new_session=True,  # So that its helpers, such as ssh, can be killed with it.
        )
    except FileNotFoundError:
        raise OptraceError("Reading a repository needs git, which is not on PATH.") from None


@contextmanager
def _time_limit(process: subprocess.Popen[bytes], source: str, seconds: float) -> Iterator[None]:
    """Kills the process if the block takes too long, or is interrupted."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _kill(process)

    timer = threading.Timer(seconds, expire)
    timer.start()
    try:
        yield
    except BaseException:
        _kill(process)
        raise
    finally:
        timer.cancel()
    if expired.is_set():
        advice = f" If it needs longer, raise {GIT_TIMEOUT_VARIABLE}." if seconds == git_timeout_seconds() else ""
        raise SourceError(f"Cannot read the repository {source}: git timed out after {seconds:g} s.{advice}")


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


_LOG = "log --topo-order --reverse -z --no-show-signature --encoding=UTF-8"
_EPOCH = datetime(1970, 1, 1)
_LAST_SECOND = (datetime(9999, 1, 1) - _EPOCH).total_seconds()


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: list[str]
    committed_at: datetime
    subject: str


class Branch:
    def __init__(self, git: Git) -> None:
        records = git.output(*_LOG.split(), "--format=%H%n%P%n%ct%n%s", "HEAD", "--").split(b"\0")
        # Every ancestor of HEAD, each after its parents.
        self.commits = {commit.sha: commit for commit in map(_parsed, filter(None, records))}
        # HEAD and its first parents, oldest first. Only these can be runs.
        self.line = [next(reversed(self.commits.values()))]
        while self.line[-1].parents:
            self.line.append(self.commits[self.line[-1].parents[0]])
        self.line.reverse()
        # In a shallow clone, the log hides the parents that the first commit's own object still names.
        self.is_shallow = b"\nparent " in git.read_object(self.line[0].sha).partition(b"\n\n")[0]
        self._positions = {commit.sha: position for position, commit in enumerate(self.line)}
        # For every commit, the position in `line` at which it was merged.
        self._merged_at = dict(self._positions)
        for commit in reversed(self.commits.values()):
            for parent in commit.parents:
                own = self._merged_at[commit.sha]
                self._merged_at[parent] = min(own, self._merged_at.get(parent, own))
        self._arrivals: list[list[Commit]] = [[] for _ in self.line]
        for commit in self.commits.values():
            self._arrivals[self._merged_at[commit.sha]].append(commit)

    def position(self, sha: str) -> int:
        """Its index in `line`."""
        return self._positions[sha]

    def merge_of(self, sha: str) -> str:
        """The commit of `line` that brought it in, which may be the commit itself."""
        return self.line[self._merged_at[sha]].sha

    def subjects_between(self, earlier: str, later: str) -> list[tuple[str, str]]:
        """The hashes and subjects of `git log earlier..later`, oldest first. Both must be in `line`."""
        arrivals = self._arrivals[self._positions[earlier] + 1 : self._positions[later] + 1]
        return [(commit.sha, commit.subject) for merged in arrivals for commit in merged]


def _parsed(record: bytes) -> Commit:
    sha, parents, seconds, subject = record.decode(errors="replace").split("\n", 3)
    return Commit(sha, parents.split(), _EPOCH + timedelta(seconds=min(int(seconds or 0), _LAST_SECOND)), subject)
