"""The made-up model tests, benchmarks and graphs of a night, written as tt-xla writes its own.

On the last night a cast goes from the encoder's graph on one chip and its test breaks there, the decoder loses
throughput on the other, and an xfail starts to pass.
"""

import json
from itertools import product
from random import Random
from xml.sax.saxutils import quoteattr

from pipeline.sources.samples import NIGHTS

MODELS = {64: "toy_cnn", 256: "toy_unet", 768: "toy_encoder", 1024: "toy_decoder"}
_ARCHS = {"n150": "wormhole_b0", "p150": "blackhole"}
_BENCHMARKED = ("toy_encoder", "toy_decoder")
# Comparing graphs is the slowest part of a night, so only the last few have any.
_NIGHTS_WITH_DUMPS = 3


def files_of_models(number: int) -> dict[str, str]:
    """The night's files by their paths. Nights are numbered from 0."""
    is_last, noise = number == NIGHTS - 1, Random(number)
    cases, benchmarks, files = [], [], {}
    for (width, model), chip in product(MODELS.items(), _ARCHS):
        is_broken = is_last and (model, chip) == ("toy_encoder", "p150")
        is_slow = is_last and (model, chip) == ("toy_decoder", "n150")
        cases.append(_case(model, chip, 0.91 if is_broken else 0.9995 - noise.uniform(0, 0.0002), number))
        if model in _BENCHMARKED:
            rate = 40_000 / width * (1.6 if chip == "p150" else 1) * (0.88 if is_slow else 1)
            benchmarks.append(_benchmark(model, chip, rate * noise.uniform(0.99, 1.01)))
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


def _benchmark(model: str, chip: str, rate: float) -> dict[str, object]:
    return {
        "model": model,
        "run_type": model,
        "batch_size": 1,
        "device_info": {"device_type": chip},
        "measurements": [{"measurement_name": "samples_per_sec", "value": round(rate, 2)}],
    }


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
