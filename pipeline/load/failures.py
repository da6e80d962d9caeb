"""What history keeps of a failing trace."""

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.schema import TABLES
from pipeline.core.vectors import ONE, ZERO, arrow_schema, integers

FAILURES = arrow_schema(column for column in TABLES["failures"] if column.name not in ("feed", "run_at"))


def failures_in(traces: pa.RecordBatch, fails: pa.Array, pcc_threshold: float) -> list[pa.RecordBatch]:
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
    return [pa.RecordBatch.from_arrays(part.select(FAILURES.names).columns, schema=FAILURES) for part in parts]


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
