"""Assembles the definitions of every feed in `optrace.toml`. With no feed declared, those of the demo."""

from collections.abc import Mapping

import dagster as dg

from assets.failures import STEP_RETRIES, failure_sensor
from assets.feed import feed_definitions
from assets.wiring import Wiring
from pipeline.core.errors import OptraceError
from pipeline.core.settings import Executor, Feed, Settings, load_settings
from pipeline.sources import samples
from pipeline.store import Store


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
