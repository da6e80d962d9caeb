"""Two pages for one op in one run: twins, or rivals of which one is kept and the other reported."""

import pytest

from tests.made_up import as_json, aten, call, markdown

ARGUMENT = "Tensor<[1, 2]> self = ?"


def aten_csv(isolated, pcc):
    return f',ATen Input Variations,Status,Isolated,PCC,Host\n0,"{ARGUMENT}",Done,{isolated},{pcc},0\n'


def statuses(load, files):
    return {page.record.name: page.record.status for page in load(files)}


@pytest.mark.parametrize(
    ("isolated", "pcc", "other", "status"),
    [("Done", 1.0, "Done", "twin"), ("Done", 1.0, "Failed", "missing"), ("Fallback", "N/A", "Failed", "missing")],
)
def test_twins_agree_in_verdict(load, isolated, pcc, other, status):
    files = {"aten.abs.md": aten("aten.abs", [(ARGUMENT, isolated, pcc)]), "aten.abs.csv": aten_csv(other, pcc)}
    assert statuses(load, files) == {"aten.abs.md": "stored", "aten.abs.csv": status}


@pytest.mark.parametrize(("error", "status"), [("Out of L1", "twin"), ("Out of DRAM", "missing"), (None, "missing")])
def test_twins_agree_in_error(load, error, status):
    one, other = (as_json([call(1, "N/A", compile_error=text)]) for text in ("Out of L1", error))
    assert statuses(load, {"ttnn.add.json": one, "ttnn.add.txt": other})["ttnn.add.txt"] == status


def test_a_twin_may_round_its_pcc_and_lack_the_errors(load):
    files = {
        "ttnn.add.json": as_json([call(1, 0.986, compile_error=None), call(2, "N/A", compile_error="Made up")]),
        "ttnn.add.md": markdown([call(1, 0.99), call(2, "N/A")]),
    }
    assert statuses(load, files) == {"ttnn.add.json": "stored", "ttnn.add.md": "twin"}


@pytest.mark.parametrize("name", ["ttnn.add (1).md", "copy/ttnn.add.md", "export.txt"])
def test_a_second_page_for_an_op_is_reported_unless_it_is_a_copy(load, name):
    page = markdown([call(1), call(2)])
    assert sorted(statuses(load, {"ttnn.add.md": page, name: page}).values()) == ["stored", "twin"]
    loaded = load({"ttnn.add.md": page, name: markdown([call(1, 0.5), call(2)])})
    missing, stored = sorted((one.record for one in loaded), key=lambda record: record.status)
    assert (missing.status, stored.status) == ("missing", "stored")
    assert missing.reason == f"it is a second page for ttnn.add, beside {stored.name}, which was stored"


def test_a_page_that_has_the_rows_of_another_op_is_missing(load):
    _, wrong = load(dict.fromkeys(["ttnn.add.md", "ttnn.exp.md"], markdown([call(1)])))
    assert (wrong.record.status, wrong.record.op) == ("missing", "ttnn.exp")


def test_a_whole_page_is_preferred_to_its_cut_twin(load):
    files = {"ttnn.add.json": as_json([call(1), call(2)])[:-50], "ttnn.add.md": markdown([call(1), call(2)])}
    assert statuses(load, files) == {"ttnn.add.json": "twin", "ttnn.add.md": "stored"}
