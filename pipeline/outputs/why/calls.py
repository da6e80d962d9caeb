"""An op's calls in one run, as the search needs them: which configs pass or fail, and the terms that they meet."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from pipeline.outputs.why.attributes import attribute_features
from pipeline.outputs.why.features import FEATURES
from pipeline.outputs.why.terms import Term, terms_of
from pipeline.query.snapshot import Snapshot, with_literals

# A feed, a run and an op.
Key = tuple[str, datetime, str]

_CONDITIONS = sorted({feature.only_if for feature in FEATURES if feature.only_if})
# Python decodes JSON several times faster than DuckDB converts structs.
_CALLS = f"""
    select distinct
        feed, run_at, op, config_id, config_verdict, to_json(attributes),
        {", ".join([*_CONDITIONS, *(feature.value_sql for feature in FEATURES)])}
    from stored.traces
    semi join (select unnest({{0}}) as feed, unnest({{1}}) as run_at, unnest({{2}}) as op) using (feed, run_at, op)
    join (select feed, run_at, config_id, verdict as config_verdict from stored.results where op in {{2}})
        using (feed, run_at, config_id)
    -- A config that is mixed, fell back or was not measured is evidence for neither side.
    where op in {{2}} and config_verdict in ('pass', 'fail')"""


class Calls:
    def __init__(self, rows: list[tuple[Any, ...]]) -> None:
        """Rows of `_CALLS`, from `config_id` on."""
        self.failing = {row[0] for row in rows if row[1] == "fail"}
        self.passing = {row[0] for row in rows if row[1] == "pass"}
        self._bits = {config: 1 << place for place, config in enumerate(sorted(self.failing | self.passing))}
        self._rows = rows

    def as_bits(self, config_ids: Iterable[str]) -> int:
        return sum(self._bits[config] for config in config_ids)

    @cached_property
    def terms_by_feature(self) -> list[list[Term]]:
        config_ids, _, attributes, *columns = zip(*self._rows, strict=True)
        bits = [self._bits[config] for config in config_ids]
        unmet = {condition for condition, holds in zip(_CONDITIONS, columns, strict=False) if False in holds}
        decoded = {text: json.loads(text or "{}") for text in set(attributes)}
        features = [
            *attribute_features([decoded[text] for text in attributes]),
            *(pair for pair in zip(FEATURES, columns[len(_CONDITIONS) :], strict=True) if pair[0].only_if not in unmet),
        ]
        configs = len(self._bits)
        return [list(terms_of(feature, values, bits, configs)) for feature, values in features if _differ(values)]


def read_calls(snapshot: Snapshot, keys: Collection[Key]) -> dict[Key, Calls]:
    """One query, which opens only the files of those ops in those runs."""
    feeds, runs, ops = (list(part) for part in zip(*keys, strict=True))
    with snapshot.narrowed_to(set(runs)):
        rows = snapshot.execute(with_literals(_CALLS, feeds, runs, ops)).fetchall()
    grouped: dict[Key, list[tuple[Any, ...]]] = {key: [] for key in keys}
    for row in rows:
        grouped[row[:3]].append(row[3:])
    return {key: Calls(own) for key, own in grouped.items()}


def _differ(values: Sequence[object]) -> bool:
    return values.count(values[0]) < len(values)
