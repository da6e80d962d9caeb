"""A page that is cut anywhere but between two rows is known to be cut, and gives no row that it did not have."""

import gzip
import json

import pytest

from tests.made_up import Trace, aten, markdown, mdbook, op_by_op, scraped, tensor
from tests.support import sized
from tests.tables.test_chunks import outcome
from tests.tables.test_saved_forms import spreadsheet

TRACES = [Trace(input_shapes=[tensor(7)], input_layouts=[], output_layouts=[], pcc=0.995)] * 2
# Each page, and the text after which it can be told from other files.
PAGES = {
    "markdown": (markdown(TRACES), "Input Layouts"),
    "scraped": (scraped(TRACES), "Input Layouts"),
    "aten": (aten("aten.abs.default", [("Tensor<[1]> self = ?", "Done", 0.995)] * 2), "Variations"),
    "csv": (spreadsheet(",", [one.cells() for one in TRACES], lineterminator="\n"), "Input Layouts"),
    "html": (mdbook(TRACES).partition("\n</body>")[0], "Input Layouts</th>"),
    "json": (json.dumps([one.record() for one in TRACES]), "[{"),
    "json lines": ("".join(json.dumps(one.record()) + "\n" for one in TRACES), '{"'),
    "op-by-op": (op_by_op({}), '{"'),
}


@pytest.mark.parametrize("form", PAGES)
def test_a_cut_is_found(form):
    page, start = PAGES[form]
    whole, *_ = outcome(page)
    for end in range(page.index(start) + len(start), len(page) - 1, sized(11, 3)):
        part, rest_of_line = page[:end], page[end:].partition("\n")[0]
        is_between_rows = form != "html" and (part.endswith("\n") or not rest_of_line)
        # Nothing closes the last cell of a CSV row.
        if is_between_rows or (form == "csv" and "," not in rest_of_line):
            continue
        rows, rejects, failure, _ = outcome(part)
        assert failure or any(reject.cut_off for reject in rejects), part
        assert rows == whole[: len(rows)]


def test_a_header_without_its_rule_is_cut():
    page = markdown(TRACES)
    _, (reject,), *_ = outcome(page[: page.index("| ---")])
    assert (reject.line, reject.cut_off) == (3, True)


@pytest.mark.parametrize("lost", [1, 8, 30])
def test_a_cut_gzip_stream_is_a_missing_page(ingest, sql, lost):
    pages = {"ttnn.add.md.gz": gzip.compress(markdown(TRACES).encode())[:-lost], "a.md": markdown([Trace("ttnn.exp")])}
    assert "cut off" in ingest("2025-01-01", pages, status=3).err
    assert sql("select op from traces") == [("ttnn.exp",)]
