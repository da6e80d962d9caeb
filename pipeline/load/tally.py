"""Sums traces up by config while they stream past."""

from collections.abc import Iterable
from statistics import median_high, median_low

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.vectors import concat, literal, sequence, table_of
from pipeline.load.failures import FAILURES, failures_in
from pipeline.store.parquet import SCHEMAS

_KEYS = ["op", "config_id", "signature"]
_SUMS = {
    "pass": "any",
    "fail": "any",
    "fallback": "any",
    "fails_alone": "any",
    "worst_pcc": "min",
    "best_pcc": "max",
    "traces": "sum",
}
_KEY_SCHEMA = pa.schema([(name, pa.string()) for name in _KEYS])
_SUM_SCHEMA = pa.schema(zip(_SUMS, [*[pa.bool_()] * 4, pa.float64(), pa.float64(), pa.int64()], strict=True))
_TIMED = ["op", "config_id", "variant_id", "kernel_ns"]
_ROWS_BEFORE_SUMMING = 1 << 15
_NO_PCC, _ONE_TRACE, _FALSE = pa.scalar(None, pa.float64()), pa.scalar(1, pa.int64()), pa.scalar(False, pa.bool_())


class Tally:
    def __init__(self, parts: Iterable["Tally"] = ()) -> None:
        # Row for row alike. The keys are most of the memory, and are kept apart so that summing need not copy them.
        self._keys: list[pa.RecordBatch] = []
        self._sums: list[pa.RecordBatch] = []
        self._failures: list[pa.RecordBatch] = []
        self._timed: list[pa.RecordBatch] = []
        self._rows_unsummed = self._rows_summed = 0
        for part in parts:
            self._keys += part._keys
            self._sums += part._sums
            self._failures += part._failures
            self._timed += part._timed

    def add(self, traces: pa.RecordBatch, pcc_threshold: float, ran_alone: bool = False) -> None:
        """A row that ran alone cannot have failed for another op, so a passing row does not make its config `mixed`."""
        has = {verdict: pc.equal(traces["verdict"], literal(verdict)) for verdict in ("pass", "fail", "fallback")}
        # What ran on the host says nothing about the device.
        pcc = pc.if_else(has["fallback"], _NO_PCC, traces["pcc"])
        columns = [
            *has.values(),
            has["fail"] if ran_alone else pa.repeat(_FALSE, traces.num_rows),
            pcc,
            pcc,
            pa.repeat(_ONE_TRACE, traces.num_rows),
        ]
        self._keys.append(traces.select(_KEYS))
        self._sums.append(pa.RecordBatch.from_arrays(columns, schema=_SUM_SCHEMA))
        if has["fail"].true_count:
            self._failures += failures_in(traces, has["fail"], pcc_threshold)
        if traces["kernel_ns"].null_count < traces.num_rows:
            self._timed.append(traces.select(_TIMED).filter(traces["kernel_ns"].is_valid()))
        self._rows_unsummed += traces.num_rows
        if self._rows_unsummed > max(_ROWS_BEFORE_SUMMING, self._rows_summed):
            self._sum_up()
            self._failures = self.failures().to_batches()

    def results(self) -> pa.Table:
        """One row per config, with its verdict."""
        keys, sums = self._sum_up()
        passes, fails, falls_back = (sums[name].combine_chunks() for name in ("pass", "fail", "fallback"))
        is_mixed = pc.and_not(pc.and_(passes, fails), sums["fails_alone"].combine_chunks())
        cases = pa.StructArray.from_arrays([is_mixed, fails, passes, falls_back], names=list("abcd"))
        verdict = pc.case_when(cases, *map(literal, ("mixed", "fail", "pass", "fallback", "unknown")))
        return pa.table([*keys.columns, *sums.columns, verdict], names=[*_KEYS, *_SUMS, "verdict"])

    def failures(self) -> pa.Table:
        """Each distinct error and model of each config's failing traces."""
        rows = pa.Table.from_batches(self._failures, FAILURES)
        return rows.group_by(FAILURES.names, use_threads=False).aggregate([]) if rows.num_rows else rows

    def timings(self) -> pa.Table:
        """One row per variant that was timed, with the median of its times."""
        if not self._timed:
            return SCHEMAS["measures"].empty_table()
        grouped = pa.Table.from_batches(self._timed).group_by(_TIMED[:-1], use_threads=False)
        variants = grouped.aggregate([("kernel_ns", "list")])
        times = variants["kernel_ns_list"].to_pylist()
        medians = pa.array([(median_low(own) + median_high(own)) // 2 for own in times], pa.int64())
        series = {"subject": variants["variant_id"], "metric": "kernel_ns", "unit": "ns", "better": "lower"}
        calls = pa.array(map(len, times), pa.int64())
        return table_of(SCHEMAS["measures"], variants, **series, value=medians.cast(pa.float64()), calls=calls)

    def _sum_up(self) -> tuple[pa.Table, pa.Table]:
        """Leaves one row for each config, in the place of its first. Returns the keys and the sums."""
        rows = pa.Table.from_batches(self._sums, _SUM_SCHEMA)
        ids = pa.Table.from_batches(self._keys, _KEY_SCHEMA)["config_id"]
        # Grouping by the ids as numbers takes much less memory.
        numbers = pa.chunked_array([concat("0x", chunk).cast(pa.uint64()) for chunk in ids.chunks], pa.uint64())
        placed = rows.append_column("config", numbers).append_column("place", sequence(0, rows.num_rows))
        summed = placed.group_by("config", use_threads=False).aggregate([*_SUMS.items(), ("place", "min")])
        summed = summed.sort_by("place_min")
        sums = pa.Table.from_arrays([summed[f"{name}_{how}"] for name, how in _SUMS.items()], schema=_SUM_SCHEMA)
        is_first = pc.inverse_permutation(summed["place_min"].combine_chunks(), max_index=rows.num_rows - 1).is_valid()
        start = 0
        for number, keys in enumerate(self._keys):
            own = is_first.slice(start, keys.num_rows)
            self._keys[number] = keys.filter(own) if own.false_count else keys
            start += keys.num_rows
        self._sums, self._rows_summed, self._rows_unsummed = sums.to_batches(), sums.num_rows, 0
        return pa.Table.from_batches(self._keys, _KEY_SCHEMA), sums
