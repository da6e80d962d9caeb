"""How each feed of a store is doing: whether its runs still arrive, and whether they can be trusted."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from pipeline.core.errors import DamagedStoreError
from pipeline.core.text import counted, show_size
from pipeline.core.times import is_far_ahead, now, show_run, show_time
from pipeline.dialects import DIALECTS
from pipeline.query import ask
from pipeline.store import Store, layout
from pipeline.store.rebuilding import Record

# One missed night of a nightly feed is a gap; a quiet hour of a feed with many runs a day is not.
_GAP_FACTOR, _SHORTEST_GAP = 1.5, timedelta(hours=36)


def status(store: Store, max_age: timedelta | None) -> list["FeedStatus"]:
    """A feed that the settings give a source is listed even if it has no run yet."""
    store.require_exists()
    return [FeedStatus(store, feed, max_age) for feed in sorted({*store.feeds(), *store.settings.followed})]


class FeedStatus:
    def __init__(self, store: Store, feed: str, max_age: timedelta | None) -> None:
        self._store, self._catalog, self._feed = store, store.catalog(), feed
        self._runs = list(Record(store.storage, self._catalog, feed).manifests.values())
        # A run that is dated in the future must not hide a feed that has stopped.
        past = [run for run in self._runs if not is_far_ahead(run.run_at)]
        self._latest, self._gaps = past[-1] if past else None, _gaps([run.run_at for run in past])
        self._age = max(timedelta(), now() - past[-1].run_at) if past else None
        self.is_too_old = max_age is not None and (self._age is None or self._age > max_age)

    def line(self) -> str:
        parts = [counted(len(self._runs), "run")]
        if self._latest and self._age is not None:
            age = f"{_show_age(self._age)} old{' (too old)' if self.is_too_old else ''}"
            parts.append(f"the latest {show_run(self._latest.run_at, self._latest.commit)}, {age}")
        if self._gaps:
            (before, after), which = self._gaps[-1], "the last " if len(self._gaps) > 1 else ""
            parts.append(f"{counted(len(self._gaps), 'gap')}, {which}from {before.date()} to {after.date()}")
        parts += [show_size(self._size())] if self._gaps else ["no gaps", show_size(self._size())]
        return " ".join([f"{self._feed}: {'; '.join(parts) if self._runs else 'no runs'}.", *self._warnings()])

    def fields(self) -> dict[str, Any]:
        return {
            "feed": self._feed,
            "runs": len(self._runs),
            "latest_run_at": self._latest and self._latest.run_at.isoformat(),
            "latest_commit": self._latest and self._latest.commit,
            "age_seconds": None if self._age is None else int(self._age.total_seconds()),
            "is_too_old": self.is_too_old,
            "gaps": [{"after": before.isoformat(), "before": after.isoformat()} for before, after in self._gaps],
            "size_bytes": self._size(),
            "warnings": list(self._warnings()),
        }

    def _size(self) -> int:
        """A page that several feeds share counts for each."""
        storage, state = self._store.storage, self._catalog.feeds.get(self._feed)
        pages = {layout.raw_path(page.sha256) for run in self._runs for page in run.pages if page.sha256}
        size = sum(size for path, size in storage.sizes(f"{layout.RAW}/").items() if path in pages)
        derived = [*(run.files for run in self._runs), state.history if state else {}]
        size += sum(file.size for files in derived for file in files.values())
        return size + sum(storage.sizes(layout.run_prefix(self._feed)).values())

    def _warnings(self) -> Iterator[str]:
        if self._feed in self._catalog.feeds:
            query, run_at = "from run_warnings where run_at = {} order by kind", self._latest and self._latest.run_at
            try:
                rows = ask(self._store, lambda snapshot: snapshot.rows(query, run_at), self._feed)
                yield from (f"The latest run {row['warning']}." for row in rows)
            except DamagedStoreError as error:
                yield str(error)
        for run_at in filter(is_far_ahead, (run.run_at for run in self._runs)):
            yield f"Run {show_time(run_at)} is dated in the future. If that is a mistake, `optrace drop` removes it."
        versions = {dialect.name: dialect.version for dialect in DIALECTS}
        outdated = sum(
            any(page.reader_version < versions.get(page.dialect or "", 0) for page in run.read_pages)
            for run in self._runs
        )
        if self._catalog.needs_upgrade:
            yield "The store has an older format. The next write, or `optrace rebuild`, upgrades it."
        elif outdated:
            yield f"An older reader read {counted(outdated, 'run')}. `optrace rebuild` reads them again."


def _gaps(times: list[datetime]) -> list[tuple[datetime, datetime]]:
    """The runs on either side of each. The usual pause is the median."""
    pauses = sorted(after - before for before, after in pairwise(times)) or [timedelta()]
    longest = max(_GAP_FACTOR * pauses[(len(pauses) - 1) // 2], _SHORTEST_GAP)
    return [(before, after) for before, after in pairwise(times) if after - before > longest]


def _show_age(age: timedelta) -> str:
    hours = age // timedelta(hours=1)
    if hours < 2:
        return counted(age // timedelta(minutes=1), "minute")
    return counted(hours, "hour") if hours < 72 else counted(age.days, "day")
