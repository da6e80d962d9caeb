"""Rivals take turns and their medians are compared, so that a machine whose speed drifts treats them alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.inputs import CHECKOUT

OPTRACE = str(Path(sys.executable).with_name("optrace"))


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
