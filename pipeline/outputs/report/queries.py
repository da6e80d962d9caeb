"""Runs the queries in `tables/`, and limits those that read traces to the newest runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby
from pathlib import Path

from pipeline.query.snapshot import Row, Snapshot

Tables = dict[str, list[Row]]
# A feed and a run's time.
RunKey = tuple[str, datetime]

# A year of traces would take minutes to read.
MOST_TRACES = 1_000_000


def read_table(snapshot: Snapshot, name: str, *parameters: object) -> list[Row]:
    query = (Path(__file__).with_name("tables") / f"{name}.sql").read_text(encoding="utf-8")
    return snapshot.rows(query, *parameters)


def newest(runs: list[Row], most: int) -> list[Row]:
    """Each feed's latest of these runs, and up to `most` earlier ones, of which the feeds get equal shares."""
    aged = [
        (age, run) for _, own in groupby(runs, lambda run: run["feed"]) for age, run in enumerate(reversed(list(own)))
    ]
    chosen = [run for age, run in aged if age == 0]
    traces = 0
    for _, run in sorted((pair for pair in aged if pair[0]), key=lambda pair: pair[0])[:most]:
        traces += run["traces"]
        if traces > MOST_TRACES:
            break
        chosen.append(run)
    return chosen


@contextmanager
def reading_only(snapshot: Snapshot, runs: list[Row]) -> Iterator[None]:
    """Meanwhile the table `runs_to_read` lists these runs, and the files of runs at other times stay closed."""
    times = [run["run_at"] for run in runs]
    snapshot.rows(
        "create or replace temp table runs_to_read as select unnest({}) as feed, unnest({}) as run_at",
        [run["feed"] for run in runs],
        times,
    )
    with snapshot.narrowed_to(set(times)):
        yield
