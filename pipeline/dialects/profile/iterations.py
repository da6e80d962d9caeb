"""Which rows of a profile are its one measured iteration.

A test runs its model once to compile the kernels, and then any number of times. Replays of a trace are numbered.
Signposts are free text, and mark the sections of one pass as often as passes, so the calls have to bear them out.
Whatever is not shown to be a repeat counts.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

_WARM_UP = re.compile(r"(?i)warm.?up|compil")
_CLOSES = re.compile(r"(?i)(?<![a-z])(?:stop|end|finish|done|complete)")
_START, _STOP = re.compile(r"(?i)start|begin"), re.compile(r"(?i)stop|end")
_ITERATION = re.compile(r"(?i)(?<![a-z])iter")
# These repeat within one pass.
_SECTION = re.compile(r"(?i)layer|block|stage|attn|attention|mlp|ffn|expert")
_END = sys.maxsize


class Step(NamedTuple):
    """A call on a device."""

    line: int
    # Equal for one op on the same shapes.
    call: int
    is_timed: bool
    trace: str
    replay: str


class Signpost(NamedTuple):
    line: int
    steps_before: int
    name: str


def measured_iteration(steps: Sequence[Step], signposts: Sequence[Signpost]) -> tuple[Callable[[int], bool], str]:
    """Whether the row on a line is measured, and a note if some rows are not."""
    if any(step.replay for step in steps):
        repeats, after, before, which = *_by_replays(steps), "the last whole replay of each trace"
    else:
        first, last = _by_signposts(steps, signposts)
        repeats, after, before, which = set(), first.line, last.line, f"the iteration after the signpost '{first.name}'"
        which = which if first.name else f"the iteration from line {after + 1}"

    def is_measured(line: int) -> bool:
        return after < line < before and line not in repeats

    count = sum(is_measured(step.line) for step in steps)
    note = f"measured {which}: {count:,} of {len(steps):,} calls on a device"
    return (is_measured, note) if count < len(steps) else (lambda _: True, "")


def _by_replays(steps: Sequence[Step]) -> tuple[set[int], int, int]:
    """The lines of other replays, and the lines between which the rest counts. Before a replay is its warm-up."""
    traces: dict[str, dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for step in steps:
        if step.replay:
            traces[step.trace][step.replay].append(step)
    kept = [max(reversed(replays.values()), key=_timed) for replays in traces.values()]
    lines = {step.line for replay in kept for step in replay}
    replayed = {step.call for replay in kept for step in replay}
    repeats = {step.line for step in steps if step.replay or step.call in replayed} - lines
    return repeats, min(lines) - 1, min((line for line in repeats if line > max(lines)), default=_END)


def _by_signposts(steps: Sequence[Step], signposts: Sequence[Signpost]) -> tuple[Signpost, Signpost]:
    """The signposts around the measured iteration. The ends of the file stand in for missing ones."""
    marks = _without_warm_up([Signpost(0, 0, ""), *signposts, Signpost(_END, len(steps), "")])
    calls = [step.call for step in steps]
    if last := _last_pass(calls, marks):
        return _best_timed(steps, marks, *last)
    # Several passes may follow one `start`, each like the warm-up.
    first, end = marks[0], marks[-1]
    warm_up, rest = calls[: first.steps_before], calls[first.steps_before : end.steps_before]
    if warm_up and len(rest) > len(warm_up) and rest == warm_up * (len(rest) // len(warm_up)):
        place = end.steps_before - len(warm_up)
        return Signpost(steps[place - 1].line, place, ""), end
    return first, end


def _without_warm_up(marks: list[Signpost]) -> list[Signpost]:
    """From the end of a warm-up or from a bare `start`, to a bare `stop`, where that leaves some calls."""
    places = range(len(marks) - 1)
    firsts = [place + (not _closes(marks[place])) for place in places if _WARM_UP.search(marks[place].name)]
    starts = [place for place in places if _START.fullmatch(marks[place].name)]
    stops = [place for place in places if _STOP.fullmatch(marks[place].name)]
    firsts = [place for place in firsts if marks[place].steps_before < marks[-1].steps_before]
    first = max(firsts[-1:] + starts[:1], default=0)
    last = stops[-1] if stops and stops[-1] > first else len(marks) - 1
    return marks[first : last + 1] if marks[first].steps_before < marks[last].steps_before else marks


def _last_pass(calls: list[int], marks: Sequence[Signpost]) -> tuple[int, int] | None:
    """The places of the marks around the shortest ending that repeats most of what came before it."""
    named = [place for place, mark in enumerate(marks) if _ITERATION.search(mark.name) and not _closes(mark)]
    named = [place for place in named if marks[place].steps_before < marks[-1].steps_before]
    # Results are read back after the last pass.
    ends = [len(marks) - 1, *([len(marks) - 2] if _closes(marks[-2]) else [])]
    if len(named) > 1:
        return named[-1], ends[-1] if marks[ends[-1]].steps_before > marks[named[-1]].steps_before else ends[0]
    for end in ends:
        earlier, later, best = Counter(calls[marks[0].steps_before : marks[end].steps_before]), set[int](), None
        most = (len(earlier) - 1) // 2
        for place in reversed(range(1, end)):
            stretch = calls[marks[place].steps_before : marks[place + 1].steps_before]
            later.update(stretch)
            # Each call of the ending needs one like it before the ending.
            earlier.subtract(stretch * 2)
            if any(earlier[call] < 0 for call in stretch):
                break
            if len(later) > most and not _SECTION.search(marks[place].name):
                most, best = len(later), (place, end)
        if best:
            return best
    return None


def _best_timed(steps: Sequence[Step], marks: Sequence[Signpost], first: int, end: int) -> tuple[Signpost, Signpost]:
    """A full buffer leaves the later passes without times. Then an earlier one of the same length is taken."""
    length = marks[end].steps_before - marks[first].steps_before
    ends = {mark.steps_before: mark for mark in reversed(marks)}
    name = re.sub("[0-9]+", "", marks[first].name)
    alike = [mark for mark in reversed(marks[: first + 1]) if re.sub("[0-9]+", "", mark.name) == name]
    passes = [(mark, ends[mark.steps_before + length]) for mark in alike[1:] if mark.steps_before + length in ends]
    passes.insert(0, (marks[first], marks[end]))
    return max(passes, key=lambda around: _timed(steps[around[0].steps_before : around[1].steps_before]))


def _closes(mark: Signpost) -> bool:
    return bool(_CLOSES.search(mark.name))


def _timed(steps: Sequence[Step]) -> int:
    return sum(step.is_timed for step in steps)
