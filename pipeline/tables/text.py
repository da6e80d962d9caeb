"""A page's text, in chunks of bounded size, and without what a reader of the page would not see."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.text import decoded

CHUNK_CHARS = 2 * limits.MIB
_HEAD_CHARS = 1 << 16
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


class Chunk(NamedTuple):
    first_line: int
    text: str


class Text:
    """A page's text, which can be read once. Its start, `head`, can be looked at without reading it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = decoded(stream)
        self._unread = self._file.read(_HEAD_CHARS)
        self.head = as_typed(self._unread)

    def read(self, size: int) -> str:
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken + self._file.read(size - len(taken))

    def chunks(self, end_of: EndOfChunk, limit: int = limits.LINE_CHARS) -> Iterator[Chunk]:
        return in_chunks(map(as_typed, iter(partial(self.read, CHUNK_CHARS), "")), end_of, limit)

    def lines(self, limit: int = limits.LINE_CHARS) -> Iterator[str]:
        """Each line with its newline, which only the last can lack."""
        for _, chunk in self.chunks(after_last_line, limit):
            *whole, last = chunk.split("\n")
            yield from (f"{line}\n" for line in whole)
            yield from [last] if last else ()


def in_chunks(pieces: Iterator[str], end_of: EndOfChunk, limit: int = limits.LINE_CHARS) -> Iterator[Chunk]:
    """The same text, cut only where `end_of` allows."""
    line, pending = 1, next(pieces, "")
    for more in pieces:
        if end := end_of(pending):
            yield Chunk(line, pending[:end])
            line += pending.count("\n", 0, end)
            pending = pending[end:]
        if len(pending) > limit and (unended := len(pending) - pending.rfind("\n") - 1) > limit:
            raise too_long(line + pending.count("\n", 0, -unended), limit)
        if len(pending) > _LINES_HELD_BACK * limit:
            raise too_long(line, limit)
        pending += more
    yield Chunk(line, pending)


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
    def __init__(self, opening: re.Pattern[str], row_text: re.Pattern[str], mark: str = "<") -> None:
        """`opening` matches `<!--`, or a tag such as `<script` with the tag's name as its group.

        Every opening contains `mark`, which is much quicker to look for.
        """
        self._opening, self._row_text, self._mark = opening, row_text, mark
        self._closing: re.Pattern[str] | None = None
        self._opened_on, self._hides_rows = 0, False

    @property
    def cut_on_line(self) -> int | None:
        """Where a comment starts that has rows in it and never ends. Nobody can tell which of them were meant."""
        return self._opened_on if self._closing and self._hides_rows else None

    def removed_from(self, chunks: Iterable[Chunk]) -> Iterator[str]:
        """Only the newlines of a comment stay. No chunk may end within the mark that opens or closes one."""
        for chunk in chunks:
            # A search for one character is ten times as fast as one for several.
            may_open = self._mark[0] in chunk.text and self._mark in chunk.text
            yield "".join(self._parts(chunk)) if self._closing or may_open else chunk.text

    def _parts(self, chunk: Chunk) -> Iterator[str]:
        line, text = chunk
        start = 0
        while True:
            if self._closing:
                closed = self._closing.search(text, start)
                end = closed.end() if closed else len(text)
                self._hides_rows = self._hides_rows or bool(self._row_text.search(text, start, end))
                yield "\n" * (newlines := text.count("\n", start, end))
                if not closed:
                    return
                self._closing, start, line = None, end, line + newlines
            opened = self._opening.search(text, start)
            yield text[start : opened.start() if opened else None]
            if not opened:
                return
            line += text.count("\n", start, opened.start())
            self._closing = re.compile(f"(?i)</{opened[1]}>" if opened.lastindex else "-->")
            self._opened_on, self._hides_rows, start = line, False, opened.end()
