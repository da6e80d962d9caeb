"""The commits that may have caused an incident, and which of them name its op."""

import re
from bisect import bisect_left, bisect_right
from operator import itemgetter

from pipeline.query.snapshot import Row

# PyTorch, StableHLO and TTNN have different names for one op, and a subject may use any of them.
_SYNONYMS = (
    {"sub", "subtract"},
    {"mul", "multiply"},
    {"div", "divide"},
    {"cat", "concat", "concatenate"},
    {"mm", "bmm", "matmul", "dot_general"},
    {"convolution", "conv", "conv1d", "conv2d"},
    {"constant_pad_nd", "pad"},
)
# "Add a test" does not name `aten.add`.
_VERBS = "add|clone|expand|fill|repeat|select|sort|split"
_VERB_OPENING_A_CLAUSE = re.compile(rf"(?:^|[:\]),;&\"]\s*|\b(?:and|to) )(?:{_VERBS})s? (?!ops?\b)")


def commits_before(incident: Row, commits: list[Row]) -> list[Row]:
    """Those since one of its subjects last worked, or else those of its own run. `commits` are oldest first."""
    run_of, run_at = itemgetter("run_at"), incident.get("news_at") or incident["run_at"]
    if incident["run_at_before"]:
        start = bisect_right(commits, incident["run_at_before"], key=run_of)
    else:
        start = bisect_left(commits, run_at, key=run_of)
    return ranked(commits[start : bisect_right(commits, run_at, key=run_of)], incident["op"])


def ranked(commits: list[Row], op: str | None) -> list[Row]:
    """Those that name the op come first. Otherwise the order is kept."""
    pattern = _pattern(op) if op and commits else None
    judged = [
        {name: row[name] for name in ("commit", "subject")}
        | {"names_op": bool(pattern and pattern.search(_without_verbs(row["subject"])))}
        for row in commits
    ]
    return sorted(judged, key=lambda commit: not commit["names_op"])


def _without_verbs(subject: str) -> str:
    return _VERB_OPENING_A_CLAUSE.sub(" ", subject.lower())


def _pattern(op: str) -> re.Pattern[str]:
    """Whole words: `sub` is in `aten.{mul,sub}.Tensor` and in `subs`, but not in `submodule` or `sub-device`."""
    name = op.lower().split(".")[1 if "." in op else 0].strip("_")
    names = {name, name.removeprefix("native_"), name.removeprefix("unsafe_")}
    names = names.union(*(group for group in _SYNONYMS if name in group))
    # `layer_norm` is also written `layernorm` and `layer norm`.
    spellings = "|".join("[_ ]?".join(map(re.escape, one.split("_"))) for one in sorted(names))
    return re.compile(rf"(?<![\w-])(?<!\w')(?:ttnn_|aten_|_)?(?:{spellings})(?:e?s|_|_op)?(?![\w-])")
