"""What optrace has to say, as a document or as rows, and a renderer for each medium. Only the renderers escape."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from textwrap import indent, wrap
from typing import IO, Any

from pipeline.core.text import as_markdown_code, for_markdown, for_slack, for_spreadsheet, for_terminal, shortened

Rows = Iterable[Sequence[Any]]

_LABEL_WIDTH = len("Doubtful: ")
_NARROWEST_COLUMN, _LONGEST_CELL, _LONGEST_SLACK_LINE = 16, 200, 300


class Code(str):
    """Text such as a signature: it is shown as code, and is cut rather than wrapped."""


class Link(str):
    """A web address that optrace has made. Any other text that looks like one is kept from becoming a link."""


# A label, which may be empty, and its text.
Fact = tuple[str, str]


@dataclass(frozen=True)
class Entry:
    title: str
    facts: Sequence[Fact] = ()


@dataclass(frozen=True)
class Section:
    """A list, a table or a block of text, under a heading."""

    title: str
    entries: Sequence[Entry] = ()
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    verbatim: str = ""
    language: str = ""
    # How many entries or rows are not shown, and the command that shows them.
    left_out: int = 0
    rest: str = ""

    def cut(self, most: int, rest: str = "") -> "Section":
        left_out = len(self.entries) + len(self.rows) - most
        # A line that says "and 1 more" saves no room.
        if left_out <= 1:
            return self
        return replace(self, entries=self.entries[:most], rows=self.rows[:most], left_out=left_out, rest=rest)

    def __bool__(self) -> bool:
        return bool(self.entries or self.rows or self.verbatim or self.left_out)


@dataclass(frozen=True)
class Document:
    title: str
    paragraphs: Sequence[str] = ()
    # Empty ones are not shown.
    sections: Sequence[Section] = ()
    facts: Sequence[Fact] = ()
    warnings: Sequence[str] = ()
    # Commands, each with what it is for.
    next_steps: Sequence[tuple[str, str]] = ()


def table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Section:
    """Without the columns that no row fills."""
    used = [place for place in range(len(columns)) if any(row[place] for row in rows)]
    header, *cells = ([row[place] for place in used] for row in (columns, *rows))
    return Section(title, columns=header, rows=cells)


def render(document: Document, format: str, width: int | None = None) -> str:
    """As `markdown`, for `slack`, or else for a terminal, in which lines are fitted to `width` if there is one."""
    renderer = {"markdown": _markdown, "slack": _slack}.get(format)
    return "\n".join(renderer(document) if renderer else _text(document, width))


def _more(section: Section, command: str) -> list[str]:
    return [f"… and {section.left_out:,} more" + (f": {command}" if section.rest else "")] if section.left_out else []


def _text(document: Document, width: int | None) -> Iterator[str]:
    yield from map(for_terminal, (document.title, *document.paragraphs))
    yield from _text_facts(document.facts, 2, width)
    for section in filter(None, document.sections):
        yield f"\n{for_terminal(section.title)}"
        for entry in section.entries:
            title = f"  {for_terminal(entry.title)}"
            yield shortened(title, max(width, 110)) if width else title
            yield from _text_facts(entry.facts, 4, width)
        if section.rows:
            rows = [[shortened(cell, _LONGEST_CELL) for cell in row] for row in section.rows]
            yield from (f"  {line}" for line in table_lines(section.columns, rows, width and width - 2, rule=False))
        if section.verbatim:
            yield indent(for_terminal(section.verbatim, keep="\n"), "  ")
        yield from (f"  {line}" for line in _more(section, for_terminal(section.rest)))
    if document.warnings or document.next_steps:
        yield ""
    yield from (f"Warning: {for_terminal(warning)}" for warning in document.warnings)
    yield from (for_terminal(f"`{command}` {purpose}.") for command, purpose in document.next_steps)


def _text_facts(facts: Sequence[Fact], margin: int, width: int | None) -> Iterator[str]:
    for label, fact in facts:
        start = " " * margin + (f"{label}: ".ljust(_LABEL_WIDTH) if label else "")
        shown, room = for_terminal(fact), max(40, width - len(start)) if width else None
        if room and not isinstance(fact, Code):
            shown = f"\n{' ' * len(start)}".join(wrap(shown, room, break_long_words=False, break_on_hyphens=False))
        yield start + (shortened(shown, room) if room and isinstance(fact, Code) else shown)


def _markdown(document: Document) -> Iterator[str]:
    def inline(text: str) -> str:
        if isinstance(text, Link) and re.fullmatch(r"https?://[\w.:/-]+", text, re.A):
            return f"<{text}>"
        return as_markdown_code(text) if isinstance(text, Code) else for_markdown(text)

    def bullets(facts: Sequence[Fact], margin: str) -> Iterator[str]:
        return (f"{margin}- {f'**{label}:** ' if label else ''}{inline(fact)}" for label, fact in facts)

    yield f"## {for_markdown(document.title)}"
    if document.paragraphs:
        yield f"\n{for_markdown(' '.join(document.paragraphs))}"
    yield from ["", *bullets(document.facts, "")] if document.facts else []
    yield from (f"\n> **Warning:** {for_markdown(warning)}" for warning in document.warnings)
    for section in filter(None, document.sections):
        yield f"\n### {for_markdown(section.title)}\n"
        for entry in section.entries:
            yield from (f"- {inline(entry.title)}", *bullets(entry.facts, "  "))
        if section.rows:
            rows = ([shortened(cell, _LONGEST_CELL) for cell in row] for row in section.rows)
            yield from markdown_lines(section.columns, rows)
        if section.verbatim:
            # The fence is longer than any run of backticks within, so nothing can close it early.
            fence = "`" + max(["``", *re.findall("`+", section.verbatim)], key=len)
            yield "\n".join([fence + section.language, for_terminal(section.verbatim, keep="\n"), fence])
        yield from (f"\n{line}" for line in _more(section, as_markdown_code(section.rest)))


def _slack(document: Document) -> Iterator[str]:
    """Of an alert, which has no tables. Text from a page, a commit or a mark is only ever between backticks."""

    def code(text: str) -> str:
        return f"`{for_slack(shortened(text, _LONGEST_SLACK_LINE))}`"

    def bullets(facts: Sequence[Fact]) -> Iterator[str]:
        return (f"• {f'{label}: ' if label else ''}{code(fact)}" for label, fact in facts)

    yield from (f"*optrace*: {code(document.title)}", *map(code, document.paragraphs), *bullets(document.facts))
    yield from (f":warning: {code(warning)}" for warning in document.warnings)
    for section in filter(None, document.sections):
        for entry in section.entries:
            yield from ("", code(entry.title), *bullets(entry.facts))
        yield from (f"\n{line}" for line in _more(section, code(section.rest)))
    yield from (f"\n{purpose}: {code(command)}" for command, purpose in document.next_steps)


def write_csv(names: Sequence[str], rows: Rows, out: IO[str]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(for_spreadsheet, names))
    for row in rows:
        writer.writerow([for_spreadsheet(value) if isinstance(value, str) else _cell(value) for value in row])


def write_json(names: Sequence[str], rows: Rows, out: IO[str]) -> None:
    keys: list[str] = []
    for name in names:
        keys.append(name if name not in keys else f"{name}_{len(keys) + 1}")
    out.write("[")
    for number, row in enumerate(rows):
        out.write(("," if number else "") + "\n" + json.dumps(dict(zip(keys, map(_plain, row), strict=True))))
    out.write("\n]\n")


def markdown_lines(names: Sequence[str], rows: Rows) -> Iterator[str]:
    yield f"| {' | '.join(map(for_markdown, names))} |"
    yield "|---" * len(names) + "|"
    for row in rows:
        yield f"| {' | '.join(for_markdown(_cell(value)) for value in row)} |"


def table_lines(
    names: Sequence[str], rows: Sequence[Sequence[Any]], width: int | None = None, rule: bool = True
) -> list[str]:
    """One line a row, so that grep and awk work on it. With a width, the widest columns are cut to fit."""
    # Importing it takes longer than a small query.
    import tabulate

    texts = [[for_terminal("NULL" if value is None else _cell(value)) for value in row] for row in (names, *rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    while width and sum(widths) + 2 * len(widths) - 2 > width and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] = min(max(widths) - 1, width)
    cells = [list(map(shortened, row, widths)) for row in texts]
    cells[1:1] = [["─" * size for size in widths]] * rule
    is_number = [any(type(row[place]) in (int, float, Decimal) for row in rows) for place in range(len(names))]
    sides = ["right" if right else "left" for right in is_number]
    lines = tabulate.tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True)
    # A line loses its padding, but a value keeps the spaces that it ends with.
    return [line + row[-1][len(row[-1].rstrip()) :] for line, row in zip(lines.split("\n"), cells, strict=True)]


def _cell(value: Any) -> str:
    if isinstance(value, list | dict | tuple | bool):
        return for_terminal(json.dumps(_plain(value), ensure_ascii=False))
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers.
        return json.dumps(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, datetime | date | time) else str(value)
