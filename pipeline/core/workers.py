"""Processes for work that runs in Python, where threads would take turns on one core.

They are started as programs of their own. `multiprocessing` would run a user's script again unless it has a main
guard, and refuses to start anything from one of Celery's daemonic workers.
"""

import gc
import os
import pickle
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from threading import Semaphore
from typing import Any, TypeVar, cast

from pipeline.core.errors import StoreError
from pipeline.core.work import WithoutUnusedModules

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """There are as many as there are calls at once. They write only to staging, so they can be killed at any time."""

    def __init__(self, joins_in: bool = False) -> None:
        """If this process `joins_in`, it takes one call at a time itself, and need not wait for a worker to start.
        If not, the workers work ahead of it, and give way so that they fill the time in which it uses one core."""
        self._free_here = Semaphore(joins_in)
        self._command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({0 if joins_in else 5})"]
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: list[tuple[subprocess.Popen[bytes], socket.socket]] = []

    def call(self, work: Callable[[T], R], item: T) -> R:
        if self._free_here.acquire(blocking=False):
            try:
                return work(item)
            finally:
                self._free_here.release()
        try:
            process, line = self._idle.pop()
        except IndexError:
            process, line = self._start()
        try:
            _send(line, (work, item))
            result, error = _receive(line)
        except (ConnectionError, EOFError):
            line.close()
            status = process.wait()
            raise StoreError(
                f"A worker process died ({f'signal {-status}' if status < 0 else f'status {status}'}), so nothing was "
                "stored or answered. If memory ran out, set OMP_NUM_THREADS=1 to read pages in one process."
            ) from None
        self._idle.append((process, line))
        if error:
            raise error
        return cast(R, result)

    def close(self) -> None:
        """Calls that are under way fail at once."""
        while self._started:
            (process := self._started.pop()).kill()
            process.wait()
        while self._idle:
            self._idle.pop()[1].close()

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with theirs:
            # In a group of its own, so that Ctrl-C reaches only this process, which then ends it.
            process = subprocess.Popen(self._command, stdin=theirs.fileno(), env=environment, process_group=0)
        self._started.append(process)
        return process, ours


def serve(niceness: int) -> None:
    """Until its parent has gone, however that happens."""
    os.nice(niceness)
    sys.meta_path.insert(0, WithoutUnusedModules())
    # Between two calls is soon enough, and there is then next to nothing to search.
    gc.disable()
    line = socket.socket(fileno=0)
    with suppress(ConnectionError, EOFError):
        while True:
            work, item = _receive(line)
            try:
                answer: tuple[object, Exception | None] = work(item), None
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                answer = None, error
            _send(line, answer)
            gc.collect(0)


def _send(line: socket.socket, message: object) -> None:
    content = pickle.dumps(message)
    line.sendall(len(content).to_bytes(8) + content)


def _receive(line: socket.socket) -> Any:
    def take(size: int) -> bytes:
        # At once if it can, since each call ends with a wait for the GIL.
        content = b""
        while len(content) < size:
            if not (more := line.recv(size - len(content), socket.MSG_WAITALL)):
                raise EOFError
            content += more
        return content

    return pickle.loads(take(int.from_bytes(take(8))))
