"""Real graphs, test reports and profiles against figures that a separate script computed."""

import csv
import tarfile
from collections import Counter

import pytest

import pipeline
from tests.dialects.pages import reading_of, rows_of

FIGURES = {
    "mlir": lambda rows: [len(rows), len(set(rows["op"].to_pylist()))],
    "junit": lambda rows: [
        len(rows),
        *map(Counter(rows["verdict"].to_pylist()).__getitem__, ("pass", "fail", "unknown")),
    ],
    # The expected figures count the calls on a device.
    "tracy": lambda rows: [rows["host_ns"].null_count, sum(filter(None, rows["kernel_ns"].to_pylist()))],
}


@pytest.fixture(scope="module")
def unpacked(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for kind in (*FIGURES, "tests", "benchmarks"):
        with tarfile.open(corpus / f"{kind}.tar.gz") as archive:
            archive.extractall(folder / kind)
    return folder


@pytest.mark.parametrize("kind", FIGURES)
def test_each_file_gives_its_figures_and_no_reject(corpus, unpacked, kind):
    _, *expected = csv.reader((corpus / f"expected-{kind}.csv").read_text().splitlines())
    for name, *figures in expected:
        if figures[0] == "0":
            with pytest.raises(pipeline.OptraceError, match=r"no TTNN op|it has no traces"):
                pipeline.read_page(unpacked / kind / name)
        else:
            assert FIGURES[kind](pipeline.read_page(unpacked / kind / name).read_all()) == list(map(int, figures)), name


def test_each_folder_of_reports_gives_its_tests(corpus, unpacked):
    _, *expected = csv.reader((corpus / "expected-tests.csv").read_text().splitlines())
    for folder, *figures in expected:
        readings = [reading_of(path.read_bytes()) for path in (unpacked / "tests" / folder).rglob("*.xml")]
        rows = [row for reading in readings for row in rows_of(reading, "tests")]
        count, marked = Counter(row["verdict"] for row in rows), sum(row["is_expected"] for row in rows)
        found = [len(readings), len(rows), count["pass"], count["fail"], marked, count["unknown"]]
        assert (found, [one.rejects for one in readings if one.rejects]) == (list(map(int, figures)), []), folder


def test_each_benchmark_gives_a_measure_with_a_direction_and_no_reject(unpacked):
    readings = [reading_of(path.read_bytes()) for path in (unpacked / "benchmarks").rglob("*.json")]
    assert [(any(row["better"] for row in rows_of(one, "measures")), one.rejects) for one in readings] == [
        (True, [])
    ] * 13


def test_a_graph_has_the_same_variants_as_its_runtime_copy(unpacked):
    one, other = (pipeline.read_page(path).read_all() for path in (unpacked / "mlir/zimage-norm2-opt0").glob("ttnn_*"))
    assert one.select(["variant_id", "models"]) == other.select(["variant_id", "models"])


def test_every_tensor_of_a_model_has_room_for_its_elements(unpacked, optrace, sql):
    optrace("ingest", unpacked / "mlir/resnet50-bs8", "--date", "2025-11-04")
    ((sharded, too_small),) = sql(
        "select count_if(memory_layout like '%_sharded'), count_if((allocated_bytes >= logical_bytes) is not true) "
        "from tensors"
    )
    assert sharded > 100
    assert too_small == 0
