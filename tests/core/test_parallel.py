import pytest

from pipeline.core.parallel import in_shares


def test_every_item_is_taken_once():
    for count in range(100):
        doubled = in_shares(lambda own: (item * 2 for item in own), range(count), abs)
        assert sorted(doubled) == list(range(0, count * 2, 2))


def test_the_shares_cost_about_the_same(monkeypatch):
    monkeypatch.setattr("pipeline.core.parallel.CORES", 2)
    assert in_shares(lambda own: [sum(own)], [9, 4, 3, 1, 1], abs) == [9, 9]


@pytest.mark.parametrize("failing", [0, 50, 99])
def test_an_error_in_any_thread_is_raised(failing):
    with pytest.raises(ZeroDivisionError):
        in_shares(lambda own: (1 / (item - failing) for item in own), range(100), abs)
