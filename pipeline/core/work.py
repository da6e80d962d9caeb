"""Long work: how far it is, and threads for what waits on the network or runs in Arrow, both outside the GIL.

The command line draws the progress; a library caller need not listen.
"""

import gc
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

# (what is being done, how many are done, of how many)
Progress = Callable[[str, int, int | None], None]

# The first word of a stage that nobody asked for, and that a log therefore announces at once.
UPGRADING = "Upgrading"
_SECONDS_BETWEEN_LINES = 5
T = TypeVar("T")
R = TypeVar("R")

CORES = min(4, os.cpu_count() or 1)
CONNECTIONS = 8


def silent(stage: str, done: int, total: int | None) -> None:
    pass


def logged(write: Callable[[str], object]) -> Progress:
    """A line every few seconds."""
    last, last_stage = time.monotonic(), ""

    def log(stage: str, done: int, total: int | None) -> None:
        nonlocal last, last_stage
        if (stage.startswith(UPGRADING) and stage != last_stage) or time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last, last_stage = time.monotonic(), stage
            write(f"{stage}: {done:,} of {total or '?'}")

    return log


def in_parallel(
    work: Callable[[T], R],
    items: Sequence[T],
    threads: int = CORES,
    progress: Progress = silent,
    stage: str = "",
    stop: Callable[[], None] | None = None,
) -> list[R]:
    """The results in order. After an error or Ctrl-C, `stop` ends the work that is under way, and no more starts."""
    pool = ThreadPoolExecutor(threads)
    try:
        results = []
        for result in pool.map(work, items) if len(items) > 1 else map(work, items):
            results.append(result)
            progress(stage, len(results), len(items))
        return results
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        if stop:
            stop()
        raise
    finally:
        pool.shutdown()


def grouped(items: Iterable[T], key: Callable[[T], R]) -> dict[R, list[T]]:
    """A key that no item has gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def in_groups(items: Iterable[T], cost: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """Neighbours, until they cost enough. Every task and every batch has a price, however small it is."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + cost(item)) >= enough:
            yield group
            group, total = [], 0
    if group:
        yield group


class WithoutUnusedModules:
    """For `sys.meta_path`. pyarrow imports these if it can, which with pandas is a quarter of a night's ingest."""

    def find_spec(self, name: str, *_: object) -> None:
        if re.fullmatch(r"pandas|numpy|pyarrow\.(dataset|_(s3|gcs|azure|hd)fs)", name):
            raise ModuleNotFoundError(f"optrace does not use {name}", name=name)


def uncollected(items: Iterator[T]) -> Iterator[T]:
    """Makes each with the garbage collector paused, which would search a reader's many objects and find nothing."""
    while True:
        if was_on := gc.isenabled():
            gc.disable()
        try:
            item = next(items, None)
        finally:
            if was_on:
                gc.enable()
        if item is None:
            return
        yield item
