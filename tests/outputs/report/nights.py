"""A store of made-up nights in which everything happens that the report must tell. Runs are named by their day."""

from pipeline.cli.main import run
from tests import made_up_ci as ci
from tests.made_up import Repository, Trace, as_json, call, layout, tensor, write

MARKUP = "</script><img src=x onerror=window.ran=1><!--"
DAYS = range(1, 10)
SOFTMAX_BREAKS, SOFTMAX_RECOVERS, COIN_TOSS, PAGE_LOST, MATMUL_BREAKS, LATEST = 2, 4, 5, 6, 7, 9
SLOWDOWN, MODEL_BREAKS = 6, 5
MODELS = [f"toy_{letter}" for letter in "abcdefghijklmnop"]
LONG_OPS = [f"ttnn.made_up_scaled_dot_product_attention_with_a_long_name_{end}" for end in ("decode", "prefill")]
# It always fails, with another PCC each night.
WAVERING = [0.0164, 0.0392, -0.0101, 0.9572, 0.9713, 0.967, 0.0056, 0.98999, 0.98999]
OUT_OF_MEMORY = "TT_THROW @ /made/up/allocator.cpp:12\nOut of Memory: cannot allocate {} B of L1"
TIMEOUT = "Timed out after {} seconds"
NO_CORES = "RuntimeError: too few cores for this grid"
TICKET = "https://tickets.example.invalid/7"


def date(day):
    return f"2025-01-{day:02}"


def make_store(folder):
    def optrace(*arguments):
        assert run([*map(str, arguments), "--store", str(folder / "store")]) == 0

    repository = Repository(folder / "repository")
    for day in DAYS:
        subjects = ["Tidy up", "Rewrite ttnn.conv2d", "Bump a version", MARKUP] if day == LATEST else []
        for subject in subjects:
            repository.git("commit", "--allow-empty", "--message", subject, when=f"{date(day)}T00:00:00Z")
        repository.commit(f"{date(day)}T01:00:00Z", _pages(day), ["ops/ttnn.neg.json"] if day == PAGE_LOST else [])
    optrace("backfill", repository.folder, "--feed", "nights")
    optrace("mark", "ttnn.matmul", "--reason", "Too large for L1", "--ticket", TICKET, "--feed", "nights")
    optrace("mark", "ttnn.abs", "--reason", MARKUP, "--feed", "nights")
    feeds = {"graphs": _graphs(), "profiles": _profiles(), "models": _models(), "older": [_unmeasured()]}
    for feed, runs in feeds.items():
        sources = [write(folder / feed / date(day), files) for day, files in enumerate(runs, 1)]
        optrace("ingest", *sources, "--feed", feed)
    return folder / "store"


def _pages(day):
    traces = _traces(day)
    ops = dict.fromkeys(trace.name for trace in traces)
    pages = {op: as_json([trace for trace in traces if trace.name == op]) for op in ops}
    return {f"ops/{'hostile' if op == MARKUP else op}.json": page for op, page in pages.items()}


def _traces(day):
    def softmax(size, dimension):
        is_broken = dimension == -1 and SOFTMAX_BREAKS <= day < SOFTMAX_RECOVERS
        attributes = {"dimension": f"{dimension} : si32"}
        return Trace("ttnn.softmax", [tensor(size, 8, 8)], None, attributes, pcc=0.4 if is_broken else 1.0)

    def breaks(op, size, since, error, models):
        if day < since:
            return call(size, op=op)
        return call(size, "N/A", op, compile_error=error, model_names=f"{len(models)}:{', '.join(models)}")

    plain = [tensor(77, dtype="f32")], [layout(element="f32")]
    return [
        *(softmax(size, dimension) for size in range(1, 13) for dimension in (-1, 0)),
        *(call(size, op="ttnn.abs") for size in range(1, 31)),
        *(call(size, op="ttnn.neg") for size in range(1, 4) if day != PAGE_LOST),
        *(call(1, op=op) for op in LONG_OPS),
        *(breaks("ttnn.matmul", size, MATMUL_BREAKS, TIMEOUT.format(day), MODELS[:2]) for size in (1, 2)),
        *(breaks("ttnn.conv2d", size, LATEST, OUT_OF_MEMORY.format(size * 512), MODELS) for size in range(1, 14)),
        Trace("ttnn.log", [tensor(1, 1)], output_shapes=[tensor(1, 1)], pcc=0.0 if day == COIN_TOSS else 1.0),
        call(1, WAVERING[day - 1], "ttnn.embedding"),
        # One that failed long ago and is gone, one that comes and goes, and one that gets less accurate.
        *([call(2, 0.5, "ttnn.embedding")] if day < 3 else []),
        call(1, 0.25 if day in (SOFTMAX_BREAKS, 3, MATMUL_BREAKS) else 1.0),
        call(2, 0.995 if day == LATEST else 1.0),
        call(3, 1.0 - day / 1e7),
        # One that has a reproducer, and one that fails when it is first measured.
        call(1, 0.5, "ttnn.multiply"),
        *([call(1, 0.5, "ttnn.floor")] if day == MATMUL_BREAKS else []),
        Trace("ttnn.exp", *plain, {}, *plain),
        Trace(MARKUP, attributes={"note": MARKUP}, more={"compile_error": MARKUP, "model_names": MARKUP}),
    ]


def _graphs():
    sharded = ci.typed(64, 128, layout="#sharded")
    before = [ci.op("add", [sharded] * 2, [ci.MATRIX]), ci.op("relu", [ci.MATRIX]), ci.op("matmul")]
    after = [ci.op("add"), ci.op("gelu", [ci.MATRIX]), ci.op("matmul"), ci.op("matmul")]
    return [
        {"toy_cnn.mlir": ci.graph(*ops), "toy_unet.mlir": ci.graph(ci.op("multiply"))} for ops in (before, after, after)
    ]


def _profiles():
    def kernels(day):
        matmul = (90_000 if day >= SLOWDOWN else 60_000) + day
        gone = [ci.kernel("Tilize", 500_000)] * (day == 1)
        return *gone, ci.kernel("Matmul", matmul), ci.kernel("Matmul", matmul), ci.kernel("Softmax", 30_000 + day)

    names = ["old_name", *["toy_encoder"] * SLOWDOWN]
    return [{f"{name}.csv": ci.profile(*kernels(day))} for day, name in enumerate(names, 1)]


def _models():
    """Tests on two targets, a benchmark and its graph. `toy_vit` fails on one, and `toy_llm` is edited and slows."""

    def tests(day, target):
        def test(model, child="", pcc=0.995, status="PASSED"):
            tags = {"model_name": model, "bringup_status": status, "pcc": pcc, "pcc_threshold": 0.99}
            return ci.case(f"test_all[{model}]", child, tags=tags)

        is_broken = day >= MODEL_BREAKS and target == "p150"
        return ci.report(
            test("toy_alexnet"),
            test("toy_llm", pcc=0.999 - day / 1e4),
            test("toy_vit", *([ci.result("failure", NO_CORES), None, "FAILED_RUNTIME"] if is_broken else [])),
            test("toy_yolo", ci.result("skipped", "Too large", "pytest.xfail"), None, "FAILED_RUNTIME"),
            card=target,
        )

    def night(day):
        ops = [ci.op("matmul"), *(ci.op(name, [ci.MATRIX]) for name in ("sort" if day < SLOWDOWN else "topk", "add"))]
        chain = [op.replace("%1", f"%{n + 1}").replace("%arg0", f"%{n}" if n else "%arg0") for n, op in enumerate(ops)]
        seconds = (0.5 if day < SLOWDOWN else 0.8) + day / 1e4
        return {
            **{f"{target}.xml": tests(day, target) for target in ("n150", "p150")},
            "benchmark.json": ci.benchmark([("total_samples", 64), ("total_time", seconds)], model="toy_llm"),
            "toy_llm/irs/ttnn.mlir": ci.graph(*chain),
        }

    return [night(day) for day in range(1, SLOWDOWN + 1)]


def _unmeasured():
    return {"ttnn.add.json": as_json([call(9, "nan")])}
