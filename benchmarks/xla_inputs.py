"""A night like tt-xla's: dumps of its models' graphs, JUnit reports and benchmark reports.

The graphs are the corpus's, or else made up. The tests and the benchmarks are made up.
"""

import json
import re
import tarfile
from functools import cache
from pathlib import Path
from random import Random
from xml.sax.saxutils import quoteattr

from benchmarks.inputs import CORPUS
from tests.made_up_ci import graph, op, typed

_SHARDS = 96
# The mean of a real night's dumps. The corpus has none above 1.1 MB, so a dump's functions are repeated.
_DUMP_BYTES = 2_800_000
_LARGE_ENOUGH = 450_000
_FUNCTIONS = re.compile(r"(?ms)^( +)func\.func .*^\1\}[^\n]*\n")
_OPS_PER_LAYER, _LAYOUTS = 100, 60


def write_dumps(folder: Path, count: int, night: int) -> Path:
    """Each night another tenth of the graphs is edited. All get new names, and the numbers of another machine."""
    for number in range(count):
        before, functions, after = _bases()[number % len(_bases())]
        functions = _with_other_shapes(functions, number)
        if edits := (night + number % 10) // 10:
            functions = functions.replace('"ttnn.add"', '"ttnn.subtract"', edits)
        repeats = max(1, round((_DUMP_BYTES - len(before + after)) / len(functions)))
        copies = (functions.replace("@", f"@copy{copy}_") if copy else functions for copy in range(repeats))
        before = re.sub(r"dram_unreserved_end = \d+", f"dram_unreserved_end = {1073136448 + 32 * night}", before)
        name = f"ttnn_model{number}_bs1_run{night + 0xA000:x}_g0_{1780000000000 + 86_400_000 * night + number}.mlir"
        _write(folder / f"ttnn-mlir-ttnn_model{number}_bs1" / name, "".join([before, *copies, after]))
    return folder


def _with_other_shapes(functions: str, more: int) -> str:
    return re.sub(r"tensor<(\d+)x", lambda found: f"tensor<{int(found[1]) + more}x", functions)


@cache
def _bases() -> list[tuple[str, str, str]]:
    """Each graph as its functions, and what stands before and after them."""
    texts = [made_up_graph(layers) for layers in (10, 20, 30)]
    if (CORPUS / "mlir.tar.gz").exists():
        with tarfile.open(CORPUS / "mlir.tar.gz") as archive:
            large = sorted((one for one in archive if one.size > _LARGE_ENOUGH), key=lambda one: one.name)
            texts = [file.read().decode() for one in large if (file := archive.extractfile(one))]
    found = [(text, functions) for text in texts if (functions := _FUNCTIONS.search(text))]
    return [(text[: functions.start()], functions[0], text[functions.end() :]) for text, functions in found]


def made_up_graph(layers: int) -> str:
    """Layers of the same ops, each op with a location of its own and followed by a `deallocate`."""
    aliases = "".join(
        f"#ttnn_layout{number} = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, "
        f"memref<{number + 1}x4x!ttcore.tile<32x32, bf16>, #dram>, <interleaved>>\n"
        for number in range(_LAYOUTS)
    )
    kinds = [("add", 2, ""), ("matmul", 2, "transpose_b = true"), ("softmax", 1, "dimension = -1 : si32")]
    lines, count = [], layers * _OPS_PER_LAYER
    for number in range(count):
        place = number % _OPS_PER_LAYER
        name, operands, listed_attributes = kinds[place % len(kinds)]
        tensor = typed(place + 1, 128, layout=f"#ttnn_layout{place % _LAYOUTS}")
        lines += [
            op(name, [tensor] * operands, [tensor], listed_attributes, f"#loc{number}"),
            op("deallocate", [tensor], []),
        ]
    locations = "".join(f'#loc{number} = loc("op.{number}")\n' for number in range(count))
    return graph(*lines, aliases=aliases, locations=locations)


def write_tests(folder: Path, count: int, night: int, models_in_ten: int = 2) -> Path:
    """The others test ops. One in twenty always fails, and one in a thousand fails on this night alone."""
    draw = Random(night)
    for shard in range(min(_SHARDS, count)):
        chip = ("n150", "p150")[shard % 2]
        numbers = range(shard, count, _SHARDS)
        cases = "".join(_case(number, number % 10 < models_in_ten, chip, draw) for number in numbers)
        suite = f'<testsuites><testsuite name="pytest">{cases}</testsuite></testsuites>'
        _write(folder / f"test-reports-{chip}-{shard}" / f"report_{50_000_000_000 + night}.xml", suite)
    return folder


def _case(number: int, is_of_model: bool, chip: str, draw: Random) -> str:
    ending, status, pcc = "", "PASSED", 0.9995 - draw.uniform(0, 0.0002)
    if number % 20 == 1:
        ending, status, pcc = '<skipped type="pytest.xfail" message="Made up: too low"/>', "INCORRECT_RESULT", 0.8
    elif draw.random() < 0.001:
        ending, status = '<failure message="RuntimeError: made up">E   RuntimeError</failure>', "FAILED_RUNTIME"
    function, name = "test_op", f"test_op[op{number % 150}-shape{number}]"
    tags: dict[str, object] = {"category": "op_test", "shlo_op_name": f"stablehlo.op{number % 150}"}
    if is_of_model:
        function, name = "test_all_models", f"test_all_models[model{number}-single_device-full-inference]"
        tags = {"category": "model_test", "model_name": f"model{number}", "run_mode": "inference", "arch": chip}
        tags |= {"bringup_status": status, "parallelism": "single_device", "pcc": pcc, "pcc_threshold": 0.99}
        tags |= {"atol": 1.5, "comparison_passed": not ending, "pcc_assertion_enabled": True, "guidance": []}
    given = {"tags": repr({"test_name": function, "specific_test_case": name} | tags), "owner": "made-up"}
    properties = "".join(f'<property name="{key}" value={quoteattr(value)}/>' for key, value in given.items())
    return (
        f'<testcase classname="tests.test_made_up" name="{name}" time="{draw.uniform(1, 60):.3f}">'
        f"<properties>{properties}</properties>{ending}</testcase>"
    )


def write_benchmarks(folder: Path, count: int, night: int) -> Path:
    draw = Random(night)
    for number in range(count):
        values = {"samples_per_sec": (20 + number) * draw.uniform(0.99, 1.01), "ttft": 80 * draw.uniform(0.99, 1.01)}
        report = {"model": f"model{number}", "batch_size": 1, "device_info": {"device_type": "n150"}}
        report["measurements"] = [{"measurement_name": name, "value": value} for name, value in values.items()]
        _write(folder / f"perf-reports-{number}" / "report.json", json.dumps(report))
    return folder


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
