"""Reads a repository's objects and commits with git. Every call has a time limit, and none prompts for a password."""

import hashlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from platformdirs import user_cache_path

from pipeline.core import limits
from pipeline.core.errors import OptraceError, SourceError
from pipeline.core.page import printable_name
from pipeline.core.streams import too_big
from pipeline.core.text import without_secrets
from pipeline.sources import GIT_TIMEOUT_VARIABLE, git_timeout_seconds

# A partial clone would otherwise fetch each absent blob, one by one, from a remote that may be gone.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
# Dagster gives a sensor one minute.
_SECONDS_TO_ANSWER = 30
_FETCH = "fetch origin --quiet --stdin --no-tags --no-write-fetch-head --no-auto-gc --recurse-submodules=no"
_TOKEN_HELPER = '!f() { echo username=x-access-token; echo "password=$SITE_TOKEN"; }; f'


def head_of(source: str) -> str | None:
    """The latest commit of a folder or a clone URL. None if it has no commits."""
    seconds = min(_SECONDS_TO_ANSWER, git_timeout_seconds())
    found = _run(["ls-remote", "--", source, "HEAD"], without_secrets(source), {}, seconds).split()
    return found[0].decode() if found else None


class Git:
    """Reads one local repository. `source` is its name in messages."""

    def __init__(self, folder: Path, source: str) -> None:
        self._folder, self.source = folder, source
        self._reader: subprocess.Popen[bytes] | None = None

    def output(self, *arguments: str, given: str = "") -> bytes:
        return _run(["-C", str(self._folder), *arguments], self.source, _OFFLINE, git_timeout_seconds(), given)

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
        head_of(source)  # A server that does not answer at all is noticed sooner this way.
        clone = ["clone", "--quiet", "--bare", "--single-branch", "--", source, str(folder := spare)]
        _run(clone, shown, {}, git_timeout_seconds())
    else:
        raise OptraceError(f"{shown} is neither a folder nor a clone URL.")
    with closing(Git(folder, shown)) as git:
        yield git


class Clone:
    """A folder is read as it is. Of a URL, the user's cache gets the commits, and only what else is asked for."""

    def __init__(self, source: str, tokens: Mapping[str, str], git: Git | None = None) -> None:
        self._source, self._tokens, self._error = source, tokens, ""
        self._is_cached = not git and ":" in source and not Path(source).is_dir()
        name = hashlib.sha256(without_secrets(source).encode()).hexdigest()[:16]
        self._folder = user_cache_path("optrace") / "git" / name if self._is_cached else Path(source)
        self.git = git or Git(self._folder, without_secrets(source))

    @cached_property
    def origin(self) -> str:
        """The address that a folder was cloned from, or else its own."""
        with suppress(SourceError):
            return os.fsdecode(self.git.output("config", "remote.origin.url")).strip()
        return str(self._folder.resolve())

    def resolve(self, name: str) -> str:
        """The whole hash of a commit, which may be abbreviated, a tag, or on no branch."""
        if re.fullmatch(r"\w[\w./+-]*", name):
            exactly = [[f"{name}:refs/pins/{name}"]] if re.fullmatch("[0-9a-f]{40}", name) else []
            wider = [["+HEAD:refs/default"], *exactly, ["+refs/heads/*:refs/branches/*", "+refs/tags/*:refs/tags/*"]]
            for refs in [[], *(wider if self._is_cached else [])]:
                with suppress(SourceError):
                    if refs:
                        self._fetch("tree:0", refs, may_be_absent=refs in exactly)
                    return self.git.output("rev-parse", "--verify", f"{name}^{{commit}}").decode().strip()
        if not self._is_cached:
            self.git.output("rev-parse", "--git-dir")
        advice = "" if self._is_cached else " Fetch it there, with `fetch-depth: 0` in actions/checkout."
        raise SourceError(self._error or f"{self.git.source} has no commit {name}.{advice}")

    def output(self, *arguments: str, needs: Iterable[str], given: str = "") -> list[str]:
        """Its fields. If git lacks an object, all that it `needs` are fetched in one request."""
        try:
            output = self.git.output(*arguments, given=given)
        except SourceError:
            if not self._is_cached:
                raise
            self._fetch("blob:none", needs, "fetch.negotiationAlgorithm=noop")
            output = self.git.output(*arguments, given=given)
        return os.fsdecode(output).split("\0")

    def _fetch(self, filter: str, wanted: Iterable[str], *options: str, may_be_absent: bool = False) -> None:
        """A server that has failed is not asked again. The cache keeps no address, since one may hold a password."""
        if self._error:
            raise SourceError(self._error)
        settings, environment = [f"remote.origin.url={self._source}", "remote.origin.promisor=true", *options], {}
        for site, token in self._tokens.items():
            # Git asks this helper only for that site, even after a redirect. The empty one keeps others from saving it.
            settings += [f"credential.{site}.helper={helper}" for helper in ("", _TOKEN_HELPER)]
            environment["SITE_TOKEN"] = token
        git = ["-C", str(self._folder), *(word for one in settings for word in ("-c", one))]
        seconds, shown = git_timeout_seconds(), self.git.source
        try:
            if filter == "tree:0" and not may_be_absent:
                _run(["init", "--quiet", "--bare", str(self._folder)], shown, {}, seconds)
                # A server that does not answer at all is noticed sooner this way.
                _run([*git, "ls-remote", "origin", "HEAD"], shown, environment, min(_SECONDS_TO_ANSWER, seconds))
            _run([*git, *_FETCH.split(), f"--filter={filter}"], shown, environment, seconds, "\n".join(wanted))
        except SourceError as error:
            self._error = "" if may_be_absent else str(error)
            raise


def _run(arguments: Sequence[str], source: str, environment: dict[str, str], seconds: float, given: str = "") -> bytes:
    with _start(arguments, environment, subprocess.PIPE) as process, _time_limit(process, source, seconds):
        output, errors = process.communicate(given.encode())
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
    deadline, timer = time.monotonic() + seconds, threading.Timer(seconds, _kill, [process])
    timer.start()
    try:
        yield
    except BaseException:
        _kill(process)
        raise
    finally:
        timer.cancel()
    if time.monotonic() >= deadline:
        advice = f" If it needs longer, raise {GIT_TIMEOUT_VARIABLE}." if seconds == git_timeout_seconds() else ""
        raise SourceError(f"Cannot read the repository {source}: git timed out after {seconds:g} s.{advice}")


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
