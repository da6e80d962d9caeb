"""Finds the op, incident, config, test or model that an argument of a command names."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Literal

from pipeline.core.errors import OptraceError
from pipeline.core.text import first_few, for_terminal, shortened
from pipeline.query.snapshot import Row, Snapshot

Kind = Literal["op", "incident", "config", "test", "model"]

_INCIDENTS = """
    select distinct 'incident' as kind, incident_id as name, *,
        concat('incident of ', op || ' on ', run_at::date) as description
    from (%s) where starts_with(incident_id, {0})"""
# The cheapest first.
_IDS = {
    "config": [
        """
        select 'config' as kind, config_id as name, any_value(op) as op, feed, any_value(signature) as description
        from stored.configs where starts_with(config_id, {0})
            and (feed, config_id) in (select (feed, config_id) from stored.steps)
        group by feed, config_id"""
    ],
    "incident": [
        _INCIDENTS % "select incident_id, feed, run_at, op, config_ids, tests from stored.incidents",
        _INCIDENTS % "select incident_id, feed, run_at, null as op from stored.gaps",
        _INCIDENTS % "select incident_id, feed, run_at, null as op from stored.moves('-infinity')",
    ],
}
# What each test and model can be called. Op traces name their models too.
_NAMES = {
    "test": "select distinct 'test' as kind, test as name, test as alias, feed from stored.test_names",
    "model": """
        select distinct 'model' as kind, coalesce(joined, model) as name, unnest([name, model, subject]) as alias, feed
        from (select distinct feed, model from stored.onsets where model is not null)
        full join stored.models using (feed, model)
        left join (select distinct feed, model, subject from stored.part_steps where kind = 'benchmark')
            using (feed, model)""",
}
# A test is also named by any end of its name that starts after a dot or `::`. The closest fit wins.
_FITTING = """
    select *, case when name = {0} then 0 when alias = {0} then 1 when lower(alias) = lower({0}) then 2
        when kind = 'test' and (ends_with(name, '::' || {1}) or ends_with('.' || name, '.' || {1})) then 3 end as fit
    from (%s) qualify fit = min(fit) over ()"""
_NODE_ID = re.compile(r"(?:\./)?([^:\[]+)\.py((?:::\w+)*)::([^:\[]+(?:\[.*)?)", re.DOTALL)
# Two ids do not start with as many equal digits by chance, so the slower searches can be spared.
_DIGITS_THAT_SETTLE = 8
_OPS = "select op, list(distinct feed order by feed) as feeds from stored.ops group by op order by op"
_LISTED = 8


@dataclass(frozen=True)
class Target:
    kind: Kind
    # The whole op, incident_id, config_id or test, or a model's `joined` name.
    name: str
    op: str | None
    # The feeds of the snapshot that have it. An incident has one.
    feeds: list[str]
    # Only an incident has these.
    run_at: datetime | None = None
    config_ids: Sequence[str] = ()
    tests: Sequence[str] = ()


def find_target(snapshot: Snapshot, text: str, kinds: Collection[Kind]) -> Target:
    """An op is given in full, and an id by any start that is unique. A mistake raises, with suggestions."""
    text = text.strip()
    ops = snapshot.rows(_OPS) if "op" in kinds else []
    feeds_by_op = {row["op"]: row["feeds"] for row in ops}
    if text in feeds_by_op:
        return Target("op", text, text, feeds_by_op[text])
    similar = _similar_ops(text, list(feeds_by_op))
    is_id = bool(re.fullmatch("[0-9a-fA-F]+", text))
    # `add` is hexadecimal too, and must not pick whichever id happens to start with it.
    may_be_id = is_id and not any(text.lower() in op.lower().split(".") for op in similar)
    names = " union all ".join(query for kind, query in _NAMES.items() if kind in kinds)
    found = _ids_starting(snapshot, text, kinds) if may_be_id else []
    if found := found or (snapshot.rows(_FITTING % names, text, _as_in_junit(text)) if names else []):
        return _only(text, found)
    if may_be_id and (others := _ids_starting(snapshot, text, _IDS.keys() - set(kinds))):
        raise OptraceError(f"'{text}' names {_either([others[0]['kind']])}. Give {_either(kinds)}.")
    if similar:
        raise OptraceError(f"There is no op '{text}'. Did you mean {first_few(similar)}?")
    if is_id and (ids := [f"{kind}_id" for kind in _IDS if kind in kinds]):
        raise OptraceError(f"No {' or '.join(ids)} starts with '{text}'.")
    if names and (similar := _similar_names(text, snapshot.rows(names))):
        raise OptraceError(f"'{text}' is not {_either(kinds)}. Did you mean one of these?{_listed(similar)}")
    where = "The view op_trend lists the ops" if "op" in kinds else "Ids are hexadecimal"
    raise OptraceError(f"'{text}' is not {_either(kinds)}. {where}, and `optrace triage` shows the ids.")


def _ids_starting(snapshot: Snapshot, text: str, kinds: Collection[str]) -> list[Row]:
    found: list[Row] = []
    for query in (query for kind, own in _IDS.items() if kind in kinds for query in own):
        if not (found and len(text) >= _DIGITS_THAT_SETTLE):
            found += snapshot.rows(query, text.lower())
    return found


def _as_in_junit(text: str) -> str:
    """pytest's `a/test_b.py::TestC::test_d` is `a.test_b.TestC::test_d` in its report."""
    node = _NODE_ID.fullmatch(text)
    return f"{node[1].replace('/', '.')}{node[2].replace('::', '.')}::{node[3]}" if node else text


def _only(text: str, found: list[Row]) -> Target:
    described = {row["name"]: row.get("description") or "" for row in found}
    if len(described) > 1:
        listed = _listed([f"{name}  {shortened(described[name], 90)}".rstrip() for name in sorted(described)])
        ids = " and ".join(sorted({row["kind"] + ("_ids" if row["kind"] in _IDS else "s") for row in found}))
        raise OptraceError(f"'{text}' fits {len(described):,} {ids}. Give more of it.{listed}")
    first, feeds = found[0], sorted({row["feed"] for row in found})
    members = (first.get(name) or () for name in ("config_ids", "tests"))
    return Target(first["kind"], first["name"], first.get("op"), feeds, first.get("run_at"), *members)


def _similar_ops(text: str, ops: list[str]) -> list[str]:
    """Those that hold the text as whole parts, as `aten.sub.Tensor` holds `sub`; otherwise those spelt like it."""
    whole = [op for op in ops if f".{text.lower()}." in f".{op.lower()}."]
    return whole or get_close_matches(text, ops, cutoff=0.75)


def _similar_names(text: str, rows: list[Row]) -> list[str]:
    """Those that hold the text, models first; otherwise those spelt like it."""
    ordered = sorted(rows, key=lambda row: (row["kind"], row["name"]))
    names = {row["alias"].rpartition("::")[2].lower(): row["name"] for row in ordered if row["alias"]}
    end = text.rpartition("::")[2].lower()
    alike = [alias for alias in names if end in alias] or get_close_matches(end, names, cutoff=0.75)
    return list(dict.fromkeys(names[alias] for alias in alike))


def _listed(lines: list[str]) -> str:
    return "".join(f"\n  {for_terminal(line)}" for line in lines[:_LISTED])


def _either(kinds: Collection[Kind]) -> str:
    *others, last = (f"{'an' if kind[0] in 'io' else 'a'} {kind}" for kind in kinds)
    return f"{', '.join(others)} or {last}" if others else last
