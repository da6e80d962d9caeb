"""No result depends on where a chunk of text ends."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.page import Page
from pipeline.dialects.reading import Reading, parse
from tests.made_up import HEADER, aten, call, markdown, mdbook, op_by_op, pipe_table
from tests.support import sized
from tests.tables.test_saved_forms import CLEAN, FORMS, ROWS, TRACES

HIDDEN = markdown([call(size, 0.1) for size in range(3)])
PAGES = {
    **{name: page for name, page in FORMS.items() if name != "gzip"},
    "a table in a comment": f"{CLEAN}\n<!--\n{HIDDEN}-->\n{CLEAN}",
    "a comment that never ends": f"{CLEAN}<!--\n{HIDDEN}",
    "html with a table in a comment": mdbook(TRACES).replace("<table>", f"<!--{mdbook(TRACES)}--><table>"),
    "another table between rows": CLEAN + "\n" + pipe_table(["Who", "When"], [["x", "1"]]) + pipe_table(HEADER, ROWS),
    "rejects": markdown([call(1), call(2, "good"), call(3)]) + "| ttnn.add | 1 |\n",
    "aten": aten("aten.abs.default", [(f"Tensor<[{n}]> self = ?", "Done", "\u22120.5") for n in range(3)]),
    "op-by-op": op_by_op({}, {"success": "False", "error_message": "\u041e\u0448\u0438\u0431\u043a\u0430"}),
}


def outcome(page):
    content = page.encode() if isinstance(page, str) else page
    reading = Reading(Page(name="page.md", source=""), lambda: io.BytesIO(content))
    rows = [row for _, batch in parse([reading], 0.99) for row in batch.to_pylist()]
    return rows, sorted(reading.rejects, key=lambda reject: reject.line), reading.failure, reading.skipped


def outcome_in_chunks(page, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.tables.text.CHUNK_CHARS", size)
        patch.setattr("pipeline.tables.json_rows.CHUNK_CHARS", size)
        patch.setattr("pipeline.tables.cells.ROWS_PER_BATCH", 1 + size % 3)
        return outcome(page)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_read_a_character_at_a_time(name):
    expected = outcome(PAGES[name])
    assert expected[0]
    assert outcome_in_chunks(PAGES[name], 1) == expected


@settings(max_examples=sized(16, 80))
@given(st.sampled_from(sorted(PAGES)), st.integers(2, 700), st.integers(0, 1500))
def test_a_page_cut_anywhere_and_read_in_chunks_of_any_size(name, size, lost):
    page = PAGES[name][: -lost or None]
    assert outcome_in_chunks(page, size) == outcome(page)


def test_rows_in_a_comment_are_no_traces():
    rows, rejects, *_ = outcome_in_chunks(PAGES["a table in a comment"], 50)
    assert ([row["pcc"] for row in rows], rejects) == ([0.5, None, 1.0, 0.99] * 2, [])
