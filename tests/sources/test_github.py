"""`optrace backfill github:…`, against the stand-in."""

import itertools
import json
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from pipeline.core.settings import Feed
from pipeline.core.times import now
from pipeline.operations.follow import Follower
from pipeline.sources.github import Workflow
from pipeline.sources.github.api import RateLimitError, open_api
from pipeline.store import open_store
from tests import github_shapes
from tests.github import REPOSITORY, TOKEN, WORKFLOW, serving_github, zipped
from tests.github_shapes import WEB
from tests.loopback import reply
from tests.made_up import op_by_op
from tests.support import files_of

NIGHT, NEXT_NIGHT = "2026-01-01T02:00:00", "2026-01-02T02:00:00"
FOLLOWED = Feed(github=REPOSITORY, workflow=WORKFLOW, artifacts=("report-*",))
SETTINGS = f'[feeds.default]\ngithub = "{REPOSITORY}"\nworkflow = "{WORKFLOW}"\nartifacts = ["report-*"]\n'


@pytest.fixture
def hub(monkeypatch):
    with serving_github(monkeypatch) as served:
        yield served


@pytest.fixture
def backfill(optrace, hub):
    def command(*flags, patterns=("report-*",), status=0):
        arguments = [f"github:{REPOSITORY}", "--workflow", WORKFLOW, "--artifacts", *patterns, *flags]
        return optrace("backfill", *arguments, status=status)

    return command


def report(model, passes=True):
    return {"report.json": op_by_op({"model_name": model, "success": str(passes)})}


def follower(**options):
    return Follower(open_store(), "default", FOLLOWED, **options)


def stored_pages(run_at=None):
    return [(page.name, page.status) for page in open_store().manifest("default", run_at).pages]


def test_each_completed_run_of_the_branch_is_a_run(hub, backfill, sql, store):
    hub.most_per_page = 2
    first = hub.add_run(NIGHT, {"report-a": report("a"), "logs": {"log.txt": "Words"}, "extra": report("b")})
    between = [hub.commit(message) for message in ("Tidy up", "Rewrite add\n\nWith a body.", "Bump a version")]
    red = hub.add_run(NEXT_NIGHT, {"report-a": report("a", False)}, sha=between[-1], conclusion="failure")
    for other in ({"status": "in_progress"}, {"branch": "side"}, {"is_of_a_fork": True}):
        hub.add_run("2026-01-03T02:00:00", {"report-other": report("c")}, **other)
    assert "Stored 2 new workflow runs." in backfill(patterns=["report-*", "ex?ra"]).out
    assert sql("select run_at::varchar, commit, link, pages from runs order by run_at") == [
        ("2026-01-01 02:00:00", first.sha, f"{WEB}/actions/runs/{first.id}", 2),
        ("2026-01-02 02:00:00", red.sha, f"{WEB}/actions/runs/{red.id}", 1),
    ]
    assert sql("select commit_before, commit_after from regressions") == [(first.sha, red.sha)]
    assert sql("select subject from commits order by subject") == [("Bump a version",), ("Rewrite add",), ("Tidy up",)]
    assert stored_pages() == [("report-a/report.json", "stored")]

    before = files_of(store)
    assert "Stored 0 new workflow runs." in backfill(patterns=["report-*", "ex?ra"]).out
    assert sorted(hub.downloads) == ["extra", "report-a", "report-a"]
    assert files_of(store) == before
    assert not any("Authorization" in headers for headers in hub.storage_requests)
    assert not any(TOKEN.encode() in content or b"made-up-signature" in content for content in before.values())


def test_the_stand_in_replies_as_the_published_schemas_say(hub, backfill):
    from githubkit_schemas.latest import models

    schemas = {
        "repository": models.FullRepository,
        "workflow_runs": models.ReposOwnerRepoActionsWorkflowsWorkflowIdRunsGetResponse200,
        "artifacts": models.ReposOwnerRepoActionsRunsRunIdArtifactsGetResponse200,
        "jobs": models.ReposOwnerRepoActionsRunsRunIdJobsGetResponse200,
        "comparison": models.CommitComparison,
        "error": models.BasicError,
    }
    hub.rerun(hub.add_run(NIGHT, {"report-a": report("a")}), {"report-a": report("a")})
    hub.add_run(NEXT_NIGHT, {"report-a": report("a")})
    hub.add_run("2026-01-03T02:00:00", {"report-a": report("a")}, sha="0" * 40)
    assert "contents: read" in backfill().err
    assert {kind for kind, _ in hub.replies} == schemas.keys()
    for kind, text in hub.replies:
        schemas[kind].model_validate_json(text)


def test_a_branch_and_a_first_date_can_be_chosen(hub, backfill, sql):
    for when in (NIGHT, NEXT_NIGHT):
        hub.add_run(when, {"report-a": report("a")}, branch="release/1")
    assert "no completed run on the branch 'main'" in backfill(status=2).err
    backfill("--branch", "release/1", "--since", "2026-01-02")
    assert sql("select day(date) from runs") == [(2,)]


def test_a_search_that_stops_at_its_limit_is_continued(hub):
    hub.most_per_page, hub.most_per_search = 2, 3
    runs = [hub.add_run(f"2026-01-{day:02}T02:00:00", {}) for day in range(1, 9)]
    with open_api(REPOSITORY, TOKEN, None) as api:
        listed = Workflow(api, FOLLOWED).runs([], [], None)
    assert [run.commit for run in listed] == [run.sha for run in runs]


@pytest.mark.parametrize(
    ("name", "lists_jobs"),
    [("report-a", True), ("report-a-{job}", True), ("report-a-{ms}", True), ("report-a-{job}", False)],
)
def test_the_latest_attempt_of_a_job_counts(hub, backfill, sql, name, lists_jobs):
    hub.faults["/jobs"] = [] if lists_jobs else [lambda request: hub.refuse(request, 404, "Not Found")] * 2
    run = hub.add_run(NIGHT, {name: report("a", False), name.replace("-a", "-b"): report("b")})
    backfill()
    hub.rerun(run, {name: report("a")})
    assert "Stored 0 new workflow runs, updated 1." in backfill().out
    assert len(hub.downloads) == 3
    backfill("--feed", "afterwards")
    assert sql("select feed, count(*), bool_and(verdict = 'pass') from traces group by all order by all") == [
        ("afterwards", 2, True),
        ("default", 2, True),
    ]


def test_jobs_whose_artifacts_differ_only_in_their_id_are_told_apart(hub, backfill, sql):
    run = hub.add_run(NIGHT, {"report-{job}": report("a"), "report-{job!s}": report("b", False)})
    hub.rerun(run, {"report-{job!s}": report("b")})
    backfill()
    assert sql("select models, verdict from traces order by all") == [(["a"], "pass"), (["b"], "pass")]


def test_a_stored_artifact_outlives_its_expiry(hub, backfill):
    run = hub.add_run(NIGHT, {name: report(name) for name in ("report-a", "report-b", "report-c")})
    backfill()
    run.artifacts[0].expired = True
    del run.artifacts[1]
    hub.rerun(run, {"report-c": report("c", False)})
    backfill()
    assert [status for _, status in stored_pages()] == ["stored"] * 3


def test_an_expired_or_failed_artifact_makes_the_run_partial_until_it_is_fetched(hub, backfill):
    hub.add_run("2025-01-01T02:00:00", {"report-a": report("a")}).artifacts[0].expired = True
    run = hub.add_run(NIGHT, {f"report-{name}": report(name) for name in ("cut", "down", "expired", "late", "whole")})
    run.artifacts[2].expired = True
    hub.faults["report-cut?"] = [lambda request: reply(request, 200, zipped(report("cut"))[:-30])]
    hub.faults["report-down?"] = [lambda request: reply(request, 503)] * 4
    hub.faults["report-late?"] = [lambda request: reply(request, 404)]
    result = backfill(status=3)
    for told in (
        "report-down is missing: HTTP 503",
        "report-cut is missing",
        "report-expired is missing: the artifact",
    ):
        assert told in result.err
    assert "of 2025-01-01 02:00:00: The artifacts have expired" in result.err
    backfill(status=3)
    assert [name for name, status in stored_pages() if status != "stored"] == ["report-expired"]
    assert "Stored 0 new workflow runs." in backfill().out
    assert sorted(hub.downloads) == ["report-cut", "report-down", "report-late", "report-whole"]


def test_artifacts_without_traces_are_not_downloaded_twice(hub, backfill):
    hub.add_run(NIGHT, {"report-a": {"notes.txt": "The build failed."}})
    assert "has no trace page" in backfill(status=2).err
    hub.add_run(NEXT_NIGHT, {"report-b": report("b"), "report-empty": {}})
    assert "Stored 1 new workflow run, and skipped 1." in backfill(status=3).out
    backfill()
    assert sorted(hub.downloads) == ["report-a", "report-b", "report-empty"]


def test_a_dropped_run_stays_dropped_and_two_runs_can_share_a_second(hub, backfill, optrace):
    runs = [hub.add_run(when, {"report-a": report("a")}) for when in (NIGHT, NIGHT, NEXT_NIGHT)]
    backfill()
    optrace("drop", "--feed", "default", "--run", runs[1].sha, "--yes")
    backfill()
    assert [run.commit for run in open_store().runs("default")] == [runs[0].sha, runs[2].sha]


def test_downloads_are_concurrent(hub, backfill):
    hub.add_run(NIGHT, {f"report-{number}": report(str(number)) for number in range(4)})
    together = threading.Barrier(4, timeout=8)
    hub.faults["?sig="] = [lambda request: (together.wait(), hub.answer_storage(request))] * 4
    backfill()
    assert not together.broken


@pytest.mark.parametrize("piece", ["/runs?", "/zip"])
@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (403, lambda: {"x_ratelimit_remaining": 0, "x_ratelimit_reset": int(time.time()) + 1800}, 1800),
        (429, lambda: {"Retry_After": 90}, 90),
        (403, dict, 60),
    ],
)
def test_a_rate_limit_is_waited_out(hub, backfill, waits, piece, status, headers, seconds):
    hub.add_run(NIGHT, {"report-a": report("a")})
    hub.faults[piece] = [lambda request: hub.refuse(request, status, "API rate limit exceeded", **headers())]
    backfill()
    assert seconds - 5 <= sum(waits) <= seconds + 5


def test_the_state_changes_with_each_run_and_re_run_and_never_waits(hub, waits):
    states = [follower().state()]
    run = hub.add_run(NIGHT, {})
    states += [follower().state() for _ in range(2)]
    hub.rerun(run, {})
    assert states[0] is None
    assert states[1] == states[2] != follower().state()
    hub.faults["/runs?"] = [lambda request: hub.refuse(request, 429, "Slow down", Retry_After=5)]
    with pytest.raises(RateLimitError):
        follower().state()
    assert not waits


def test_a_feed_in_the_settings_needs_no_flags(hub, optrace, monkeypatch):
    Path("optrace.toml").write_text(SETTINGS + 'token_env = "OWN_TOKEN"\nstart = 2025-06-01')
    monkeypatch.setenv("GITHUB_TOKEN", "another-token")
    assert "token_env" in optrace("backfill", status=2).err
    monkeypatch.setenv("OWN_TOKEN", TOKEN)
    hub.add_run(NIGHT, {"report-a": report("a")})
    assert (
        str(Follower(open_store(), "default", open_store().settings.feed("default")).resume_time().date())
        == "2025-06-01"
    )
    assert "Stored 1 new workflow run." in optrace("backfill").out
    assert (
        str(Follower(open_store(), "default", open_store().settings.feed("default")).resume_time().date())
        == "2025-11-26"
    )


def test_each_refusal_says_what_to_do(hub, backfill, optrace, monkeypatch, store):
    hub.add_run(NIGHT, {"report-a-{job}": report("a")})
    assert "matches 'reports'. A pattern must match the whole name. The names are like report-a-*." in (
        backfill(patterns=["reports"], status=2).err
    )
    assert "finds no workflow weekly.yml" in backfill("--workflow", "weekly.yml", status=2).err
    hub.faults["/zip"] = [lambda request: hub.refuse(request, 403, "Resource not accessible by integration")]
    assert "`actions: read`" in backfill(status=2).err
    hub.faults["/runs?"] = [lambda request: reply(request, 200, json.dumps({"message": "Maintenance"}))] * 4
    assert "not what GitHub's API sends" in backfill(status=2).err
    assert "needs --workflow and --artifacts" in optrace("backfill", f"github:{REPOSITORY}", status=2).err
    assert "OWNER/REPO" in optrace("backfill", "github:compiler", "--workflow", "a", "--artifacts", "b", status=2).err
    assert "--path is for a git" in backfill("--path", "docs", status=2).err
    monkeypatch.setenv("GITHUB_TOKEN", "expired-token")
    assert "does not accept the token" in backfill(status=2).err
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "Set GITHUB_TOKEN" in backfill(status=2).err
    assert not store.exists()


def test_a_pattern_that_matches_only_on_some_nights_is_no_error(hub, backfill):
    hub.add_run(NIGHT, {"report-a": report("a")})
    hub.add_run(NEXT_NIGHT, {"logs": {"log.txt": "Words"}})
    assert "No artifact matches in workflow run" in backfill().err
    assert "matches 'report-*'" in backfill("--since", "2026-01-02", "--feed", "late", status=2).err
    assert "matches 'typo-*'." in backfill(patterns=["report-*", "typo-*"]).err


@pytest.mark.parametrize("name", ["report-{job}", "report-{ms}", "report-n{job}x"])
def test_a_re_run_that_uploads_nothing_takes_nothing_away(hub, backfill, sql, name):
    other = name.replace("}", "!s}")
    run = hub.add_run(NIGHT, {name: report("a", False), other: report("b", False)})
    backfill()
    hub.rerun(run, {name: None, other: report("b")})
    for feed in ("default", "afterwards"):
        backfill("--feed", feed)
        assert sql(f"select models[1], verdict from traces where feed = '{feed}' order by all") == [
            ("a", "fail"),
            ("b", "pass"),
        ]


def test_results_that_a_re_run_replaced_with_none_are_a_missing_page(hub, backfill):
    run = hub.add_run(NIGHT, {"report-a": report("a"), "report-b-{job}": report("b", False)})
    backfill()
    for _ in range(2):
        hub.rerun(run, {"report-b-{job}": {"notes.txt": "The build failed."}})
        backfill(status=3)
        assert [name[:8] for name, status in stored_pages() if status == "missing"] == ["report-b"]
    hub.rerun(run, {"report-b-{job}": report("b")})
    backfill()
    assert [status for _, status in stored_pages()] == ["stored"] * 2


def test_results_that_a_re_run_deleted_before_they_were_stored_are_a_missing_page(hub, backfill):
    run = hub.add_run(NIGHT, {"report-a": report("a"), "report-b": report("b", False)})
    del run.artifacts[1]
    hub.rerun(run, {"report-b": None})
    backfill(status=3)
    assert stored_pages() == [("job report-b", "missing"), ("report-a/report.json", "stored")]


def test_a_backfill_with_nothing_new_makes_two_requests_however_long_the_history(hub, backfill, optrace):
    hub.most_per_page = 10
    for week in range(30):
        old = hub.add_run(f"{datetime(2025, 1, 1) + timedelta(weeks=week)}", {"report-a": report("a"), "logs": {}})
        old.artifacts[0].expired = True
    recent = hub.add_run(NIGHT, {"report-a": report("a"), "other": report("b")})
    hub.add_run(NEXT_NIGHT, {"logs": {}})
    backfill(status=3)
    hub.requests.clear()
    assert (backfill().err, len(hub.requests)) == ("", 2)
    optrace("verify")
    hub.rerun(recent, {"report-a": report("a", False)})
    assert "updated 1" in backfill().out
    assert "updated 1" in backfill(patterns=["report-*", "other"], status=3).out


def test_an_earlier_start_and_a_failed_download_reach_back_past_the_last_look(hub, backfill):
    for back in (300, 200, 1):
        hub.add_run(f"{now() - timedelta(back):%Y-%m-%dT02:00:00}", {f"report-{back}": report("a")})
    assert "Stored 1 new" in backfill("--since", "30d").out
    hub.faults["report-300?"] = [lambda request: reply(request, 404)]
    assert "Stored 1 new workflow run, and skipped 1" in backfill(status=3).out
    assert "Stored 1 new" in backfill().out
    assert len({open_store().manifest("default", run.run_at).arrival for run in open_store().runs("default")}) == 3


def test_the_runs_of_one_backfill_arrive_together_and_a_zip_in_an_artifact_is_read(hub, backfill):
    for when in (NIGHT, NEXT_NIGHT):
        hub.add_run(when, {"report-a": {"inner.zip": zipped(report("a"))}})
    backfill()
    (arrival,) = {open_store().manifest("default", run.run_at).arrival for run in open_store().runs("default")}
    assert arrival
    assert stored_pages() == [("report-a/inner/report.json", "stored")]


def test_only_a_pull_request_can_be_of_a_fork_even_a_deleted_one(hub, backfill, monkeypatch):
    """In the example in GitHub's docs, the run of a push has a head repository other than its repository."""
    heads, shape = {False: github_shapes.repository(2), True: None}, github_shapes.run
    monkeypatch.setattr(github_shapes, "run", lambda run: shape(run) | {"head_repository": heads[run.is_of_a_fork]})
    own = hub.add_run(NIGHT, {"report-a": report("a")})
    hub.add_run(NEXT_NIGHT, {"report-a": report("a")}, is_of_a_fork=True)
    backfill()
    assert [run.commit for run in open_store().runs("default")] == [own.sha]


def test_a_stored_run_is_known_again_whatever_its_link_begins_with(hub, backfill, monkeypatch):
    hub.add_run(NIGHT, {"report-a": report("a")})
    for web in (f"{WEB}/runs", f"{WEB}-renamed/runs"):
        shape = github_shapes.run
        monkeypatch.setattr(github_shapes, "run", lambda run, w=web, s=shape: s(run) | {"html_url": f"{w}/{run.id}"})
        backfill()
    assert (len(open_store().runs("default")), hub.downloads) == (1, ["report-a"])


def test_a_run_that_is_dropped_during_a_backfill_stays_dropped(hub, backfill, optrace):
    runs = [hub.add_run(when, {"report-a": report("a")}) for when in (NIGHT, NEXT_NIGHT)]
    backfill()
    hub.rerun(runs[1], {"report-a": report("a", False)})

    def progress(stage, done, total):
        if (stage, done) == ("Storing workflow runs", 1):
            optrace("drop", "--feed", "default", "--run", runs[1].sha, "--yes")

    assert list(follower(progress=progress).backfill()) == []


def test_a_re_run_of_the_first_of_two_like_jobs_keeps_the_other(hub, backfill, sql, monkeypatch):
    """The jobs end in the same second, so only the ids in the names tell their artifacts apart."""
    monkeypatch.setattr("tests.github.JOB_TIME", timedelta())
    hub._ids = itertools.count(1001)
    run = hub.add_run(NIGHT, {"report-{job}": report("a", False), "report-{job!s}": report("b")})
    hub.rerun(run, {"report-{job}": report("a")})
    backfill()
    assert sql("select models, verdict from traces order by all") == [(["a"], "pass"), (["b"], "pass")]
