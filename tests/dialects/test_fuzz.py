"""Mutated pages. A few hundred seeded ones here; `make fuzz` gives each parser ten minutes."""

import io
import itertools
import math
import os
import random
import re
import time

import pytest

from pipeline.core.page import Page
from pipeline.core.streams import page_stream
from pipeline.dialects.reading import Reading, parse
from tests.made_up import Trace, aten, markdown, op_by_op, pipe_table, tensor
from tests.support import sized
from tests.tables.test_saved_forms import CLEAN, FORMS

SECONDS = float(os.environ.get("OPTRACE_TEST_FUZZ_SECONDS", 0))
ATTRIBUTES = {
    "dim": "0 : si32",
    "fill": "0xFF800000 : f32",
    "kernel_height": "3 : i32",
    "kernel_width": "3 : i32",
    "memory_config": "#ttnn.memory_config<#dram, <<5x1>>, <interleaved>>",
    "value": "dense<[[1.5e+00], [2.0e+00]]> : tensor<2x1xf32>",
}
ATEN = "Tensor<[1, s0 + 1]> self = ?,<br>List[Tensor] t = [<[4]>, 'torch.Size([2])', None],<br>float eps = 1e-05"
HLO = ["0", "Tensor<[2,4]>,<br>Scalar,<br>pad: [[1, 1], [0, 2]]<br>", "ttnn.add", "aten::add", "4"]
SEEDS = {
    "markdown": [
        CLEAN,
        FORMS["quote"],
        FORMS["markdown escapes"],
        FORMS["scraped"],
        markdown([Trace("ttnn.concat", [tensor(1, 3), tensor(1, 3), tensor(2, 3)], attributes=ATTRIBUTES)]),
    ],
    "html": [FORMS["mdbook 0.5"], FORMS["saved by a browser"], FORMS["saved as one file"]],
    "csv": [FORMS["csv"], FORMS["semicolons and decimal commas"], FORMS["tsv in utf-16"]],
    "json": [FORMS["json"], FORMS["json lines"], op_by_op({}, {"success": "False"})],
    "aten": [aten("aten.cat.default", [(ATEN, "Done", 0.5), (ATEN, "Fallback", True)])],
    "stablehlo": [
        "### stablehlo.pad::ttnn.pad\n"
        + pipe_table(["", "STABLE HLO Input Variations", "ttnn op", "Torch Name", "Status"], [HLO] * 2)
    ],
}
TOKENS = [
    *(bytes([byte]) for byte in b"|\n\r\"'\\<>[](){},;:#&- \t\0\xff0x"),
    *b"<br> <td> </tr> <tr> </table> <!-- &#0; &#xD800; \\ud800 null NaN 1e999 N/A None 99999999999999999999".split(),
    *(
        text.encode()
        for text in (" <br> ", "\u00b2", "\u0663", "\u2028", "\ufdd0", ": (", "tile<0x0, f32>", "9" * 5000)
    ),
]


def mutated(page, draw):
    page = bytearray(page.encode() if isinstance(page, str) else page)
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(page) + 1)
        end, other = start + draw.choice([0, 0, 1, 1, 3, 20, 400]), draw.randrange(len(page) + 1)
        page[start:end] = draw.choice(
            [b"", draw.choice(TOKENS), draw.choice(TOKENS), page[other : other + draw.randrange(200)]]
        )
    return bytes(page)


@pytest.mark.parametrize("parser", SEEDS)
def test_a_mutated_page_gives_sound_traces_or_a_reason(parser):
    first, deadline = int(time.time()) * 10**7 if SECONDS else 0, time.monotonic() + SECONDS
    traces = 0
    for seed in itertools.count(first):
        if seed - first >= sized(30, 150) and time.monotonic() > deadline:
            break
        draw = random.Random(seed)
        page = mutated(draw.choice(SEEDS[parser]), draw)
        reading = Reading(Page(name="ttnn.add.md", source=""), lambda page=page: page_stream(io.BytesIO(page)))
        try:
            for _, batch in parse([reading], 0.99):
                batch.validate(full=True)
                for row in batch.to_pylist():
                    assert row["op"]
                    assert len(row["config_id"]) == len(row["variant_id"]) == 16
                    assert row["pcc"] is None or abs(row["pcc"]) <= 1.1
                    assert not math.isnan(row["atol"] or 0)
                    traces += 1
            for reject in reading.rejects:
                assert reject.reason
                assert 0 < reject.line <= page.count(b"\n") + page.count(b"\r") + 1
                # Half a surrogate pair could not be stored.
                assert not re.search("[\ud800-\udfff]", reject.text + reject.reason)
        except Exception as error:
            error.add_note(f"seed {seed}: {page!r}")
            raise
    print(f"{parser}: {seed - first:,} pages")
    assert traces
