"""Prints each measure as a row of a markdown table. `night` or `year` as an argument runs that part alone."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks.inputs import prepare_night
from benchmarks.night import measure_night
from benchmarks.year import measure_year

_PARTS = {"night": measure_night, "year": measure_year}


def main() -> None:
    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        night = prepare_night(Path(scratch))
        print(
            f"A {night.name} night; {os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.\n"
        )
        print("| measure | measured | ratio | must reach |\n|---|---|---|---|")
        for name, measure_part in _PARTS.items():
            for measure in measure_part(night, Path(scratch)) if name in (sys.argv[1:] or _PARTS) else ():
                print(measure.as_row(), flush=True)
                missed += not measure.is_reached
    sys.exit(missed > 0)


main()
