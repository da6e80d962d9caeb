"""Gives each commit the time of its run.

A feed's runs are ordered by time, and must be in the order of their commits. Commit dates need not be: clocks are
wrong, and git counts whole seconds. As many commits as possible keep their date, so that one wrong date moves no
other run. The others are set a microsecond from a neighbour.
"""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from pipeline.core.times import MOST_AHEAD, now

_TICK = timedelta(microseconds=1)


def run_times(
    dates: Mapping[str, datetime], fixed: Mapping[str, datetime], taken: Collection[datetime]
) -> dict[str, datetime]:
    """`dates` has the commits in order. Those in `fixed` have a run already, and no run may get a time in `taken`.

    A commit is left out if no time is free between its neighbours.
    """
    times: dict[str, datetime] = {}
    groups = [(is_fixed, list(shas)) for is_fixed, shas in groupby(dates, key=lambda sha: sha in fixed)]
    earliest = datetime.min
    for number, (is_fixed, shas) in enumerate(groups):
        if is_fixed:
            times |= {sha: fixed[sha] for sha in shas}
            earliest = max(earliest, *(fixed[sha] for sha in shas))
        else:
            latest = fixed[groups[number + 1][1][0]] if number + 1 < len(groups) else datetime.max
            placed = _between([dates[sha] for sha in shas], earliest, latest, taken)
            times |= {sha: time for sha, time in zip(shas, placed, strict=True) if time > earliest}
    return times


def _between(
    dates: Sequence[datetime], earliest: datetime, latest: datetime, taken: Collection[datetime]
) -> list[datetime]:
    last_credible = min(latest, now() + MOST_AHEAD)
    kept = _longest_ascending({index: date for index, date in enumerate(dates) if earliest <= date <= last_credible})
    # A wrongly dated commit with no run before it gets this for now. The second loop puts it just before the next run.
    undated = now() if latest == datetime.max else latest
    times: list[datetime] = []
    previous = earliest
    for index, date in enumerate(dates):
        if index in kept or previous > datetime.min:
            previous = _free(max(date if index in kept else previous, previous + _TICK), _TICK, taken)
        times.append(previous if previous > datetime.min else undated)
    for index in reversed(range(len(times))):
        times[index] = latest = _free(min(times[index], latest - _TICK), -_TICK, taken)
    return times


def _free(time: datetime, step: timedelta, taken: Collection[datetime]) -> datetime:
    while time in taken:
        time += step
    return time


def _longest_ascending(dates: dict[int, datetime]) -> set[int]:
    """The keys of a longest subsequence that never goes back in time. Of equally long ones, the first."""
    # Patience sort, from the end: `best[n]` is the subsequence of n + 1 dates that begins latest.
    best: list[list[int]] = [[]]
    for index in reversed(dates):
        length = bisect_left(best, True, lo=1, key=lambda keys: dates[keys[0]] < dates[index])
        best[length : length + 1] = [[index, *best[length - 1]]]
    return set(best[-1])
