"""Streams that stop at the limits however well their content compresses, and the only way from bytes to text."""

import bz2
import codecs
import gzip
import io
import json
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
# A byte that is not UTF-8 is read as Windows-1252. So a page in either reads, and a stray byte costs one character.
_AS_WINDOWS_1252 = "optrace.cp1252"
_ESCAPED_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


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


def _as_windows_1252(error: Any) -> tuple[str, int]:
    if error.encoding != "utf-8":
        return "\ufffd", error.end
    # The rest of the block at once, since a call for each byte of a binary file takes seconds.
    rest = error.object[error.start :]
    text, taken = codecs.utf_8_decode(rest, "surrogateescape", error.end == len(error.object))
    # A times sign between no-break spaces passes for a Hebrew letter.
    return text.replace("\udca0\u05e0", "\xa0\xd7\xa0").translate(_ESCAPED_BYTES), error.start + taken


codecs.register_error(_AS_WINDOWS_1252, _as_windows_1252)


def decoded(stream: IO[bytes]) -> io.TextIOWrapper:
    """A stream's text, with `\\n` for every kind of newline.

    Python tells UTF-8, UTF-16 and UTF-32 apart by the BOM, or else by the zeros in the first characters.
    """
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)), _AS_WINDOWS_1252)


def is_text(head: bytes) -> bool:
    """Whether a file that starts with these bytes is text, and not an image or an archive, say."""
    return "\0" not in decoded(io.BytesIO(head[:64])).read()
