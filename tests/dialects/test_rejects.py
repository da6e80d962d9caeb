import pytest

import pipeline
from tests.made_up import HEADER, Trace, as_json, call, layout, markdown, mdbook, op_by_op, pipe_table, scraped
from tests.support import sized
from tests.tables.test_saved_forms import FORMS, TRACES, meaning


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (Trace(input_shapes=["tensor<[1,x,bf16]>"]).cells(), "'tensor<[1,x,bf16]>' is not a shape"),
        (Trace(input_shapes=["tensor<[99999999999999999999,bf16]>"]).cells(), "is not a shape"),
        (Trace(input_layouts=[layout()]).cells(), "differ in number"),
        (Trace(output_layouts=["tiled, I think"]).cells(), "is not a layout"),
        (Trace(attributes={"a": "1 <br> a: 2"}).cells(), "`a` stands twice"),
        (Trace(attributes={"a": "1 <br> stray words"}).cells(), "is not an attribute"),
        (Trace(pcc="good").cells(), "'good' is not a PCC"),
        (Trace(pcc="99").cells(), "between -1 and 1"),
        (Trace(atol="1,024").cells(), "thousands or decimals"),
        (Trace(name="").cells(), "which op"),
        (Trace(name="a" * 81).cells(), "longer than the limit"),
        (Trace(name="ttnn.\x1b[2J").cells(), "control character"),
        (Trace().cells()[:-1], "has 7 cells, and its header has 8"),
        ([*Trace().cells(), "more"], "has 9 cells"),
        (["Total"] + [""] * 7, "neither shapes nor"),
    ],
)
def test_a_bad_row_is_rejected_and_its_neighbours_are_read(read, cells, reason):
    page = "# ttnn.add\n" + pipe_table(HEADER, [call(1).cells(), cells, call(2).cells()])
    rejects = []
    assert [row["line"] for row in read(page, rejects=rejects)] == [4, 6]
    (reject,) = rejects
    assert (reject.line, reject.text) == (5, page.splitlines()[4])
    assert reason in reject.reason


def test_read_page_raises_unless_told_what_to_do_with_rejects(read):
    with pytest.raises(pipeline.OptraceError, match=r"page\.md, line 6: 'good' is not a PCC"):
        read(markdown([call(1), call(2, "good")]))


@pytest.mark.parametrize("content", ["", "# Only prose\n", b"\x89PNG\r\n\x1a\n\0\0", '{"name": "a package"}'])
def test_read_page_refuses_what_is_no_trace_page(read, content):
    with pytest.raises(pipeline.OptraceError, match="no trace table"):
        read(content)


@pytest.mark.parametrize(
    ("header", "reason"),
    [(["Op Name", *HEADER[1:]], "no column for name"), ([*HEADER[:7], "pcc"], "several columns for one thing")],
)
def test_an_unclear_header_rejects_its_rows(read, header, reason):
    rejects = []
    assert read(pipe_table(header, [call(1).cells()]), rejects=rejects) == []
    assert reason in rejects[0].reason


def test_rows_that_have_lost_their_header_are_rejected(read):
    rejects = []
    assert len(read(f"| {' | '.join(call(1).cells())} |\n\n" + markdown([call(2)]), rejects=rejects)) == 1
    assert (rejects[0].line, "no header" in rejects[0].reason) == (1, True)


def test_a_bad_line_of_json_lines_costs_only_itself(read):
    lines = FORMS["json lines"].splitlines()
    rejects = []
    assert len(read("\n".join([lines[0], lines[1][:50], lines[2], "42", lines[3]]), rejects=rejects)) == 3
    assert [reject.line for reject in rejects] == [2, 4]


@pytest.mark.parametrize("render", [markdown, as_json, mdbook, scraped])
def test_a_page_cut_anywhere_in_its_last_row_is_never_read_as_whole(read, render):
    page, whole = render(TRACES), meaning(read(render(TRACES)))
    last_row = page.rindex("ttnn.add")
    end = max(page.rindex("12.5") + len("12.5"), page.rfind("</tr>"))
    for cut in [*range(last_row, end - 30, sized(41, 7)), *range(end, end - 31, -sized(3, 1))]:
        rejects = []
        assert meaning(read(page[:cut], rejects=rejects)) == whole[:-1], page[last_row:cut]
        assert [reject.cut_off for reject in rejects] == [True], page[last_row:cut]


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (f"```json\n{op_by_op({})}\n```\n", "a comment or a code fence above it"),
        (f"// exported\n{as_json([call(1)])}", "a comment or a code fence above it"),
        (op_by_op({})[:-1] + ",}", "bad JSON"),
    ],
    ids=["fence", "comment", "trailing comma"],
)
def test_json_that_was_edited_by_hand_is_refused_with_the_cause(read, page, cause):
    with pytest.raises(pipeline.OptraceError, match=cause):
        read(page, "report.json")
