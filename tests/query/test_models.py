"""Which tests, benchmarks and graphs are of one model, and its story."""

from functools import partial

from pipeline.query import ask
from pipeline.query.targets import find_target
from pipeline.store import open_store
from tests.made_up_ci import benchmark, case, graph, op, report, result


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


def _night(name, pcc, rate, last_op, error=""):
    def on(chip, pcc, error=""):
        tags = {"model_name": "pytorch_Toy_nlp", "arch": chip, "pcc": pcc, "pcc_threshold": 0.99}
        return case(f"{name}[toy]", error and result("failure", error), tags=tags)

    other = case("test_other", result("failure", "Of another model"), tags={"model_name": "other", "arch": "p150"})
    return {
        "tests.xml": report(on("n150", 0.9991), on("p150", pcc, error), other),
        "toy.json": benchmark([("samples_per_sec", rate)]),
        "ttnn_toy_1_5b_bs8_isl128_g0_1784008145090.mlir": graph(op(), op(last_op)),
    }


def test_show_tells_the_story_of_a_model_and_of_its_renamed_test(ingest, optrace, sql):
    ingest("2026-03-01", _night("test_old", 0.9995, 100, "multiply"))
    ingest("2026-03-02", _night("test_old", 0.5, 70, "subtract", "Made up\x9b2J"))
    ingest("2026-03-03", _night("test_new", 0.5, 70, "subtract", "Made up\x9b2J"))
    story = optrace("show", "pytorch_Toy_nlp").out
    rows = [line.replace("█", "").replace("░", "").split() for line in story.splitlines() if line.startswith("2026")]
    assert [row[1:4] for row in rows[:3]] == [["✓", "pass", "0.9991"]] * 3
    assert [row[1:7] for row in rows[3:5]] == [
        ["✓", "pass", "0.9995", "100/s"],
        ["✗", "fail", "0.5000", "70/s", "slower,", "regressed:"],
    ]
    assert "Graphs: toy_1_5b_bs8_isl128" in story
    assert "ttnn.multiply became ttnn.subtract" in story
    incidents = {name for (name,) in sql("select incident_id from events where is_news")}
    assert len(incidents) == 2
    assert all(name in story for name in incidents)
    assert "Made up" in story
    assert "\x9b" not in story
    assert ("another model" in story, "another model" in optrace("show", "other").out) == (False, True)
    for_graph, for_model = (
        ask(open_store(), partial(find_target, text=name, kinds=("config", "incident", "test", "model")))
        for name in ("toy_1_5b_bs8_isl128", "pytorch_Toy_nlp")
    )
    assert for_graph == for_model

    of_test = optrace("show", "made/up.py::test_new[toy]").out
    assert "on p150  ✓✗✗" in of_test
    assert of_test.endswith("pytest 'made/up.py::test_new[toy]'\n")
    assert optrace("show", "test_old[toy]").out.endswith(of_test[of_test.index("\nFeed") :])
    assert "\n  pytorch_Toy_nlp" in optrace("show", "pytorch_Toi_nlp", status=2).err
