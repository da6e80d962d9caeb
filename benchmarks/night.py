"""One night: optrace beside pandas, Polars, DuckDB and the release."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import duckdb

from benchmarks.inputs import FIRST_NIGHT, Night, evolving_nights, multiplied, prepare_night, write_night
from benchmarks.peers import with_duckdb, with_pandas, with_polars
from benchmarks.timing import (
    OPTRACE,
    RELEASE,
    Measure,
    against,
    growth,
    median_seconds,
    memory_growth,
    optrace_of,
    peak_mib,
    require_same,
    size_against_traces,
    size_of,
)
from pipeline.core.page import Page
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD
from pipeline.core.staging import Staging
from pipeline.load.assemble import assemble
from pipeline.load.copies import settled
from pipeline.load.reading import Reader
from pipeline.store import layout
from pipeline.store.records import Run

_CHECKSUM = """
    select op, count(*), count(pcc), sum(list_sum([list_sum(t.shape) for t in {shapes}])),
        sum(list_sum([t.{rows} for t in {layouts}]))
    from read_parquet('{folder}/*/*.parquet', hive_partitioning = true, union_by_name = true) group by op order by op"""
_OUR_COLUMNS = {"shapes": "inputs || outputs", "layouts": "inputs || outputs", "rows": "memory_rows"}
_PEERS_COLUMNS = {
    "shapes": "input_shapes || output_shapes",
    "layouts": "input_layouts || output_layouts",
    "rows": "rows",
}


class _PagesInPlace(Staging):
    """Reads pages where they are, as the peers do, and not from a copy made for `raw/`."""

    def open(self, sha256: str) -> IO[bytes]:
        return Path(sha256).open("rb")


def pages_to_parquet(pages: Path, out: Path) -> None:
    out.mkdir()
    files = [Page(name=path.name, source="", sha256=str(path), size=path.stat().st_size) for path in pages.iterdir()]
    staging = _PagesInPlace(out, str.encode)
    loaded = settled(Reader(staging).read(files, DEFAULT_PCC_THRESHOLD), DEFAULT_PCC_THRESHOLD)
    run = assemble(Run("default", FIRST_NIGHT), loaded, DEFAULT_PCC_THRESHOLD, staging)
    for path, staged in run.files.items():
        if layout.table_of(path) == layout.TRACES:
            folder = out / path.split("/")[1]
            folder.mkdir(exist_ok=True)
            staging.on_disk(staged).rename(folder / Path(path).name)


def measure_night(scratch: Path) -> Iterator[Measure]:
    night = prepare_night(scratch)

    def clear(name: str) -> None:
        shutil.rmtree(scratch / name, ignore_errors=True)

    def compare_outputs(names: dict[str, float]) -> None:
        def checksum(name: str) -> object:
            columns = _OUR_COLUMNS if name == "optrace" else _PEERS_COLUMNS
            return duckdb.connect().execute(_CHECKSUM.format(folder=scratch / name, **columns)).fetchall()

        require_same("the rows", {name: checksum(name) for name in names})

    readers = {
        "optrace": pages_to_parquet,
        "Polars": with_polars.from_markdown,
        "DuckDB": with_duckdb.from_markdown,
        "pandas": with_pandas.from_markdown,
    }
    seconds = median_seconds(
        {name: partial(read, night.markdown, scratch / name) for name, read in readers.items()}, 11, clear
    )
    compare_outputs(seconds)
    yield against("the tt-torch night to Parquet", seconds, 1)

    ingest = ("ingest", night.markdown, "--date", FIRST_NIGHT.date(), "--store")
    ingests = {name: partial(optrace_of(name), *ingest, scratch / name) for name in ("optrace", RELEASE)}
    yield against("`optrace ingest` of that night", median_seconds(ingests, 15, clear), 1)
    yield size_against_traces("the night's pages", size_of(night.markdown), scratch / "optrace", 13)

    readers = {"optrace": pages_to_parquet, "pandas": with_pandas.from_html}
    seconds = median_seconds(
        {name: partial(read, night.html, scratch / name) for name, read in readers.items()}, 3, clear
    )
    compare_outputs(seconds)
    yield against("its HTML site, against `pandas.read_html`", seconds, 5)
    yield _triage(night, scratch)

    largest = max(night.markdown.iterdir(), key=lambda page: page.stat().st_size)
    folders = {"1x": scratch / "one", "10x": scratch / "ten"}
    peaks = {}
    for name, folder in folders.items():
        folder.mkdir()
        multiplied(largest, int(name[:-1]), folder / largest.name)
        peaks[name] = peak_mib(OPTRACE, "ingest", folder, "--date", FIRST_NIGHT.date(), "--store", scratch / name)
    seconds = median_seconds(
        {name: partial(pages_to_parquet, folder, scratch / name) for name, folder in folders.items()}, 5, clear
    )
    yield growth("ten times the rows in one page: time", seconds, 11)
    yield memory_growth("ten times the rows in one page: peak memory", peaks)


def _triage(night: Night, scratch: Path) -> Measure:
    stores = {name: scratch / f"two nights of {name}" for name in ("optrace", RELEASE)}
    for number, pages in enumerate(islice(evolving_nights(night), 2)):
        source, day = write_night(pages, scratch / "evolved"), (FIRST_NIGHT + timedelta(number)).date()
        for name, store in stores.items():
            optrace_of(name)("ingest", source, "--date", day, "--store", store)
    triages = {name: partial(optrace_of(name), "triage", "--store", store) for name, store in stores.items()}
    return against("`triage` of that night", median_seconds(triages, 5), 2)
