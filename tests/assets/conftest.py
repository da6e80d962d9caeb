import os
from pathlib import Path

import dagster as dg
import pytest

from assets.definitions import build_definitions
from pipeline.core.settings import load_settings
from tests.assets.support import HOOK

QUIET = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


@pytest.fixture
def quick_starts(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("startup")), prepend=os.pathsep)


@pytest.fixture
def declare():
    """Definitions from the text of an optrace.toml."""

    def definitions(text, retries=None):
        Path("optrace.toml").write_text(text)
        return build_definitions(load_settings(), retries=retries)

    return definitions


@pytest.fixture(scope="session")
def _shared_instance():
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as ephemeral:
        yield ephemeral


@pytest.fixture
def instance(_shared_instance):
    """Emptying one takes a fraction of the time of making one."""
    yield _shared_instance
    _shared_instance.wipe()


@pytest.fixture
def run_job(instance):
    """The report is a third of a run's time, so a run that succeeds draws it only for a test that asks."""

    def run(definitions, day=None, succeeds=True, with_report=False, **options):
        job = definitions.resolve_job_def("night_job")
        if succeeds and not with_report and "asset_selection" not in options:
            stages = {dg.AssetKey(["night", stage]) for stage in ("pages", "traces", "history")}
            checks = job.asset_layer.asset_graph.asset_check_keys
            job = job.get_subset(asset_selection=stages, asset_check_selection=checks)
        result = job.execute_in_process(
            QUIET, instance=instance, partition_key=day and str(day), raise_on_error=False, **options
        )
        assert result.success == succeeds, [event.step_failure_data.error for event in result.get_step_failure_events()]
        return result

    return run


@pytest.fixture
def tick(instance):
    """Evaluates a sensor as the daemon does: on the instance, and with the cursor of its last tick."""
    cursors = {}

    def evaluate(definitions, name):
        context = dg.build_sensor_context(instance=instance, cursor=cursors.get(name), definitions=definitions)
        result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        cursors[name] = result.cursor
        return result

    return evaluate


@pytest.fixture
def posts(site, monkeypatch):
    """The messages that the webhook named by HOOKED has got."""
    monkeypatch.setenv("NIGHT_HOOK", site.origin + HOOK)
    return site.posts
