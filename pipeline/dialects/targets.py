"""The chip that a test or a benchmark ran on, in one spelling whoever names it."""

import re
from pathlib import PurePosixPath

# Machines as CI's runners are called. A longer name comes before the shorter one that it starts with.
_MACHINES = (
    r"(?P<llmbox>(?:n300[-_])?llmbox)",
    r"(?P<card>[np][13][05]0)[a-dsx]?",
    r"(?:dual|quad)[-_](?:t3k|galaxy|bh[-_][a-z]+box)|(?:lb|qb[0-9]?)[-_]blackhole",
    r"galaxy(?:[-_](?:wh|bh))?(?:[-_][46]u)?|t3k|tg",
)
_MACHINE, _ARCH = (
    re.compile(rf"(?<![a-z0-9])(?:{names})(?:-perf)?(?![a-z0-9])")
    for names in ("|".join(_MACHINES), "wormhole(?:_b0)?|blackhole|grayskull")
)


def target_named(name: object) -> str | None:
    """`p150` for `P150b`. A name that is not known stays, in lower case."""
    text = name.strip().lower() if isinstance(name, str) else ""
    found = _MACHINE.fullmatch(text)
    return _spelled(found) if found else None if text in ("", "none", "unknown", "n/a") else text


def target_in_path(name: str, source: str, *, or_arch: bool = True) -> str | None:
    """The machine, or else the architecture, in the name of the page's folder, artifact or file.

    A file comes last, since it may be named after a test. Of the source only the end counts: the folders above say
    where someone keeps their files.
    """
    *folders, file = PurePosixPath(name).parts or [""]
    names = [part.lower() for part in (*reversed(folders), *reversed(PurePosixPath(source).parts[-2:]), file)]
    found = (pattern.search(part) for pattern in ((_MACHINE, _ARCH) if or_arch else (_MACHINE,)) for part in names)
    return next(map(_spelled, filter(None, found)), None)


def _spelled(found: re.Match[str]) -> str:
    if found.re is _ARCH:
        return found[0].removesuffix("-perf")
    return "n300-llmbox" if found["llmbox"] else found["card"] or found[0].removesuffix("-perf").replace("_", "-")
