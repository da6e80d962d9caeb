import pytest

from pipeline.core.work import in_groups, in_parallel


def test_neighbours_are_grouped_until_they_cost_enough():
    assert list(in_groups([9, 4, 3, 1, 1, 0], abs, 5)) == [[9], [4, 3], [1, 1, 0]]


@pytest.mark.parametrize("failing", [0, 50, 99])
def test_an_error_in_any_thread_is_raised_and_stops_the_others(failing):
    stops = []
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda item: 1 / (item - failing), range(100), stop=lambda: stops.append(True))
    assert stops == [True]
