"""Text as people see it. What comes from a page stays text wherever it is shown, and a URL loses its secrets."""

import re
from collections.abc import Sequence

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?")


def for_terminal(text: str, keep: str = "") -> str:
    """`keep` names the control characters that may stay, such as the newline."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def for_spreadsheet(text: str) -> str:
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return ("'" if is_formula and not _NUMBER.fullmatch(text) else "") + for_terminal(text, keep="\n\t")


def for_markdown(text: str) -> str:
    # An underscore within a word starts no emphasis, and op names are full of them.
    escaped = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", for_terminal(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "&#64;\u200d")


def as_markdown_code(text: str) -> str:
    """For a cell of a table."""
    shown = for_terminal(text)
    if re.search(r"[`|\\]|<[A-Za-z/!]", shown):
        return for_markdown(text)
    return f"`{shown}`"


def for_slack(text: str) -> str:
    """For use between backticks, where Slack neither formats nor mentions."""
    return for_terminal(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("`", "'")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quoted(text: str) -> str:
    """As a string in SQL."""
    return "'" + text.replace("'", "''") + "'"


def as_glob(path: str) -> str:
    """DuckDB takes every path for a glob."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def without_secrets(text: str) -> str:
    """The text without the user, password and query of any URL in it. A signed link's query is a secret."""
    return re.sub(r"(?i)(\b[a-z][a-z+]*://)(?:[^/\s]*@)?([^?#\s']*)[^\s']*", r"\1\2", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def show_size(size: int) -> str:
    scale = min(4, max(0, (abs(size).bit_length() - 1) // 10))
    return f"{size / 1024**scale:,.1f} {' KMGT'[scale]}iB" if scale else f"{size} B"
