"""Bytes to text, in chunks of bounded size."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, TextIO

from pipeline import limits
from pipeline.errors import PageError

CHUNK_CHARS = 2 * limits.MIB

# What editors and site generators make of spaces, quotes and minus signs.
_TYPOGRAPHY = {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f", " "),
    **dict.fromkeys("\u200b\ufeff", ""),
    **dict.fromkeys("\u2018\u2019", "'"),
    "\u2212": "-",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("optrace.cp1252", _as_windows_1252)


def encoding_of(head: bytes) -> str | None:
    """The encoding of a file that starts with these bytes; None if it is not text."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0:16:2], head[1:16:2]
    if len(odd) == 8 and ((not any(odd) and all(even)) or (not any(even) and all(odd))):
        return "utf-16-le" if even[0] else "utf-16-be"
    return None if b"\0" in head[:64] else "utf-8-sig"


def decode(stream: IO[bytes], encoding: str) -> TextIO:
    errors = "optrace.cp1252" if encoding == "utf-8-sig" else "replace"
    return io.TextIOWrapper(stream, encoding, errors)


def chunks(head: str, text: TextIO, boundary: str = "\n") -> Iterator[tuple[int, str]]:
    """(first line, chunk) pairs. Each chunk but the last ends with `boundary`."""
    line, pending = 1, head + text.read(CHUNK_CHARS)
    while more := text.read(CHUNK_CHARS):
        end = max(pending.rfind(boundary), pending.rfind(boundary.upper())) + len(boundary)
        if end >= len(boundary):
            yield line, as_typed(pending[:end])
            line += pending.count("\n", 0, end)
            pending = pending[end:]
        if len(pending) > limits.LINE_CHARS:
            raise too_long(line)
        pending += more
    yield line, as_typed(pending)


def as_typed(text: str) -> str:
    if not text.isascii():
        for typographic, plain in _TYPOGRAPHY.items():
            text = text.replace(typographic, plain)
    return text


def too_long(line: int) -> PageError:
    return PageError(f"line {line} is longer than the limit of {limits.mib(limits.LINE_CHARS)}")
