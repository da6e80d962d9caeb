"""Assembles the definitions of every feed in `optrace.toml`. With no feed declared, those of the demo."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import dagster as dg
from msgspec.structs import replace

from assets import tags
from assets.failures import STEP_RETRIES, cause_of_step, failure_sensor
from assets.feed import feed_definitions
from assets.wiring import Wiring
from pipeline.core.errors import OptraceError
from pipeline.core.settings import Executor, Feed, Settings, load_settings
from pipeline.sources import samples
from pipeline.store import Store

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def build_definitions(
    settings: Settings, feeds: Mapping[str, Feed] | None = None, retries: dg.RetryPolicy | None = STEP_RETRIES
) -> dg.Definitions:
    """Assets and checks get the store as the resource `store`."""
    store = Store(settings)
    feeds = feeds or settings.followed or {samples.FEED: Feed(source=samples.SOURCE)}
    wirings = [Wiring(name, feed, retries, store) for name, feed in feeds.items()]
    if len({wiring.identifier for wiring in wirings}) < len(wirings):
        raise OptraceError("Two feeds differ only in '-', '.' and '_', which Dagster cannot tell apart.")
    resource = dg.ResourceDefinition.hardcoded_resource(store, f"The optrace store {store.root}.")
    executor, sensors = _executor(settings.executor), [failure_sensor(wirings)]
    parts = [dg.Definitions(resources={"store": resource}, sensors=sensors, executor=executor)]
    for wiring in wirings:
        try:
            parts.append(feed_definitions(wiring))
        except dg.DagsterInvalidDefinitionError as error:
            raise OptraceError(f"Feed '{wiring.name}': {error}") from None
    return dg.Definitions.merge(*parts)


@dg.definitions
def definitions() -> dg.Definitions:
    return build_definitions(load_settings())


def _executor(chosen: Executor) -> dg.ExecutorDefinition:
    if chosen.kind != "celery":
        # A process per step costs more than a night's work, so that is not the default.
        return dg.in_process_executor if chosen.kind == "in_process" else dg.multiprocess_executor
    try:
        from assets.cluster import executor
    except ImportError:
        raise OptraceError("The celery executor needs the `cluster` extra: pip install '.[cluster]'.") from None
    return executor(chosen)


def run_job(store: Store, name: str, feed: Feed, days: Sequence[date]) -> Iterator[dg.ExecuteInProcessResult]:
    """In this process, for `optrace demo`. With DAGSTER_HOME set, the runs are recorded and show in the web page."""
    definitions = build_definitions(replace(store.settings, executor=Executor()), {name: feed}, retries=None)
    job = definitions.resolve_job_def(next(iter(definitions.jobs or ())).name)
    try:
        if os.environ.get("DAGSTER_HOME"):
            instance = dg.DagsterInstance.get()
        else:
            instance = dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})
    except dg.DagsterError as error:
        raise OptraceError(str(error)) from None
    with instance:
        for day in days:
            # As in any catch-up, the report is drawn once, after the last day.
            run_tags = {} if day == days[-1] else {tags.CATCH_UP: name}
            result = job.execute_in_process(_QUIET, instance, day.isoformat(), raise_on_error=False, tags=run_tags)
            for event in result.get_step_failure_events():
                raise OptraceError(cause_of_step(event))
            if not result.success:
                raise OptraceError(f"The job for {day} did not finish.")
            yield result
