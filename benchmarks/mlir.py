"""Graphs: the MLIR reader beside a plain Python script, its memory on a large graph, and what `diff` costs."""

import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

import pipeline
from benchmarks.inputs import CORPUS, FIRST_NIGHT
from benchmarks.peers.with_python import from_mlir
from benchmarks.timing import OPTRACE, Measure, command, growth, listed, median_seconds, peak_mib, require_same
from benchmarks.xla_inputs import made_up_graph
from pipeline.dialects.mlir import calls
from tests.made_up_ci import encoder, op, typed

# The real graphs have from 24 to 2,471 ops, and a night has larger ones.
_LAYERS = 40
# That is an op in every 270 bytes, with its location and its `deallocate`. Real dumps have fewer.
_LAYERS_IN_20_MB = 3100


def measure_mlir(scratch: Path) -> Iterator[Measure]:
    folder = scratch / "mlir"
    inputs = {"a made-up graph": [_made_up_graph(folder / "one", _LAYERS)]}
    if (CORPUS / "mlir.tar.gz").exists():
        inputs["all real graphs"] = _real_graphs(folder / "real")
    readers: dict[str, Callable[[Path], pa.Table]] = {
        "optrace": lambda path: pipeline.read_page(path).read_all(),
        "Python": from_mlir,
    }
    for name, paths in inputs.items():
        require_same(name, {rival: [_meaning(read(path)) for path in paths] for rival, read in readers.items()})
        seconds = median_seconds(
            {rival: partial(_read_each, read, paths) for rival, read in readers.items()}, 9, _forget
        )
        ratio = seconds["Python"] / seconds["optrace"]
        yield Measure(f"{name}, against plain Python", listed(seconds), ratio, 1)

    peaks = {}
    for name, layers in (("1x", 5 * _LAYERS), ("10x", 50 * _LAYERS)):
        path = _made_up_graph(folder / name, layers)
        peaks[name] = peak_mib(OPTRACE, "ingest", path, "--date", FIRST_NIGHT.date(), "--store", path.parent / "store")
    detail = ", ".join(f"{name} {peak:.0f} MiB" for name, peak in peaks.items())
    yield Measure("ten times the ops in one graph: peak memory", detail, peaks["10x"] / peaks["1x"], 2, False)
    yield from measure_diff(folder)


def measure_diff(folder: Path) -> Iterator[Measure]:
    """An encoder whose attention is fused in every layer. In CPU time, since one ingest reads both files at once."""
    large, small = (
        _encoders(folder / f"{layers} layers", layers) for layers in (_LAYERS_IN_20_MB, _LAYERS_IN_20_MB // 10)
    )
    store = folder / "store"
    rivals = {
        "ingest": partial(command, OPTRACE, "ingest", *large, "--date", FIRST_NIGHT.date(), "--store", store),
        "diff": partial(command, OPTRACE, "diff", *large),
        "a tenth": partial(command, OPTRACE, "diff", *small),
    }
    seconds = median_seconds(
        rivals, 5, lambda _: shutil.rmtree(store, ignore_errors=True), lambda: sum(os.times()[2:4])
    )
    yield growth(
        "`diff` of two 20 MB dumps, against reading them", {name: seconds[name] for name in ("ingest", "diff")}, 1.5
    )
    yield growth("`diff` of ten times the layers", {"1x": seconds["a tenth"], "10x": seconds["diff"]}, 11)


def _encoders(folder: Path, layers: int) -> list[Path]:
    folder.mkdir(parents=True)
    paths = [folder / "plain.mlir", folder / "fused.mlir"]
    tensor = typed(1, 12, 384, 64)
    freed = op("deallocate", [tensor], [], "force = false")
    for is_fused, path in enumerate(paths):
        path.write_text(encoder(layers, bool(is_fused), tensor).replace("\n    %op", f"\n        {freed}\n        %op"))
    return paths


def _forget(_rival: str) -> None:
    """The reader remembers tensors and attributes from file to file. It must not from round to round."""
    for member in vars(calls).values():
        if hasattr(member, "cache_info") and member.cache_info().maxsize:
            member.cache_clear()


def _read_each(read: Callable[[Path], pa.Table], paths: list[Path]) -> None:
    for path in paths:
        read(path)


def _meaning(rows: pa.Table) -> list[object]:
    fields = ("shape", "grid", "memory_rows", "memory_columns", "tile_height", "memory_space", "memory_layout")
    return [
        (row["op"], row["line"], [[tensor[name] for name in fields] for tensor in row["inputs"] + row["outputs"]])
        for row in rows.select(["op", "line", "inputs", "outputs"]).to_pylist()
    ]


def _real_graphs(folder: Path) -> list[Path]:
    """Those whose layouts are aliases, since the script reads no others."""
    with tarfile.open(CORPUS / "mlir.tar.gz") as archive:
        archive.extractall(folder)
    return [path for path in sorted(folder.rglob("*.mlir")) if b"#ttnn_layout" in path.read_bytes()]


def _made_up_graph(folder: Path, layers: int) -> Path:
    folder.mkdir(parents=True)
    path = folder / "ttnn_made_up.mlir"
    path.write_text(made_up_graph(layers))
    return path
