from contextlib import closing
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from assets.definitions import run_job as run_demo_job
from pipeline import OptraceError
from pipeline.core.settings import Feed
from pipeline.sources import samples
from pipeline.store import open_store
from tests.assets.support import DATED, day, failed_checks
from tests.loopback import book
from tests.made_up import call, pages_of, write
from tests.support import files_of


def test_each_feed_gets_the_stages_a_job_and_a_schedule(declare):
    definitions = declare(
        f'{DATED}\n[feeds."chip-2.x"]\ngit = "repository"\n[feeds.by_hand]\npcc_threshold = 0.9\n'
        '[feeds.hub]\ngithub = "made-up/compiler"\nworkflow = "nightly.yml"\nartifacts = ["*"]'
    )
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    parents = {
        key.to_user_string(): [parent.path[1] for parent in graph.get(key).parent_keys]
        for key in graph.get_all_asset_keys()
    }
    stages = {"pages": [], "traces": ["pages"], "history": ["traces"], "report": ["history"]}
    feeds = ("night", "chip_2_x", "hub")
    assert parents == {f"{feed}/{stage}": before for feed in feeds for stage, before in stages.items()}
    assert [schedule.name for schedule in definitions.schedules] == ["night_schedule"]
    assert {sensor.name for sensor in definitions.sensors} == {
        *("failed_jobs", "night_catch_up", "night_report_after_backfill", "chip_2_x_new_commits", "hub_new_runs"),
        *(f"{feed}_health" for feed in feeds),
    }
    assert {key.path[0] for key in graph.get_all_asset_keys() if not graph.get(key).is_partitioned} == set(feeds[1:])
    assert len(graph.asset_check_keys) == 8 * len(feeds)


def test_the_store_is_a_resource_that_a_run_can_be_given(declare, run_job, sql, store):
    write("pages/2025-01-01", pages_of([call(1)]))
    run_job(declare(DATED), "2025-01-01", with_report=True, resources={"store": open_store("other")})
    assert (sql("select traces from runs", "other"), store.exists()) == ([(1,)], False)
    assert Path("other/reports/night.html").exists()


def test_a_bad_schedule_names_its_feed(declare):
    with pytest.raises(OptraceError, match=r"Feed 'night'.*every night"):
        declare(f'{DATED}\nschedule = "every night"')


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_a_schedule_fetches_today_in_its_own_zone(declare, run_job, site, sql, zone, store, monkeypatch, instance):
    monkeypatch.setenv("NIGHT_TOKEN", "made-up-secret")
    site.publish(book([call(1), call(2)]))
    definitions = declare(f'[feeds.night]\nsource = "{site.url}"\ntimezone = "{zone}"\ntoken_env = "NIGHT_TOKEN"')
    tick = datetime.now(ZoneInfo(zone))
    context = dg.build_schedule_context(scheduled_execution_time=tick, repository_def=definitions.get_repository_def())
    (request,) = definitions.resolve_schedule_def("night_schedule").evaluate_tick(context).run_requests
    result = run_job(definitions, request.partition_key)
    assert sql("select date, traces from runs") == [(tick.date(), 2)]
    for stage, rows in (("pages", 2), ("traces", 2), ("history", 0)):
        metadata = result.asset_materializations_for_node(f"night__{stage}")[0].metadata
        assert metadata["dagster/row_count"].value == rows
        assert metadata["dagster/column_schema"].value.columns
        assert ("ttnn.add" in metadata["preview"].value) == bool(rows)
    assert site.requests[0][1]["Authorization"] == "Bearer made-up-secret"
    assert "made-up-secret" not in f"{instance.all_logs(result.run_id)}{files_of(store)}"


def test_each_check_fails_for_its_own_reason(declare, run_job):
    usual = [call(1), call(1, op="ttnn.exp")]
    nights = [
        (usual, set()),
        (usual, {"source_changes", "new_incidents"}),
        ([call(1, 0.5), usual[1]], {"new_regressions", "new_incidents"}),
        ([*usual, call(2, "good")], {"rejected_rows", "new_incidents"}),
        ([call(1), call(2)], {"missing_pages", "new_incidents"}),
        ([call(size) for size in range(9)], {"row_count"}),
    ]
    definitions = declare(DATED)
    for number, (traces, expected) in enumerate(nights, 1):
        write(f"pages/2025-01-0{number}", pages_of(traces))
        assert failed_checks(run_job(definitions, f"2025-01-0{number}")) == expected


def test_the_checks_honour_a_mark_through_a_relapse_until_it_expires(declare, run_job, ingest, optrace, sql):
    def night(number, *pccs):
        write(f"pages/2025-01-0{number}", pages_of([call(size, pcc) for size, pcc in enumerate(pccs, 2)]))
        return failed_checks(run_job(definitions, f"2025-01-0{number}"))

    definitions = declare(DATED)
    ingest("2025-01-01", [call(2), call(3)], "--feed", "night")
    assert night(2, 0.5, 1) == {"new_regressions", "new_incidents"}
    optrace("mark", *sql("select incident_id from incidents")[0], "--reason", "Known", "--until", "2025-01-04")
    assert night(2, 0.5, 1) == set()
    for number in (3, 5):
        ingest(f"2025-01-0{number}", [call(2), call(3)], "--feed", "night")
    assert [night(4, 0.5, 1), night(6, 0.5, 1)] == [set(), {"new_regressions"}]


def test_the_demo_runs_the_job_on_a_real_source_too(optrace, sql):
    source = write("2025-01-05", pages_of([call(1)]))
    assert "1 page, 1 trace" in optrace("demo", "--source", source).out
    assert sql("select feed, day(date) from runs") == [("default", 5)]
    assert "does not exist" in optrace("demo", "--source", "nowhere", status=2).err


def test_the_demo_works_whatever_the_proxy_variables_say(site, monkeypatch):
    for name, value in {"HTTP_PROXY": site.origin, "ALL_PROXY": "socks5://127.0.0.1:1", "NO_PROXY": "[::1]"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.lower(), value)
    # Only the last night draws the report.
    with closing(run_demo_job(open_store(), samples.FEED, Feed(source=samples.SOURCE), [day(9), day(8)])) as nights:
        next(nights)
    assert (len(open_store().runs(samples.FEED)), site.requests) == (1, [])
