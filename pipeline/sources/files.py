"""Pages from a file, a folder, or a tar or zip archive. Nothing is ever extracted under its own name."""

import io
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from pipeline import limits
from pipeline.errors import OptraceError, PageError, cause_of
from pipeline.parallel import in_parallel
from pipeline.sources.page import Page, is_clutter, op_in_name, printable_name
from pipeline.sources.streams import READ_ERRORS, bounded, decompressed, encoding_of, page_stream, too_big
from pipeline.staging import Staging
from pipeline.store.layout import CATALOG, RUNS

Opener = Callable[[], IO[bytes]]


def fetch_path(path: Path, staging: Staging) -> list[Page]:
    source = printable_name(str(path.absolute()))
    if path.is_dir():
        files = _at_most_the_limit(_files_under(path), source)
        return in_parallel(lambda file: stage_file(file.relative_to(path).as_posix(), source, file, staging), files)
    # A pipe can be read only once, so it is not tried as an archive.
    pages = fetch_archive(path, source, staging) if path.is_file() else None
    return [stage_file(path.name, source, path, staging)] if pages is None else pages


def stage_file(name: str, source: str, path: Path, staging: Staging) -> Page:
    return stage(name, source, lambda: path.open("rb"), staging)


def stage(name: str, source: str, opener: Opener, staging: Staging) -> Page:
    """Keep one page. A page that cannot be read does not stop the others."""
    page = partial(Page, name=printable_name(name), source=source)
    try:
        file = opener()
    except (*READ_ERRORS, RuntimeError) as error:
        return page(problem=cause_of(error))
    try:
        with file:
            stream = page_stream(file)
            if encoding_of(stream.peek(64)) is None:
                return page(problem="it is not text", is_binary=not op_in_name(name))
            sha256, size = staging.keep(stream)
    except PageError as error:
        return page(problem=str(error))
    return page(sha256=sha256, size=size)


def fetch_archive(path: Path, source: str, staging: Staging) -> list[Page] | None:
    """None if the file is no archive."""
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith((b"PK\3\4", b"PK\5\6")):
                return _from_zip(file, source, staging)
            unpacked = bounded(decompressed(file), limits.ARCHIVE_BYTES, _expands_too_far(source))
            try:
                is_tar = unpacked.peek(512)[257:262] == b"ustar"
            except PageError:
                return None
            return _from_tar(unpacked, source, staging) if is_tar else None
    except (PageError, tarfile.TarError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise OptraceError(f"{source}: the archive cannot be read to its end ({cause_of(error)}).") from None
    except PermissionError as error:
        raise OptraceError(f"{source}: {cause_of(error)}.") from None


def _from_zip(file: IO[bytes], source: str, staging: Staging) -> list[Page]:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > limits.FILES_PER_SOURCE:
            raise _too_many_files(source)
        if sum(member.file_size for member in members) > limits.ARCHIVE_BYTES:
            raise _expands_too_far(source)
        listed = ((member.filename, member.file_size, partial(archive.open, member)) for member in members)
        return _from_members(listed, source, staging)


def _from_tar(stream: io.BufferedReader, source: str, staging: Staging) -> list[Page]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:

        def opener(member: tarfile.TarInfo) -> IO[bytes]:
            content = archive.extractfile(member) if member.isfile() else None
            if content is None:
                raise OSError("it is a link in the archive, not a file")
            return content

        listed = (
            (member.name, member.size, partial(opener, member))
            for member in archive
            if member.isfile() or (not member.isdir() and op_in_name(member.name))
        )
        pages = _from_members(listed, source, staging)
        # tarfile takes an end between two members for the archive's end, and gzip checks its sum only there.
        end_marker_read = archive.fileobj.tell() >= archive.offset + tarfile.BLOCKSIZE
        while stream.read(limits.MIB):
            pass
    if not end_marker_read:
        raise PageError("it is cut off")
    return pages


def _from_members(members: Iterator[tuple[str, int, Opener]], source: str, staging: Staging) -> list[Page]:
    pages: dict[str, Page] = {}
    declared = staged = 0
    for count, (member, size, opener) in enumerate(members, 1):
        name = PurePosixPath(member.replace("\\", "/")).as_posix()
        declared += size
        if count > limits.FILES_PER_SOURCE:
            raise _too_many_files(source)
        if max(declared, staged) > limits.ARCHIVE_BYTES:
            raise _expands_too_far(source)
        if is_clutter(name):
            continue
        if size > limits.PAGE_BYTES:
            pages[name] = Page(name=printable_name(name), source=source, problem=str(too_big()))
        else:
            pages[name] = page = stage(name, source, opener, staging)
            staged += limits.PAGE_BYTES if page.problem == str(too_big()) else page.size or 0
    return sorted(pages.values(), key=lambda page: page.name)


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise OptraceError(f"{error.filename}: {cause_of(error)}.")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        is_store = CATALOG in files and RUNS in folders
        if is_store or os.path.realpath(parent) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        for path in (Path(parent, name) for name in sorted(files) if not is_clutter(name)):
            # A dangling link may be a missing page; a socket or a pipe is none.
            if path.is_file() or (not path.exists() and op_in_name(path.name)):
                yield path


def _at_most_the_limit(files: Iterator[Path], source: str) -> list[Path]:
    found = list(islice(files, limits.FILES_PER_SOURCE + 1))
    if len(found) > limits.FILES_PER_SOURCE:
        raise _too_many_files(source)
    return found


def _too_many_files(source: str) -> OptraceError:
    return OptraceError(f"{source} has more than the limit of {limits.FILES_PER_SOURCE:,} files.")


def _expands_too_far(source: str) -> OptraceError:
    return OptraceError(f"{source} expands to more than the limit of {limits.mib(limits.ARCHIVE_BYTES)}.")
