"""Bytes to text. This is the only place where that happens."""

import codecs
import io
import json
from typing import IO, Any

# A byte that is not UTF-8 is read as Windows-1252. So a page in either reads, and a stray byte costs one character.
_AS_WINDOWS_1252 = "optrace.cp1252"
_ESCAPED_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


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
