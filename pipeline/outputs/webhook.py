"""Delivery to a feed's Slack-compatible webhook: each subject once, and later if the webhook is down.

The functions that send return what happened, for a log, and raise `OptraceError` if a message was not delivered.
"""

import logging
import os
from collections.abc import Callable
from datetime import datetime, timedelta

import httpx

from pipeline.core.errors import OptraceError, PageError, StoreError
from pipeline.core.phrases import counted
from pipeline.core.times import now
from pipeline.sources.http import TransientError, check_status, open_client, retrying
from pipeline.store import Store
from pipeline.store.alert_log import AlertLog, QueuedAlert

NO_WEBHOOK = "The feed has no webhook."
_SENT = "The alert was sent."
_SENT_BEFORE = "No alert: it has been sent before."
_LATE_AFTER = timedelta(minutes=1)

# Is given the subjects that are new to the webhook, and returns the message, escaped for Slack.
Compose = Callable[[list[str]], str]

# httpx logs each URL that it asks for, and a webhook's URL is a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)


class _RefusedError(OptraceError):
    """The webhook answers, so it may take another message."""


def send_once(store: Store, feed: str, key: str, subject: str, text: str) -> str:
    """Posts the message, escaped for Slack, unless its subject has been announced under `key`."""
    if not store.settings.feed(feed).webhook_env:
        return NO_WEBHOOK
    url = _webhook_url(store, feed)
    is_sent = AlertLog(store.storage, feed).announce(key, [subject], lambda _: _post(url, text))
    return _SENT if is_sent else _SENT_BEFORE


def queue_and_send(store: Store, feed: str, key: str, subjects: list[str], text: Compose, expires_at: datetime) -> str:
    """Posts one message about the subjects that are new under `key`. It waits in the store until it is delivered.

    Its text is kept, since a day that is stored meanwhile can move a break to a run that is silent.
    """
    if not store.settings.feed(feed).webhook_env:
        return NO_WEBHOOK
    url = _webhook_url(store, feed)
    try:
        AlertLog(store.storage, feed).queue(key, subjects, text, expires_at)
    except StoreError as error:
        # A store that cannot be written may be the very thing that the message is about.
        _post(url, text(subjects))
        return f"The alert was sent, but that could not be recorded: {error}"
    return send_queued(store, feed) or _SENT_BEFORE


def send_queued(store: Store, feed: str) -> str:
    """Sends the messages that are waiting, oldest first. Returns "" if there are none."""
    log = AlertLog(store.storage, feed)
    sent, expired, refusal = 0, 0, None
    for alert in log.queued() if store.settings.feed(feed).webhook_env else []:
        try:
            if now() > alert.expires_at:
                expired += 1
            else:
                sent += _deliver(store, feed, alert)
            log.unqueue(alert)
        except _RefusedError as error:
            refusal = error
    if refusal:
        raise refusal
    outcomes = [_SENT if sent == 1 else f"{counted(sent, 'alert')} were sent."] if sent else []
    outcomes += [f"Gave up on {counted(expired, 'alert')} that the webhook never took."] if expired else []
    return " ".join(outcomes)


def _deliver(store: Store, feed: str, alert: QueuedAlert) -> bool:
    """False if another process has just done so."""
    url, text = _webhook_url(store, feed), alert.text
    if now() - alert.queued_at > _LATE_AFTER:
        text += f"\n\n_This message is late. It was written at {alert.queued_at:%Y-%m-%d %H:%M} UTC._"
    return AlertLog(store.storage, feed).announce(alert.key, alert.subjects, lambda _: _post(url, text))


def _webhook_url(store: Store, feed: str) -> str:
    if url := os.environ.get(store.settings.feed(feed).webhook_env or "", "").strip():
        return url
    raise OptraceError(f"The alert was not sent: the webhook_env of feed '{feed}' names a variable that is not set.")


def _post(url: str, text: str) -> None:
    """The URL is a secret, so no error may repeat it."""
    try:
        _post_with_retries(url, text)
    except TransientError as error:
        raise OptraceError(f"The alert was not sent: {error}.") from None
    except PageError as error:
        raise _RefusedError(f"The alert was not sent: {error}.") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        # The message may have arrived, so it is not sent again at once.
        raise OptraceError(f"The alert was not sent: the webhook gave no answer ({type(error).__name__}).") from None


@retrying
def _post_with_retries(url: str, text: str) -> None:
    try:
        with open_client() as client:
            response = client.post(url, json={"text": text, "unfurl_links": False}, follow_redirects=False)
    except (httpx.ConnectError, httpx.ConnectTimeout):
        raise TransientError("the webhook cannot be reached") from None
    # Some webhooks answer 202. If that counted as a failure, they would get the message again and again.
    if not response.is_success:
        check_status(response)
