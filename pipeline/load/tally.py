"""Sums traces up by config and target while they stream past: a run's `results` and `failures`."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.schema import TABLES
from pipeline.core.vectors import (
    NO_TEXT,
    ONE,
    ZERO,
    arrow_schema,
    concat,
    integers,
    literal,
    sequence,
    strings,
)
from pipeline.dialects import DIALECTS
from pipeline.load.calls import Calls

# The columns of a trace file that `Tally.add` looks at.
TALLIED = [
    *("config_id", "variant_id", "dialect", "page", "models", "target", "verdict", "pcc", "pcc_text", "error"),
    *("is_expected", "is_const_eval", "is_repeat", "graph", "device", "kernel_ns", "host_ns", "outputs"),
    *(f"inputs.list.element.{name}" for name in ("shape", "symbolic_shape", "is_destination")),
]
_RUN_ALONE = strings(dialect.name for dialect in DIALECTS if dialect.rows_ran_alone)
_SHARDED = strings(dialect.name for dialect in DIALECTS if dialect.is_sharded)
_KEYS = pa.schema([(name, pa.string()) for name in ("op", "config_id", "target", "signature")])
# What is kept of a config's traces, with its type and how two of them are combined.
_SUMS = {
    **dict.fromkeys(("pass", "fail", "fallback", "fails_alone", "is_unexpected", "is_in_table"), (pa.bool_(), "any")),
    "worst_pcc": (pa.float64(), "min"),
    "best_pcc": (pa.float64(), "max"),
    "traces": (pa.int64(), "sum"),
    "first_shard": (pa.string(), "min"),
    "last_shard": (pa.string(), "max"),
}
_SUM_SCHEMA = pa.schema([(name, kind) for name, (kind, _) in _SUMS.items()])
_FAILURES = arrow_schema(column for column in TABLES["failures"] if column.name not in ("feed", "run_at"))
_ROWS_BEFORE_SUMMING = 1 << 15
_NO_PCC, _ONE_TRACE, _FALSE = pa.scalar(None, pa.float64()), pa.scalar(1, pa.int64()), pa.scalar(False, pa.bool_())


class Tally:
    def __init__(self, parts: Iterable["Tally"] = ()) -> None:
        # Row for row alike. The keys are most of the memory, and are kept apart so that summing need not copy them.
        self._keys: list[pa.RecordBatch] = []
        self._sums: list[pa.RecordBatch] = []
        self._failures: list[pa.RecordBatch] = []
        self._rows_unsummed = self._rows_summed = 0
        self.calls = Calls()
        for part in parts:
            self._keys += part._keys
            self._sums += part._sums
            self._failures += part._failures
            self.calls.extend(part.calls)

    def add(self, traces: pa.RecordBatch, pcc_threshold: float) -> None:
        has = {verdict: pc.equal(traces["verdict"], literal(verdict)) for verdict in ("pass", "fail", "fallback")}
        # What ran on the host says nothing about the device.
        pcc = pc.if_else(has["fallback"], _NO_PCC, traces["pcc"])
        is_judged, in_shard = pc.or_(has["pass"], has["fail"]), pc.is_in(traces["dialect"], _SHARDED)
        shard = pc.if_else(pc.and_(is_judged, in_shard), traces["page"], NO_TEXT)
        sums = has | {
            # A row that ran alone cannot have failed for another op, so a pass does not make its config `mixed`.
            "fails_alone": pc.and_(has["fail"], pc.is_in(traces["dialect"], _RUN_ALONE)),
            "is_unexpected": pc.and_not(has["fail"], pc.coalesce(traces["is_expected"], _FALSE)),
            "is_in_table": pc.and_not(is_judged, in_shard),
            "worst_pcc": pcc,
            "best_pcc": pcc,
            "traces": pa.repeat(_ONE_TRACE, traces.num_rows),
            "first_shard": shard,
            "last_shard": shard,
        }
        self._sums.append(pa.RecordBatch.from_pydict(sums, _SUM_SCHEMA))
        # A copy, since the columns of a batch can share one buffer.
        self._keys.append(
            pa.concat_batches([pa.RecordBatch.from_arrays(traces.select(_KEYS.names).columns, schema=_KEYS)])
        )
        if has["fail"].true_count:
            self._failures += _failures_in(traces, has["fail"], pcc_threshold)
        self.calls.add(traces)
        self._rows_unsummed += traces.num_rows
        if self._rows_unsummed > max(_ROWS_BEFORE_SUMMING, self._rows_summed):
            self.shrink()

    def shrink(self) -> None:
        """Frees the memory of the rows that have been added."""
        self._sum_up()
        self._failures = self.failures().to_batches()

    def results(self) -> pa.Table:
        """One row per config and target, with its verdict."""
        keys, sums = self._sum_up()
        passes, fails, falls_back = (sums[name].combine_chunks() for name in ("pass", "fail", "fallback"))
        is_mixed = pc.and_not(pc.and_(passes, fails), sums["fails_alone"].combine_chunks())
        cases = pa.StructArray.from_arrays([is_mixed, fails, passes, falls_back], names=list("abcd"))
        shard = sums["first_shard"]
        is_one_shard = pc.and_not(pc.equal(shard, sums["last_shard"]), sums["is_in_table"])
        columns = {
            "verdict": pc.case_when(cases, *map(literal, ("mixed", "fail", "pass", "fallback", "unknown"))),
            **{name: sums[name] for name in ("worst_pcc", "best_pcc", "traces")},
            "is_expected": pc.and_not(fails, sums["is_unexpected"]),
            "page": pc.if_else(is_one_shard, shard, NO_TEXT),
        }
        return pa.table([*keys.columns, *columns.values()], names=[*_KEYS.names, *columns])

    def failures(self) -> pa.Table:
        """Each distinct error and model of each config's failing traces on each target."""
        rows = pa.Table.from_batches(self._failures, _FAILURES)
        return rows.group_by(_FAILURES.names, use_threads=False).aggregate([]) if rows.num_rows else rows

    def _sum_up(self) -> tuple[pa.Table, pa.Table]:
        """Leaves one row for each config and target, in the place of its first. Returns the keys and the sums."""
        rows, keys = pa.Table.from_batches(self._sums, _SUM_SCHEMA), pa.Table.from_batches(self._keys, _KEYS)
        # Grouping by numbers takes much less memory.
        ids = pa.chunked_array([concat("0x", chunk).cast(pa.uint64()) for chunk in keys["config_id"].chunks], "uint64")
        targets = pc.index_in(keys["target"], keys["target"].unique())
        placed = pa.table([*rows.columns, ids, targets, sequence(0, len(ids))], [*_SUMS, "config", "target", "place"])
        del keys
        ways = [(name, how) for name, (_, how) in _SUMS.items()]
        summed = placed.group_by(["config", "target"], use_threads=False).aggregate([*ways, ("place", "min")])
        summed = summed.sort_by("place_min")
        sums = pa.Table.from_arrays([summed[f"{name}_{how}"] for name, how in ways], schema=_SUM_SCHEMA)
        is_first = pc.inverse_permutation(summed["place_min"].combine_chunks(), max_index=rows.num_rows - 1).is_valid()
        start = 0
        for number, batch in enumerate(self._keys):
            own = is_first.slice(start, batch.num_rows)
            self._keys[number] = batch.filter(own) if own.false_count else batch
            start += batch.num_rows
        self._sums, self._rows_summed, self._rows_unsummed = sums.to_batches(), sums.num_rows, 0
        return pa.Table.from_batches(self._keys, _KEYS), sums


def _failures_in(traces: pa.RecordBatch, fails: pa.Array, pcc_threshold: float) -> list[pa.RecordBatch]:
    """A row for each model of each failing trace, or one row if it names no model."""
    is_inaccurate = pc.or_kleene(
        pc.less(traces["pcc"], pcc_threshold), pc.match_substring(traces["pcc_text"], "false", ignore_case=True)
    )
    described = (
        traces.select(["op", "config_id", "target", "error", "models"])
        .append_column("is_one_element", _is_one_element(traces))
        .append_column("has_raised", pc.and_not(traces["error"].is_null(), is_inaccurate.fill_null(False)))
        .filter(fails)
    )
    models = described["models"]
    without_model = described.filter(pc.equal(pc.list_value_length(models), ZERO))
    parts = (
        described.take(pc.list_parent_indices(models)).append_column("model", models.flatten()),
        without_model.append_column("model", pa.nulls(without_model.num_rows, pa.string())),
    )
    return [pa.RecordBatch.from_arrays(part.select(_FAILURES.names).columns, schema=_FAILURES) for part in parts]


def _is_one_element(traces: pa.RecordBatch) -> pa.Array:
    has_outputs = pc.greater(pc.list_value_length(traces["outputs"]), ZERO)
    return pc.equal(pc.if_else(has_outputs, _elements(traces["outputs"]), _elements(traces["inputs"])), ONE)


def _elements(tensors: pa.ListArray) -> pa.Array:
    """Each row's number of elements, where a tensor that is large or of unknown size counts as two."""
    shapes = pc.struct_field(tensors.flatten(), "shape")
    sizes = shapes.flatten()
    is_empty = _sums(shapes, pc.equal(sizes, ZERO).fill_null(False)).cast(pa.bool_())
    is_large = pc.or_(_sums(shapes, pc.not_equal(sizes, ONE).fill_null(True)).cast(pa.bool_()), shapes.is_null())
    return _sums(tensors, pc.if_else(is_empty, ZERO, pc.add(is_large.cast(pa.int32()), ONE)))


def _sums(lists: pa.ListArray, values: pa.Array) -> pa.Array:
    """For each list, the sum of the values that stand for its items."""
    totals = pa.concat_arrays([integers([0]), pc.cumulative_sum(values.cast(pa.int32()))])
    lengths = pc.list_value_length(lists).fill_null(ZERO)
    ends = pc.cumulative_sum(lengths)
    return pc.subtract(totals.take(ends), totals.take(pc.subtract(ends, lengths)))
