"""The made-up traces of any date. A ten-day story repeats: things break, get fixed, flake and drift.

On the last night a new model brings a bug with a clear rule, and a config whose PCC is a coin toss.
"""

import html
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from random import Random
from typing import Any
from zlib import crc32

from pipeline.core.times import now
from pipeline.sources.samples import NIGHTS
from pipeline.sources.samples.models import MODELS, files_of_models

HEADER = (
    *("Name", "Input Shapes", "Input Layouts", "Attributes", "Output Shapes", "Output Layouts"),
    *("PCC", "ATOL", "Compile Error", "Model Names"),
)
_NEW_MODEL, _NEW_WIDTH = "toy_ranker", 96
_OUT_OF_MEMORY = "Out of Memory: cannot allocate {} B of L1 across 64 banks at /made/up/allocator.cpp:{}"
_TIMEOUT = "Timed out after 30 seconds"
_SUM_OF_ROWS = "dim_arg: [2 : i32] <br> keep_dim: True"

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Call:
    op: str
    inputs: tuple[Shape, ...]
    output: Shape
    dtype: str
    attributes: str = ""

    @property
    def width(self) -> int:
        return self.inputs[0][-1]

    @property
    def height(self) -> int:
        return self.inputs[0][-2]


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
        yield Call(
            "ttnn.reshape", (shape,), (height, width, 1), dtype, f"shape: [{height} : i32, {width} : i32, 1 : i32]"
        )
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
    return {f"ops/{op}.html": html_page(op, HEADER, rows) for op, rows in pages.items()} | files_of_models(number)


def cells(call: Call, pcc: float | None, atol: float | None, error: str = "") -> list[str]:
    return [
        call.op,
        *_tensors(call.inputs, call.dtype),
        call.attributes,
        *_tensors((call.output,), call.dtype),
        *("nan" if value is None else f"{value:.2f}" for value in (pcc, atol)),
        error,
        f"1:{MODELS.get(call.width, _NEW_MODEL)}",
    ]


def _outcome(call: Call, number: int, day: date) -> tuple[float | None, float | None, str]:
    name, is_bf16 = call.op.removeprefix("ttnn."), call.dtype == "bf16"
    if name in ("matmul", "to_layout") and number >= 7 and (call.height, call.width) == (384, 1024):
        return None, None, _OUT_OF_MEMORY.format(call.height * call.width * (2 if is_bf16 else 4), 140)
    if name == "reshape" and call.height >= 197 and call.width >= 768 and not is_bf16:
        return None, None, _TIMEOUT
    if name == "gelu" and number < 2:
        return None, None, ""
    pcc = 1.0
    if name == "softmax" and number == 9 and is_bf16 and call.height == 197 and call.width > 64:
        pcc = 0.97 - call.width / 10_000
    elif name == "rsqrt" and is_bf16 and number < (9 if call.height == 7 and call.width > 256 else 5):
        pcc = 0.91
    elif name == "sum" and is_bf16 and (call.height, call.width) == (32, 768) and number in (2, 4, 5, 8):
        pcc = 0.98
    elif name == "exp" and is_bf16 and call.height == 1:
        pcc = 0.96 if number < 6 else 0.84
    elif name == "subtract" and call.output not in call.inputs:
        pcc = 0.42
    elif name == "sum" and call.width == _NEW_WIDTH:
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
    with _Server(("127.0.0.1", 0), _handler(pages)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    # The default queue of five is shorter than a fetch's connections, and one that is dropped waits a second.
    request_queue_size = 64


def _document(body: str) -> str:
    return f"<!DOCTYPE html>\n<html><body>\n{body}\n</body></html>\n"


def _handler(pages: Mapping[str, str]) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = pages.get(self.path[1:], "").encode()
            etag = f'"{crc32(body)}"'
            is_known = self.headers.get("If-None-Match") == etag
            self.send_response(404 if not body else 304 if is_known else 200)
            self.send_header("ETag", etag)
            self.end_headers()
            self.wfile.write(b"" if is_known else body)

        def log_message(self, *_: Any) -> None:
            pass

    return Handler
