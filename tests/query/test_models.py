"""Which tests, benchmarks and graphs are of one model."""

from tests.made_up_ci import benchmark, case, graph, op, report


def _tests(*models):
    return report(*(case(f"test_model[{model}]", tags={"model_name": model, "arch": "p150"}) for model in models))


def _benchmark(model, shown):
    return benchmark(model=model, run_type=model, config={"display_name": shown})


def test_only_the_producers_names_join(ingest, sql):
    dump = graph(op())
    ingest("2026-03-01", {"a.json": _benchmark("pytorch_old_toy", "toy_1.5b")})
    ingest(
        "2026-03-02",
        {
            "tests.xml": _tests("pytorch_Toy", "pytorch_Org/Net", "jax_twin", "pytorch_twin"),
            "a.json": _benchmark("pytorch_Toy", "toy_1.5b"),
            "b.json": _benchmark("jax_twin", "twin"),
            "c.json": _benchmark("pytorch_twin", "twin"),
            "ttnn_toy_1_5b_bs8_isl128_g0_1784008145090.mlir": dump,
            "ttnn_toy_1_5b_bs1_g0_1784008145090.mlir": dump,
            "ttnn_twin_bs8_isl128_g0_1784008145090.mlir": dump,
            "ir-dumps-1/pytorch_Org/Net/irs/ttnn_1784008145090.mlir": dump,
        },
    )
    assert set(sql("select kind, model, joined from stored.models where model <> joined or kind <> 'test'")) == {
        ("benchmark", "toy_1.5b", "pytorch_Toy"),
        ("graph", "toy_1_5b_bs8_isl128", "pytorch_Toy"),
        ("graph", "Net", "pytorch_Org/Net"),
        ("graph", "toy_1_5b_bs1", "toy_1_5b_bs1"),
        ("benchmark", "twin", "twin"),
        ("graph", "twin_bs8_isl128", "twin_bs8_isl128"),
    }
    assert sql("select distinct arch from stored.models") == [("blackhole",)]


def test_a_machine_has_its_architecture(sql):
    machines = {
        "wormhole_b0": ["n150", "n300", "n300-llmbox", "t3k", "galaxy-wh-6u", "wormhole", "wormhole_b0"],
        "blackhole": ["p100", "p150", "p300", "qb2-blackhole", "galaxy-bh", "dual-bh-quietbox", "blackhole"],
        "quasar": ["quasar"],
    }
    for arch, targets in machines.items():
        assert sql(f"select distinct stored.arch_of(unnest({targets}))") == [(arch,)]
