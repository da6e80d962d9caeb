"""Sums traces up while they stream past: a run's `results`, `failures` and `calls`, and the `measures` of its models.

Devices work at the same time, so a call on several of them counts once and takes as long as on the slowest. Two
profiles of one model on one device are repeats, and only one of them counts towards the model's time.
"""

import re
from collections import namedtuple
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest
from math import ceil, prod
from statistics import median
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import vectors
from pipeline.core.schema import TABLES, columns
from pipeline.core.vectors import (
    NO_INDEX,
    NO_TEXT,
    ZERO,
    arrow_schema,
    literal,
    rows_where,
    sequence,
    strings,
    table_of,
)
from pipeline.core.work import grouped
from pipeline.dialects import DIALECTS
from pipeline.dialects.rows import DESCRIBING
from pipeline.store.parquet import SCHEMAS

# The columns of a trace file that `Tally.add` looks at.
TALLIED = [
    *("config_id", "variant_id", "dialect", "page", "models", "target", "verdict", "pcc", "pcc_text", "error"),
    *("is_expected", "is_const_eval", "is_repeat", "graph", "device", "kernel_ns", "host_ns", *DESCRIBING),
]
_RUN_ALONE = strings(dialect.name for dialect in DIALECTS if dialect.rows_ran_alone)
_SHARDED = strings(dialect.name for dialect in DIALECTS if dialect.is_sharded)
_KEYS = ["op", "config_id", "target", "signature"]
# What is kept of a config's traces, and how two of them are combined.
_SUMS = dict.fromkeys(("pass", "fail", "fallback", "fails_alone", "is_unexpected"), "any")
_SUMS |= {"worst_pcc": "min", "best_pcc": "max", "traces": "sum", "first_shard": "min", "last_shard": "max"}
_RESULTS = arrow_schema(columns("op config_id target signature verdict worst_pcc best_pcc traces is_expected page"))
_FAILURES = arrow_schema(column for column in TABLES["failures"] if column.name not in ("feed", "run_at"))
_ROWS_BEFORE_SUMMING = 1 << 15
_NO_PCC, _ONE_TRACE, _FALSE = pa.scalar(None, pa.float64()), pa.scalar(1, pa.int64()), pa.scalar(False, pa.bool_())
_Key = namedtuple("_Key", "dialect model target op config_id variant_id is_const_eval graph")
_CALL = list(_Key._fields)
_TIMED = [*_CALL, "page", "device", "kernel_ns", "host_ns"]
_OF_AN_ITERATION = ("calls", "untimed_calls", "devices", "kernel_ns", "host_ns")
_OF_CALLS = strings(dialect.name for dialect in DIALECTS if dialect.contents in ("graph", "profile"))
_CONVERSIONS = ("ttnn.to_layout", "ttnn.to_memory_config")
_MEMORIES = ("l1", "dram")
_HELD = [f"{memory}_{what}" for memory in _MEMORIES for what in ("tensors", "bytes")]
_SIZE_FIELDS = ("shape", "grid", "memory_rows", "memory_columns", "tile_height", "tile_width", "element_type")
# The block formats share one exponent byte among 16 elements.
_BITS = re.compile(r"(bfp_b?f)?\D*([0-9]+)")
_NANOSECONDS = {"unit": "ns", "better": "lower"}

Row = dict[str, Any]


class Tally:
    """Of all the traces of some ops."""

    def __init__(self) -> None:
        self._rows: list[pa.Table] = []
        self._failures: list[pa.RecordBatch] = []
        # Each has its place here for a number. The first stands for any page that is no shard.
        self._shards: dict[str | None, None] = {None: None}
        self.calls = Calls()

    def add(self, traces: pa.RecordBatch, pcc_threshold: float) -> None:
        has = {verdict: pc.equal(traces["verdict"], literal(verdict)) for verdict in ("pass", "fail", "fallback")}
        # What ran on the host says nothing about the device.
        pcc = pc.if_else(has["fallback"], _NO_PCC, traces["pcc"])
        pages = pc.if_else(pc.is_in(traces["dialect"], _SHARDED), traces["page"], NO_TEXT)
        self._shards |= dict.fromkeys(pages.unique().to_pylist())
        shard = pc.if_else(pc.or_(has["pass"], has["fail"]), pc.index_in(pages, strings(self._shards)), NO_INDEX)
        sums = has | {
            # A row that ran alone cannot have failed for another op, so a pass does not make its config `mixed`.
            "fails_alone": pc.and_(has["fail"], pc.is_in(traces["dialect"], _RUN_ALONE)),
            "is_unexpected": pc.and_not(has["fail"], pc.coalesce(traces["is_expected"], _FALSE)),
            "worst_pcc": pcc,
            "best_pcc": pcc,
            "traces": pa.repeat(_ONE_TRACE, traces.num_rows),
            "first_shard": shard,
            "last_shard": shard,
        }
        # Copies, since the columns of a batch can share one buffer.
        self._rows.append(pa.table({name: pa.concat_arrays([traces[name]]) for name in _KEYS} | sums))
        if has["fail"].true_count:
            self._failures += _failures_in(traces, has["fail"], pcc_threshold)
        self.calls.add(traces)
        # So memory grows with the configs, and no row is summed often.
        if sum(map(len, self._rows[1:])) > max(_ROWS_BEFORE_SUMMING, len(self._rows[0])):
            self._rows, self._failures = [self._summed()], self.failures().to_batches()

    def results(self) -> pa.Table:
        """One row per config and target, with its verdict."""
        if not self._rows:
            return _RESULTS.empty_table()
        sums, self._rows = self._summed(), []
        is_mixed = pc.and_not(pc.and_(sums["pass"], sums["fail"]), sums["fails_alone"])
        cases = pc.make_struct(is_mixed, sums["fail"], sums["pass"], sums["fallback"])
        shard = pc.if_else(pc.equal(sums["first_shard"], sums["last_shard"]), sums["first_shard"], NO_INDEX)
        return table_of(
            _RESULTS,
            sums,
            verdict=pc.case_when(cases, *map(literal, ("mixed", "fail", "pass", "fallback", "unknown"))),
            is_expected=pc.and_not(sums["fail"], sums["is_unexpected"]),
            page=strings(self._shards).take(shard),
        )

    def failures(self) -> pa.Table:
        """Each distinct error and model of each config's failing traces on each target."""
        rows = pa.Table.from_batches(self._failures, _FAILURES)
        return rows.group_by(_FAILURES.names, use_threads=False).aggregate([]) if rows.num_rows else rows

    def _summed(self) -> pa.Table:
        """One row for each config and target, in the place of its first, which has the signature."""
        rows = pa.concat_tables(self._rows)
        placed = rows.drop_columns(["op", "signature"]).append_column("place", sequence(0, rows.num_rows))
        summed = placed.group_by(["config_id", "target"], use_threads=False).aggregate(
            [*_SUMS.items(), ("place", "min")]
        )
        summed = summed.sort_by("place_min")
        is_first = pc.inverse_permutation(summed["place_min"], max_index=rows.num_rows - 1).is_valid()
        sums = {name: summed[f"{name}_{how}"] for name, how in _SUMS.items()}
        return table_of(rows.schema, rows.select(_KEYS).filter(is_first), **sums)


def _failures_in(traces: pa.RecordBatch, fails: pa.Array, pcc_threshold: float) -> list[pa.RecordBatch]:
    """A row for each model of each failing trace, or one row if it names no model."""
    is_inaccurate = pc.or_kleene(
        pc.less(traces["pcc"], pcc_threshold), pc.match_substring(traces["pcc_text"], "false", ignore_case=True)
    )
    inputs, outputs = (_elements(traces[side], fails) for side in ("inputs", "outputs"))
    has_raised = pc.and_not(traces["error"].is_null(), is_inaccurate.fill_null(False))
    described = traces.select(["op", "config_id", "target", "error", "models"]).append_column("has_raised", has_raised)
    described = described.filter(fails).append_column("is_one_element", pc.equal(pc.coalesce(outputs, inputs), "1"))
    models = described["models"]
    without_model = described.filter(pc.equal(pc.list_value_length(models), ZERO))
    parts = (
        described.take(pc.list_parent_indices(models)).append_column("model", models.flatten()),
        without_model.append_column("model", pa.nulls(without_model.num_rows, pa.string())),
    )
    return [pa.RecordBatch.from_arrays(part.select(_FAILURES.names).columns, schema=_FAILURES) for part in parts]


def _elements(tensors: pa.ListArray, wanted: pa.Array) -> pa.Array:
    """For each wanted row, a 1 for each tensor of one element and a 2 for each larger one. Null if it has no tensor."""
    shapes = vectors.with_items(tensors, tensors.values.field("shape")).filter(wanted)
    sizes = pc.binary_join(shapes.values.cast(pa.list_(pa.string())), ",").fill_null("?")
    is_empty, is_one = (pc.match_substring_regex(sizes, pattern) for pattern in (r"\b0\b", "^(1(,1)*)?$"))
    digits = pc.binary_join(vectors.with_items(shapes, pc.if_else(is_empty, "", pc.if_else(is_one, "1", "2"))), "")
    return pc.if_else(pc.equal(pc.list_value_length(shapes), ZERO), NO_TEXT, digits)


class _Call(NamedTuple):
    """A row of a profile."""

    key: _Key
    page: str
    device: str | None
    kernel_ns: int | None
    host_ns: int | None

    @property
    def on_host(self) -> bool:
        return self.host_ns is not None

    @property
    def is_untimed(self) -> bool:
        return self.kernel_ns is None and not self.on_host

    @property
    def ns(self) -> int:
        return (self.kernel_ns or 0) + (self.host_ns or 0)


class Calls:
    def __init__(self, parts: Sequence["Calls"] = ()) -> None:
        self._counted: list[pa.Table] = [table for part in parts for table in part._counted]
        self._timed: list[pa.RecordBatch] = [batch for part in parts for batch in part._timed]

    def add(self, traces: pa.RecordBatch) -> None:
        is_call = pc.is_in(traces["dialect"], _OF_CALLS)
        if not is_call.true_count and traces["kernel_ns"].null_count == traces.num_rows:
            return
        is_timed = pc.or_(pc.equal(_kinds(traces["dialect"]), literal("profile")), traces["kernel_ns"].is_valid())
        is_repeat = traces["is_repeat"].fill_null(False)
        first_model = pc.list_slice(traces["models"], 0, 1, return_fixed_size_list=True).values
        given = dict(zip(traces.schema.names, traces.columns, strict=True))
        given |= {"model": first_model, "is_const_eval": traces["is_const_eval"].fill_null(False)}
        rows = pa.record_batch([*(given[name] for name in _TIMED), sequence(0, traces.num_rows)], [*_TIMED, "place"])
        self._timed.append(rows.select(_TIMED).filter(pc.and_not(is_timed, is_repeat)))
        calls = pa.table(rows.filter(pc.and_not(is_call, is_repeat)))
        counted = calls.group_by(_CALL, use_threads=False).aggregate([("place", "min"), ([], "count_all")])
        examples = traces.select(DESCRIBING).take(counted["place_min"].combine_chunks())
        described = {name: examples[name] for name in DESCRIBING} | {"calls": counted["count_all"]}
        described["shapes"] = _shapes(examples["inputs"])
        described |= {name: pc.multiply(held, described["calls"]) for name, held in _held(examples["outputs"]).items()}
        self._counted.append(pa.table([*counted.select(_CALL).columns, *described.values()], [*_CALL, *described]))

    def tables(self) -> tuple[pa.Table, list[Row]]:
        """The `calls`, and the `measures`."""
        if not self._counted:
            return SCHEMAS["calls"].empty_table(), []
        counted, sums = pa.concat_tables(self._counted), ["calls", *_HELD]
        counted = counted.append_column("place", sequence(0, counted.num_rows))
        ways = [("place", "min"), *((name, "sum") for name in sums)]
        summed = counted.select([*_CALL, *sums, "place"]).group_by(_CALL, use_threads=False).aggregate(ways)
        variants = table_of(counted.schema, counted.take(summed["place_min"]), **{n: summed[f"{n}_sum"] for n in sums})
        variants = variants.append_column("kind", _kinds(variants["dialect"]))
        graphs, profiled = (rows_where(variants, pc.equal(variants["kind"], kind)) for kind in ("graph", "profile"))
        places = {_Key(**row): place for place, row in enumerate(profiled.select(_CALL).to_pylist())}
        measures, timed = list(_graph_measures(graphs)), dict[_Key, Row]()
        for (model, target), calls in grouped(self._calls(), lambda call: (call.key.model, call.key.target)).items():
            timed |= (own := _iteration(_without_repeats([call for call in calls if call.key in places])))
            measures += _variant_measures(calls)
            of_model = _model_measures(own.values())
            measures += [row | {"subject": model, "model": model, "target": target} for row in of_model]
        numbers = pa.Table.from_pylist(list(timed.values()), SCHEMAS["calls"])
        profiled = profiled.take(vectors.integers(map(places.get, timed)))
        profiled = table_of(SCHEMAS["calls"], profiled, **{name: numbers[name] for name in _OF_AN_ITERATION})
        return pa.concat_tables([table_of(SCHEMAS["calls"], graphs), profiled]), measures

    def _calls(self) -> Iterator[_Call]:
        # Equal keys and names share one object.
        known: dict[Any, Any] = {}
        for batch in self._timed:
            for *key, page, device, kernel_ns, host_ns in zip(*batch.to_pydict().values(), strict=True):
                shared = (known.setdefault(value, value) for value in (_Key._make(key), page, device))
                yield _Call._make((*shared, kernel_ns, host_ns))


def _kinds(dialects: pa.Array) -> pa.Array:
    place = pc.index_in(dialects, strings(dialect.name for dialect in DIALECTS))
    return strings(dialect.contents for dialect in DIALECTS).take(place)


def _shapes(inputs: pa.ListArray) -> pa.Array:
    """Such as `[1,32], [32]`."""
    real = vectors.keep_items(inputs, pc.invert(inputs.values.field("is_destination").fill_null(False)))
    sizes = pc.coalesce(real.values.field("symbolic_shape"), real.values.field("shape").cast(pa.list_(pa.string())))
    texts = vectors.concat("[", pc.binary_join(sizes, literal(",")), "]").fill_null("?")
    return vectors.or_null(pc.binary_join(vectors.with_items(real, texts), literal(", ")))


def _held(outputs: pa.ListArray) -> dict[str, pa.Array]:
    """For each call, the tensors and bytes that it puts in each memory."""
    held, tensors = {name: [0] * len(outputs) for name in _HELD}, outputs.flatten()
    columns = (outputs.value_parent_indices(), *map(tensors.field, ("memory_space", *_SIZE_FIELDS)))
    for call, memory, *fields in zip(*(column.to_pylist() for column in columns), strict=True):
        if memory in _MEMORIES:
            held[f"{memory}_tensors"][call] += 1
            held[f"{memory}_bytes"][call] += _allocated_bytes(*fields)
    return {name: pa.array(own, pa.float64()) for name, own in held.items()}


def _allocated_bytes(
    shape: list[int], grid: list[int], rows: int, columns: int, height: int | None, width: int | None, dtype: str
) -> int:
    """As in the view `tensors`, which a load cannot ask. 0 where that is unknown."""
    if not (grid and rows and (bits := _BITS.fullmatch(dtype))):
        return 0
    height, width = height or 1, width or 1
    elements = rows * height * columns * width * prod(grid)
    if all(size is not None for size in shape):
        *outer, tall, wide = 1, 1, *shape
        if prod(grid) > 1:
            elements *= elements >= prod(shape)
        elif rows * height < prod(outer) * tall or columns * width < wide:
            elements = prod(outer) * ceil(tall / height) * height * ceil(wide / width) * width
    return ceil(elements * (int(bits[2]) + 0.5 if bits[1] else max(8, int(bits[2]))) / 8)


def _graph_measures(variants: pa.Table) -> Iterator[Row]:
    in_inference = pc.invert(variants["is_const_eval"])
    is_conversion = pc.is_in(variants["op"], strings(_CONVERSIONS))
    counts = {
        "inference_ops": variants["calls"],
        "layout_conversions": pc.if_else(is_conversion, variants["calls"], 0),
        **{name: variants[name] for name in _HELD},
    }
    columns = {metric: pc.if_else(in_inference, count, 0) for metric, count in counts.items()}
    models = pa.table({"model": variants["model"], "target": variants["target"], **columns})
    summed = models.group_by(["model", "target"], use_threads=False).aggregate([(name, "sum") for name in counts])
    for row in summed.to_pylist():
        yield from (row | {"subject": row["model"], "metric": name, "value": row[f"{name}_sum"]} for name in counts)


def _at_once(calls: Sequence[_Call]) -> Iterator[tuple[_Call, bool]]:
    """The devices' first calls are one call, and so on. Gives the slowest row of each, and whether it lacks a time."""
    # Hosts work at the same time too, and each writes its own page.
    for together in zip_longest(*grouped(calls, lambda call: call.page if call.on_host else call.device).values()):
        rows = [call for call in together if call]
        yield max(rows, key=lambda call: call.ns), any(call.is_untimed for call in rows)


def _without_repeats(calls: Iterable[_Call]) -> Iterator[_Call]:
    """Of pages that share a device, the one that timed most calls counts. Of equals, the one in the middle by time."""
    pages = sorted(grouped(calls, lambda call: call.page).values(), key=lambda own: sum(call.ns for call in own))
    equals = grouped(pages, lambda own: (sum(not call.is_untimed for call in own), _devices(own)))
    taken: set[str | None] = set()
    for (_, devices), own in sorted(equals.items(), key=lambda item: -item[0][0]):
        if taken.isdisjoint(devices):
            taken |= devices
            yield from own[len(own) // 2]


def _devices(calls: Iterable[_Call]) -> frozenset[str | None]:
    return frozenset(call.device for call in calls if not call.on_host)


def _iteration(calls: Iterable[_Call]) -> dict[_Key, Row]:
    """The rows of `calls` of one model. Shards of a tensor can differ, so the devices' calls are paired op by op."""
    rows: dict[_Key, Row] = {}
    for of_op in grouped(calls, lambda call: (call.key.op, call.key.is_const_eval, call.on_host)).values():
        devices = len(_devices(of_op) - {None})
        for call, is_untimed in _at_once(of_op):
            row = rows.setdefault(call.key, {"calls": 0, "untimed_calls": 0, "devices": 0})
            row["calls"] += 1
            row["untimed_calls"] += is_untimed
            row["devices"] = max(row["devices"], devices)
            for name, ns in (("kernel_ns", call.kernel_ns), ("host_ns", call.host_ns)):
                if ns is not None:
                    row[name] = row.get(name, 0) + ns
    return rows


def _variant_measures(calls: Iterable[_Call]) -> Iterator[Row]:
    for variant_id, own in grouped((call for call in calls if not call.on_host), lambda c: c.key.variant_id).items():
        # The time that a call lacks may be that of its slowest device.
        if times := [call.ns for call, is_untimed in _at_once(own) if not is_untimed]:
            series = own[0].key._asdict() | {"subject": variant_id, "metric": "kernel_ns", **_NANOSECONDS}
            yield series | {"value": float(int(median(times))), "calls": len(times)}


def _model_measures(rows: Collection[Row]) -> Iterator[Row]:
    """A model's time is only a lower bound if calls are left out of it, so `calls` counts those."""
    if kernel_ns := sum(row.get("kernel_ns", 0) for row in rows):
        untimed = sum(row["untimed_calls"] for row in rows)
        on_host = sum(row["calls"] for row in rows if "host_ns" in row)
        total_ns = kernel_ns + sum(row.get("host_ns", 0) for row in rows)
        yield {"metric": "model_ns", "value": float(kernel_ns), "calls": untimed + on_host, **_NANOSECONDS}
        yield {"metric": "total_ns", "value": float(total_ns), "calls": untimed, **_NANOSECONDS}
