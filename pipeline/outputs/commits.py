"""The commits that may have caused an incident, likeliest first, and how they are put into words.

A commit's score is the logarithm of its odds. They begin as its share of the changes to code that a run executes,
and are multiplied by what ties it to the incident: an op, the error's source file, and other words in common.
"""

import math
import re
import shlex
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import filterfalse
from operator import itemgetter
from statistics import fmean

from pipeline.core.text import counted, first_few
from pipeline.core.times import show_time
from pipeline.outputs.document import Code, Entry, Fact, Link, Section
from pipeline.query.snapshot import Row

SHORTLIST = 3

# Docs, pictures, and dotfiles such as CI workflows.
_NOT_CODE = re.compile(r"(^|/)(\.|docs?/|(readme|license|codeowners)$)|\.(md|rst|pdf|png|jpg|gif|svg)$", re.I)
_TEST_OR_TOOL = re.compile(r"(^|/)((unit_?)?tests?|examples?|benchmarks?|tools|scripts)/|(^|/)test_[^/]*$", re.I)
_DEPENDENCY = re.compile(r"(^|/)(third.party/[^/]*|[^/]*requirements[^/]*)$")
# A compiler has many backends. Runs go through those whose ops they report.
_OF_A_DIALECT = re.compile(r"(^|/)(aten|stablehlo|ttir|ttnn)/", re.I)
# A changed file counts as one, times these. A new version of a dependency is a large change.
_TEST_WEIGHT, _OTHER_BACKEND_WEIGHT, _DEPENDENCY_SIZE, _USUAL_SIZE = 0.05, 0.1, 4, 1.5
# What a clue multiplies the odds by, if only one commit has it. BM25 counts for little, since words meet by chance.
_STRONG, _WEAK, _BM25_WEIGHT = 50, 5, 0.25

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]{2,}")
_FILLER = re.compile(r"tests?|error|fail(ed)?|the|is|are|not|in|to|of|for|be|must|at|on|and|which|during|tt|py|cpp")
_SOURCE_FILE = re.compile(r"(?<![\w./+-])[\w./+-]+\.(?:[ch]pp|cc|[ch]|py)\b")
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


def commits_before(incident: Row, commits: list[Row]) -> Row:
    """Its `commits` and their `ranges`: since a subject last worked, or else of its own run."""
    run_of, run_at = itemgetter("run_at"), incident.get("news_at") or incident["run_at"]
    if incident["run_at_before"]:
        start = bisect_right(commits, incident["run_at_before"], key=run_of)
    else:
        start = bisect_left(commits, run_at, key=run_of)
    own = commits[start : bisect_right(commits, run_at, key=run_of)]
    return {"commits": ranked(own, incident), "ranges": _ranges(own)}


def ranked(commits: Sequence[Row], incident: Row) -> list[Row]:
    """Of rows of `stored.commits`, oldest first. Among equals, the order is kept."""
    if not (commits := _net(commits)):
        return []
    scores, reasons = _priors(commits), [list[str]() for _ in commits]
    for odds, found in _clues(commits, incident):
        for place, reason in found.items():
            scores[place] += math.log1p(odds / len(found))
            reasons[place].append(reason)
    for place, (score, words) in _shared_words(commits, incident).items():
        scores[place] += _BM25_WEIGHT * score
        reasons[place] = reasons[place] or [f"shares words with the incident: {first_few(words, 3)}"]
    return [
        {name: commits[place][name] for name in ("repository", "commit", "subject", "link", "uplift")}
        | {"reason": _reason(commits[place], reasons[place])}
        for place in sorted(range(len(commits)), key=lambda place: (_code(commits[place]) == [], -scores[place]))
    ]


def _net(commits: Sequence[Row]) -> list[Row]:
    """Each once, and without those that one uplift brought in and another took out."""
    kept: dict[tuple[str, str], Row] = {}
    for one in commits:
        key = one["repository"], one["commit"]
        if kept.setdefault(key, one)["is_removed"] != one["is_removed"]:
            del kept[key]
    return list(kept.values())


def _code(commit: Row) -> list[str] | None:
    """None if only its subject is known."""
    return commit["paths"] and [path for path in commit["paths"] if not _NOT_CODE.search(path)]


def _priors(commits: Sequence[Row]) -> list[float]:
    followed = {one["uplift"] for one in commits}

    def size(commit: Row) -> float:
        if (code := _code(commit)) is None:
            return _USUAL_SIZE
        # What an uplift brought in answers for itself, if it is known.
        if commit["commit"] in followed:
            code = list(filterfalse(_DEPENDENCY.search, code))
        is_opaque = commit["note"] or any(map(_DEPENDENCY.search, code))
        return _DEPENDENCY_SIZE * bool(is_opaque) + sum(
            (_TEST_WEIGHT if _TEST_OR_TOOL.search(path) else 1)
            * (1 if _OF_A_DIALECT.search(path) else _OTHER_BACKEND_WEIGHT)
            for path in code
        )

    sizes = [(one["repository"], size(one) or _TEST_WEIGHT * _OTHER_BACKEND_WEIGHT) for one in commits]
    # A busy repository is likelier than a quiet one, but not in proportion, or its commits would bury all others.
    scales = {
        name: fmean([_USUAL_SIZE, *(size for own, size in sizes if own == name)]) * math.sqrt(count)
        for name, count in Counter(name for name, _ in sizes).items()
    }
    return [math.log(size / scales[name]) for name, size in sizes]


def _clues(commits: Sequence[Row], incident: Row) -> Iterator[tuple[float, dict[int, str]]]:
    """The odds of each kind of clue, and the places of the commits that have it, with the reason."""

    def having(clues: dict[str, re.Pattern[str]], texts: list[str], reason: str) -> dict[int, str]:
        found = ([name for name, pattern in clues.items() if pattern.search(text)] for text in texts)
        return {place: reason.format(first_few(names, 2)) for place, names in enumerate(found) if names}

    subjects = [_VERB_OPENING_A_CLAUSE.sub(" ", one["subject"].lower()) for one in commits]
    paths = ["\n".join(_code(one) or ()) for one in commits]
    own = {op: _pattern(op) for op in filter(None, [incident["op"]])}
    edited = {op for edit in incident.get("edits") or () for op in (*edit["ops_before"], *edit["ops_after"])}
    others = {op: _pattern(op) for op in sorted({*incident.get("ops", ())} - edited - own.keys())}
    # An error has the path on the build machine. The frames after its first few are those of every error.
    files = (path.split("/")[-2:] for path in _SOURCE_FILE.findall(incident.get("error") or "")[:3])
    sources = {parts[-1]: re.compile(rf"(^|/){re.escape('/'.join(parts))}$", re.M) for parts in files}
    # A test's own files are its module, and the folder that its case is named after, as in `test[bert/pytorch-base]`.
    modules = {test.partition("::")[0].removesuffix(".py").replace(".", "/") + ".py" for test in incident["tests"][:20]}
    folders = re.findall(r"\[([\w./]+/)", " ".join(incident["tests"][:20]))
    tests = {one: re.compile(rf"(^|/){re.escape(one)}", re.M) for one in sorted({*modules, *folders})}
    yield _STRONG, having(own, subjects, "names {}")
    yield _STRONG, having(sources, paths, "changes {}, which the error names")
    yield _STRONG, having({op: _pattern(op) for op in sorted(edited - own.keys())}, subjects, "names {} of an edit")
    yield _STRONG, having(tests, paths, "changes the test's {}")
    yield _WEAK, having(others, subjects, "names {}")
    yield _WEAK, having(own, [text.lower() for text in paths], "changes files of {}")


def _pattern(op: str) -> re.Pattern[str]:
    """Whole words: `sub` is in `aten.{mul,sub}.Tensor` and in `subs`, but not in `submodule` or `sub-device`."""
    parts = op.lower().split(".")
    name = parts[1 if "." in op else 0].strip("_")
    names = {name, name.removeprefix("native_"), name.removeprefix("unsafe_")}
    names = names.union(*(group for group in _SYNONYMS if name in group))
    # `layer_norm` is also written `layernorm` and `layer norm`.
    spellings = "|".join("[_ ]?".join(map(re.escape, one.split("_"))) for one in sorted(names))
    # With its overload, it is clear even within a longer name.
    in_full = f"|{re.escape('_'.join(parts))}" if parts[2:] else ""
    return re.compile(rf"(?<![\w-])(?<!\w')(?:ttnn_|aten_|_)?(?:{spellings})(?:e?s|_|_?op)?(?![\w-]){in_full}")


def _shared_words(commits: Sequence[Row], incident: Row) -> dict[int, tuple[float, list[str]]]:
    """By place, the BM25 of the incident's words in a commit's subject and in its paths, and the words that met."""
    import sqlite3  # Only here, so that a feed without commits does not wait for it.

    error = (incident.get("error") or "").partition("backtrace:")[0][:1000]
    # The cases of a test that passed have its name too, so only what is in the brackets tells them apart.
    cases = (test.partition("[")[2] or test for test in incident["tests"][:20])
    texts = [incident["op"] or "", error, *cases, *incident["models"][:20]]
    asked = {word for word in map(str.lower, _WORD.findall(" ".join(texts))) if not _FILLER.fullmatch(word)}
    found: dict[int, tuple[float, list[str]]] = {}
    for field in ("subject", "paths") if asked else ():
        texts = [one[field] if field == "subject" else " ".join(one[field] or ()) for one in commits]
        words = [dict.fromkeys(map(str.lower, _WORD.findall(text))) for text in texts]
        # As many rows again without a word, or one that half of the commits have would count for nothing.
        rows = [*(" ".join(own) for own in words), *("0 " * len(own) for own in words)]
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute("create virtual table commits using fts5(words, tokenize = porter)")
            index.executemany("insert into commits (rowid, words) values (?, ?)", enumerate(rows))
            query = "select rowid, -bm25(commits), highlight(commits, 0, '<', '>') from commits(?)"
            for place, score, marked in index.execute(query, [" OR ".join(sorted(asked))]):
                before, met = found.get(place, (0, []))
                found[place] = before + score, list(dict.fromkeys([*met, *re.findall(r"<(\w+)>", marked)]))
    return found


def _reason(commit: Row, clues: list[str]) -> str:
    what, how = "", "no longer in the run's history" * commit["is_removed"]
    if (code := _code(commit)) is not None:
        run = [path.rpartition("/")[2] for path in code if not _TEST_OR_TOOL.search(path)]
        files = counted(len(run), "file") + " of code" if run[1:] else "".join(run)
        what = f"changes {files or ('only tests or tools' if code else 'no code')}"
    if commit["uplift"]:
        how = f"{'taken out' if commit['is_removed'] else 'brought in'} by {commit['uplift'][:10]}"
    parts = [*clues, "" if what in " ".join(clues) else what, how, commit["note"]]
    return "; ".join(filter(None, parts)) or "only its subject is known"


def _ranges(commits: Sequence[Row]) -> list[Row]:
    """Each repository's good and bad commit, from the outside in."""
    ranges = []
    for name in dict.fromkeys(one["repository"] for one in reversed(commits)):
        own = [one for one in commits if one["repository"] == name]
        good, bad = own[0]["commit_before"], own[-1]["commit_after"]
        # Bisection runs forwards, so where a pin went back it looks for the fix that was lost.
        is_back = all(one["is_removed"] for one in _net(own))
        ends = ["--term-old=broken", "--term-new=fixed", good, bad] if is_back else [bad, good]
        if all(end and not end.startswith("-") for end in (good, bad)) and _net(own):
            bisect = shlex.join(["git", "bisect", "start", *ends])
            ranges.append({"repository": name, "good": good, "bad": bad, "bisect": bisect})
    return ranges


def describe_commit(commit: Row) -> str:
    """One that came by a pin has its repository."""
    where = f"{commit['repository'].rpartition('/')[2]}@" if commit["uplift"] else ""
    return f"{where}{commit['commit'][:10]} {commit['subject']}"


def commit_facts(incident: Row) -> list[Fact]:
    facts = [("Commit", f"{describe_commit(one)} ({one['reason']})") for one in incident["commits"][:SHORTLIST]]
    rest = len(incident["commits"]) - SHORTLIST
    return [*facts, ("Commit", f"… and {rest:,} more: optrace show {incident['incident_id']}")] if rest > 0 else facts


def commit_sections(incident: Row, most: int) -> list[Section]:
    """For a ticket."""
    likely = [
        Entry(describe_commit(one), [("Reason", one["reason"])] + [("Link", Link(one["link"]))] * bool(one["link"]))
        for one in incident["commits"][:SHORTLIST]
    ]
    ranges = []
    for one in incident["ranges"]:
        facts = [("Good", one["good"]), ("Bad", one["bad"]), ("", Code(one["bisect"]))]
        ranges.append(Entry(one["repository"] or "The runs' repository", facts))
    others = Section("Other commits", [Entry(describe_commit(one)) for one in incident["commits"][SHORTLIST:]])
    rest = f"optrace triage {show_time(incident['run_at'], 'T')} --feed {incident['feed']} --format json"
    return [Section("Likely commits", likely), Section("To bisect", ranges), others.cut(most, rest)]
