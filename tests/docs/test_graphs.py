from tests.made_up import Trace, as_json, tensor, write
from tests.made_up_ci import kernel, profile, typed, wired

SHARDED = typed(64, 128, layout="#sharded")


def _toy(is_tuesday):
    setting = f"#ttnn.device_compute_kernel_config<math_fidelity = {'lofi' if is_tuesday else 'hifi4'}>"
    ops = [("ones", []), ("exp", [0])]
    for start in range(1, 10, 3) if is_tuesday else range(1, 7, 2):
        ops += [(f"matmul compute_config = {setting}", [start, 0])] + [("typecast", [start + 1])] * is_tuesday
        ops.append(("add", [len(ops) - 1, start]))
    return wired([*ops, ("topk" if is_tuesday else "sort", [len(ops) - 1])], SHARDED)


def dumps():
    return {"monday.mlir": _toy(False), "tuesday.mlir": _toy(True)}


def test_the_examples(ingest, optrace, run_examples):
    files = dumps() | {
        "monday.csv": profile(kernel("Matmul", 3_000_000), kernel("Tilize", 2_000_000)),
        "tuesday.csv": profile(kernel("Matmul", 3_500_000)),
    }
    # Monday is the fifth run, so that Tuesday can have a slowdown.
    earlier = [write(f"2026-02-0{day}", {"toy.csv": files["monday.csv"]}) for day in range(1, 5)]
    optrace("ingest", *earlier, "--feed", "profiles")
    write(".", files)
    failing = Trace("ttnn.exp", [tensor(64, 128)], output_shapes=[tensor(64, 128)], pcc=0.5)
    ingest("2026-03-01", {"ttnn.exp.json": as_json([failing])}, "--feed", "ops")
    run_examples("docs/graphs.md")
