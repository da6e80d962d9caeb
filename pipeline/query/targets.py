"""Finds the op, incident or config that an argument of a command names."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Literal

from pipeline.core.errors import OptraceError
from pipeline.core.escaping import for_terminal, shortened
from pipeline.core.phrases import first_few
from pipeline.query.snapshot import Row, Snapshot

Kind = Literal["op", "incident", "config", "test"]

_ARTICLES: dict[Kind, str] = {"op": "an op", "incident": "an incident", "config": "a config", "test": "a test"}
_IDS = {
    "config": """
        select 'config' as kind, config_id as name, any_value(op) as op, feed, any_value(signature) as description
        from stored.configs where starts_with(config_id, {0})
            and (feed, config_id) in (select (feed, config_id) from stored.steps)
        group by feed, config_id""",
    "incident": """
        select 'incident' as kind, incident_id as name, op, feed, run_at, config_ids, tests,
            concat('incident of ', op || ' on ', run_at::date) as description
        from (
            select incident_id, feed, run_at, op, config_ids, tests from stored.incidents
            union by name select incident_id, feed, run_at from stored.moves('-infinity')
            union by name select incident_id, feed, run_at from stored.gaps
        )
        where starts_with(incident_id, {0})""",
}
# A test is named in full, or by any end of its name that starts after a dot or `::`.
_TESTS = """
    select distinct 'test' as kind, test as name, feed, null as op, '' as description from stored.steps
    where test = {0} or ends_with(test, '::' || {0}) or ends_with(test, '.' || {0})
    qualify test = {0} or not bool_or(test = {0}) over ()"""
_LISTED = 8


@dataclass(frozen=True)
class Target:
    kind: Kind
    # The whole op, incident_id, config_id or test.
    name: str
    op: str | None
    # The feeds of the snapshot that have it. An incident has one.
    feeds: list[str]
    # Only an incident has these.
    run_at: datetime | None = None
    config_ids: Sequence[str] = ()
    tests: Sequence[str] = ()


def find_target(snapshot: Snapshot, text: str, kinds: Collection[Kind] = tuple(_ARTICLES)) -> Target:
    """An op is given in full, and an id by any start that is unique. A mistake raises, with suggestions."""
    text = text.strip()
    ops = snapshot.rows("select op, list(distinct feed order by feed) as feeds from stored.ops group by op order by op")
    feeds_by_op = {row["op"]: row["feeds"] for row in ops}
    if text in feeds_by_op and "op" in kinds:
        return Target("op", text, text, feeds_by_op[text])
    if "test" in kinds and (found := snapshot.rows(_TESTS, text)):
        return _only(text, found)
    is_id = bool(re.fullmatch("[0-9a-fA-F]+", text))
    similar = _similar_ops(text, list(feeds_by_op)) if "op" in kinds else []
    # `add` is hexadecimal too, and must not pick whichever id happens to start with it.
    if is_id and not any(text.lower() in op.lower().split(".") for op in similar):
        if found := _ids_starting(snapshot, text, kinds):
            return _only(text, found)
        if others := _ids_starting(snapshot, text, _IDS.keys() - set(kinds)):
            raise OptraceError(f"'{text}' names {_ARTICLES[others[0]['kind']]}. Give {_either(kinds)}.")
    if similar:
        raise OptraceError(f"There is no op '{text}'. Did you mean {first_few(similar)}?")
    if is_id and (ids := [f"{kind}_id" for kind in _IDS if kind in kinds]):
        raise OptraceError(f"No {' or '.join(ids)} starts with '{text}'.")
    where = "The view op_trend lists the ops" if "op" in kinds else "Ids are hexadecimal"
    raise OptraceError(f"'{text}' is not {_either(kinds)}. {where}, and `optrace triage` shows the ids.")


def _ids_starting(snapshot: Snapshot, text: str, kinds: Collection[str]) -> list[Row]:
    if "incident" in kinds:
        snapshot.keep("stored.spans", "stored.marked_spans")
    return [row for kind, query in _IDS.items() if kind in kinds for row in snapshot.rows(query, text.lower())]


def _only(text: str, found: list[Row]) -> Target:
    described = {row["name"]: row["description"] for row in found}
    if len(described) > 1:
        names = sorted(described)[:_LISTED]
        listed = "".join(f"\n  {name}  {shortened(for_terminal(described[name] or ''), 90)}" for name in names)
        ids = " and ".join(sorted({row["kind"] + ("s" if row["kind"] == "test" else "_ids") for row in found}))
        raise OptraceError(f"'{text}' fits {len(described):,} {ids}. Give more of it.{listed}")
    first, feeds = found[0], sorted({row["feed"] for row in found})
    members = (first.get(name) or () for name in ("config_ids", "tests"))
    return Target(first["kind"], first["name"], first["op"], feeds, first.get("run_at"), *members)


def _similar_ops(text: str, ops: list[str]) -> list[str]:
    """Those that hold the text as whole parts, as `aten.sub.Tensor` holds `sub`; otherwise those spelt like it."""
    whole = [op for op in ops if f".{text.lower()}." in f".{op.lower()}."]
    return whole or get_close_matches(text, ops, cutoff=0.75)


def _either(kinds: Collection[Kind]) -> str:
    *others, last = (_ARTICLES[kind] for kind in kinds)
    return f"{', '.join(others)} or {last}" if others else last
