"""The bias of a `conv2d` or a `linear` is an input, even if it has the shape of the output."""

import pytest

from tests.made_up import Trace, as_json, markdown, tensor

X, WEIGHT, BIAS = tensor(1, 1, 1, 96), tensor(24, 96, 1, 1), tensor(1, 1, 1, 24)
WIDE_X, WIDE_OUT = tensor(1, 1, 49, 96), tensor(1, 1, 49, 24)


def row(op, inputs, output=BIAS):
    return Trace(op, inputs, output_shapes=[output])


@pytest.mark.parametrize("op", ["ttnn.conv2d", "ttnn.linear"])
def test_a_bias_tells_two_configs_apart_and_a_destination_does_not(read, op):
    without, with_bias, with_both = (read(markdown([row(op, [X, WEIGHT, *[BIAS] * n])]))[0] for n in range(3))
    assert without["config_id"] != with_bias["config_id"] == with_both["config_id"]
    assert [one["is_destination"] for one in with_both["inputs"]] == [False, False, False, True]


@pytest.mark.parametrize("op", ["ttnn.conv2d", "ttnn.linear"])
@pytest.mark.parametrize("render", [markdown, as_json])
@pytest.mark.parametrize(("last", "is_destination"), [([WIDE_OUT], True), ([], False)])
def test_where_a_row_cannot_tell_its_page_does(read, monkeypatch, op, render, last, is_destination):
    """The row that tells comes later, and in another batch."""
    monkeypatch.setattr("pipeline.tables.text.CHUNK_CHARS", 300)
    monkeypatch.setattr("pipeline.dialects.reading._BYTES_PER_BATCH", 1)
    unclear, _ = read(render([row(op, [X, WEIGHT, BIAS]), row(op, [WIDE_X, WEIGHT, BIAS, *last], WIDE_OUT)]))
    assert unclear["inputs"][-1]["is_destination"] is is_destination
