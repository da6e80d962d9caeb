"""The model and the chip that a page's path names, for files that do not say them inside.

Runs are compared by model and chip, so each must have one spelling every night. Whatever changes from run to run
is taken out: `ttnn_qwen_3_bs32_runcf4a_g0_1784008145090.mlir` is of `qwen_3_bs32`.
"""

import re
from functools import lru_cache
from pathlib import PurePosixPath

# What the tools put around a model's name.
_PREFIX = re.compile(
    r"(?i)^(?:(?:ttnn[-_]mlir|ttnn_runtime|ttnn|fb|ops_perf_results(?:_minus_\w+)?|device-perf)(?:[-_.]+|$))+"
)
_ARTIFACT = re.compile(r"(?:ttnn-mlir|device-perf)-")
_SUFFIX = re.compile(r"(?i)(?:[-_.](?:ttnn|ttnn_runtime|ops_perf_results)| \([0-9]+\)| - copy)+$")
_EXTENSIONS = re.compile(r"(?i)(?:\.(?:mlir|csv|tsv|txt|log|gz|bz2|xz|tar|tgz|zip|git))+$")
_PER_RUN = re.compile(
    r"""(?ix) (?:^|[-_.]) (?:
        20[0-9]{2} ([-_]?) [01][0-9] \1 [0-3][0-9] (?: [-_T] [0-2][0-9] (?:[-_:]?[0-5][0-9]){1,2} Z? )?  # a date
        | [0-9]{9,}                                           # a time since 1970, or the id of a job
        | run[0-9a-f]{4,}                                     # the id of a test run
        | (?=[a-f]*[0-9]) (?=[0-9]*[a-f]) [0-9a-f]{7,}        # a commit or another hash
    ) (?=$|[-_.])"""
)
_GRAPH_NUMBER = re.compile(r"(?:^|_)g[0-9]+$")
_GRAPH_NUMBER_IN_PATH = re.compile(r"(?:_g|(?:^|/)graph_)([0-9]+)(?=[_./])")
# Folders that the tools make, and the `(2)` that tells two sources of one name apart.
_NO_MODEL = re.compile(
    r"(?i)irs?|mlir|modules|collected_irs|graph_[0-9]+|rank[-_]?[0-9]+|generated|profiler|reports|perf|"
    r"(?:ttrt-)?artifacts|\([0-9]+\)|[\W0-9_]*"
)


def model_in_path(name: str, source: str = "") -> str | None:
    """The model in the file's own name, or else in the nearest folder that names one.

    `name` is the path within `source`. The folders of the source itself count if it is on this machine.
    """
    above = PurePosixPath(source).parts if source.startswith("/") else ()
    for part in reversed((*above, *PurePosixPath(name).parts)):
        # Where a CI artifact was unpacked says nothing about what it holds.
        if (model := _model_in(part)) or _ARTIFACT.match(part):
            return model
    return None


def graph_numbers(name: str) -> list[str]:
    """What tells a model's graphs apart: the 1 of `ttnn_bert_g1_1784008145090.mlir`, or of a folder `graph_1`."""
    return _GRAPH_NUMBER_IN_PATH.findall(name)


@lru_cache(maxsize=4096)
def _model_in(part: str) -> str | None:
    name = _PER_RUN.sub("", _SUFFIX.sub("", _EXTENSIONS.sub("", part)))
    name = _PREFIX.sub("", _GRAPH_NUMBER.sub("", name)).strip("-_. ")
    return None if _NO_MODEL.fullmatch(name) else name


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
