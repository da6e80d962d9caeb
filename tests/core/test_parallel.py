import threading
from functools import partial

import pytest

from pipeline.core.parallel import in_background, in_shares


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


def test_a_caller_does_the_task_itself_while_the_thread_is_behind():
    done_by, go_on = {}, threading.Event()

    def task(number):
        if number < 2:
            go_on.wait()
        done_by[number] = threading.current_thread()

    with in_background(2) as hand_over:
        for number in range(4):
            hand_over(partial(task, number))
        go_on.set()
    by_caller = {number: thread is threading.current_thread() for number, thread in done_by.items()}
    assert by_caller == {0: False, 1: False, 2: True, 3: True}


def test_an_error_in_the_background_is_raised():
    with pytest.raises(ZeroDivisionError), in_background(1) as hand_over:
        hand_over(lambda: 1 / 0)
