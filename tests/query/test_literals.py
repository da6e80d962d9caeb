import math
from datetime import date, datetime

import duckdb
import pytest

from pipeline.query.snapshot import with_literals

VALUES = [None, True, -3, 0.99, 1e-300, -math.inf, "it's {} \\ --", date(2025, 1, 2), datetime(2025, 1, 2, 3, 4, 5, 6)]


@pytest.mark.parametrize("value", [*VALUES, ["a", "b'"]], ids=repr)
def test_a_value_comes_back_as_it_was(value):
    assert duckdb.connect().execute(with_literals("select {}", value)).fetchall() == [(value,)]


def test_a_value_without_a_literal_is_refused():
    with pytest.raises(TypeError):
        with_literals("select {}", {"a": 1})
