"""Mutated graphs, test reports and profiles. A few hundred seeded ones here; `make fuzz` gives each ten minutes."""

import io
import itertools
import math
import random
import re
import time

import pytest

from pipeline.core.page import Page
from pipeline.core.streams import page_stream
from pipeline.dialects.reading import Reading, parse
from tests.dialects import test_junit, test_junit_tests, test_mlir_files, test_profile
from tests.dialects.pages import rows_of
from tests.dialects.test_fuzz import SECONDS, mutated
from tests.made_up_ci import benchmark, builder_case, function, graph, kernel, op, profile, profiled, report, typed
from tests.support import sized

ATTRIBUTES = (
    "value = dense<[[1.5e+00], [0xFF800000]]> : tensor<2x1xf32>, kernel_height = 3 : i32, flag, callee = @f, "
    "memory_config = #ttnn.memory_config<#l1, <<5x1>>, <height_sharded>>, dim = 0 : si32, "
    "conv2d_config = #ttnn.conv2d_config<activation = <op_type = elu, params = [1.0 : f32]>>"
)
CONCAT = op("concat", [typed(1, 3), typed(1, 3, layout="#sharded"), typed(2, 3)], [typed(2, 3)], ATTRIBUTES)
MEMBERS = {"config_": test_profile.WINDOW.format("pad_hw=(1,2)"), "op_chain": test_profile.RELU, "end": "Shape([1, 2])"}
SEEDS = {
    "ttnn.mlir": [
        *test_mlir_files.SAVED.values(),
        *[graph(CONCAT, CONCAT, CONCAT, functions=function([CONCAT], "weights", "const_eval"))] * 6,
    ],
    "report.xml": [test_junit.CLEAN, report(builder_case(param_dim="[0, 1]", input_shapes="['(1, 2)', [3]]"))],
    "tests.xml": [report(*(ending[0] for ending in test_junit_tests.ENDINGS[start::4])) for start in range(4)],
    "benchmark.json": [benchmark(), benchmark([("perf_time_1", 1e308), ("perf_time_2", 1e308), ("ttft", "2")])],
    "ops_perf_results.csv": [
        test_profile.CLEAN,
        profile(*[kernel(inputs=[profiled("32[19]", "64[64]")] * 2, attributes=MEMBERS)] * 3, is_new=True),
    ],
}


@pytest.mark.filterwarnings("ignore:invalid .*(escape sequence|literal)")
@pytest.mark.parametrize("name", SEEDS)
def test_a_mutated_file_gives_sound_traces_or_a_reason(name):
    first, deadline = int(time.time()) * 10**7 if SECONDS else 0, time.monotonic() + SECONDS
    traces = 0
    for seed in itertools.count(first):
        if seed - first >= sized(40, 200) and time.monotonic() > deadline:
            break
        draw = random.Random(seed)
        page = mutated(draw.choice(SEEDS[name]), draw)
        reading = Reading(Page(name=name, source=""), lambda page=page: page_stream(io.BytesIO(page)))
        try:
            for _, batch in parse([reading], 0.99):
                batch.validate(full=True)
                for row in batch.to_pylist():
                    assert row["op"]
                    assert row["line"] > 0
                    assert (row["kernel_ns"] or 0) >= 0
                    assert row["verdict"] == "fail" or not row["error"]
                    traces += 1
            for row in rows_of(reading, "tests"):
                assert row["test"]
                assert row["verdict"] == "fail" or not (row["error"] or row["is_inaccurate"])
                assert row["verdict"] != "pass" or not row["is_expected"]
                traces += 1
            for row in rows_of(reading, "measures"):
                assert all((row["subject"], row["metric"], math.isfinite(row["value"])))
                traces += 1
            for one in reading.rejects:
                assert one.reason
                assert one.line > 0
                # Half of a surrogate pair could not be stored.
                assert not re.search("[\ud800-\udfff]", one.reason + one.text)
        except Exception as error:
            error.add_note(f"seed {seed}: {page!r}")
            raise
    print(f"{name}: {seed - first:,} files")
    assert traces
