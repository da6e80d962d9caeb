"""A feed's names in Dagster, and the options that all its assets share."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dagster as dg

from pipeline.core.settings import Feed
from pipeline.outputs import health
from pipeline.sources import samples
from pipeline.store import Store

# Dagster reads annotations at run time, and knows this one only without its parameter.
if TYPE_CHECKING:
    Result = dg.MaterializeResult[Any]
else:
    Result = dg.MaterializeResult

_Decorator = Callable[[Callable[..., Any]], dg.AssetsDefinition]
_JOB_OF_ALL_ASSETS = "__ASSET_JOB"


class Wiring:
    def __init__(self, name: str, feed: Feed, retries: dg.RetryPolicy | None, store: Store) -> None:
        """The store is for sensors. Assets and checks get it as a resource."""
        self.name, self.feed, self.retries, self.store = name, feed, retries, store
        # Dagster's names allow fewer characters than a feed's.
        self.identifier = re.sub(r"\W", "_", name)
        self.job_name, self.schedule_name = f"{self.identifier}_job", f"{self.identifier}_schedule"
        # The made-up nights are fetched only when somebody asks.
        self.status = "STOPPED" if feed.source == samples.SOURCE else "RUNNING"

    def key(self, stage: str) -> dg.AssetKey:
        return dg.AssetKey([self.identifier, stage])

    def asset(self, stage: str, after: str | None, kind: str, days: dg.DailyPartitionsDefinition | None) -> _Decorator:
        checks = health.RUN_CHECKS.get(stage, {}).items()
        return dg.asset(
            key=self.key(stage),
            deps=[self.key(after)] if after else [],
            group_name=f"feed_{self.identifier}",
            kinds={kind},
            check_specs=[dg.AssetCheckSpec(name, asset=self.key(stage), description=text) for name, text in checks],
            partitions_def=days,
        )

    def sensor(self, suffix: str, seconds: int, **options: Any) -> Callable[[Callable[..., Any]], dg.SensorDefinition]:
        options.setdefault("default_status", dg.DefaultSensorStatus[self.status])
        return dg.sensor(name=f"{self.identifier}_{suffix}", minimum_interval_seconds=seconds, **options)

    def owns_step(self, key: str) -> bool:
        steps = "pages|traces(_freshness|_measured_configs)?|history|report"
        return bool(re.fullmatch(f"{self.identifier}__?({steps})", key))

    def owns(self, run: dg.DagsterRun) -> bool:
        """A run that is launched from the page of assets has neither the job's name nor its tags."""
        checked = (check.asset_key for check in run.asset_check_selection or ())
        selected = {key.path[0] for key in (*(run.asset_selection or ()), *checked)}
        return self.identifier in selected if selected else run.job_name in (self.job_name, _JOB_OF_ALL_ASSETS)
