"""A feed's runs, and the run that a person names by its date, time or commit."""

from contextlib import suppress
from datetime import datetime, time

from pipeline.core.errors import OptraceError
from pipeline.core.times import parse_when, show_run
from pipeline.query.snapshot import Row, Snapshot

_SHORTEST_COMMIT = 4
_RUNS_SUGGESTED = 6


def runs_of_feed(snapshot: Snapshot, feed: str | None) -> list[Row]:
    """Rows of `stored.numbered_runs`, oldest first, with a few sums. Without a feed, those of all feeds."""
    snapshot.keep("stored.numbered_runs")
    return snapshot.rows(
        """
        select
            * exclude (files), run_at::date as date, if(missing_pages + rejects > 0, 'partial', 'stored') as status,
            stored.has_verdicts(contents) as has_verdicts, pass + mixed + fail as measured_configs,
            pass + fail + passing_tests + failing_tests as decided
        from stored.numbered_runs where feed = coalesce({}, feed) order by feed, run_at""",
        feed,
    )


def find_run(runs: list[Row], name: str | None) -> Row:
    """The run that a time, a date with one run, or the start of a commit names. Without a name, the latest."""
    if name is None:
        return runs[-1]
    found = runs_named(runs, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise OptraceError(f"'{name}' fits {len(found)} runs. Name one by its time: {_listed(found)}.")
    when = _time(name)
    nearest = when and f" The nearest is {_listed([min(runs, key=lambda run: abs(run['run_at'] - when))])}."
    raise OptraceError(f"Feed '{runs[0]['feed']}' has no run '{name}'.{nearest or ''} Its latest are: {_listed(runs)}.")


def runs_named(runs: list[Row], name: str) -> list[Row]:
    if when := _time(name):
        # A time may be given without its fraction of a second or without its seconds, and a day without a time.
        for left_out in (0, 4) if when.time() == time() else (0, 1, 2):
            zeroed: Row = dict.fromkeys(("microsecond", "second", "minute", "hour")[:left_out], 0)
            if found := [run for run in runs if run["run_at"].replace(**zeroed) == when]:
                return found
    return [run for run in runs if len(name) >= _SHORTEST_COMMIT and (run["commit"] or "").startswith(name)]


def _time(name: str) -> datetime | None:
    with suppress(OptraceError):
        return parse_when(name)
    return None


def _listed(runs: list[Row]) -> str:
    """With a T in each time, so that it can be pasted as one argument."""
    return ", ".join(show_run(run["run_at"], run["commit"], "T") for run in runs[-_RUNS_SUGGESTED:])
