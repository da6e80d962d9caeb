"""What a feed's webhook has been told, and the messages that it has not taken yet."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime

from pipeline.core.errors import DamagedStoreError
from pipeline.core.times import now
from pipeline.store import layout, records
from pipeline.store.storage import Storage


@dataclass(frozen=True)
class QueuedAlert:
    key: str
    subjects: list[str]
    text: str
    queued_at: datetime
    expires_at: datetime


@dataclass(frozen=True)
class _Queue:
    alerts: list[QueuedAlert]


class AlertLog:
    def __init__(self, storage: Storage, feed: str) -> None:
        self._storage, self._feed = storage, feed
        self._queue_path = layout.alert_queue_path(feed)

    def announce(self, key: str, subjects: Sequence[str], send: Callable[[list[str]], None]) -> bool:
        """Calls `send` with the subjects that have not been announced under this key. False if there are none."""
        with self._lock():
            announced = self._announced(key)
            if fresh := [subject for subject in subjects if subject not in announced]:
                send(fresh)
                lines = "\n".join(sorted(announced.union(fresh)))
                self._storage.put({layout.alert_path(self._feed, key): lines.encode()})
        return bool(fresh)

    def announced_or_queued(self, key: str) -> set[str]:
        # The queue is read first, since an alert leaves it only after it is recorded as announced.
        queued = [alert for alert in self.queued() if alert.key == key and now() <= alert.expires_at]
        return self._announced(key).union(*(alert.subjects for alert in queued))

    def queue(self, key: str, subjects: Sequence[str], text: Callable[[list[str]], str], expires_at: datetime) -> None:
        """Queues a message about the subjects that are neither announced nor queued under this key, if any."""
        with self._lock():
            known = self.announced_or_queued(key)
            if fresh := [subject for subject in subjects if subject not in known]:
                self._put_queue([*self.queued(), QueuedAlert(key, fresh, text(fresh), now(), expires_at)])

    def unqueue(self, alert: QueuedAlert) -> None:
        with self._lock():
            self._put_queue([other for other in self.queued() if other != alert])

    def queued(self) -> list[QueuedAlert]:
        """Oldest first. A damaged queue counts as empty, or it would stop every later alert."""
        with suppress(DamagedStoreError):
            return records.decode(_Queue, self._queue_path, self._storage.read(self._queue_path)).alerts
        return []

    def _announced(self, key: str) -> set[str]:
        content = self._storage.read(layout.alert_path(self._feed, key)) or b""
        return set(content.decode(errors="replace").splitlines())

    def _put_queue(self, alerts: list[QueuedAlert]) -> None:
        self._storage.put({self._queue_path: records.encode(_Queue(alerts))})

    def _lock(self) -> AbstractContextManager[None]:
        return self._storage.lock(f"an alert of feed '{self._feed}'", f"alerts.{self._feed}")
