import json
import shutil
from pathlib import Path

import pytest

from tests.github import REPOSITORY, WORKFLOW, serving_github
from tests.github_shapes import WEB
from tests.made_up import call, pages_of, write
from tests.made_up_ci import benchmark, case, graph, op, report
from tests.outputs.test_diff import model_tests, stored
from tests.store.test_upgrade import unpack
from tests.support import files_of

PASS, HANG = 0.9999, "Hang"
# What each test did on main, night by night.
MAIN = {
    "steady": "........",
    "blurs": "........",
    "skipped": "........",
    "broken": ".xxxxxxx",
    "turns": ".xxxxxxx",
    "mended": ".xxxxxxx",
    # It shares an incident with those that still fail, so a night would be quiet about it.
    "healed": ".xxx....",
    "flaky": "..x.x...",
}


def night(number):
    tests = model_tests(**{name: HANG if nights[number] == "x" else PASS for name, nights in MAIN.items()})
    speed = benchmark([("samples_per_sec", 100 + number / 10), ("ttft", 5)])
    return tests | {"toy.json": speed, "toy.mlir": graph(op("add"))}


@pytest.fixture(scope="module")
def main_store(tmp_path_factory):
    runs = ((night(day), f"--date=2025-01-0{day + 1}", f"--commit={str(day) * 8}") for day in range(8))
    return stored(tmp_path_factory.mktemp("main"), *runs)


@pytest.fixture
def main(main_store, store):
    shutil.copytree(main_store, store)


@pytest.fixture
def check(optrace):
    def checked(files, *flags, status):
        shutil.rmtree("change", ignore_errors=True)
        write("change", files)
        return json.loads(optrace("check", "change", *flags, "--format", "json", status=status).out)

    return checked


def named(incidents):
    return sorted(test.removeprefix("made.up::") for one in incidents for test in one["tests"])


def test_only_what_the_change_made_worse_is_held_against_it(main, check, store):
    before = files_of(store)
    change = model_tests(
        steady="Crash", broken=HANG, turns="No memory", mended=PASS, healed=HANG, flaky=HANG, blurs=PASS
    )
    found = check(change, status=1)
    assert (named(found["news"]), named(found["known"])) == (["healed", "steady", "turns"], ["flaky"])
    assert all((one["targets"], one["commits"]) == (["n150"], []) for one in found["news"])
    assert [row["test"] for row in found["fixed"]] == ["made.up::mended"]
    assert [one["failing"] for one in found["failing_already"]] == [1]
    assert {noun: count for noun, count in found["not_run"].items() if count} == {"test": 1, "benchmark": 1, "graph": 1}
    assert files_of(store) == before


def test_a_subset_with_only_excused_failures_passes_and_says_what_else_changed(main, check, optrace):
    optrace("mark", "made.up::steady", "--reason", "Known")
    change = model_tests(steady=HANG, broken=HANG, flaky=HANG, blurs=0.991) | {"toy.mlir": graph(op("multiply"))}
    found = check(change, status=0)
    assert (found["news"], named(found["known"])) == ([], ["flaky", "steady"])
    assert named(found["measure_incidents"]) == ["blurs"]
    assert found["headline"] == "The change breaks nothing, but a PCC has fallen and a graph has changed."


def test_a_flaky_test_is_excused_only_for_the_cause_that_it_had(main, check):
    assert named(check(model_tests(flaky="No memory"), status=1)["news"]) == ["flaky"]


def test_a_test_that_the_change_makes_an_xfail_is_in_the_headline(ingest, check):
    ingest("2025-01-01", {"r.xml": report(case("a"), case("b"))})
    found = check({"r.xml": report(case("a"), case("b", '<skipped type="pytest.xfail" message="Hang"/>'))}, status=0)
    assert "now an xfail" in found["headline"]


def test_a_slowdown_fails(main, check):
    found = check({"toy.json": benchmark([("samples_per_sec", 80), ("ttft", 5)])}, status=1)
    assert (found["is_worse"], [one["kind"] for one in found["measure_incidents"]]) == (True, ["slower"])


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (model_tests(steady=PASS) | {"cut.xml": model_tests(blurs=PASS)["n150.xml"][:-60]}, "cut.xml"),
        (pages_of([call(1)]), "nothing could be compared"),
        ({"toy.json": benchmark([("ttft", 5)])}, "measures are missing"),
    ],
)
def test_what_it_could_not_see_fails(main, check, files, said):
    found = check(files, status=1)
    assert (found["is_worse"], said in found["headline"]) == (False, True)


def test_later_runs_than_the_base_do_not_count(main, check):
    found = check(model_tests(broken=HANG), "--base", "0000", status=1)
    assert (found["base"]["commit"], named(found["news"])) == ("00000000", ["broken"])


def test_a_commit_stands_for_the_last_run_at_or_before_it(repository, optrace, check, monkeypatch):
    pages = [pages_of([call(1, pcc)]) for pcc in (1, 1, 0.5, 0.5)]
    commits = [repository.commit(f"2025-01-0{day}T00:00:00Z", own) for day, own in enumerate(pages, 1)]
    optrace("backfill", repository.folder)
    # By the feed's stored commits.
    assert check(pages[2], "--base", commits[1], status=1)["base"]["commit"] == commits[0]
    assert "needs a checkout" in optrace("check", "change", "--base", commits[3], status=2).err
    Path("optrace.toml").write_text(f'[feeds.default]\ncode = "{repository.folder}"\n')
    assert check(pages[2], "--base", "main", status=0)["base"]["commit"] == commits[2]
    (incident,) = check(pages[2], "--base", commits[0], "--commit", commits[2], status=1)["news"]
    assert {one["commit"] for one in incident["commits"]} == set(commits[1:3])


def test_the_other_commits_are_not_promised_of_an_incident_that_is_not_stored(repository, ingest, optrace):
    commits = [repository.commit(f"2025-01-0{day}T00:00:00Z", {"a.py": str(day)}) for day in range(1, 7)]
    Path("optrace.toml").write_text(f'[feeds.default]\ncode = "{repository.folder}"\n')
    ingest("2025-01-01", [call(1)], "--commit", commits[0])
    out = optrace("check", write("change", pages_of([call(1, 0.5)])), "--commit", commits[-1], status=1).out
    assert "2 more: optrace check" in out


def test_markdown_fits_a_comment_and_mentions_nobody(ingest, optrace):
    names = [f"@someone{'&' * 250}{number}" for number in range(200)]
    ingest("2025-01-01", model_tests(**dict.fromkeys(names, PASS)))
    errors = {
        name: f"@team {'&' * 300} {'ghijklmnopqrstuvwxyz'[number % 20] * (1 + number // 100)}"
        for number, name in enumerate(names)
    }
    out = optrace("check", write("change", model_tests(**errors)), "--format", "markdown", status=1).out
    assert 50_000 < len(out) < 65_536
    assert ("team" in out, "@" in "".join(out.split("`")[::2])) == (True, False)


def test_a_store_on_s3_is_only_read(s3, ingest, check, monkeypatch):
    ingest("2025-01-01", [call(1), call(2)])
    for method in ("put", "delete", "lock", "replace_catalog"):
        monkeypatch.delattr(f"pipeline.store.s3.Bucket.{method}")
    assert [one["op"] for one in check(pages_of([call(1, 0.5), call(2)]), status=1)["news"]] == ["ttnn.add"]


def test_a_store_of_an_older_format_stays_as_it_is(check, store):
    unpack("format-1-in-use")
    before = files_of(store)
    found = check(pages_of([call(1, 0.5, "ttnn.made_up")]), "--feed", "ttnn", status=1)
    assert ([one["op"] for one in found["news"]], files_of(store)) == (["ttnn.made_up"], before)


def test_a_workflow_run_is_checked_by_the_feeds_patterns(optrace, monkeypatch):
    settings = f'[feeds.default]\ngithub = "{REPOSITORY}"\nworkflow = "{WORKFLOW}"\nartifacts = ["report-*"]\n'
    Path("optrace.toml").write_text(settings)
    with serving_github(monkeypatch) as hub:
        hub.add_run("2026-01-01T02:00", {"report-1": model_tests(vit=PASS)})
        optrace("backfill")
        run = hub.add_run("2026-01-02T02:00", {"report-1": model_tests(vit=HANG), "logs": {"a": "b"}}, branch="change")
        for name in ([f"{WEB}/actions/runs/{run.id}/job/7"], [f"github:{REPOSITORY}", run.id]):
            (incident,) = json.loads(optrace("check", *name, "--format", "json", status=1).out)["news"]
            assert (incident["tests"], [one["commit"] for one in incident["commits"]]) == (["made.up::vit"], [run.sha])
        assert set(hub.downloads) == {"report-1"}
        assert "RUN_ID" in optrace("check", f"github:{REPOSITORY}", status=2).err
