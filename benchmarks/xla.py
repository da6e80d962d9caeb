"""A night like tt-xla's, beside the release and beside plain scripts."""

import shutil
import sys
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from types import ModuleType

import duckdb

import pipeline
from benchmarks.inputs import FIRST_NIGHT
from benchmarks.peers import with_junitparser, with_python
from benchmarks.timing import (
    OPTRACE,
    RELEASE,
    Measure,
    against,
    command,
    link_copy,
    median_seconds,
    memory_growth,
    optrace_of,
    peak_mib,
    require_same,
    same_rows,
    size_of,
)
from benchmarks.xla_inputs import write_benchmarks, write_dumps, write_tests

_DUMPS, _TESTS, _BENCHMARKS = 120, 20_000, 20
_RIVALS = ("optrace", RELEASE)
_CHECKSUMS = {
    "traces": "select op, count(*), sum(line), sum(list_sum([list_sum(t.shape) for t in inputs])) from {} group by op",
    "tests": "select verdict, count(*), count(model), count(pcc), round(sum(seconds)) from {} group by verdict",
}


def measure_xla(scratch: Path) -> Iterator[Measure]:
    nights = [_write_night(scratch / f"night {number}", number, 1) for number in range(2)]
    first, second = ({name: scratch / f"{which} of {name}" for name in _RIVALS} for which in ("first", "second"))

    def ingests(number: int, part: str, stores: dict[str, Path]) -> dict[str, partial[str]]:
        return {
            name: partial(optrace_of(name), *_ingest(nights[number] / part, number, stores[name])) for name in stores
        }

    seconds = median_seconds(ingests(0, "graphs", first), 2, lambda name: shutil.rmtree(first[name], True))
    yield against(f"ingest of a first night of {_DUMPS} dumps", seconds, 2)
    seconds = median_seconds(ingests(1, "graphs", second), 2, lambda name: link_copy(first[name], second[name]))
    same_rows(second)
    yield against("the next night, with a tenth of its graphs changed", seconds, 4)

    shutil.rmtree(first["optrace"])
    peaks = {"ingest": peak_mib(OPTRACE, *_ingest(nights[0], 0, first["optrace"]))}
    seconds = median_seconds(ingests(1, "", second), 1, lambda name: link_copy(first[name], second[name]))
    yield against("the same with its tests and benchmarks, which the release skips", seconds, None)
    yield _growth_of_store(nights[1], first["optrace"], second["optrace"])

    questions = {"triage": ["triage"], "diff": ["diff"], "report": ["report", "--out", str(scratch / "report.html")]}
    for question, must in (("triage", 10), ("diff", 10), ("report", 5)):
        ours, theirs = (
            {name: partial(optrace_of(name), *questions[question], "--store", second[name])} for name in _RIVALS
        )
        yield against(f"its `{question}`", median_seconds(ours, 3) | median_seconds(theirs, 1), must)

    store = scratch / "store of a tenth"
    tenths = [_write_night(scratch / f"tenth {number}", number, 10) for number in range(2)]
    small = {"ingest": peak_mib(OPTRACE, *_ingest(tenths[0], 0, store))}
    command(OPTRACE, *_ingest(tenths[1], 1, store))
    for question in ("triage", "report"):
        for own, asked in ((small, store), (peaks, second["optrace"])):
            own[question] = peak_mib(OPTRACE, *questions[question], "--store", asked)
    for name, peak in peaks.items():
        yield memory_growth(f"ten times the night: peak memory of `{name}`", {"1x": small[name], "10x": peak})


def measure_xla_peers(scratch: Path) -> Iterator[Measure]:
    def beside(script: ModuleType, peer: str, source: Path, view: str) -> dict[str, float]:
        rivals = {
            "optrace": partial(command, OPTRACE, *_ingest(source, 0, scratch / "optrace")),
            peer: partial(command, sys.executable, "-m", script.__name__, source, scratch / peer),
        }
        seconds = median_seconds(rivals, 3, lambda rival: shutil.rmtree(scratch / rival, True))
        ours = pipeline.connect(scratch / "optrace").execute(_CHECKSUMS[view].format(view))
        theirs = duckdb.execute(_CHECKSUMS[view].format(f"'{scratch / peer}/*.parquet'"))
        require_same(view, {"optrace": sorted(ours.fetchall()), peer: sorted(theirs.fetchall())})
        return seconds

    seconds = beside(with_python, "Python", write_dumps(scratch / "graphs", _DUMPS // 4, 0), "traces")
    yield against(f"{_DUMPS // 4} dumps to Parquet, on every core", seconds, 1)
    for name, models_in_ten, must in (
        (f"{_TESTS:,} JUnit cases of models", 10, 1),
        ("the same if four in five test ops, which optrace also stores as traces", 2, None),
    ):
        tests = write_tests(scratch / "tests", _TESTS, 0, models_in_ten)
        yield against(name, beside(with_junitparser, "junitparser with pandas", tests, "tests"), must)


def _write_night(folder: Path, number: int, part: int) -> Path:
    write_dumps(folder / "graphs", _DUMPS // part, number)
    write_tests(folder, _TESTS // part, number)
    return write_benchmarks(folder, _BENCHMARKS // part, number)


def _ingest(source: Path, night: int, store: Path) -> list[object]:
    return ["ingest", source, "--date", (FIRST_NIGHT + timedelta(night)).date(), "--store", store]


def _growth_of_store(night: Path, before: Path, after: Path) -> Measure:
    added = size_of(after) - size_of(before)
    old, new = (sum(path.is_file() for path in store.rglob("*")) for store in (before, after))
    detail = f"{size_of(night) / 1e6:.0f} MB, {added / 1e6:.1f} MB in {new - old} files"
    return Measure("its size, against what it adds to the store", detail, size_of(night) / added)
