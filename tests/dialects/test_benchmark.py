"""Made-up benchmark reports as rows of `measures`."""

import pytest

from pipeline.core import limits
from tests.dialects.pages import reading_of, rows_of
from tests.made_up_ci import benchmark


def measures(page, name="report.json"):
    return rows_of(reading_of(page, name), "measures")


def test_what_was_measured():
    row = measures(benchmark())[-1]
    assert [row[name] for name in ("subject", "model", "target", "metric", "value")] == [
        *("pytorch_Toy_nlp_8_128_12_1", "toy_1.5b", "p150", "samples_per_sec", 128)
    ]
    assert dict(row["extra"]) == {
        "model_name": "pytorch_Toy_nlp",
        "graph_model": "toy_1_5b_bs8_isl128",
        "graph_model_with_layers": "toy_1_5b_12lyr_bs8_isl128",
    }


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([("samples_per_sec", 7), ("total_samples", 4), ("total_time", 2)], [("samples_per_sec", 7, "1/s", "higher")]),
        ([("samples_per_sec", 0), ("total_samples", 4), ("total_time", 2)], [("samples_per_sec", 2, "1/s", "higher")]),
        ([("total_samples", 0), ("total_time", -1), ("ttft", 0.0), ("avg_time", None), ("evaluation_score", -1)], []),
        ([("perf_time_1", 1), ("perf_time_2", 90), ("perf_time_3", 2)], [("perf_time", 2, "s", "lower")]),
        ([("ttft", "3"), ("ttft", 5)], [("ttft", 4, "ms", "lower")]),
        ([("top1_accuracy_p5", 0), ("cpu_fps", 3), ("num_frames", 9)], [("top1_accuracy_p5", 0, "%", "higher")]),
        (
            [("vae_s", 1), ("images_per_second", 2)],
            [("vae_s", 1, "s", "lower"), ("images_per_second", 2, "1/s", "higher")],
        ),
    ],
)
def test_the_metrics_that_have_a_direction(given, expected):
    rows = measures(benchmark(given))
    assert [(row["metric"], row["value"], row["unit"], row["better"]) for row in rows if row["better"]] == expected


def test_a_name_in_two_steps_is_two_metrics():
    page = benchmark([("ttft", 1), ("ttft", 9)]).replace('"toy"', '"prefill"', 1)
    assert [(row["metric"], row["value"]) for row in measures(page)] == [("prefill.ttft", 1), ("toy.ttft", 9)]


@pytest.mark.parametrize(
    ("fields", "folder", "expected"),
    [
        ({"run_type": "", "config": None}, "", ("pytorch_Toy_nlp_8_128", "pytorch_Toy_nlp", "p150")),
        ({"run_type": "a", "config": {"run_mode": "training"}}, "n150", ("a training", "pytorch_Toy_nlp", "p150")),
        ({"run_type": "a", "device_info": {"device_arch": "wormhole"}}, "perf-n300-7", ("a", "toy_1.5b", "n300")),
        (
            {"run_type": "a", "device_info": {"device_type": None, "arch": "wormhole"}},
            "",
            ("a", "toy_1.5b", "wormhole"),
        ),
        ({"run_type": "a", "device_info": {"device_name": "host-1", "arch": ""}}, "", ("a", "toy_1.5b", None)),
    ],
)
def test_the_series(fields, folder, expected):
    row = measures(benchmark(**fields), f"{folder}/report.json")[0]
    assert (row["subject"], row["model"], row["target"]) == expected


@pytest.mark.parametrize("value", ["fast", float("nan"), True])
def test_a_value_that_is_no_number_is_a_reject_on_its_line(value):
    page = benchmark([("ttft", 1), ("avg_time", value)])
    reading = reading_of(page)
    assert [row["metric"] for row in rows_of(reading, "measures")] == ["ttft"]
    assert ["avg_time" in page.splitlines()[one.line - 1] for one in reading.rejects] == [True]


def test_the_stamp_shows_that_a_benchmark_ran_again():
    none, *stamps = (reading_of(benchmark([("ttft", ms), ("num_frames", 9)])).about.stamp for ms in (0, 1, 2))
    assert (none, len(set(stamps) - {None})) == (None, 2)


def test_the_state_of_a_page(ingest, sql, monkeypatch):
    monkeypatch.setattr(limits, "MEASUREMENTS_PER_REPORT", 2)
    files = {
        "cut.json": benchmark()[:200],
        "empty.json": benchmark([]),
        "long.json": benchmark([("ttft", 1)] * 3),
        "odd.json": benchmark().replace('"measurements"', '"results"'),
    }
    ingest("2026-01-01", files, status=3)
    assert sql("select status from pages order by page") == [("missing",), ("stored",), ("missing",), ("missing",)]
