"""Derives `traces/` and `history/` again from the record, with today's readers. An upgrade does the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.core.errors import ConflictError, DamagedStoreError
from pipeline.core.settings import no_such_feed
from pipeline.core.work import UPGRADING, Progress, silent
from pipeline.load.rereading import reread
from pipeline.store import Store
from pipeline.store.catalog import feeds_in
from pipeline.store.rebuilding import Rebuilding, RebuiltFeed, Record, rebuilding

_REPAIR = "Restore the file from a backup, or ingest the run again with --replace."
_REPAIR_FOR_UPGRADE = "The store must be whole to be upgraded, so restore the file from a backup."


@dataclass
class Rebuilt:
    runs: int = 0
    traces: int = 0
    is_upgrade: bool = False
    losses: list[str] = field(default_factory=list)


def rebuild(
    store: Store, only_feed: str | None = None, skip_damaged: bool = False, progress: Progress = silent
) -> Rebuilt:
    """One feed at a time. A store of an older format is upgraded instead, with all its feeds in one commit."""
    store.require_exists()
    with rebuilding(store.storage, f"a rebuild of feed '{only_feed}'" if only_feed else "a rebuild") as turn:
        catalog = turn.catalog()
        names, done = list(feeds_in(store.storage, catalog)), Rebuilt(is_upgrade=catalog.needs_upgrade)
        if only_feed and only_feed not in names:
            raise no_such_feed(only_feed, store.root, names)
        for together in [names] if done.is_upgrade else [[name] for name in names if only_feed in (None, name)]:
            for feed in _rebuild(store, turn, together, done.is_upgrade, skip_damaged, progress):
                done.runs += len(feed.manifests)
                done.traces += sum(manifest.traces for manifest in feed.manifests.values())
                done.losses += feed.losses
        return done


def upgrade(store: Store, progress: Progress = silent) -> list[str]:
    """Brings the store to the current format, if it is not there. Returns what the user should be told."""
    if not store.needs_upgrade():
        return []
    with rebuilding(store.storage, "an upgrade to the current format") as turn:
        # Another writer may have done it while this one waited.
        if not (catalog := turn.catalog()).needs_upgrade:
            return []
        feeds = _rebuild(store, turn, list(feeds_in(store.storage, catalog)), True, False, progress)
    losses = [loss for feed in feeds for loss in feed.losses]
    return [f"The store {store.root} was upgraded, and earlier releases can no longer open it.", *losses]


def _rebuild(
    store: Store, turn: Rebuilding, names: Sequence[str], is_upgrade: bool, skips: bool, progress: Progress
) -> list[RebuiltFeed]:
    """Other writers go on meanwhile. If one changes these feeds, the changed runs are read too."""
    # These need DuckDB, which an ingest starts the faster without.
    from pipeline.query.old_stores import discard_copy, follow_renamed_incidents

    doing, repair = (UPGRADING, _REPAIR_FOR_UPGRADE) if is_upgrade else ("Rebuilding", _REPAIR)
    advice = None if skips else f"{repair} `optrace rebuild --skip-damaged` goes on without it."
    feeds: dict[str, RebuiltFeed] = {}
    with store.staging() as staging:
        while True:
            records = [Record(store.storage, turn.catalog(), name) for name in names]
            try:
                for one in records:
                    feeds[one.feed] = reread(one, store.settings, staging, progress, doing, advice, feeds.get(one.feed))
                for feed in feeds.values():
                    follow_renamed_incidents(feed, staging)
                turn.commit(list(feeds.values()))
            except ConflictError:
                continue
            except DamagedStoreError:
                if all(record.is_current(turn.catalog()) for record in records):
                    raise
            else:
                discard_copy(store)
                return list(feeds.values())
