"""The order of commits, the commits between two of them, and git's time limit."""

import socket
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import SourceError
from pipeline.sources.git import run_times
from pipeline.sources.git.command import Git, head_of
from pipeline.sources.git.pins import Code

TICK = timedelta(microseconds=1)
NEXT_CENTURY = 40_000


def day(number, ticks=0):
    return datetime(2025, 1, 1) + timedelta(number) + ticks * TICK


@pytest.mark.parametrize(
    ("dates", "stored", "expected"),
    [
        ([1, 1, 1], {}, [day(1), day(1, 1), day(1, 2)]),
        ([1, 3, 2, 4], {}, [day(1), day(3), day(3, 1), day(4)]),
        ([1, 90, 2, 3], {}, [day(1), day(1, 1), day(2), day(3)]),
        ([5, 6, -9000, 7], {}, [day(5), day(6), day(6, 1), day(7)]),
        ([90, 1, 2], {}, [day(1, -1), day(1), day(2)]),
        ([1, NEXT_CENTURY], {}, [day(1), day(1, 1)]),
        ([9, 1, 2], {0: day(9)}, [day(9), day(9, 1), day(9, 2)]),
        ([1, 7, 5], {2: day(5)}, [day(1), day(1, 1), day(5)]),
        ([5, 5, 5], {2: day(5)}, [day(5, -2), day(5, -1), day(5)]),
        ([5, 5, 5], {0: day(5), 2: day(5, 1)}, [day(5), day(5, 1)]),
    ],
)
def test_a_wrong_date_moves_no_other_run(dates, stored, expected):
    assert list(run_times(dict(enumerate(map(day, dates))), stored, set(stored.values())).values()) == expected


@given(st.lists(st.sampled_from([0, 1, 2, 3, 4, NEXT_CENTURY]), min_size=1, max_size=9), st.integers(0, 9))
def test_runs_are_in_the_order_of_their_commits_however_they_arrive(numbers, known):
    dates, other_runs = dict(enumerate(map(day, numbers))), {day(2), day(3, 1)}
    stored = run_times(dict(list(dates.items())[:known]), {}, other_runs)
    times = run_times(dates, stored, other_runs | set(stored.values()))
    assert stored.items() <= times.items()
    assert all(times[earlier] < times[later] for earlier, later in pairwise(dates))
    assert not other_runs & set(times.values())


def test_the_commits_between_two_are_those_that_git_lists(repository):
    def commit(subject):
        repository.git("commit", "--allow-empty", "--allow-empty-message", "--message", subject)

    commit("First")
    repository.git("switch", "--create", "side")
    commit("Über the side\n\nWith a body.")
    for merged_into, other in [("main", "side"), ("side", "main"), ("main", "side")]:
        repository.git("switch", merged_into)
        commit("")
        repository.git("merge", "--no-ff", other, "--message", f"Merge {other}")
    line = repository.git("rev-list", "--first-parent", "--reverse", "HEAD").split()
    assert len(line) == 5
    for earlier, later in pairwise(line):
        listed = repository.git("log", "--format=%H %s|", f"{earlier}..{later}").splitlines()
        between = Code(str(repository.folder), {}, {}, None).between(earlier, later)
        assert sorted(f"{one.commit} {one.subject}|" for one in between) == sorted(listed)
        assert between[-1].commit == later


@pytest.mark.usefixtures("repository")
def test_a_server_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setenv("OPTRACE_GIT_TIMEOUT", "0.3")
    monkeypatch.setenv("no_proxy", "*")
    # Git's helper process shares its standard error, so the call returns only if that is killed too.
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(SourceError, match="OPTRACE_GIT_TIMEOUT"):
        head_of(f"http://127.0.0.1:{server.getsockname()[1]}/repository.git")


def test_a_git_that_hangs_on_a_local_read_is_given_up(tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\nsleep 600\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("OPTRACE_GIT_TIMEOUT", "0.1")
    with closing(Git(tmp_path, "the repository")) as git:
        for call in (git.output, git.read_object):
            with pytest.raises(SourceError, match="timed out"):
                call("HEAD")
