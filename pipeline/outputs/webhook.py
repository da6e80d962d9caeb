"""Delivery to a feed's Slack-compatible webhook: each subject once, and later if the webhook is down.

A message is queued in the store, posted, recorded as announced, and only then taken from the queue. The functions that
send return what happened, for a log, and raise `OptraceError` if a message was not delivered.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import httpx

from pipeline.core.errors import DamagedStoreError, OptraceError, PageError, StoreError
from pipeline.core.text import counted
from pipeline.core.times import now
from pipeline.sources.http import TransientError, check_status, open_client, retrying
from pipeline.store import Store, layout, records

NO_WEBHOOK = "The feed has no webhook."
_ON_TIME = timedelta(minutes=1)

# httpx logs each URL that it asks for, and a webhook's URL is a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Alert:
    key: str
    subjects: list[str]
    # It is kept, since a day that is stored meanwhile can move a break to a run that is silent.
    text: str
    queued_at: datetime
    expires_at: datetime


@dataclass(frozen=True)
class Queue:
    alerts: list[Alert]


class Webhook:
    def __init__(self, store: Store, feed: str) -> None:
        self._storage, self._feed, self._variable = store.storage, feed, store.settings.feed(feed).webhook_env
        self._lock = partial(store.storage.lock, f"an alert of feed '{feed}'", f"alerts.{feed}")

    def send(self, key: str, subjects: list[str], text: Callable[[list[str]], str], until: datetime | None) -> str:
        """Posts one message about the subjects that are new under `key`. `text` writes it, escaped for Slack.

        It waits `until` then for a webhook that is down. With None it does not, and the caller is to ask again.
        """
        if not self._variable:
            return NO_WEBHOOK
        url = self._url()
        try:
            with self._lock():
                if fresh := sorted(set(subjects) - self.told(key)):
                    self._put([*self.queued(), Alert(key, fresh, text(fresh), now(), until or now() + _ON_TIME)])
        except StoreError as error:
            if not until:
                raise
            # A store that cannot be written may be the very thing that the message is about.
            if refusal := _post(url, text(subjects)):
                raise refusal from None
            return f"The alert was sent, but that could not be recorded: {error}"
        return self.send_queued() or "No alert: it has been sent before."

    def send_queued(self) -> str:
        """Returns "" if nothing is waiting. A message that the webhook refuses holds up no other."""
        if not (self._variable and self.queued()):
            return ""
        sent, expired, refusals = 0, 0, []
        with self._lock():
            for alert in self.queued():
                announced = self._announced(alert.key)
                if now() > alert.expires_at:
                    expired += 1
                elif not announced.issuperset(alert.subjects):
                    late = f"\n\n_This message is late. It was written at {alert.queued_at:%Y-%m-%d %H:%M} UTC._"
                    if refusal := _post(self._url(), alert.text + (late if now() > alert.queued_at + _ON_TIME else "")):
                        refusals.append(refusal)
                        continue
                    lines = "\n".join(sorted(announced.union(alert.subjects)))
                    self._storage.put({layout.ANNOUNCED.format(feed=self._feed, key=alert.key): lines.encode()})
                    sent += 1
                self._put([other for other in self.queued() if other != alert])
        if refusals:
            raise refusals[-1]
        outcomes = ["The alert was sent." if sent == 1 else f"{counted(sent, 'alert')} were sent."] if sent else []
        outcomes += [f"Gave up on {counted(expired, 'alert')} that the webhook never took."] if expired else []
        return " ".join(outcomes)

    def told(self, key: str) -> set[str]:
        """The subjects that are announced or queued. The queue is read first, so that none is missed in between."""
        queued = [alert.subjects for alert in self.queued() if alert.key == key and now() <= alert.expires_at]
        return self._announced(key).union(*queued)

    def queued(self) -> list[Alert]:
        """Oldest first. A damaged queue counts as empty, or it would stop every later alert."""
        with suppress(DamagedStoreError):
            return records.read(Queue, self._storage, layout.ALERT_QUEUE.format(feed=self._feed)).alerts
        return []

    def _announced(self, key: str) -> set[str]:
        content = self._storage.read(layout.ANNOUNCED.format(feed=self._feed, key=key)) or b""
        return set(content.decode(errors="replace").splitlines())

    def _put(self, alerts: list[Alert]) -> None:
        self._storage.put({layout.ALERT_QUEUE.format(feed=self._feed): records.encode(Queue(alerts))})

    def _url(self) -> str:
        if url := os.environ.get(self._variable or "", "").strip():
            return url
        raise _not_sent(f"the webhook_env of feed '{self._feed}' names a variable that is not set")


def _post(url: str, text: str) -> OptraceError | None:
    """Returns the refusal of a webhook that answers, and raises if it is down. No error repeats its secret URL."""

    def attempt() -> None:
        try:
            with open_client() as client:
                response = client.post(url, json={"text": text, "unfurl_links": False}, follow_redirects=False)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise TransientError("the webhook cannot be reached") from None
        # Some webhooks answer 202. If that counted as a failure, they would get the message again and again.
        if not response.is_success:
            check_status(response)

    try:
        return retrying(attempt)
    except TransientError as error:
        raise _not_sent(error) from None
    except PageError as error:
        return _not_sent(error)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        # The message may have arrived, so it is not sent again at once.
        raise _not_sent(f"the webhook gave no answer ({type(error).__name__})") from None


def _not_sent(cause: object) -> OptraceError:
    return OptraceError(f"The alert was not sent: {cause}.")
