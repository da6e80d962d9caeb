"""Runs one command in a process of its own, and can do it harm at a chosen step.

The process is forked from one that has imported everything, which is several times faster than starting Python.
"""

import errno
import gc
import itertools
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

from pipeline.cli.main import run

_CONTEXT = multiprocessing.get_context("forkserver")
_IMPORTED_LATE = "operations.upkeep query.old_stores operations.follow store.s3"
_PRELOADED = [__name__, "pytest", "pandas", "pyarrow.acero", "tests.store.warm_up"]
_CONTEXT.set_forkserver_preload([*_PRELOADED, *(f"pipeline.{name}" for name in _IMPORTED_LATE.split())])
ALL_CRASHES = bool(os.environ.get("OPTRACE_TEST_ALL_CRASHES"))
_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")


class Ended(NamedTuple):
    status: int
    steps: list[str]
    errors: str

    @property
    def commit(self):
        """The number of the step that last replaces the catalog."""
        return max(n for n, step in enumerate(self.steps, 1) if step.endswith("catalog.json") and "fsync" not in step)


def _main(arguments, folder, logs, environment, harm, at_step, started):
    # A collection would touch, and so copy, all the memory that it shares with its parent.
    gc.freeze()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.stdout, sys.stderr, steps = ((logs / name).open("w", buffering=1) for name in ("output", "errors", "steps"))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    numbers, logging = itertools.count(1), threading.Lock()

    def step(name):
        is_chosen = next(numbers) == at_step
        if is_chosen and harm == "full disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if is_chosen:
            signal.raise_signal(signal.SIGKILL if harm == "kill" else signal.SIGINT)
        with logging:
            print(name, file=steps)

    def audit(event, details):
        is_write = event == "open" and isinstance(details[1], str) and "w" in details[1]
        if (event in _CHANGES or is_write) and str(details[0]).startswith((f"{folder}/store", f"{folder}/.cache")):
            step(f"{event} {details[event == 'os.rename']}")

    def fsync(descriptor, real=os.fsync):
        step(f"fsync {Path(f'/proc/self/fd/{descriptor}').readlink()}")
        real(descriptor)

    def on_s3(method):
        def stepped(self, operation, parameters):
            # How often a lease is renewed depends on the clock, so that would renumber the steps after it.
            is_lease = "/.lock" in parameters.get("Key", "") and parameters.get("Body") != b"free"
            is_renewal = is_lease and threading.current_thread() != threading.main_thread()
            if operation.startswith(("Put", "Delete")) and not is_renewal:
                step(f"{operation} {parameters.get('Key')}")
            return method(self, operation, parameters)

        return stepped

    if environment.get("OPTRACE_STORE", "").startswith("s3://"):
        from botocore.client import BaseClient

        BaseClient._make_api_call = on_s3(BaseClient._make_api_call)
    if harm == "small files only":
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    if harm == "read-only" and os.geteuid() == 0:
        # Python may be installed where only root can read, so whatever a write imports is loaded first.
        run([*arguments, "--store", "warm-up"])
        os.setuid(65534)
    os.fsync = fsync
    sys.addaudithook(audit)
    started.set()
    os._exit(run(arguments))


class Started:
    def __init__(self, *arguments, harm=None, at_step=None):
        self._logs, started = Path(tempfile.mkdtemp(prefix="logs-", dir=Path.cwd())), _CONTEXT.Event()
        given = list(map(str, arguments)), Path.cwd(), self._logs, dict(os.environ), harm, at_step, started
        self.process = _CONTEXT.Process(target=_main, args=given)
        self.process.start()
        assert started.wait(120)

    def ended(self, kill_after=120):
        self.process.join(kill_after)
        self.process.kill()
        self.process.join()
        steps, errors = ((self._logs / name).read_text() for name in ("steps", "errors"))
        return Ended(self.process.exitcode, steps.splitlines(), errors)


def command(*arguments, harm=None, at_step=None, kill_after=120):
    return Started(*arguments, harm=harm, at_step=at_step).ended(kill_after)


def chosen_steps(steps, sample, *always):
    """A seeded sample of a command's steps, or with `make crash` all of them."""
    numbers = range(1, steps + 1)
    return numbers if ALL_CRASHES else [*random.Random(steps).sample(numbers, sample), *always]
