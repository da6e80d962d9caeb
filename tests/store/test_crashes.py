"""A writer is killed. Here at a seeded sample of steps and moments; with `make crash`, at all steps and 300 moments."""

import random
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.made_up import call, pages_of, write
from tests.store import victim
from tests.support import VIEWS, answers, rows_in_plain_glob

CHECKED = VIEWS if victim.ALL_CRASHES else ["stored.runs", "traces", "stored.results", "stored.steps"]
NIGHTS = [
    pages_of([call(1), call(2), call(1, op="ttnn.exp")]),
    pages_of([call(1, 0.5), call(3), call(1, op="ttnn.exp"), call(4, "good")]),
    pages_of([call(1), call(5, 0.2, op="ttnn.neg")]),
]


@dataclass
class Scenario:
    arguments: list
    # The answers before, after any whole run on the way, and at the end.
    states: list
    steps: int
    commit: int
    seconds: float


# One kind of write stays among the quick tests.
OTHER_WRITES = ["first ingest", "append", "backfill", "rebuild", "drop"]


@pytest.fixture(params=["replacement", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_WRITES)])
def scenario(request, optrace, ingest, store):
    store.mkdir()
    if request.param not in ("first ingest", "backfill"):
        for day, night in enumerate([NIGHTS[0], NIGHTS[1], NIGHTS[0]], 1):
            ingest(f"2025-01-0{day}", night, status=None)
    shutil.copytree(store, "before")
    states = [answers(store, CHECKED)]
    arguments = ["ingest", write("new", NIGHTS[2]), "--date", "2025-01-02"]
    arguments += {"replacement": ["--replace"], "append": ["--append"]}.get(request.param, [])
    if request.param == "rebuild":
        arguments = ["rebuild"]
    if request.param == "drop":
        arguments = ["drop", "--feed", "default", "--before", "2025-01-03", "--yes"]
    if request.param == "backfill":
        repository = request.getfixturevalue("repository")
        arguments = ["backfill", repository.folder]
        for day, night in enumerate(NIGHTS, 1):
            repository.commit(f"2025-01-0{day}T00:00:00Z", night)
            optrace(*arguments, status=None)
            states.append(answers(store, CHECKED))
    victim.command("--help")
    restore(store)
    started = time.monotonic()
    whole = victim.command(*arguments)
    seconds = time.monotonic() - started
    assert whole.status in (0, 3), whole
    return Scenario(arguments, [*states, answers(store, CHECKED)], len(whole.steps), whole.commit, seconds)


def restore(store):
    shutil.rmtree(store)
    shutil.copytree("before", store)


def check_whole_then_recovers(scenario, store, optrace, ingest, by_another_write):
    assert answers(store, CHECKED) in scenario.states
    if (store / "catalog.json").exists():
        optrace("verify")
    if by_another_write:
        ingest("2025-03-01", [call(9)], "--feed", "other")
        traces = answers(store, ["traces"])["traces"]
    else:
        assert optrace(*scenario.arguments, status=None).status in (0, 3)
        assert answers(store, CHECKED) == scenario.states[-1]
        traces = scenario.states[-1]["traces"]
    assert rows_in_plain_glob(store) == len(traces)
    assert not list(store.rglob("*.tmp"))
    optrace("verify")


def test_a_kill_at_a_step_or_at_a_random_moment(scenario, store, optrace, ingest):
    for step in victim.chosen_steps(scenario.steps, 2, scenario.commit, scenario.commit + 1):
        restore(store)
        assert victim.command(*scenario.arguments, harm="kill", at_step=step).status == -signal.SIGKILL
        check_whole_then_recovers(scenario, store, optrace, ingest, by_another_write=step % 2)

    draw, kills, longest = random.Random(2), 0, scenario.seconds
    while kills < (50 if victim.ALL_CRASHES else 1):
        restore(store)
        delay = draw.uniform(0, longest)
        if victim.command(*scenario.arguments, kill_after=delay).status == -signal.SIGKILL:
            kills += 1
            check_whole_then_recovers(scenario, store, optrace, ingest, by_another_write=kills % 2)
        else:
            longest *= 0.95


@pytest.mark.parametrize(("choice", "status"), [(["--before", "2025-01-02"], 0), (["--all"], 2)])
def test_a_drop_that_is_run_again_deletes_what_the_killed_one_left(ingest, optrace, store, choice, status):
    for day, night in enumerate(NIGHTS[:2], 1):
        ingest(f"2025-01-0{day}", night, status=None)
    shutil.copytree(store, "before")
    arguments = ["drop", "--feed", "default", *choice, "--yes"]
    steps = victim.command(*arguments).steps
    left = data_files(store)
    first_delete = next(n for n, step in enumerate(steps, 1) if step.startswith(f"os.remove {store}/traces/"))
    restore(store)
    assert victim.command(*arguments, harm="kill", at_step=first_delete).status == -signal.SIGKILL
    assert data_files(store) > left
    optrace(*arguments, status=status)
    assert data_files(store) == left


@pytest.mark.parametrize(
    ("arguments", "unfinished"),
    [
        (["rebuild"], "..rebuilding.tmp"),
        (["drop", "--feed", "default", "--all", "--yes"], ".catalog.json.tmp"),
    ],
)
def test_an_unfinished_file_goes_even_if_the_next_writer_changes_nothing(ingest, optrace, store, arguments, unfinished):
    ingest("2025-01-01", NIGHTS[0])
    shutil.copytree(store, "before")
    step = victim.command(*arguments).steps.index(f"fsync {store}/{unfinished}") + 1
    restore(store)
    assert victim.command(*arguments, harm="kill", at_step=step).status == -signal.SIGKILL
    assert (store / unfinished).exists()
    optrace("drop", "--feed", "default", "--before", "2020-01-01", "--yes")
    assert not list(store.rglob("*.tmp"))


def data_files(store):
    return {path for top in ("raw", "traces") for path in (store / top).rglob("*") if path.is_file()}


def test_the_temporary_files_of_a_killed_writer_are_swept(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    arguments = ["ingest", write("2025-01-01", NIGHTS[0])]
    victim.command(*arguments, harm="kill", at_step=9)
    assert list(Path("temporary").iterdir())
    victim.command(*arguments)
    assert not list(Path("temporary").iterdir())
