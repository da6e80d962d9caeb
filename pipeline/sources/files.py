"""Pages from files, folders and archives. Nothing is ever extracted under its own name."""

import io
import os
import re
import shutil
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from pipeline.core import limits
from pipeline.core.errors import OptraceError, PageError, cause_of
from pipeline.core.page import Page, is_clutter, printable_name
from pipeline.core.staging import Staging
from pipeline.core.streams import READ_ERRORS, bounded, decoded, decompressed, is_text, page_stream, too_big
from pipeline.core.work import in_parallel
from pipeline.dialects.reading import TRACE_TEXT, has_page_extension, is_trace_page, op_in_name

Opener = Callable[[], IO[bytes]]

# By name, since a spreadsheet, a wheel and a checkpoint are zip files too.
_ARCHIVE = re.compile(r"(?i)\.(?:zip|tar(?:\.(?:gz|bz2|xz))?|t[gbx]z2?)$")
_ARCHIVE_DEPTH = 3
# A compiler prints raw bytecode into these.
_LOGS = (".log", ".txt", ".out", ".err", ".mlir")
_LFS_POINTER = b"version https://git-lfs"


def stage(name: str, source: str, opener: Opener, staging: Staging) -> Page:
    """A file that cannot be read becomes a page with a `problem`, so that it does not stop the others."""
    page = partial(Page, name=printable_name(name), source=source)
    try:
        file = opener()
    except (*READ_ERRORS, RuntimeError) as error:  # zipfile raises RuntimeError for an encrypted member.
        return page(problem=cause_of(error))
    try:
        with file:
            stream = page_stream(file)
            head = stream.peek(64)
            if not (is_text(head) or name.endswith(_LOGS)):
                return page(problem="it is not text", is_binary=not op_in_name(name))
            if head.startswith(_LFS_POINTER):
                is_binary = not has_page_extension(name)
                return page(problem="it is a Git LFS pointer, not the page", is_binary=is_binary)
            sha256, size = staging.keep(stream)
    except PageError as error:
        return page(problem=str(error))
    return page(sha256=sha256, size=size)


def stage_file(name: str, source: str, path: Path, staging: Staging) -> Page:
    return stage(name, source, lambda: path.open("rb"), staging)


def head_of(page: Page, staging: Staging) -> str:
    if not page.sha256:
        return ""
    with staging.open(page.sha256) as content:
        return decoded(content).read(4096)


def has_traces(page: Page, staging: Staging) -> bool:
    """Tells a trace page from a notice or a log by its start, without parsing it."""
    if not page.sha256:
        return False
    with staging.open(page.sha256) as content:
        return bool(TRACE_TEXT.search(head_of(page, staging))) or is_trace_page(page.name, content)


class DamagedArchiveError(OptraceError):
    """The file is an archive, but is cut off or damaged."""


def fetch_path(path: Path, staging: Staging) -> list[Page]:
    source = printable_name(str(path.absolute()))
    if not path.is_dir():
        # A pipe can be read only once, so it is not tried as an archive.
        pages = fetch_archive(path, source, staging) if path.is_file() else None
        return [stage_file(path.name, source, path, staging)] if pages is None else pages
    files = islice(_files_under(path), limits.FILES_PER_SOURCE + 1)
    named, unpacker = [(file.relative_to(path).as_posix(), file) for file in files], _Unpacker(source, staging)
    unpacker.count(len(named), 0)
    plain = [(name, file) for name, file in named if not _ARCHIVE.search(name)]
    inner = [unpacker.inner(name, partial(io.FileIO, file), 1) for name, file in named if _ARCHIVE.search(name)]
    return _with_unpacked(in_parallel(lambda one: stage_file(one[0], source, one[1], staging), plain), inner)


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise OptraceError(f"{error.filename}: {cause_of(error)}.")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        is_a_store = "catalog.json" in files and "runs" in folders
        if is_a_store or os.path.realpath(parent) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        for path in (Path(parent, name) for name in sorted(files) if not is_clutter(name)):
            # A dangling link may be a missing page; a socket or a pipe is none.
            if path.is_file() or (not path.exists() and op_in_name(path.name)):
                yield path


def fetch_archive(path: Path, source: str, staging: Staging) -> list[Page] | None:
    """None if the file is no archive."""
    return _Unpacker(source, staging).unpack(path, source, 1)


class _Unpacker:
    """The limits are for a whole source, with every archive in it."""

    def __init__(self, source: str, staging: Staging) -> None:
        self.source, self.staging, self.files, self.size = source, staging, 0, 0
        limit = limits.mib(limits.ARCHIVE_BYTES)
        self._too_large = OptraceError(f"{source} expands to more than the limit of {limit}.")

    def unpack(self, path: Path, shown: str, depth: int) -> list[Page] | None:
        try:
            with path.open("rb") as file:
                if file.peek(4).startswith((b"PK\3\4", b"PK\5\6")):
                    return self._from_zip(file, depth)
                return self._from_tar(file, depth) if _is_tar(file, shown) else None
        except (PageError, tarfile.TarError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise DamagedArchiveError(f"{shown} cannot be read to its end ({cause_of(error)}).") from None
        except PermissionError as error:
            raise OptraceError(f"{shown}: {cause_of(error)}.") from None

    def inner(self, name: str, opener: Opener, depth: int) -> list[Page]:
        """An archive within a source is a folder of its name. One that cannot be read is a missing page."""
        whole = partial(Page, name=printable_name(name), source=self.source)
        if depth > _ARCHIVE_DEPTH:
            return [whole(problem=f"it is an archive within {_ARCHIVE_DEPTH} others")]
        copy = self.staging.new_path()
        try:
            with opener() as file, copy.open("wb") as out:
                shutil.copyfileobj(file, out)
            pages = self.unpack(copy, "it", depth)
        except (DamagedArchiveError, RuntimeError, *READ_ERRORS) as error:
            return [whole(problem=cause_of(error).rstrip("."))]
        finally:
            copy.unlink(missing_ok=True)
        if pages is None:
            return [whole(problem="it is not the archive that its name says")]
        folder = printable_name(_ARCHIVE.sub("", name))
        return [replace(page, name=f"{folder}/{page.name.lstrip('/')}") for page in pages]

    def _from_zip(self, file: IO[bytes], depth: int) -> list[Page]:
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            self.count(len(members), sum(member.file_size for member in members))
            return self._pages(((one.filename, one.file_size, partial(archive.open, one)) for one in members), depth)

    def _from_tar(self, file: io.BufferedReader, depth: int) -> list[Page]:
        def opener(member: tarfile.TarInfo) -> IO[bytes]:
            if not (content := member.isfile() and archive.extractfile(member)):
                raise OSError("it is a link in the archive, not a file")
            return content

        def members() -> Iterator[tuple[str, int, Opener]]:
            for member in archive:
                if member.isfile() or (not member.isdir() and op_in_name(member.name)):
                    self.count(1, member.size)
                    yield member.name, member.size, partial(opener, member)

        file.seek(0)
        stream = bounded(decompressed(file), limits.ARCHIVE_BYTES, self._too_large)
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            pages = self._pages(members(), depth)
            # tarfile takes an end between two members for the archive's end, and gzip checks its sum only there.
            end_marker_read = archive.fileobj.tell() >= archive.offset + tarfile.BLOCKSIZE
            while stream.read(limits.MIB):
                pass
        if not end_marker_read:
            raise PageError("it is cut off")
        return pages

    def _pages(self, members: Iterable[tuple[str, int, Opener]], depth: int) -> list[Page]:
        plain, inner = [], []
        for member, size, opener in members:
            name = PurePosixPath(member.replace("\\", "/")).as_posix()
            if is_clutter(name):
                continue
            if _ARCHIVE.search(name):
                inner.append(self.inner(name, opener, depth + 1))
            elif size > limits.PAGE_BYTES:
                plain.append(Page(name=printable_name(name), source=self.source, problem=str(too_big())))
            else:
                plain.append(page := stage(name, self.source, opener, self.staging))
                # A member may be compressed itself.
                self.count(0, max((limits.PAGE_BYTES if page.problem == str(too_big()) else page.size or 0) - size, 0))
        # An archive can have a name twice, as when it was packed from the folders of several shards.
        copies: Counter[str] = Counter()
        pages = []
        for page in dict.fromkeys(_with_unpacked(plain, inner)):
            copies[page.name] += 1
            pages.append(replace(page, name=f"({copies[page.name]})/{page.name}") if copies[page.name] > 1 else page)
        return sorted(pages, key=lambda page: page.name)

    def count(self, files: int, size: int) -> None:
        self.files, self.size = self.files + files, self.size + size
        if self.files > limits.FILES_PER_SOURCE:
            raise OptraceError(f"{self.source} has more than the limit of {limits.FILES_PER_SOURCE:,} files.")
        if self.size > limits.ARCHIVE_BYTES:
            raise self._too_large


def _with_unpacked(pages: list[Page], archives: Sequence[Sequence[Page]]) -> list[Page]:
    """An archive that lies beside its own unpacked files adds nothing."""

    def content(of: Sequence[Page]) -> set[tuple[str, str | None]]:
        return {(PurePosixPath(page.name).name, page.sha256) for page in of}

    beside = content(pages) if archives else set()
    return pages + [page for own in archives if not content(own) <= beside for page in own]


def _is_tar(file: io.BufferedReader, name: str) -> bool:
    """Reads no further than the first header, since a cut after it must not hide that this is an archive."""
    try:
        return decompressed(file).read(262)[257:] == b"ustar"
    except READ_ERRORS:
        return bool(_ARCHIVE.search(name))
