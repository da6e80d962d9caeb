"""Prints each measure as a row of a markdown table. The names of parts, as arguments, run those parts alone."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks.backfill import measure_backfill
from benchmarks.growth import measure_growth
from benchmarks.inputs import CORPUS
from benchmarks.mlir import measure_mlir
from benchmarks.model_year import measure_model_year
from benchmarks.night import measure_night
from benchmarks.xla import measure_xla, measure_xla_peers
from benchmarks.year import measure_year

_PARTS = {
    "xla": measure_xla,
    "xla-peers": measure_xla_peers,
    "night": measure_night,
    "backfill": measure_backfill,
    "mlir": measure_mlir,
    "growth": measure_growth,
    "year": measure_year,
    "models": measure_model_year,
}


def main() -> None:
    if not set(sys.argv[1:]) <= _PARTS.keys():
        sys.exit(f"The parts are {', '.join(_PARTS)}.")
    data = "Real" if CORPUS.is_dir() else "Made-up"
    print(f"{data} pages; {os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.\n")
    print("| measure | measured | ratio | must reach |\n|---|---|---|---|")
    missed = 0
    for name in sys.argv[1:] or _PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            for measure in _PARTS[name](Path(scratch)):
                print(measure.as_row(), flush=True)
                missed += not measure.is_reached
    sys.exit(missed > 0)


main()
