"""The made-up files and commits of any date. A ten-day story repeats: things break, get fixed, flake and drift.

On the last night a new model brings a bug with a clear rule, and a config whose PCC is a coin toss. A cast goes from
the encoder's graph on one chip and its test breaks there, the decoder loses throughput on the other, and an xfail
starts to pass.
"""

import html
import json
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from random import Random
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from pipeline.core.times import now
from pipeline.sources.samples import NIGHTS
from pipeline.store.records import Commit

HEADER = (
    *("Name", "Input Shapes", "Input Layouts", "Attributes", "Output Shapes", "Output Layouts"),
    *("PCC", "ATOL", "Compile Error", "Model Names"),
)
MODELS = {64: "toy_cnn", 256: "toy_unet", 768: "toy_encoder", 1024: "toy_decoder"}
_ARCHS = {"n150": "wormhole_b0", "p150": "blackhole"}
_BENCHMARKED = ("toy_encoder", "toy_decoder")
# Comparing graphs is the slowest part of a night, so only the last few have any.
_NIGHTS_WITH_DUMPS = 3
_NEW_MODEL, _NEW_WIDTH = "toy_ranker", 96
_OUT_OF_MEMORY = "Out of Memory: cannot allocate {} B of L1 across 64 banks at /made/up/allocator.cpp:140"
_SUM_OF_ROWS = "dim_arg: [2 : i32] <br> keep_dim: True"

Shape = tuple[int, ...]


class Call(NamedTuple):
    op: str
    inputs: tuple[Shape, ...]
    output: Shape
    dtype: str
    attributes: str = ""


def calls(heights: tuple[int, ...] = (1, 7, 32, 197, 384)) -> Iterator[Call]:
    for height, width, dtype in product(heights, MODELS, ("bf16", "f32")):
        shape, row = (1, height, width), (1, 1, width)
        for name in ("add", "multiply", "subtract"):
            yield Call(f"ttnn.{name}", (shape, row), shape, dtype)
        for name in ("exp", "gelu", "rsqrt"):
            yield Call(f"ttnn.{name}", (shape,), shape, dtype)
        yield Call("ttnn.matmul", (shape, (width, 128)), (1, height, 128), dtype)
        yield Call("ttnn.softmax", (shape,), shape, dtype, "dimension: -1 : si32")
        yield Call("ttnn.sum", (shape,), (1, height, 1), dtype, _SUM_OF_ROWS)
        yield Call("ttnn.concat", (shape, shape), (1, height, 2 * width), dtype, "dim: 2 : si32")
        new_shape = f"shape: [{height} : i32, {width} : i32, 1 : i32]"
        yield Call("ttnn.reshape", (shape,), (height, width, 1), dtype, new_shape)
        yield Call("ttnn.to_layout", (shape,), shape, dtype, "layout: #ttnn.layout<tile>")


def _calls_of_new_model() -> Iterator[Call]:
    row = (1, 1, _NEW_WIDTH)
    for height, dtype in product((7, 32, 197, 384), ("bf16", "f32")):
        shape, column = (1, height, _NEW_WIDTH), (1, height, 1)
        for inputs in ((shape, row), (column, shape), (column, row)):
            yield Call("ttnn.subtract", inputs, shape, dtype)
    yield Call("ttnn.sum", (row,), (1, 1, 1), "bf16", _SUM_OF_ROWS)


def night(day: date, last: date) -> dict[str, str]:
    """The night's files by their paths. The story reaches its last night on `last`."""
    number = (NIGHTS - 1 - (last - day).days) % NIGHTS
    pages: dict[str, list[list[str]]] = {}
    for call in (*calls(), *(_calls_of_new_model() if number == NIGHTS - 1 else ())):
        if not (call.op == "ttnn.concat" and number == 4):
            pages.setdefault(call.op, []).append(cells(call, *_outcome(call, number, day)))
    return {f"ops/{op}.html": html_page(op, HEADER, rows) for op, rows in pages.items()} | _files_of_models(number)


def cells(call: Call, pcc: float | None, atol: float | None, error: str = "") -> list[str]:
    return [
        call.op,
        *_tensors(call.inputs, call.dtype),
        call.attributes,
        *_tensors((call.output,), call.dtype),
        *("nan" if value is None else f"{value:.2f}" for value in (pcc, atol)),
        error,
        f"1:{MODELS.get(call.inputs[0][-1], _NEW_MODEL)}",
    ]


def _outcome(call: Call, number: int, day: date) -> tuple[float | None, float | None, str]:
    name, is_bf16 = call.op.removeprefix("ttnn."), call.dtype == "bf16"
    height, width = call.inputs[0][-2:]
    if name in ("matmul", "to_layout") and number >= 7 and (height, width) == (384, 1024):
        return None, None, _OUT_OF_MEMORY.format(height * width * (2 if is_bf16 else 4))
    if name == "reshape" and height >= 197 and width >= 768 and not is_bf16:
        return None, None, "Timed out after 30 seconds"
    if name == "gelu" and number < 2:
        return None, None, ""
    pcc = 1.0
    if name == "softmax" and number == 9 and is_bf16 and height == 197 and width > 64:
        pcc = 0.97 - width / 10_000
    elif name == "rsqrt" and is_bf16 and number < (9 if height == 7 and width > 256 else 5):
        pcc = 0.91
    elif name == "sum" and is_bf16 and (height, width) == (32, 768) and number in (2, 4, 5, 8):
        pcc = 0.98
    elif name == "exp" and is_bf16 and height == 1:
        pcc = 0.96 if number < 6 else 0.84
    elif name == "subtract" and call.output not in call.inputs:
        pcc = 0.42
    elif name == "sum" and width == _NEW_WIDTH:
        pcc = 0.0
    return pcc, Random(f"{day} {call}").uniform(0, 0.05) + 4 * (1 - pcc), ""


def _tensors(shapes: tuple[Shape, ...], dtype: str) -> tuple[str, str]:
    return (
        " <br> ".join(f"tensor<[{','.join(map(str, shape))},{dtype}]>" for shape in shapes),
        " <br> ".join(_layout(shape, dtype) for shape in shapes),
    )


def _layout(shape: Shape, dtype: str) -> str:
    tiles_down, tiles_across = math.ceil(shape[-2] / 32), math.ceil(shape[-1] / 32)
    mapping = "(d0, d1), mapping_to: (d0, d1)"
    if len(shape) == 3:
        mapping = f"(d0, d1, d2), mapping_to: (d0 * {32 * tiles_down} + d1, d2)"
    memory = f"({math.prod(shape[:-2]) * tiles_down}, {tiles_across}, 'tile<32x32, {dtype}>', 'dram')"
    return f"mapping_from: {mapping}, memory_config: {memory}"


def html_page(op: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        escaped = (html.escape(cell, quote=False).replace("&lt;br&gt;", "<br>") for cell in cells)
        return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in escaped)}</tr>\n"

    body = "".join(row("td", cells) for cells in rows)
    return _document(f"<h1>{op}</h1>\n<p>Made-up data.</p>\n<table>\n{row('th', header)}{body}</table>")


@contextmanager
def serve_night(day: date) -> Iterator[str]:
    """Yields the site's URL."""
    pages = night(day, now().date())
    links = "".join(f'<li><a href="{name}">{name}</a></li>' for name in pages)
    pages["toc.html"] = _document(f'<ol class="chapter">{links}</ol>')
    pages[""] = _document('<iframe src="toc.html"></iframe>')

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = pages.get(self.path[1:], "").encode()
            self.send_response_only(200 if body else 404)  # `send_response` would log it.
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        # The default queue of five is shorter than a fetch's connections, and one that is dropped waits a second.
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def _document(body: str) -> str:
    return f"<!DOCTYPE html>\n<html><body>\n{body}\n</body></html>\n"


def _files_of_models(number: int) -> dict[str, str]:
    """Its tests, benchmarks and graphs, written as tt-xla writes its own. Nights are numbered from 0."""
    is_last, noise = number == NIGHTS - 1, Random(number)
    cases, benchmarks, files = [], [], {}
    for (width, model), chip in product(MODELS.items(), _ARCHS):
        is_broken = is_last and (model, chip) == ("toy_encoder", "p150")
        is_slow = is_last and (model, chip) == ("toy_decoder", "n150")
        cases.append(_case(model, chip, 0.91 if is_broken else 0.9995 - noise.uniform(0, 0.0002), number))
        if model in _BENCHMARKED:
            rate = 40_000 / width * (1.6 if chip == "p150" else 1) * (0.88 if is_slow else 1)
            setup = {"model": model, "run_type": model, "batch_size": 1, "device_info": {"device_type": chip}}
            measured = {"measurement_name": "samples_per_sec", "value": round(rate * noise.uniform(0.99, 1.01), 2)}
            benchmarks.append({**setup, "measurements": [measured]})
        if model in _BENCHMARKED and number >= NIGHTS - _NIGHTS_WITH_DUMPS:
            files[f"ttnn-mlir-{chip}/ttnn_{model}_bs1_g0.mlir"] = _graph(width, chip, "bf16" if is_broken else "f32")
    files["test-reports/report.xml"] = f'<testsuite name="pytest">\n{"".join(cases)}</testsuite>\n'
    return files | {"perf-reports/report.json": json.dumps(benchmarks, indent=1)}


def _case(model: str, chip: str, pcc: float, number: int) -> str:
    ending = ""
    if pcc < 0.99:
        ending = f'<failure message="AssertionError: PCC comparison failed. Calculated: pcc={pcc}. Required: 0.99"/>'
    elif (model, chip) == ("toy_unet", "n150") and number < NIGHTS - 1:
        pcc, ending = 0.97, '<skipped type="pytest.xfail" message="Made up: the PCC is too low"/>'
    elif (model, chip) == ("toy_unet", "n150"):
        ending = '<failure message="[XPASS(strict)] Made up: the PCC is too low"/>'
    elif (model, chip) == ("toy_cnn", "p150") and number in (2, 5):
        ending = '<failure message="Timed out after 600 seconds"/>'
    tags = quoteattr(repr({"model_name": model, "arch": chip, "pcc": round(pcc, 4), "pcc_threshold": 0.99}))
    return (
        f'<testcase classname="tests.test_models" name="test_model[{model}]">'
        f'<properties><property name="tags" value={tags}/></properties>{ending}</testcase>\n'
    )


def _graph(width: int, chip: str, dtype: str) -> str:
    """Two layers, whose softmax is computed in `dtype`."""
    steps = [("gelu", "", "bf16"), ("typecast", "", "f32"), ("softmax", " <{dimension = -1 : si32}>", dtype)]
    steps = [step for step in (*steps, ("typecast", "", "bf16")) if dtype == "f32" or step[0] != "typecast"]
    lines, given = [], f"tensor<1x197x{width}xbf16>"
    for number, (op, attributes, makes) in enumerate(2 * steps):
        made = f"tensor<1x197x{width}x{makes}>"
        lines.append(f'    %{number + 1} = "ttnn.{op}"(%{number}){attributes} : ({given}) -> {made}\n')
        given = made
    return (
        f"#system_desc = #ttcore.system_desc<[{{arch = <{_ARCHS[chip]}>}}]>\nmodule {{\n"
        f"  func.func @main(%0: {given}) -> {given} {{\n{''.join(lines)}    return %{len(lines)} : {given}\n  }}\n}}\n"
    )


def commits_of(day: date) -> list[Commit]:
    """The last is the run's own. On the last night, an uplift brings in the one that breaks softmax."""

    def commit(name: str, subject: str, path: str, uplift: str | None = None) -> Commit:
        ends = (_hash(name, day - timedelta(1)), _hash(name, day))
        sha = ends[1] if subject in ("Uplift the compiler", "Update the guide") else _hash(subject, day)
        return Commit(sha, subject, f"made-up/{name}", None, uplift, *ends, paths=[path])

    uplift = commit("frontend", "Uplift the compiler", "third_party/CMakeLists.txt")
    brought = [("Tidy the scheduler", "lib/Scheduler.cpp"), ("Update the guide", "docs/guide.md")]
    if day == now().date():
        brought.insert(1, ("Drop the cast to f32 before softmax", "lib/Workarounds.cpp"))
    own = commit("frontend", "Log the time of a compile", "src/client.cc")
    return [own, *(commit("compiler", *one, uplift.commit) for one in brought), uplift]


def _hash(name: str, day: date) -> str:
    return sha1(f"{name} {day}".encode()).hexdigest()
