"""Op-by-op rows, read as their producer means them."""

import json

import pytest

from tests.dialects.pages import reading_of
from tests.made_up import op_by_op


def compile_only(report):
    whole = json.loads(report)
    whole["tests"][0]["user_properties"].append({"compile_only": True})
    return json.dumps(whole)


def test_a_success_that_was_only_compiled_is_unknown(read):
    rows = read(compile_only(op_by_op({}, {"success": "False"})))
    assert [row["verdict"] for row in rows] == ["unknown", "fail"]


@pytest.mark.parametrize("error", ["None", "Skipped after a timeout"])
def test_a_skipped_op_is_unknown(read, error):
    assert read(op_by_op({"success": "False", "skipped": "True", "error_message": error}))[0]["verdict"] == "unknown"


def test_the_stamp_shows_that_a_report_ran_again():
    one, other = (reading_of(op_by_op({"test_start_ts": f"2026-01-01 02:00:0{n}"})).about.stamp for n in (1, 2))
    assert None not in (one, other)
    assert one != other


def test_models_are_split(read):
    assert read(op_by_op({"model_name": "toy_vision, toy_text v2"}))[0]["models"] == ["toy_vision", "toy_text v2"]


def test_a_row_that_names_its_folder_gets_the_models_of_the_manifest(ingest, sql):
    entry = {"op_dir": "ops/op_00012_stablehlo_add", "op_name": "stablehlo.add", "origin_models": ["one", "other"]}
    report = op_by_op({"model_name": "op_00012_stablehlo_add"}, {"model_name": "op_00013_stablehlo_add"})
    ingest("2025-01-01", {"report.json": report, "unique_ops_manifest.json": json.dumps({"manifest": [entry]})})
    assert sql("select models from traces order by all") == [(["one", "other"],), (["op_00013_stablehlo_add"],)]


def test_a_manifest_that_is_appended_later_names_the_models(ingest, sql):
    ingest("2025-01-01", {"report.json": op_by_op({"model_name": "op_1_add"})})
    manifest = json.dumps({"manifest": [{"op_dir": "op_1_add", "origin_models": ["one"]}]})
    ingest("2025-01-01", {"unique_ops_manifest.json": manifest}, "--append")
    assert sql("select models from traces") == [(["one"],)]


def test_one_of_two_ops_of_one_shape_breaks(ingest, sql):
    ingest("2025-01-01", {"report.json": op_by_op({}, {})})
    ingest("2025-01-02", {"report.json": op_by_op({}, {"success": "False"})})
    assert sql("select count(*) from regressions") == [(1,)]
