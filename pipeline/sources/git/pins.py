"""Reads the commits between two of a repository's, and those that their changed pins brought in, at any depth."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from pipeline.core.errors import OptraceError
from pipeline.core.page import printable_name
from pipeline.sources.git.command import Clone, Git
from pipeline.store.records import Commit

_MOST_COMMITS, _MOST_PATHS = 2000, 500
_LOG = f"rev-list --left-right --topo-order --encoding=UTF-8 --max-count={_MOST_COMMITS} --format=%x00%P%x00%s%x00"
_DIFF = "diff-tree --stdin --root -r -z --raw --no-renames --ignore-submodules=none -- :(top)"
_SUBMODULE = "160000"
_ADDRESS = re.compile(r"([\w+]+://(?:[^/]*@)?([^/:]*)(?::\d+)?|(?:[^/]*@)?([^/:]+):|)(.*?)/*", re.S)


class Address(NamedTuple):
    """A URL, `git@host:path`, or a folder, which has no host."""

    start: str
    host: str
    path: str

    @classmethod
    def of(cls, text: str, parent: "Address | None" = None) -> "Address":
        if parent and text.startswith(("./", "../")):
            return parent._replace(path=posixpath.normpath(f"{parent.path}/{text}"))
        found = _ADDRESS.fullmatch(text)
        assert found
        return cls(found[1], (found[2] or found[3] or "").lower(), posixpath.normpath(found[4]))

    @property
    def name(self) -> str:
        return "/".join(self.path.removesuffix(".git").strip("/").split("/")[-2:])

    @property
    def owner(self) -> tuple[str, str]:
        return self.host, posixpath.dirname(self.path).strip("/").lower()

    def link(self, commit: str) -> str | None:
        site = re.sub("//.*@", "//", self.start) if self.start.startswith("http") else f"https://{self.host}"
        return f"{site}/{self.path.removesuffix('.git').strip('/')}/commit/{commit}" if self.host else None


class _Change(NamedTuple):
    path: str
    modes: Sequence[str]
    # Before and after. Of a submodule, they are its commits.
    blobs: Sequence[str]


class Code:
    """The repository that a feed's runs are of, with those that it pins. Each is opened once."""

    def __init__(self, source: str, elsewhere: Mapping[str, str], tokens: Mapping[str, str], git: Git | None) -> None:
        """`tokens` are by site, such as `https://github.com`. `git` has `source` open already."""
        self._source, self._elsewhere = source, {name.lower(): place for name, place in elsewhere.items()}
        self._clone = cache(lambda place: Clone(place, tokens, git if place == source else None))

    def between(self, before: str, after: str) -> list[Commit]:
        """Raises if this repository cannot be read. One that it pins only leaves a note on its uplift."""
        clone = self._clone(self._elsewhere.get(Address.of(self._source).name.lower(), self._source))
        self._home = Address.of(self._source if ":" in self._source else clone.origin)
        return list(self._between(clone, self._home, (before, after), None, ()))

    def _between(
        self, clone: Clone, address: Address, ends: Sequence[str], uplift: str | None, outer: Sequence[str]
    ) -> Iterator[Commit]:
        """First those that went, newest first, and then those that came."""
        before, after = map(clone.resolve, ends)
        lines = clone.git.output(*_LOG.split(), f"{before}...{after}", "--").decode(errors="replace")
        log = re.findall(r"commit ([<>])(\w+)\n\0(.*?)\0(.*?)\0", lines, re.S)
        if not all(one[2] for one in log) and b"true" in clone.git.output("rev-parse", "--is-shallow-repository"):
            raise OptraceError(f"{clone.git.source} is a shallow clone. Deepen it with `git fetch --unshallow`.")
        log = [*(one for one in log if one[0] == "<"), *(one for one in reversed(log) if one[0] == ">")]
        changes = _changes(clone, {sha: parents.split()[:1] for _, sha, parents, _ in log})
        files = {blob for own in changes.values() for one in own if _is_cmake(*one[:2]) for blob in one.blobs}
        seen: set[str] = set()
        for side, sha, parents, subject in log:
            is_merge, own, pins = " " in parents, changes.get(sha, []), []
            is_cut = len(log) == _MOST_COMMITS and sha == log[0][1]
            notes = [f"only {len(log):,} commits are kept, from this one on"] if is_cut else []
            try:
                pins = list(_moved_pins(clone, sha, own, files))
            except OptraceError as error:
                notes.append(f"its pins are unknown: {error}")
            for url, old, new in pins:
                pin, moved = Address.of(url, address), (new, old) if side == "<" else (old, new)
                try:
                    brought = self._follow(pin, moved, sha, [*outer, address.name.lower()])
                except OptraceError as error:
                    cause = str(error).rstrip(".")
                    notes.append(f"its pin of {pin.name} ({moved[0][:10]} → {moved[1][:10]}) is not followed: {cause}")
                    continue
                # A merge repeats the changes of its branch.
                yield from (one for one in brought if not (is_merge and one.commit in seen))
                seen.update(one.commit for one in brought)
            paths = [] if is_merge else [one.path for one in own[:: len(own) // _MOST_PATHS + 1]]
            note = printable_name("; ".join(notes)) or None
            yield Commit(sha, subject, address.name, address.link(sha), uplift, before, after, side == "<", paths, note)

    def _follow(self, pin: Address, ends: Sequence[str], uplift: str, outer: Sequence[str]) -> list[Commit]:
        if pin.name.lower() in outer:
            return []
        source, last = self._elsewhere.get(pin.name.lower()), posixpath.basename(pin.path)
        if not source and pin.owner == self._home.owner and re.fullmatch(r"\w[\w.-]*", last):
            # The file gives only the last part. The protocol, the user and the port stay those of `code`.
            source = self._home.start + posixpath.join(posixpath.dirname(self._home.path), last)
        if not source:
            raise OptraceError("it has another owner, and is not in [repositories]")
        return list(self._between(self._clone(source), pin, ends, uplift, outer))


def _changes(clone: Clone, parents: dict[str, list[str]]) -> dict[str, list[_Change]]:
    """What each commit changed. That takes its trees and no file: counting lines would, and ranks no better."""
    pairs = "".join(f"{' '.join([sha, *first])}\n" for sha, first in parents.items())

    def trees() -> Iterator[str]:
        listed = clone.git.output("rev-list", "--no-walk", "--stdin", "--format=%T", given="\n".join(pairs.split()))
        yield from listed.decode().splitlines()[1::2]

    changes: dict[str, list[_Change]] = {}
    fields, sha = iter(clone.output(*_DIFF.split(), given=pairs, needs=trees())), ""
    for field in takewhile(bool, fields):
        if field.startswith(":"):
            parts = field[1:].split()
            changes[sha].append(_Change(printable_name(next(fields)), parts[:2], parts[2:4]))
        else:
            changes[sha := field] = []
    return changes


def _moved_pins(
    clone: Clone, commit: str, changes: Sequence[_Change], files: set[str]
) -> Iterator[tuple[str, str, str]]:
    """The address of each, and what it was before and after. `files` are fetched together, if one is missing."""
    for path, modes, blobs in changes:
        if set(modes) == {_SUBMODULE}:
            for blob in clone.git.output("ls-tree", "--full-tree", commit, ".gitmodules").decode().split()[2:3]:
                listed = clone.output("config", "--blob", blob, "--list", "-z", needs=[blob])
                values = dict(one.partition("\n")[::2] for one in listed)
                urls = (values.get(f"{key.removesuffix('path')}url") for key in values if values[key] == path)
                yield from ((url, blobs[0], blobs[1]) for url in urls if url)
        elif _is_cmake(path, modes):
            old, new = (cmake_pins(clone.output("cat-file", "blob", blob, needs=files)[0]) for blob in blobs)
            yield from ((url, old[key][1], at) for key, (url, at) in new.items() if key in old and old[key][1] != at)


def _is_cmake(path: str, modes: Sequence[str]) -> bool:
    return path.endswith(("CMakeLists.txt", ".cmake")) and all(mode.startswith("100") for mode in modes)


def cmake_pins(text: str) -> dict[str, tuple[str, str]]:
    """By the last part of its address, each `GIT_REPOSITORY` and its `GIT_TAG`, with the file's variables filled in."""
    text, pins = re.sub("#.*", "", text).replace('"', " "), {}
    values = dict(reversed(re.findall(r"(?i)\bset\s*\(\s*(\w+)\s+([^\s$)]+)", text)))
    for command in re.split(r"(?m)^[ \t]*\w+[ \t]*\(", text):
        found = (re.search(rf"\b{key}\s+([^\s)]+)", command) for key in ("GIT_REPOSITORY", "GIT_TAG"))
        own = [re.sub(r"\$\{(\w+)\}", lambda name: values.get(name[1], "$"), one[1]) for one in found if one]
        if len(own) == 2 and "$" not in "".join(own):
            pins[Address.of(own[0]).name.rpartition("/")[2]] = own[0], own[1]
    return pins
