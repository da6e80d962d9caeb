"""Threads for work that waits on the network or runs in Arrow, both outside the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import takewhile
from threading import Event
from typing import TypeVar

from pipeline.core.progress import Progress, silent

T = TypeVar("T")
R = TypeVar("R")

CORES = min(4, os.cpu_count() or 1)
CONNECTIONS = 8


def in_parallel(
    work: Callable[[T], R], items: Sequence[T], threads: int = CORES, progress: Progress = silent, stage: str = ""
) -> list[R]:
    """The results in order. After an error or Ctrl-C, work that has not started never does."""
    pool = ThreadPoolExecutor(threads)
    try:
        results = []
        for result in pool.map(work, items):
            results.append(result)
            progress(stage, len(results), len(items))
        return results
    finally:
        pool.shutdown(cancel_futures=True)


def in_shares(work: Callable[[Iterator[T]], Iterable[R]], items: Iterable[T], cost: Callable[[T], int]) -> list[R]:
    """Divides the items into a share for each core, of about equal cost, and runs `work` once on each share.

    The results are in no order. After an error or Ctrl-C, no thread gets another item.
    """
    shares: list[list[T]] = [[] for _ in range(CORES)]
    costs = [0] * CORES
    for item in items:
        cheapest = costs.index(min(costs))
        shares[cheapest].append(item)
        costs[cheapest] += cost(item)
    stopped = Event()

    def work_on(share: list[T]) -> list[R]:
        return list(work(takewhile(lambda _: not stopped.is_set(), share)))

    with ThreadPoolExecutor(CORES) as pool:
        try:
            running = [pool.submit(work_on, share) for share in shares if share]
            return [result for share in as_completed(running) for result in share.result()]
        finally:
            stopped.set()
