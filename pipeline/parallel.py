"""Threads for work that waits on the network or runs in Arrow, both outside the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pipeline.progress import Progress, silent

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
