"""Marks: a failure or a slowdown that is known, and is no longer to fail the gate or send an alert."""

import logging
from datetime import date

from pipeline.core.errors import OptraceError
from pipeline.core.settings import chosen_feed
from pipeline.core.text import first_few, for_terminal
from pipeline.core.work import Progress
from pipeline.operations.ingest import prepare_feed
from pipeline.operations.rebuild import upgrade
from pipeline.query import ask
from pipeline.query.snapshot import Row, Snapshot
from pipeline.query.targets import Target, find_target
from pipeline.store import Store

_log = logging.getLogger(__name__)


def add_mark(
    store: Store, feed: str | None, name: str, reason: str, ticket: str | None, until: date | None, progress: Progress
) -> tuple[Target, str, list[Row]]:
    """Returns the target, its feed, and its earlier marks. Without a feed, it is the one that has the target."""
    if not reason.strip():
        raise OptraceError("A mark needs a reason. Give one with --reason.")

    def look_up(snapshot: Snapshot) -> tuple[Target, str, list[Row]]:
        target = find_target(snapshot, name, ("op", "incident", "config", "test"))
        chosen = chosen_feed(target.feeds)
        earlier = snapshot.rows("from marks where feed = {} and target = {} order by marked_at", chosen, target.name)
        return target, chosen, earlier

    target, chosen, earlier = ask(store, look_up, feed)
    for note in prepare_feed(store, chosen, progress):
        _log.warning(for_terminal(note))
    assert target.kind != "model"
    store.put_mark(chosen, target.name, target.kind, reason.strip(), ticket or None, until)
    return target, chosen, earlier


def remove_marks(store: Store, feed: str | None, name: str) -> list[Row]:
    """Takes back every mark on a target, and returns them. The target itself need not exist any more."""
    name = name.strip()
    marks = ask(store, lambda snapshot: snapshot.rows("from stored.marks order by marked_at"), feed)
    found = [mark for mark in marks if mark["target"] == name] or [
        mark
        for mark in marks
        if name and mark["target_kind"] in ("incident", "config") and mark["target"].startswith(name.lower())
    ]
    if not found:
        marked = first_few(sorted({mark["target"] for mark in marks}), 10)
        raise OptraceError(f"There is no mark on '{name}'." + (f" There are marks on: {marked}." if marked else ""))
    if len(targets := sorted({mark["target"] for mark in found})) > 1:
        raise OptraceError(f"'{name}' starts {len(targets)} marked ids. Give more of it: {first_few(targets)}.")
    chosen = chosen_feed(sorted({mark["feed"] for mark in found}))
    for note in upgrade(store):
        _log.warning(for_terminal(note))
    return [vars(mark) for mark in store.remove_marks(chosen, targets[0])]
