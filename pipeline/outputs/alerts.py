"""What a feed's webhook is told of a run's news, a failed check and a failed job. It is told after the data is safe."""

from collections.abc import Collection
from datetime import datetime, timedelta
from hashlib import sha256
from operator import itemgetter

from pipeline.core.text import for_slack, shortened
from pipeline.core.times import now
from pipeline.outputs import wording
from pipeline.outputs.document import Document, Section, render
from pipeline.outputs.findings import Findings, findings_of, incidents_of_moves, with_details
from pipeline.outputs.health import Finding, check_measured, read_runs
from pipeline.outputs.triage import gap_entries, headline, summary, triage_command, warnings_of
from pipeline.outputs.webhook import NO_WEBHOOK, Webhook
from pipeline.query import ask
from pipeline.query.snapshot import Row, Snapshot
from pipeline.store import Store
from pipeline.store.layout import time_key

# An older run is history being filled in, not news.
NEWS_FOR = timedelta(days=3)
# Slack cuts a message off at 40,000 characters, and folds a much shorter one.
_LISTED = 10
# The feed's health checks announce these, and a site that is updated weekly has copies on six days.
_TOLD_BY_CHECKS = ("nothing_measured", "copy")


def alert_on_news(store: Store, feed: str, run_at: datetime) -> str:
    """Announces the news of a run and of those that arrived with it, as far as it holds in the feed's latest run.

    Returns what happened, for a log. Raises `OptraceError` if the message could not be delivered.
    """
    if not store.settings.feed(feed).webhook_env:
        return NO_WEBHOOK
    runs = read_runs(store, feed, run_at)
    if now() - run_at > NEWS_FOR or any(run["is_history"] for run in runs if run["run_at"] == run_at):
        return "No alert: the run is among the feed's first, or is more than three days old."
    latest, webhook = runs[-1]["run_at"], Webhook(store, feed)

    def question(snapshot: Snapshot) -> tuple[Findings, list[Row]]:
        found = findings_of(snapshot, feed, latest, news_of=run_at)
        return found, with_details(snapshot, [*found.news, *incidents_of_moves(found.slowdowns, found.events)])

    found, incidents = ask(store, question, feed)
    gaps = [gap for gap in found.new_gaps if gap["kind"] not in _TOLD_BY_CHECKS]
    # When two runs are stored at nearly the same time, a break in both can be news in either. So all is recorded under
    # the later run, and the earlier one leaves out what it announced while it was the latest.
    told = {at: webhook.told(time_key(at)) if at < latest else set() for at in found.arrival}
    subjects = [name for one in incidents + gaps for name in _subjects(one) - told[one.get("news_at") or one["run_at"]]]
    outcome = alert_on_finding(store, feed, check_measured(runs)) if runs[-1]["is_blank"] else ""
    if not subjects:
        # With no daemon, nothing else would send what an earlier run has left waiting.
        if earlier := webhook.send_queued():
            return f"The run has no news, but an earlier alert was waiting. {earlier}"
        return outcome or "No alert: the run has no news."

    def compose(fresh: Collection[str]) -> str:
        message = message_of(found, *([one for one in own if _subjects(one) & set(fresh)] for own in (incidents, gaps)))
        link = store.settings.report_link(feed, latest)
        return message + (f"\n<{for_slack(link)}|The run in the report>" if link else "")

    return webhook.send(time_key(latest), subjects, compose, run_at + NEWS_FOR)


def _subjects(news: Row) -> set[str]:
    """The names under which an incident or a gap is recorded. A replaced run is announced only for one that is new."""
    if "breaks" in news:
        breaks = (row for row in news["breaks"] if row["is_news"])
        cause = news["cause"] and sha256(news["cause"].encode()).hexdigest()[:8]
        names = [(row["test"] or row["config_id"], row["target"], cause) for row in breaks]
    else:
        names = list(map(itemgetter("kind", "subject", "model", "target"), news.get("moves", [news])))
    return {" ".join(" ".join(filter(None, name)).split()) for name in names}


def message_of(found: Findings, incidents: list[Row], gaps: list[Row]) -> str:
    entries = [(wording.moves_entry if "moves" in one else wording.incident_entry)(one) for one in incidents]
    sections = [Section("News", entries).cut(_LISTED), Section("Gaps", gap_entries(found, gaps))]
    warnings, page = warnings_of(found)[:_LISTED], (triage_command(found), "The whole page")
    return render(Document(headline(found), summary(found)[:1], sections, [], warnings, [page]), "slack")


def alert_on_failure(store: Store, feed: str, partition: str, cause: str) -> str:
    text = f"*optrace*: the job of feed `{feed}` failed for `{for_slack(partition)}`."
    text += f"\n`{for_slack(shortened(cause, 600))}`"
    key = f"failed-{sha256(partition.encode()).hexdigest()[:16]}"
    return Webhook(store, feed).send(key, [partition], lambda _: text, now() + NEWS_FOR)


def alert_on_finding(store: Store, feed: str, finding: Finding) -> str:
    """A finding's text names the last good run, so it is announced once, and again only after a recovery.

    It does not wait for a webhook that is down, since the next look finds it again if it is still true.
    """
    text = f"*optrace*: feed `{feed}` fails its check `{finding.check}`. {finding.detail}"
    return Webhook(store, feed).send(finding.check, [finding.detail], lambda _: text, until=None)
