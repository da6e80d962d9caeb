"""The benchmark's night, its site, and a year made of it."""

import os
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

from pipeline.dialects.reading import read_page
from pipeline.operations.ingest import Run, ingest
from pipeline.sources.samples import nights
from pipeline.sources.samples.nights import html_page
from pipeline.store import layout, open_store

CHECKOUT = Path(__file__).parents[1]
CORPUS = Path(os.environ.get("OPTRACE_CORPUS") or CHECKOUT.parent / "shared" / "corpus")
# Night 366 then falls at the end of a quarter, when history's files are at their largest.
FIRST_NIGHT = datetime(2025, 3, 25)
_REAL_NIGHT = "2025-02-14.tar.gz"
_SHARE_THAT_FLIPS = 0.005
# Up to ATOL, as on the real night's pages.
_HEADER = nights.HEADER[:8]


@dataclass(frozen=True)
class Night:
    name: str
    markdown: Path
    html: Path


def prepare_night(folder: Path) -> Night:
    night = Night("real" if CORPUS.is_dir() else "made-up", folder / "markdown", folder / "html")
    night.markdown.mkdir()
    night.html.mkdir()
    if CORPUS.is_dir():
        _unpack(CORPUS / "tt-torch" / _REAL_NIGHT, ".md", night.markdown)
        _unpack(CORPUS / "site" / _REAL_NIGHT, ".html", night.html)
        return night
    pages: dict[str, list[list[str]]] = {}
    for call in nights.calls(tuple(range(1, 301))):
        pages.setdefault(call.op, []).extend([nights.cells(call, 1.0, 0.01)[: len(_HEADER)]] * 2)
    for op, rows in pages.items():
        write_made_up_page(night.markdown, rows)
        (night.html / f"{op}.html").write_text(html_page(op, _HEADER, rows))
    return night


def write_made_up_page(folder: Path, rows: list[list[str]]) -> Path:
    folder.mkdir(exist_ok=True)
    op = rows[0][0]
    path = folder / f"{op}.md"
    with path.open("w") as file:
        file.write(f"# {op}\n\n")
        for cells in (_HEADER, ["---"] * len(_HEADER), *rows):
            file.write(f"| {' | '.join(cells[: len(_HEADER)])} |\n")
    return path


def multiplied(page: Path, times: int, out: Path) -> Path:
    """A page with its rows repeated. Each repeat has another first dimension, and so other configs."""
    text = page.read_text()
    with out.open("w") as file:
        file.writelines(text.replace("tensor<[", f"tensor<[{repeat + 2},") for repeat in range(times))
    return out


def evolving_nights(night: Night) -> Iterator[dict[str, str]]:
    """The night's pages with made-up PCCs. Each night 0.5% of the configs go from pass to fail or back."""
    pages: dict[str, list[tuple[str, str]]] = {}
    for page in sorted(night.markdown.iterdir()):
        rows = read_page(page).read_all()
        config_at = dict(zip(rows["line"].to_pylist(), rows["config_id"].to_pylist(), strict=True))
        pages[page.name] = [
            (line.rsplit("|", 3)[0], config_at[number]) if number in config_at else (line, "")
            for number, line in enumerate(page.read_text().split("\n"), 1)
        ]
    passing, failing, draw = "| 1.0 | 0.01 |", "| 0.5 | 2.0 |", Random(1)
    configs = sorted({config for lines in pages.values() for _, config in lines if config})
    ending = {config: passing if draw.random() < 0.8 else failing for config in configs} | {"": ""}
    while True:
        yield {name: "\n".join([start + ending[config] for start, config in lines]) for name, lines in pages.items()}
        for config in draw.sample(configs, round(_SHARE_THAT_FLIPS * len(configs))):
            ending[config] = failing if ending[config] == passing else passing


def write_night(pages: dict[str, str], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for name, text in pages.items():
        (folder / name).write_text(text)
    return folder


def store_of(night: Night, count: int) -> Path:
    """A store of so many nights, each ingested in full. That takes minutes, so it is kept in `.bench/`."""
    store = CHECKOUT / ".bench" / f"{night.name}-{count}-format-{layout.FORMAT}"
    if not store.exists():
        unfinished = store.with_name("unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        for number, pages in zip(range(count), evolving_nights(night), strict=False):
            print(f"Ingesting night {number + 1} of {count}", end="\r", flush=True)
            source = write_night(pages, night.markdown.with_name("evolved"))
            ingest(open_store(unfinished), Run("default", FIRST_NIGHT + timedelta(number)), [str(source)])
        unfinished.rename(store)
    return store


def _unpack(archive: Path, suffix: str, folder: Path) -> None:
    with tarfile.open(archive) as packed:
        for member in packed:
            name = Path(member.name).name
            if name.startswith("ttnn.") and name.endswith(suffix) and (content := packed.extractfile(member)):
                (folder / name).write_bytes(content.read())
