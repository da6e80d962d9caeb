"""Takes out what a reader of the page would not see, however many chunks it spans."""

import re
from collections.abc import Iterable, Iterator

from pipeline.tables.text import Chunk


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
