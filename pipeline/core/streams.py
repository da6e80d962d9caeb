"""Streams that stop at the limits, however well their content compresses."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any, cast

from pipeline.core import limits
from pipeline.core.errors import OptraceError, PageError, cause_of

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
}


class _Bounded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], limit: int, refusal: OptraceError) -> None:
        self._stream, self._left, self._refusal = stream, limit, refusal

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        except READ_ERRORS as error:
            raise PageError(f"it is damaged or cut off: {cause_of(error)}") from None
        self._left -= count
        if self._left < 0:
            raise self._refusal
        return count


def bounded(stream: IO[bytes], limit: int, refusal: OptraceError) -> io.BufferedReader:
    return io.BufferedReader(_Bounded(stream, limit, refusal))


def decompressed(stream: io.BufferedReader) -> IO[bytes]:
    for magic, decompress in _DECOMPRESSORS.items():
        if stream.peek(len(magic)).startswith(magic):
            return cast(IO[bytes], decompress(stream))
    return stream


def page_stream(stream: IO[bytes]) -> io.BufferedReader:
    """The page's own bytes, whether or not its file is compressed."""
    return bounded(decompressed(bounded(stream, limits.PAGE_BYTES, too_big())), limits.PAGE_BYTES, too_big())


def too_big(limit: int | None = None) -> PageError:
    return PageError(f"it is larger than the limit of {limits.mib(limit or limits.PAGE_BYTES)}")
