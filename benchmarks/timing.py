"""Rivals take turns and their medians are compared, so that a machine whose speed drifts treats them alike."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import duckdb

from benchmarks.inputs import CHECKOUT

OPTRACE = str(Path(sys.executable).with_name("optrace"))
RELEASE, FIRST_RELEASE = "c609916", "f6ec612"
_CHECKSUM = "select count(*), count(distinct run_at), sum(hash(config_id, verdict)) from '{}/traces/*/*/*.parquet'"


@dataclass(frozen=True)
class Measure:
    name: str
    detail: str
    ratio: float
    # None for a figure that is only reported.
    must: float | None = None
    more_is_better: bool = True

    @property
    def is_reached(self) -> bool:
        return self.must is None or (self.ratio >= self.must if self.more_is_better else self.ratio <= self.must)

    def as_row(self) -> str:
        bound = "" if self.must is None else f"{'≥' if self.more_is_better else '≤'} {self.must:g}"
        return f"| {self.name} | {self.detail} | {self.ratio:.2f} | {bound}{'' if self.is_reached else ', MISSED'} |"


def median_seconds(
    rivals: Mapping[str, Callable[[], object]],
    rounds: int,
    before: Callable[[str], object] = str,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """`before` prepares a rival's turn, and is not timed."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            before(name)
            started = clock()
            work()
            times[name].append(clock() - started)
    return {name: statistics.median(own) for name, own in times.items()}


def against(name: str, seconds: Mapping[str, float], must: float | None) -> Measure:
    """How many times as fast optrace is as the fastest of the others."""
    fastest = min(value for rival, value in seconds.items() if rival != "optrace")
    return Measure(name, listed(seconds), fastest / seconds["optrace"], must)


def growth(name: str, seconds: Mapping[str, float], most: float | None) -> Measure:
    """The second time against the first."""
    small, large = seconds.values()
    return Measure(name, listed(seconds), large / small, most, more_is_better=False)


def memory_growth(name: str, peaks: Mapping[str, float]) -> Measure:
    small, large = peaks.values()
    detail = ", ".join(f"{size} {peak:.0f} MiB" for size, peak in peaks.items())
    return Measure(name, detail, large / small, 2, more_is_better=False)


def size_against_traces(pages: str, page_bytes: int, store: Path, must: float | None) -> Measure:
    traces = size_of(store / "traces")
    detail = f"{page_bytes / 1e6:.1f} MB, {traces / 1e6:.2f} MB"
    return Measure(f"the size of {pages}, against `traces/`", detail, page_bytes / traces, must)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def listed(seconds: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g} s" for name, value in seconds.items())


def command(*arguments: object, cwd: Path = CHECKOUT) -> str:
    # An installed program starts from compiled modules.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run([*map(str, arguments)], cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed: {done.stderr}")
    return done.stdout


@cache
def optrace_of(commit: str) -> Callable[..., str]:
    """Runs the command of this checkout, for `optrace`, or else that of a clone of the commit."""
    folder = CHECKOUT if commit == "optrace" else CHECKOUT / ".bench" / commit
    if folder != CHECKOUT:
        shutil.rmtree(folder, ignore_errors=True)
        command("git", "clone", "--quiet", "--no-checkout", CHECKOUT, folder)
        command("git", "checkout", "--quiet", commit, cwd=folder)
    command(sys.executable, "-m", "compileall", "-q", "pipeline", cwd=folder)
    return partial(command, sys.executable, "-m", "pipeline", cwd=folder)


def link_copy(store: Path, copy: Path) -> None:
    """Links will do, since a store never changes a file in place."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(store, copy, copy_function=os.link)
    os.sync()


def same_rows(stores: Mapping[str, Path]) -> None:
    require_same("the rows", {name: duckdb.execute(_CHECKSUM.format(one)).fetchall() for name, one in stores.items()})


def peak_mib(*arguments: object) -> float:
    """Through a small process in between, since a child's peak starts from its parent's."""
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    peak = int(command(sys.executable, "-c", script, *arguments).split()[-1])
    return peak / (1024**2 if sys.platform == "darwin" else 1024)


def require_same(what: str, answers: Mapping[str, object]) -> None:
    first, *others = answers.values()
    if not first or any(other != first for other in others):
        raise RuntimeError(f"The rivals disagree on {what}: {answers}")
