"""Chooses the runs that `optrace drop` removes, and removes them."""

from dataclasses import dataclass
from datetime import datetime

from pipeline.core.feeds import no_such_feed
from pipeline.core.progress import Progress, silent
from pipeline.operations.ingest import prepare_feed
from pipeline.query.runs import find_run
from pipeline.store import Store
from pipeline.store.dropping import Drop, Leftovers
from pipeline.store.store import StoredRun


@dataclass(frozen=True)
class DropPlan:
    store: Store
    feed: str
    runs: list[StoredRun]
    runs_left: int
    leftovers: Leftovers
    _drop: Drop

    def carry_out(self, progress: Progress = silent) -> tuple[Leftovers, list[str]]:
        """Returns what went with the runs, and what else the user should be told."""
        notes = prepare_feed(self.store, self.feed, progress)
        return self._drop.commit(), notes


def plan_drop(store: Store, feed: str, run: str | None = None, before: datetime | None = None) -> DropPlan:
    """Of the run that is named, of those before a time, or else of all. It drops nothing yet."""
    store.require_exists()
    # A drop that was killed after its commit has no runs left to drop, but still has their files to delete.
    store.clear_leftovers()
    if not (stored := store.runs(feed)):
        raise no_such_feed(feed, store.root, store.feeds())
    if run is not None:
        run_at = find_run([vars(one) | {"feed": feed, "date": one.run_at.date()} for one in stored], run)["run_at"]
        chosen = [one for one in stored if one.run_at == run_at]
    else:
        chosen = [one for one in stored if before is None or one.run_at < before]
    drop = store.plan_drop(feed, [one.run_at for one in chosen])
    return DropPlan(store, feed, chosen, len(stored) - len(chosen), drop.preview(), drop)
