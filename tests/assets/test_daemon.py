"""The web server and the daemon, started as docs/deployment.md says, come back after an outage.

A start is slow, so one test goes through everything that only the real daemon can show.
"""

import json
import os
import re
import shutil
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import dagster as dg
import httpx
import pytest
from dagster._core.scheduler import instigation

from scripts import servers
from scripts.cluster import backfill_mutation, hurried, reports_drawn
from tests.assets.support import HOOKED, day
from tests.made_up import call, markdown
from tests.support import CHECKOUT

PATIENCE = 600
# What the page of assets sends. The run gets less time than dagster.yaml allows.
MATERIALIZE = """mutation { launchRun(executionParams: {
    selector: {
        repositoryName: "__repository__", repositoryLocationName: "optrace",
        jobName: "__ASSET_JOB", assetSelection: [{path: ["slow", "pages"]}]
    },
    executionMetadata: {tags: [{key: "dagster/partition", value: "%s"}, {key: "dagster/max_runtime", value: "5"}]}
}) { __typename } }"""

wait_for = partial(servers.wait_for, seconds=PATIENCE)


@pytest.mark.slow
def test_a_restart_after_an_outage(site, posts, browser, ingest, sql, tmp_path, monkeypatch, quick_starts):
    """The feed `night` has missed three days, of which its source lacks one. The source of `slow` never answers."""
    released = threading.Event()
    site.publish({f"{day(back)}/ttnn.add.md": markdown([call(1, 0.5)]) for back in (2, 0)})
    site.faults = {f"/slow/{day(back)}": [lambda request: released.wait()] for back in (1, 2, 3, 4)}
    Path("optrace.toml").write_text(
        f'[feeds.night]\nsource = "{site.url}{{date}}/ttnn.add.md"\nschedule = "0 0 * * *"{HOOKED}\n'
        f'[feeds.slow]\nsource = "{site.origin}/slow/{{date}}"\nschedule = "0 0 29 2 *"{HOOKED}'
    )
    ingest(day(3), [call(1)], "--feed", "night")
    shutil.copy(CHECKOUT / "workspace.yaml", tmp_path)
    settings = (CHECKOUT / "dagster.yaml").read_text()
    Path("dagster.yaml").write_text(hurried(settings))
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    monkeypatch.setenv("OPTRACE_HTTP_TIMEOUT", str(PATIENCE))
    with ExitStack() as stack:
        stack.callback(released.set)
        instance = stack.enter_context(dg.DagsterInstance.get())
        with ExitStack() as web:
            address = start_web_server(web, tmp_path)
            assert_the_graph_is_shown(browser, address)
            post(address, backfill_mutation("slow", [day(back) for back in (4, 3, 2)]), "LaunchBackfillSuccess")
            post(address, MATERIALIZE % day(1), "LaunchRunSuccess")
        repository = instance.get_runs()[0].remote_job_origin.repository_origin
        leave_the_state_of_an_outage(instance, repository)
        start(stack, tmp_path, "dagster-daemon", "run")

        def statuses(tags):
            return sorted(run.status.name for run in instance.get_runs(dg.RunsFilter(tags=tags)))

        # The backfill stalls in its two slots, and tonight's run does not wait for them.
        backfill = {"dagster/backfill": instance.get_backfills()[0].backfill_id}
        wait_for("the backfill to stall", lambda: statuses(backfill) == ["QUEUED", "STARTED", "STARTED"])
        dead = leave_a_dead_run(instance, repository)
        wait_for("tonight", lambda: statuses({"dagster/schedule_name": "night_schedule"}) == ["SUCCESS"])
        skip_the_wait(instance, "night_catch_up")
        wait_for("the missed days", lambda: statuses({"optrace/catch_up": "night"}) == ["FAILURE", "SUCCESS"])
        skip_the_wait(instance, "night_report_after_backfill")
        wait_for(
            "their report", lambda: statuses({"dagster/sensor_name": "night_report_after_backfill"}) == ["SUCCESS"]
        )
        assert len(reports_drawn(instance, "night")) == 2
        for text in (
            "1 new incident",
            f"{day(1)}/ttnn.add.md: HTTP 404",
            "`slow` failed for .*\n.*maximum runtime of 5 seconds",
            "`night` failed for .*\n.*maximum runtime of 3600 seconds",
        ):
            wait_for(f"the alert {text}", lambda text=text: any(re.search(text, message) for message in posts))
        assert instance.get_run_by_id(dead).is_failure
        assert statuses({"dagster/max_runtime": "5"}) == ["FAILURE"]
        assert statuses(backfill) == ["QUEUED", "STARTED", "STARTED"]
        freshness = dg.AssetCheckKey(dg.AssetKey(["night", "traces"]), "freshness")
        assert instance.get_latest_asset_check_evaluation_record(freshness)
    assert sql("select date from runs order by date") == [(day(3),), (day(2),), (day(0),)]
    assert [path for path, _ in site.requests].count(f"/book/{day(1)}/ttnn.add.md") == 1


def start(stack, home, program, *arguments):
    command = [Path(sys.executable).with_name(program), *arguments, "--workspace", home / "workspace.yaml"]
    stack.enter_context(servers.running(command, home, os.environ))


def start_web_server(stack, home):
    (port,) = servers.free_ports(1)
    start(stack, home, "dagster-webserver", "--host", servers.LOOPBACK, "--port", str(port))
    address = f"http://{servers.LOOPBACK}:{port}"
    with httpx.Client(trust_env=False) as client:
        wait_for("the web server", lambda: client.get(f"{address}/server_info").is_success)
    return address


def post(address, mutation, expected):
    answer = httpx.post(f"{address}/graphql", json={"query": mutation}, timeout=PATIENCE, trust_env=False)
    assert expected in answer.text


def assert_the_graph_is_shown(browser, address):
    page = browser.new_page(viewport={"width": 2600, "height": 900})
    page.route(lambda url: not url.startswith(address), lambda route: route.abort())
    page.goto(f"{address}/locations/optrace/jobs/night_job", timeout=PATIENCE * 1000)
    # The graph draws only the nodes that are in view.
    page.get_by_text("View 4 assets").wait_for(timeout=PATIENCE * 1000)
    page.get_by_text(re.compile("^(pages|traces|history|report)$")).first.wait_for(timeout=PATIENCE * 1000)
    page.close()


def leave_the_state_of_an_outage(instance, repository):
    cursor = json.dumps({"first_day": str(day(3)), "looked_at": f"{day(3)}T12:00:00"})
    states = [
        ("night_schedule", "SCHEDULE", instigation.ScheduleInstigatorData("0 0 * * *", time.time() - 3 * 86400)),
        ("night_catch_up", "SENSOR", instigation.SensorInstigatorData(cursor=cursor)),
    ]
    for name, kind, data in states:
        origin, status = repository.get_instigator_origin(name), instigation.InstigatorStatus.DECLARED_IN_CODE
        instance.add_instigator_state(
            instigation.InstigatorState(origin, instigation.InstigatorType[kind], status, data)
        )


def skip_the_wait(instance, sensor):
    (state,) = (state for state in instance.all_instigator_state() if state.name == sensor)
    instance.update_instigator_state(
        state.with_data(instigation.SensorInstigatorData(cursor=state.instigator_data.cursor))
    )


def leave_a_dead_run(instance, repository):
    """What a restart of the machine leaves: a run that began two hours ago, and whose process is gone."""
    run = instance.add_run(dg.DagsterRun("night_job", remote_job_origin=repository.get_job_origin("night_job")))
    started = dg.DagsterEvent(dg.DagsterEventType.RUN_START.value, run.job_name)
    instance.report_dagster_event(started, run.run_id, timestamp=time.time() - 2 * 3600)
    return run.run_id
