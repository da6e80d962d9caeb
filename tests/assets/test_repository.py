"""Feeds that follow the commits of a repository, or the runs of a GitHub workflow on a stand-in."""

import dagster as dg
import pytest

from tests.assets.support import HOOKED, day, failed_checks, tell_failure_sensor
from tests.github import serving_github
from tests.made_up import call, op_by_op, pages_of

GIT = '[feeds.night]\ngit = "repository"'
GITHUB = '[feeds.night]\ngithub = "made-up/compiler"\nworkflow = "nightly.yml"\nartifacts = ["report-*"]'


@pytest.fixture
def hub(monkeypatch):
    with serving_github(monkeypatch) as served:
        yield served


def report(number, **differences):
    return {"report.json": op_by_op({"model_name": f"model-{number}"} | differences)}


def test_a_sensor_picks_up_each_new_commit_once(declare, run_job, repository, sql):
    definitions, cursor = declare(GIT), None
    sensor = definitions.resolve_sensor_def("night_new_commits")
    for back, pcc in ((2, 1.0), (1, 0.5)):
        commit = repository.commit(f"{day(back)}T00:00:00Z", pages_of([call(1, pcc)]))
        tick = sensor.evaluate_tick(dg.build_sensor_context(cursor=cursor))
        cursor, result = tick.cursor, run_job(definitions)
        assert [request.run_key for request in tick.run_requests] == [commit]
        assert not sensor.evaluate_tick(dg.build_sensor_context(cursor=cursor)).run_requests
    assert failed_checks(result) == {"new_regressions", "new_incidents"}
    assert sql("select commit_after from regressions") == [(commit,)]


def test_a_job_that_failed_is_tried_again_with_no_new_commit(declare, run_job, tick, repository, tmp_path):
    definitions = declare(GIT)
    repository.commit("2025-01-01T00:00:00Z", pages_of([call(1)]))
    (first,) = tick(definitions, "night_new_commits").run_requests
    away = repository.folder.rename(tmp_path / "away")
    run_job(definitions, succeeds=False, tags=first.tags)
    away.rename(repository.folder)
    (second,) = tick(definitions, "night_new_commits").run_requests
    # The daemon drops a request whose key it has seen.
    assert second.run_key != first.run_key
    assert failed_checks(run_job(definitions, tags=second.tags)) == {"freshness"}
    assert not tick(definitions, "night_new_commits").run_requests


def test_a_source_that_the_sensor_cannot_read_alerts_once(declare, run_job, tick, hub, instance, posts, monkeypatch):
    definitions = declare(GITHUB + HOOKED)
    hub.add_run(f"{day(1)}T02:00:00Z", {"report-1": report(1)})
    with monkeypatch.context() as without_token:
        without_token.delenv("GITHUB_TOKEN")
        for _ in range(2):
            (request,) = tick(definitions, "night_new_runs").run_requests
            tell_failure_sensor(definitions, instance, run_job(definitions, succeeds=False, tags=request.tags))
        assert not tick(definitions, "night_new_runs").run_requests
    (message,) = posts
    assert "GITHUB_TOKEN" in message
    assert tick(definitions, "night_new_runs").run_requests


def test_a_night_of_many_artifacts_is_stored_and_then_its_re_run(declare, run_job, tick, hub, sql):
    definitions = declare(GITHUB)
    hub.most_per_page = 5
    assert not tick(definitions, "night_new_runs").run_requests
    run = hub.add_run(f"{day(1)}T02:00:00Z", {f"report-{number}": report(number) for number in range(12)})
    for failing in (0, 1):
        (request,) = tick(definitions, "night_new_runs").run_requests
        run_job(definitions, with_report=not failing, tags=request.tags)
        assert sql("select count(*), count(*) filter (verdict = 'fail') from traces") == [(12, failing)]
        assert not tick(definitions, "night_new_runs").run_requests
        hub.rerun(run, {"report-7": report(7, success="False")})
    assert len(hub.downloads) == 13
