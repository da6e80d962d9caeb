"""Calls to run against the real libraries: a seeded sample of the corpus, and made-up ones for what it lacks."""

import math
from collections import defaultdict

import pipeline
from pipeline.outputs.repro import plan_of
from pipeline.outputs.repro.plan import InexpressibleError
from pipeline.query import ask
from pipeline.store import open_store
from tests.made_up import Trace, aten, tensor

# Between them, these have each op that only graphs have.
GRAPHS = (
    "deepseek-v3.2-layer",
    "oom",
    "pair-failing",
    "resnet18",
    "zimage-norm2-opt1",
    "zimage-text-encoder-2026-03",
    "zimage-text-encoder-2026-04",
)
_PER_OP = 3
_SMALL = 200_000
# An id is a hash, so its order is a seeded shuffle.
_CANDIDATES = f"""
    with sized as (
        select op, config_id, any_value(list_sum([list_product(t.shape || [1]) for t in inputs || outputs])) as size
        from traces where dialect in ('ttnn', 'aten') and run_at in {{0}} group by op, config_id
        qualify row_number() over (partition by op order by greatest(size, {_SMALL}), config_id) <= 12
    )
    select distinct on (config_id) op, config_id, dialect, signature, inputs, outputs, attributes
    from traces semi join sized using (config_id) join configs using (op, config_id)
    where run_at in {{0}} order by config_id, variant_id"""


def of_store(store):
    def candidates(snapshot):
        # The runs with the most configs, and the last, have every op between them.
        runs = snapshot.rows("from runs order by run_at = max(run_at) over () desc, configs desc limit 4")
        with snapshot.narrowed_to(times := [run["run_at"] for run in runs]):
            return snapshot.rows(_CANDIDATES, times)

    return few_of_each_op(ask(open_store(store), candidates))


def of_pages(paths):
    rows = [row for path in paths for row in pipeline.read_page(path).read_all().to_pylist()]
    return [row | {"attributes": dict(row["attributes"])} for row in rows]


def few_of_each_op(traces):
    """Those that can be expressed, as (trace, plan). Large ones are taken only where an op has no small one."""
    by_op = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (max(_size(trace), _SMALL), trace["config_id"])):
        chosen = by_op[trace["op"]]
        if not chosen or (len(chosen) < _PER_OP and _size(trace) <= _SMALL):
            try:
                chosen.append((trace, plan_of(trace)))
            except InexpressibleError:
                continue
    return [pair for pairs in by_op.values() for pair in pairs]


def _size(trace):
    return sum(math.prod(size or 1 for size in one["shape"] or ()) for one in trace["inputs"] + trace["outputs"])


def _ttnn(name, inputs, output, dtype="bf16", **attributes):
    shapes = [tensor(*shape, dtype=dtype) for shape in inputs]
    return Trace(f"ttnn.{name}", shapes, None, attributes, [tensor(*output, dtype=dtype)])


_MATRIX = (5, 40)
_WINDOW = {"batch_size": 2, "input_height": 7, "input_width": 10, "kernel_size": [3, 2], "stride": [2, 3]}
MADE_UP_TTNN = [
    *(
        _ttnn(name, [_MATRIX], _MATRIX)
        for name in ["sign", "ceil", "expm1", "reciprocal", "tan", "atan", "erf", "gelu", "to_memory_config"]
    ),
    *(_ttnn(name, [_MATRIX, (1, 40)], _MATRIX) for name in ["pow_tensor", "logical_xor"]),
    _ttnn("leaky_relu", [_MATRIX], _MATRIX, parameter=0.5),
    _ttnn("min", [(2, 5, 40)], (5,), dim_arg=[0, -1], keep_dim=False),
    _ttnn("sum", [_MATRIX], (1, 1), keep_dim=True),
    _ttnn("subtract", [_MATRIX, _MATRIX], _MATRIX, dtype="u32"),
    _ttnn("zeros", [], _MATRIX),
    _ttnn("arange", [], (4,), dtype="si32", start=10, end=0, step=-3),
    _ttnn("full", [], _MATRIX, dtype="f32", fillValue="0xFF800000 : f32"),
    _ttnn("reshape", [_MATRIX], (8, 25), shape=[8, -1]),
    _ttnn("slice", [_MATRIX], (2, 13), begins=[1, 2], ends=[5, 40], step=[2, 3]),
    _ttnn("pad", [_MATRIX], (8, 47), padding=[1, 2, 3, 4], value=-1.5),
    _ttnn("matmul", [(3, 8, 5), (40, 8)], (3, 5, 40), transpose_a=True, transpose_b=True),
    _ttnn(
        "conv2d",
        [(1, 1, 140, 4), (6, 2, 3, 2), (1, 1, 1, 6)],
        (1, 1, 2 * 3 * 5, 6),
        **_WINDOW | {"in_channels": 4, "out_channels": 6, "groups": 2, "dilation": [1, 2], "padding": [0, 1, 2, 3]},
    ),
    _ttnn(
        "max_pool2d",
        [(1, 1, 140, 4)],
        (1, 1, 2 * 3 * 4, 4),
        **_WINDOW | {"channels": 4, "dilation": [1, 1], "padding": [0, 1], "ceil_mode": True},
    ),
]

_SELF, _OTHER = "Tensor<[5, 40]> self = ?", "Tensor<[1, 40]> other = ?"
_ATEN_ARGUMENTS = {
    """mean.default min.default erf.default expm1.default atan.default sign.default round.default trunc.default
    squeeze.default triu.default log2.default log1p.default sqrt.default reciprocal.default acos.default asin.default
    any.default lift_fresh_copy.default""": [_SELF],
    "add.Scalar sub.Scalar le.Scalar": [_SELF, "number other = 0.5"],
    "gt.Tensor ge.Tensor remainder.Tensor eq.Tensor ne.Tensor": [_SELF, _OTHER],
    "amax.default amin.default": [_SELF, "List[int] dim = [1]"],
    "clamp_max.default": [_SELF, "number max = 0.5"],
    "flip.default": [_SELF, "List[int] dims = [0]"],
    "arange.start_step": ["number start = 1", "number end = 9", "number step = 2"],
    "gather.default": [_SELF, "int dim = 0", "Tensor<[60, 40]> index = ?"],
    "pow.Tensor_Scalar": [_SELF, "number exponent = -0.5"],
    "masked_fill.Scalar": [_SELF, "Tensor<[5, 40]> mask = ?", "number value = -3.4028234663852886e+38"],
    "fill.Tensor": [_SELF, "Tensor<[]> value = ?"],
    "cat.default": ["List[Tensor] tensors = [<[5, 40]>]"],
}
MADE_UP_ATEN = {
    f"aten.{name}.md": aten(f"aten.{name}", [(",<br>".join(arguments), "Done", 1)])
    for names, arguments in _ATEN_ARGUMENTS.items()
    for name in names.split()
}
