"""Finds the trace pages that each commit has."""

import io
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pipeline.core.errors import OptraceError
from pipeline.core.page import Formats, Page, is_clutter, printable_name
from pipeline.core.staging import Staging
from pipeline.core.urls import without_secrets
from pipeline.sources.files import Stager
from pipeline.sources.git.branch import Branch
from pipeline.sources.git.command import Git, clone
from pipeline.sources.git.versions import Version, versions_of

_LOG = "log --first-parent --reverse --root -m --raw -z --no-abbrev --no-renames --no-show-signature --no-relative"


class Repository:
    def __init__(self, git: Git, staging: Staging, formats: Formats) -> None:
        self._git, self._formats, self.source = git, formats, git.source
        self.branch = Branch(git)
        self._stager = Stager(staging, formats)
        # By path and blob id. Most commits change few pages, and the others are not read from git again.
        self._pages: dict[tuple[str, str], Page] = {}

    def versions(self, under: str | None, takes_every_kind: bool) -> tuple[list[Version], list[str]]:
        """One for each first-parent commit that changed a trace page, oldest first, and the paths that are left out.

        Beside published tables, a repository's graphs, JUnit reports and profiles are most likely its test data.
        They count only if a folder is named, if there are no tables, or with `takes_every_kind`.
        """
        # A folder within a checkout stands for that part of it.
        within = os.fsdecode(self._git.output("rev-parse", "--show-prefix")).rstrip("\n")
        folder = PurePosixPath(within, (under or "").lstrip("/")).as_posix()
        changes, first_blobs = self._page_changes("" if folder == "." else folder)
        wanted = set(first_blobs)
        if not (under or within or takes_every_kind):
            wanted = {path for path, blob in first_blobs.items() if self._is_table(path, blob)} or wanted
        kept = {sha: {path: own[path] for path in own.keys() & wanted} for sha, own in changes.items()}
        return list(versions_of(kept, self._formats)), sorted(first_blobs.keys() - wanted)

    def pages(self, version: Version) -> list[Page]:
        """They are kept in the staging folder."""
        return [self._page(path, blob) for path, blob in version.blobs.items()]

    def _page(self, path: str, blob: str) -> Page:
        if (path, blob) not in self._pages:
            page = self._stager.stage(path, self.source, lambda: self._open(blob))
            self._pages[path, blob] = replace(page, git_blob=blob)
        return self._pages[path, blob]

    def _page_changes(self, folder: str) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
        """The changes to trace pages by commit, and the blob with which each path first was a page."""
        changes: dict[str, dict[str, str]] = {}
        first_blobs: dict[str, str] = {}
        present: set[str] = set()
        for sha, files in self._changes(folder).items():
            for path, blob in files:
                if path in present or (blob and self._is_page(path, blob, folder)):
                    changes.setdefault(sha, {})[path] = blob
                    first_blobs.setdefault(path, blob)
                    (present.add if blob else present.remove)(path)
        return changes, first_blobs

    def _changes(self, folder: str) -> dict[str, list[tuple[str, str]]]:
        """The paths that each commit changed, with the new blob id, or "" for a path that is no longer a file."""
        only = [f":(top,literal){folder}"] if folder else []
        output = self._git.output(
            *_LOG.split(), "--no-follow", "--format=%x00%H", self.branch.line[-1].sha, "--", *only
        )
        fields = (field for part in output.split(b"\0") if (field := os.fsdecode(part).lstrip("\n")))
        commits: dict[str, list[tuple[str, str]]] = {}
        changes: list[tuple[str, str]] = []
        for field in fields:
            if field.startswith(":"):
                _, mode, _, blob, _ = field.split()
                changes.append((printable_name(next(fields)), blob if mode.startswith("100") else ""))
            else:
                changes = commits.setdefault(field, [])
        return commits

    def _is_page(self, path: str, blob: str, folder: str) -> bool:
        if not (folder or self._formats.has_page_extension(path)) or is_clutter(path.removeprefix(folder)):
            return False
        try:
            return bool(self._formats.op_in_name(path)) or self._formats.is_trace_page(path, self._open(blob))
        except OSError:
            return False

    def _is_table(self, path: str, blob: str) -> bool:
        return bool(self._formats.op_in_name(path)) or self._formats.is_table_page(path, self._open(blob))

    def _open(self, blob: str) -> io.BytesIO:
        return io.BytesIO(self._git.read_object(blob))


@contextmanager
def open_repository(source: str, staging: Staging, formats: Formats) -> Iterator[Repository]:
    """A checkout or a bare repository is read where it is, and a URL through a temporary clone."""
    folder, shown = Path(source).absolute(), without_secrets(source)
    if folder.is_dir():
        shown = printable_name(str(folder))
    elif ":" in source or folder.is_file():
        folder = staging.new_path()
        clone(source, folder)
    else:
        raise OptraceError(f"{shown} is neither a folder nor a clone URL.")
    with closing(Git(folder, shown)) as git:
        yield Repository(git, staging, formats)
