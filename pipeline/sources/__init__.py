"""Where pages come from: files, archives, web sites, git history and GitHub's artifacts."""

import os
from contextlib import suppress

from pipeline.core.errors import OptraceError


class SourceNotFoundError(OptraceError):
    """The source is not there: a path that does not exist, or a URL that answers 404 or 410."""


GIT_TIMEOUT_VARIABLE = "OPTRACE_GIT_TIMEOUT"


def http_timeout_seconds() -> float:
    """How long a server may send nothing."""
    return _seconds("OPTRACE_HTTP_TIMEOUT", 10)


def git_timeout_seconds() -> float:
    """How long one call of git may take."""
    return _seconds(GIT_TIMEOUT_VARIABLE, 600)


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable) or default
    with suppress(ValueError):
        if 0 < float(text) < 86400:
            return float(text)
    raise OptraceError(f"{variable} is '{text}', and must be a number of seconds.")
