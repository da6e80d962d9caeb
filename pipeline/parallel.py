"""Threads for work that waits on the network or runs in Arrow, both outside the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import TypeVar

from pipeline.progress import Progress, silent

T = TypeVar("T")
R = TypeVar("R")
Defer = Callable[[Callable[[], None]], None]

CORES = min(4, os.cpu_count() or 1)
CONNECTIONS = 8
_MOST_DEFERRED = 16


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


def sharing_out(work: Callable[[Iterator[T]], Iterable[R]], items: Iterable[T]) -> list[R]:
    """A thread a core runs `work` on whichever items it is first to ask for. The results are in no order."""
    waiting = deque(items)

    def own_items() -> Iterator[T]:
        with suppress(IndexError):
            while True:
                yield waiting.popleft()

    with ThreadPoolExecutor(CORES) as pool:
        try:
            shares = [pool.submit(lambda: list(work(own_items()))) for _ in range(CORES)]
            return [result for share in as_completed(shares) for result in share.result()]
        finally:
            waiting.clear()


@contextmanager
def background() -> Iterator[Defer]:
    """Deferred work is done, or has raised, by the end of the block. Deferring waits while much is left to do."""
    room = threading.Semaphore(_MOST_DEFERRED)
    tasks: list[Future[None]] = []

    def defer(work: Callable[[], None]) -> None:
        room.acquire()
        task = pool.submit(work)
        task.add_done_callback(lambda _: room.release())
        tasks.append(task)

    with ThreadPoolExecutor(CORES) as pool:
        yield defer
    for task in tasks:
        task.result()


def at_once(work: Callable[[], None]) -> None:
    work()
