"""Threads for work that waits on the network or runs in Arrow, both outside the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pipeline.core.progress import Progress, silent

T = TypeVar("T")
R = TypeVar("R")

CORES = min(4, os.cpu_count() or 1)
CONNECTIONS = 8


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
        for result in pool.map(work, items):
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
