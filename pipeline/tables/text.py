"""A page's text, in chunks of bounded size, and without what a reader of the page would not see."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.streams import decoded

CHUNK_CHARS = 2 * limits.MIB
_HEAD_CHARS = 1 << 16
# So many fit the processor's cache, with their lines.
_CACHED_CHARS = 100_000
# A chunk may end a few lines early, to keep a header with its rule.
_LINES_HELD_BACK = 3

# What editors and site generators make of spaces, quotes and minus signs.
_TYPOGRAPHY = {
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u00a0\u2007\u2009\u202f", " "),
    **dict.fromkeys("\u200b\ufeff", ""),
    "\u2212": "-",
}
# The last place in a text at which a chunk may end, or 0 if there is none.
EndOfChunk = Callable[[str], int]
# Each one's first line, and its text.
Chunks = Iterator[tuple[int, str]]


class Text:
    """A page's text, which can be read once. Its start, `head`, can be looked at without reading it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = decoded(stream)
        self._unread = self._file.read(_HEAD_CHARS)
        self.head = as_typed(self._unread)

    def read(self, size: int) -> str:
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken + self._file.read(size - len(taken))

    def pieces(self, most: int = CHUNK_CHARS) -> Iterator[str]:
        return map(as_typed, iter(partial(self.read, min(most, CHUNK_CHARS)), ""))

    def lines(self, limit: int = limits.LINE_CHARS, with_ends: bool = True) -> Iterator[str]:
        """Only the last can lack its newline. They come several times as fast without."""
        chunks = (chunk for _, chunk in in_chunks(self.pieces(_CACHED_CHARS), after_last_line, limit))
        return chain.from_iterable(
            io.StringIO(one) if with_ends else one.removesuffix("\n").split("\n") for one in chunks
        )


def in_chunks(pieces: Iterator[str], end_of: EndOfChunk, limit: int = limits.LINE_CHARS) -> Chunks:
    """The same text, cut only where `end_of` allows."""
    line, pending = 1, next(pieces, "")
    for more in pieces:
        if end := end_of(pending):
            yield line, pending[:end]
            line += pending.count("\n", 0, end)
            pending = pending[end:]
        if len(pending) > limit and (unended := len(pending) - pending.rfind("\n") - 1) > limit:
            raise too_long(line + pending.count("\n", 0, -unended), limit)
        if len(pending) > _LINES_HELD_BACK * limit:
            raise too_long(line, limit)
        pending += more
    yield line, pending


def after_last_line(text: str) -> int:
    return text.rfind("\n") + 1


def as_typed(text: str) -> str:
    for typographic, plain in _TYPOGRAPHY.items():
        if not text.isascii() and typographic in text:
            text = text.replace(typographic, plain)
    return text


def too_long(line: int, limit: int = limits.LINE_CHARS) -> PageError:
    return PageError(f"line {line} is longer than the limit of {limits.mib(limit)}")


class Comments:
    def __init__(self, comment: re.Pattern[str], row_text: re.Pattern[str], mark: str = "<") -> None:
        """`comment` has the groups `opening` and `end`, and matches to the end of a text that lacks the latter.

        Every opening contains `mark`, which is much quicker to look for.
        """
        self._comment, self._row_text, self._mark = comment, row_text, mark
        # Of a comment that has not ended: how it opened, its newlines, and whether it has rows in it.
        self._opening, self.open_lines, self.hides_rows = "", 0, False

    def removed_from(self, page: Text, may_end: str) -> Iterator[str]:
        """Only the newlines of a comment stay. No mark that opens or closes one goes on after a `may_end`."""
        held = ""
        for piece in chain(page.pieces(), [""]):
            held += piece
            end = held.rfind(may_end) + 1 if piece and len(held) < _LINES_HELD_BACK * limits.LINE_CHARS else len(held)
            if not end:
                continue
            text, held = self._opening + held[:end], held[end:]
            # A search for one character is ten times as fast as one for several.
            yield self._comment.sub(self._blanked, text) if self._mark[0] in text and self._mark in text else text

    def _blanked(self, comment: re.Match[str]) -> str:
        newlines = comment[0].count("\n")
        if comment["end"]:
            self._opening, self.open_lines, self.hides_rows = "", 0, False
        else:
            self._opening, self.open_lines = f"{comment['opening']} ", self.open_lines + newlines
            self.hides_rows |= bool(self._row_text.search(comment[0]))
        return "\n" * newlines
