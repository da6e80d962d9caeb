"""A made-up night of tt-xla's CI: its artifacts, named and laid out as `schedule-nightly.yml` uploads them.

Nothing in it was measured. The same day, sizes and faults always give the same files.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from random import Random

from tests.made_up import op_by_op
from tests.made_up_ci import ALIASES, benchmark, case, result, typed

CHIPS = {"n150": "wormhole_b0", "p150": "blackhole", "n300": "wormhole_b0"}
_XFAILS = ["Out of Memory: cannot allocate {} B of DRAM", "error: failed to legalize operation 'stablehlo.made_up_{}'"]
_LAYER = ("matmul", "add", "gelu", "matmul", "multiply", "softmax")

Files = dict[str, str]


@dataclass(frozen=True)
class Sizes:
    # Each is tested on every chip, and one in three is an xfail.
    models: int = 500
    # Spread over the chips. They name no model.
    op_tests: int = 300
    jobs_per_chip: int = 32
    # The tests of the first so many models also write a benchmark report, and on Sundays dump their graphs.
    timed_models: int = 96
    dumped_models: int = 12
    # The last has no dumps.
    benchmarks: int = 19
    graphs_per_model: int = 2
    ops_per_graph: int = 12
    # The standard deviation of a throughput, as a share of it.
    noise: float = 0.008


@dataclass(frozen=True)
class Faults:
    # By a model's number and a chip.
    errors: Mapping[tuple[int, str], str] = field(default_factory=dict)
    pccs: Mapping[tuple[int, str], float] = field(default_factory=dict)
    # By a benchmark's number: its share of its usual throughput.
    speeds: Mapping[int, float] = field(default_factory=dict)
    edited_benchmarks: Collection[int] = ()
    # Models whose xfails pass.
    mended: Collection[int] = ()
    # By a chip and a job's number: it uploads nothing, or all its tests fail in their setup.
    dead_jobs: Collection[tuple[str, int]] = ()
    unstarted_jobs: Collection[tuple[str, int]] = ()


def model_name(number: int) -> str:
    return f"pytorch_toy{number % 40}_v{number}_nlp_causal_lm_huggingface"


def nightly(day: date, sizes: Sizes, faults: Faults) -> dict[str, Files | None]:
    """The artifacts, as `Hub.add_run` takes them: `{job}` in a name is still to be filled in."""
    random = Random(day.toordinal())
    artifacts = dict(_test_jobs(day, sizes, faults, random)) | dict(_benchmark_jobs(day, sizes, faults, random))
    if day.isoweekday() == 7:
        names = [model_name(number) for number in range(sizes.dumped_models)]
        for chip in ("n150", "p150"):
            dumps = (_dumps(f"{name}/irs", name, day, chip, sizes) for name in names)
            artifacts[f"ir-dumps-{chip}-{{job}}"] = {path: text for own in dumps for path, text in own.items()}
        folders = {f"op_{number:05}_stablehlo_{op}": f"stablehlo.{op}" for number, op in enumerate(("add", "tanh"))}
        for number, (folder, op) in enumerate(folders.items()):
            report = op_by_op({"op_name": op, "model_name": folder, "test_start_ts": f"{day}T03:00:00"})
            artifacts[f"op-by-op-report-{number}-{{job}}"] = {"report.json": report}
        manifest = [{"op_dir": folder, "op_name": op, "origin_models": names} for folder, op in folders.items()]
        artifacts["unique-ops-manifest-{job}-1"] = {"unique_ops_manifest.json": json.dumps({"manifest": manifest})}
    return artifacts


def _test_jobs(day: date, sizes: Sizes, faults: Faults, random: Random) -> Iterator[tuple[str, Files | None]]:
    for place, chip in enumerate(CHIPS):
        models: list[list[int]] = [[] for _ in range(sizes.jobs_per_chip)]
        for number in range(sizes.models):
            # Tests are dealt out by their last durations, so some change their job from night to night.
            models[(number + (random.random() < 0.1)) % len(models)].append(number)
        for job, own in enumerate(models):
            ops = range(place + job * len(CHIPS), sizes.op_tests, len(CHIPS) * len(models))
            cases = [(_test_name(one), *_model_test(one, chip, faults, random)) for one in own]
            cases += [(f"test_add[{one}x32]", "", {"category": "op_test", "shlo_op_name": "add"}) for one in ops]
            # A case that fails in its setup has no properties.
            unstarted = result("error", f'failed on setup with "RuntimeError: Failed to open device {job % 4}"')
            listed = "\n".join(
                case(name, unstarted) if (chip, job) in faults.unstarted_jobs else case(name, ending, tags=tags)
                for name, ending, tags in cases
            ).replace('classname="made.up"', 'classname="tests.runner.test_models"')
            report = (
                f'<testsuites><testsuite name="pytest" timestamp="{day}T03:00:00">\n{listed}\n</testsuite></testsuites>'
            )
            timed = {
                f"report_perf_{model_name(one)}.json": _benchmark(model_name(one), None, chip, 1, sizes, random)
                for one in own
                if one < sizes.timed_models and not _is_xfail(one) and (chip, job) not in faults.unstarted_jobs
            }
            name, is_dead = f"5e1f0c{place}a-1.{job + 1}-{chip}-nightly-{{job}}", (chip, job) in faults.dead_jobs
            yield f"test-reports-{name}", None if is_dead else {"report.xml": report}
            if timed and not is_dead:
                yield f"perf-reports-{name}", timed


def _test_name(number: int) -> str:
    return f"test_all_models_torch[toy{number % 40}/pytorch-v{number}-single_device-inference]"


def _is_xfail(number: int) -> bool:
    return number % 3 == 2


def _model_test(number: int, chip: str, faults: Faults, random: Random) -> tuple[str, dict[str, object]]:
    usual = 1 - Random(f"{number} {chip}").uniform(0.0001, 0.006)
    pcc: float | None = faults.pccs.get((number, chip), usual + random.uniform(-0.0001, 0.0001))
    ending, tags = "", {"bringup_status": "PASSED", "model_test_status": "EXPECTED_PASSING"}
    if _is_xfail(number):
        ending = result("skipped", _XFAILS[number % 2].format(number % 7), "pytest.xfail")
        tags["model_test_status"] = "KNOWN_FAILURE_XFAIL"
        # tt-xla reports a listed test as an xfail even when it passes.
        tags |= {"guidance": "['RM_XFAIL']"} if number in faults.mended else {"bringup_status": "FAILED_RUNTIME"}
        pcc = pcc if number in faults.mended else None
    elif error := faults.errors.get((number, chip)):
        ending, pcc, tags["bringup_status"] = result("failure", error), None, "FAILED_RUNTIME"
    elif pcc is not None and pcc < 0.95:
        ending = result("failure", f"AssertionError: PCC comparison failed. Calculated: pcc={pcc}. Required: pcc=0.95.")
        tags["bringup_status"] = "INCORRECT_RESULT"
    about = {"category": "model_test", "run_mode": "inference", "parallelism": "single_device", "arch": chip}
    names = {"model_name": model_name(number), "model_info": {"model": f"toy{number % 40}", "framework": "torch"}}
    return ending, {**about, **names, **tags, "pcc": pcc, "pcc_threshold": 0.95}


def _benchmark_jobs(day: date, sizes: Sizes, faults: Faults, random: Random) -> Iterator[tuple[str, Files]]:
    for number in range(sizes.benchmarks):
        # Most models run on two chips, under one name.
        name, chip, model = f"toy_{number // 2}b", ("n150", "p150")[number % 2], model_name(number // 2 * 3)
        dumps = _dumps("irs", f"{name}_bs8_isl128", day, chip, sizes, number in faults.edited_benchmarks, "_runcf4a")
        report = {"report.json": _benchmark(model, name, chip, faults.speeds.get(number, 1), sizes, random)}
        job = _milliseconds(day) // 20 + number
        if number == sizes.benchmarks - 1:
            yield f"perf-reports-{job}", report
            continue
        yield f"perf-reports-{job}", report | {f"modules/{path}": text for path, text in dumps.items()}
        ttnn = {path.removeprefix("irs/"): text for path, text in dumps.items() if path.startswith("irs/ttnn")}
        yield f"ttnn-mlir-ttnn_{name}_bs8_isl128_{_milliseconds(day) + number}", ttnn


def _benchmark(model: str, shown: str | None, chip: str, share: float, sizes: Sizes, random: Random) -> str:
    """A model test's report has no `shown` name, and names only its architecture."""
    rate = Random(f"{model} {chip}").uniform(10, 500) * share * random.gauss(1, sizes.noise)
    measured = [("total_samples", 128), ("total_time", 128 / rate)]
    measured += [("ttft", 4000 / rate * share * random.gauss(1, sizes.noise))] if shown else [("avg_time", 1 / rate)]
    return benchmark(
        measured,
        model=model,
        run_type=f"{model}_{'8_128_12_1' if shown else '1_128_12'}",
        batch_size=8 if shown else 1,
        config={"display_name": shown} if shown else {"run_mode": "inference", "parallelism": "single_device"},
        device_info={"device_name": f"host-{random.randrange(99)}", "arch": CHIPS[chip], "device_type": shown and chip},
    )


def _milliseconds(day: date) -> int:
    return (day - date(1970, 1, 1)).days * 86_400_000


def _dumps(folder: str, name: str, day: date, chip: str, sizes: Sizes, is_edited: bool = False, run: str = "") -> Files:
    """Each graph at every stage. Only `ttnn` counts, which `ttnn_runtime` repeats."""
    files = {}
    for number in range(sizes.graphs_per_model):
        ttnn = _graph(32 * Random(name).randrange(1, 64), 32 * (number + 1), chip, sizes.ops_per_graph, is_edited)
        other = 'module {\n  func.func @main() {\n    "stablehlo.return"() : () -> ()\n  }\n}\n'
        for stage, text in {"shlo": other, "ttir": other, "ttnn": ttnn, "ttnn_runtime": ttnn}.items():
            files[f"{folder}/{stage}_{name}{run}_g{number}_{_milliseconds(day) + number}.mlir"] = text
    return files


def _graph(width: int, height: int, chip: str, ops: int, is_edited: bool) -> str:
    tensor, lines = typed(height, width), []
    for number in range(ops):
        op = "silu" if is_edited and _LAYER[number % len(_LAYER)] == "gelu" else _LAYER[number % len(_LAYER)]
        operands = [f"%{number}", "%0"][: 2 if op in ("matmul", "add", "multiply") else 1]
        types = ", ".join([tensor] * len(operands))
        lines.append(f'    %{number + 1} = "ttnn.{op}"({", ".join(operands)}) : ({types}) -> {tensor} loc(#loc)\n')
    return (
        f"{ALIASES.replace('blackhole', CHIPS[chip])}module {{\n  func.func @main(%0: {tensor}) -> {tensor} {{\n"
        f"{''.join(lines)}    return %{ops} : {tensor}\n  }}\n}}\n"
    )
