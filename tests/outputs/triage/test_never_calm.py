"""A steady made-up feed, with one thing taken out of a night or made to fail."""

import random
import shutil

import pytest

from pipeline.cli.main import run
from tests.made_up import call, op_by_op, pages_of, write
from tests.made_up_ci import benchmark, builder_case, case, graph, kernel, op, profile, report, result
from tests.support import sized

CHIPS = {"n150": "wormhole_b0", "p150": "blackhole"}
OPS = [f"ttnn.op{number}" for number in range(8)]
SUBJECTS = 8 * 3 + 2 * 6 * 4 + 6 * 2


def rate(value, model="toy"):
    return benchmark([("samples_per_sec", value)], model=model, run_type=model, config={})


def night(day, failing=None):
    """Its files. The subjects are numbered, and tests are dealt out to the shards anew each night."""
    numbers, draw = iter(range(SUBJECTS)), random.Random(day)

    def ending():
        return result("failure", "Made up") * (next(numbers) == failing)

    files = pages_of([call(size, 0.5 if ending() else 1, name) for name in OPS for size in (2, 3, 4)])
    for chip, arch in CHIPS.items():
        cases = [case(f"test_model[{n}]", ending(), tags={"model_name": f"toy{n // 2}"}) for n in range(12)]
        cases += [builder_case(f"test_add[{n}]", ending(), input_shapes=f"[[{n + 2}]]") for n in range(12)]
        draw.shuffle(cases)
        for shard in range(6):
            files[f"test-reports-{chip}-{day}{shard}/report.xml"] = report(
                *cases[shard::6], f"<!-- {day} -->", card=chip
            )
        for model, number in ("toy", 0), ("toy", 1), ("other", 0):
            text = graph(*[op()] * (number + 1)).replace("blackhole", arch)
            files[f"ttnn-mlir-{chip}/ttnn_{model}_g{number}_{1790000000000 + day}.mlir"] = text
    for shard in range(6):
        ops = [{"op_name": f"stablehlo.op{shard}{n}", "success": str(not ending())} for n in range(2)]
        files[f"op-by-op-{shard}/report.json"] = op_by_op(*ops)
    for model in ("toy", "other"):
        files[f"ops_perf_results_{model}.csv"] = profile(kernel(ns=draw.randrange(1000, 1020)))
        files[f"perf-reports-{model}/report.json"] = rate(draw.uniform(100, 102), model)
    return files


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steady")
    sources = [str(write(folder / f"2025-01-0{day}", night(day))) for day in (1, 2, 3)]
    assert run(["ingest", *sources, "--store", str(folder / "store")]) == 0
    return folder / "store"


def harmed(kind, draw):
    if kind == "failure":
        return night(4, draw.randrange(SUBJECTS))
    files = night(4)
    names = [name for name in files if kind in name]
    gone = names if kind in CHIPS else [draw.choice(names)]
    return {name: text for name, text in files.items() if name not in gone}


KINDS = [".md", "test-reports", "op-by-op", ".mlir", "ops_perf", "perf-reports", *CHIPS, *["failure"] * sized(1, 5)]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_a_night_that_lacks_any_one_thing_or_has_any_one_failure_is_never_calm(
    steady, store, ingest, triage, seed, kind
):
    shutil.copytree(steady, store)
    ingest("2025-01-04", harmed(kind, random.Random(seed)))
    assert triage("--fail-on-new", status=1)["headline"].startswith("Needs a person")


def test_an_untouched_night_is_calm(steady, store, ingest, triage):
    shutil.copytree(steady, store)
    for day in (4, 5, 6):
        ingest(f"2025-01-0{day}", night(day))
        assert triage("--fail-on-new", "--fail-on-slowdown")["headline"] == "Nothing new: nothing needs a person."


def shards(first="", pcc=0.999, gone=(), others="", **properties):
    """Six shards of two tests. The first test has that ending, PCC and properties."""
    tags = {"model_name": "toy", "pcc": pcc, "pcc_threshold": 0.99}
    cases = [case("test_0", first, tags=tags, **properties), *(case(f"test_{n}", others) for n in range(1, 12))]
    return {f"{n}.xml": report(*cases[n::6], f"<!-- {random.random()} -->") for n in range(6) if n not in gone}


def kernels(*times):
    return {"ops_perf_results_toy.csv": profile(*(kernel(ns=ns and ns + random.randrange(999)) for ns in times))}


def ctest(output):
    return shards(result("failure", "Failed") + f"<system-out>{output}</system-out>")


NO_DEVICE, CODE = result("error", 'failed on setup with "no device"'), result("failure", "ValueError: Error code: 13")
MARK = "mark the night before"
# The nights after a good one, and how the last one's first line starts.
STORIES = {
    "a shard stays away": ([shards(gone=(0, 1)), shards(gone=(1,))], "Nothing new, but a gap is still open"),
    "a test is skipped": ([shards(result("skipped"))], "Nothing needs a person, but 1 test of the runs before"),
    "an outage goes on": ([shards(NO_DEVICE, others=NO_DEVICE) for _ in "ab"], "Needs a person: 12 tests failed in"),
    "a marked PCC falls": ([shards(pcc=0.985), MARK, shards(pcc=0.1)], "Needs a person: 1 less accurate"),
    "ctest fails otherwise": ([ctest("No device"), ctest("Mismatch")], "Needs a person: 1 new incident"),
    "XLA fails otherwise": ([shards(CODE, error_message=text) for text in ("A", "B")], "Needs a person: 1 new inc"),
    "slow calls keep their times": ([kernels(1e5, 1e5, 9e5), kernels("", "", 9e5)], "Needs a person: kernels have"),
    "a marked slowdown returns": (
        [{"b.json": rate(100)}, {"b.json": rate(50)}, MARK, *({"b.json": rate(n)} for n in (101, 99, 51))],
        "Needs a person: 1 slowdown",
    ),
}


@pytest.mark.parametrize(("story", "start"), STORIES.values(), ids=STORIES)
def test_nothing_known_or_missing_hides_what_comes_next(nights, optrace, triage, story, start):
    nights(*([shards()] if "0.xml" in story[-1] else []))
    for files in story:
        if files == MARK:
            found = triage()
            optrace("mark", (found["news"] or found["measure_incidents"])[0]["incident_id"], "--reason", "Known")
        else:
            nights(files)
    assert triage()["headline"].startswith(start)
