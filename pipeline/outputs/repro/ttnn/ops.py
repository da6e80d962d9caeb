"""The TTNN ops that can be reproduced, by their name in a trace.

To add one, write its `Recipe` in `OPS`. If that depends on the call, write a function from a `Call` to a `Recipe`.
"""

import math
from collections.abc import Callable

from pipeline.outputs.repro.plan import ANY, BELOW_ONE, FEW, LARGE, MASK, NEAR_ONE, POSITIVE, WHOLE, Domain, require
from pipeline.outputs.repro.ttnn import layers
from pipeline.outputs.repro.ttnn.call import COMPUTE, ROWS_IN_DRAM, ROWS_ON_HOST, TILES_IN_DRAM, Call, Recipe


def unary(reference: str, domain: Domain = ANY, gives_fractions: bool = False) -> Recipe:
    return Recipe("a", reference, domains=[domain], gives_fractions=gives_fractions)


def binary(reference: str, *domains: Domain, gives_fractions: bool = False) -> Recipe:
    return Recipe("a, b, dtype=$out_dtype", reference, operands=2, domains=domains, gives_fractions=gives_fractions)


def neg(call: Call) -> Recipe:
    require(not call.output_dtype.startswith("uint"), "it negates an unsigned integer, which has no reference")
    return unary("-a")


def pow_scalar(call: Call) -> Recipe:
    exponent = call.number("rhs")
    is_root = exponent < 0 or not float(exponent).is_integer()
    return Recipe("a, $rhs", "a.float().pow($rhs)", domains=[POSITIVE if is_root else ANY], gives_fractions=is_root)


def cast(call: Call) -> Recipe:
    """`to_dtype` is the host's `typecast`."""
    return Recipe(
        "a, $out_dtype",
        f"a.to({call.torch_dtype(call.output_dtype)})",
        domains=[WHOLE if call.gives_integers else ANY],
        takes_memory_config=call.op != "to_dtype",
        usual_placements=[ROWS_ON_HOST] if call.op == "to_dtype" else [],
    )


def reduction(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    reduces_all = call.flag("all_dimensions") or "dim_arg" not in call.attributes
    dims = call.define("dim_arg", list(range(len(shape)))) if reduces_all else call.integers("dim_arg")
    axes = set(map(call.axis, dims))
    require(dims and len(axes) == len(dims), f"it reduces the dimensions {dims}")
    if is_product := call.op == "prod":
        require(len(dims) == 1, "it reduces several dimensions at once")
        call.define("dim_arg", dims[0])
    keeps, arguments = call.flag("keep_dim"), "dim=$dim_arg, keepdim=$keep_dim"
    function = {"max": "amax", "min": "amin"}.get(call.op, call.op)
    return Recipe(
        f"a, {arguments}",
        f"torch.{function}(a.float(), {arguments})",
        [1 if place in axes else size for place, size in enumerate(shape) if keeps or place not in axes],
        domains=[NEAR_ONE if is_product else ANY],
        gives_fractions=call.op == "mean",
        settings={} if is_product else COMPUTE,
    )


def _values_only(function: str, arguments: str, shape: list[int] | None = None) -> Recipe:
    note = "Only the values are compared, because equal values may come with their indices in any order."
    return Recipe(arguments, f"{function}({arguments}).values", shape, read_back="ttnn.to_torch(result[0])", note=note)


def topk(call: Call) -> Recipe:
    shape, dim, k = list(call.operands(1)[0]), call.dimension("dim"), call.integer("k")
    require(0 <= k <= shape[dim], f"it takes the top {k} of {shape[dim]}")
    require(call.flag("sorted", True), "its values are not sorted, so they may come in any order")
    call.flag("largest", True)
    shape[dim] = k
    return _values_only("torch.topk", "a, k=$k, dim=$dim, largest=$largest, sorted=$sorted", shape)


def reshape(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    wanted, elements = call.integers("shape"), math.prod(shape)
    if wanted.count(-1) == 1 and 0 not in wanted:
        wanted = [elements // -math.prod(wanted) if size == -1 else size for size in wanted]
    require(math.prod(wanted) == elements, f"the shapes {shape} and {wanted} differ in their number of elements")
    return Recipe("a, $shape", "a.reshape($shape)", wanted)


def permute(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    order = [call.axis(dim) for dim in call.integers("permutation", len(shape))]
    require(len(set(order)) == len(order), f"{order} is not a permutation")
    return Recipe("a, $permutation", "a.permute($permutation)", [shape[dim] for dim in order])


def transpose(call: Call) -> Recipe:
    shape, first, second = list(call.operands(1)[0]), call.dimension("dim0"), call.dimension("dim1")
    shape[first], shape[second] = shape[second], shape[first]
    return Recipe("a, $dim0, $dim1", "a.transpose($dim0, $dim1)", shape)


def slice_(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    begins, ends, steps = (call.integers(name, len(shape)) for name in ("begins", "ends", "step"))
    require(all(step > 0 for step in steps), f"a step of {steps} is not positive")
    sizes = [len(range(size)[part]) for size, part in zip(shape, map(slice, begins, ends, steps), strict=True)]
    return Recipe("a, $begins, $ends, $step", "a[tuple(map(slice, $begins, $ends, $step))]", sizes)


def concat(call: Call) -> Recipe:
    require(call.shapes, "the trace has no input")
    dim, joined = call.dimension("dim"), list(call.shapes[0])
    others = {(len(shape), *shape[:dim], *shape[dim + 1 :]) for shape in call.shapes}
    require(len(others) == 1, f"its inputs differ in more than dimension {dim}")
    joined[dim] = sum(shape[dim] for shape in call.shapes)
    arguments = f"[{', '.join(call.names)}], dim=$dim"
    return Recipe(arguments, f"torch.cat({arguments})", joined)


def pad(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    flat = call.integers("padding", 2 * len(shape))
    require(min(flat, default=0) >= 0, f"the padding {flat} is negative")
    pairs = call.define("padding", [flat[start : start + 2] for start in range(0, len(flat), 2)])
    # Torch starts with the last dimension.
    call.define("torch_padding", [size for pair in reversed(pairs) for size in pair])
    return Recipe(
        "a, padding=$padding, value=$value",
        "torch.nn.functional.pad(a.float(), $torch_padding, value=$value)",
        [size + sum(pair) for size, pair in zip(shape, pairs, strict=True)],
        settings={"use_multicore": "use_multicore"},
    )


def repeat(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    sizes = [size * times for size, times in zip(shape, call.integers("repeat_dims", len(shape)), strict=True)]
    return Recipe("a, $repeat_dims", "a.repeat($repeat_dims)", sizes)


def repeat_interleave(call: Call) -> Recipe:
    shape = list(call.operands(1)[0])
    shape[call.dimension("dim")] *= call.integer("repeats")
    return Recipe("a, $repeats, $dim", "a.repeat_interleave($repeats, $dim)", shape)


def concatenate_heads(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    require(len(shape) == 4, f"the shape {shape} is not batch, heads, sequence and width")
    batch, heads, length, width = shape
    return Recipe("a", "a.transpose(1, 2).flatten(2)", [batch, length, heads * width])


def to_layout(call: Call) -> Recipe:
    call.operands(1)
    makes_tiles = "tile" in (call.output["layout"], call.attributes.get("layout", {}).get("word"))
    return Recipe(
        "a, $out_layout" if call.dtypes == [call.output_dtype] else "a, $out_layout, dtype=$out_dtype",
        "a",
        takes_memory_config=call.inputs[0]["memory_space"] != "system_memory",
        usual_placements=[ROWS_IN_DRAM if makes_tiles else TILES_IN_DRAM],
    )


def _made(call: Call, arguments: str, reference: str, shape: list[int] | None = None) -> Recipe:
    """Of an op that makes a tensor from none."""
    call.operands(0)
    device = "" if call.output["memory_space"] == "system_memory" else ", device=device"
    if shape is None:
        shape = call.integers("shape") if "shape" in call.attributes else call.output_shape
    return Recipe(f"{arguments}, dtype=$out_dtype, layout=$out_layout{device}", reference, shape)


def full(call: Call) -> Recipe:
    value = call.number("fillValue" if "fillValue" in call.attributes else "fill_value")
    if call.gives_integers:
        fits = (0 if call.output_dtype.startswith("uint") else -(2**31)) <= value < 2**31 and value == int(value)
        require(fits, f"the value {value} does not fit its integer output")
    call.define("value", int(value) if call.gives_integers else value)
    # Rounding comes last, because torch refuses to fill a tensor with a value beyond its dtype.
    reference = f"torch.full($out_shape, $value, dtype=torch.float64).to({call.torch_dtype(call.output_dtype)})"
    return _made(call, "$out_shape, $value", reference)


def empty(call: Call) -> Recipe:
    require(call.output["memory_space"] != "system_memory", "ttnn.empty can no longer make a tensor on the host")
    return _made(call, "$out_shape", "torch.zeros($out_shape)")._replace(
        read_back="torch.zeros(list(result.shape))",
        note="The contents of the output are undefined, so only its shape is compared.",
    )


def arange(call: Call) -> Recipe:
    start, end, step = (call.integer(name) for name in ("start", "end", "step"))
    require(step, "its step is zero")
    length = max(0, math.ceil((end - start) / step))
    return _made(call, "$start, $end, $step", "torch.arange($start, $end, $step)", [length])


def _real(names: str, domain: Domain = ANY, reference: str = "torch.{}(a)") -> dict[str, Recipe]:
    """Functions of a real number that have the same name in torch."""
    return {name: unary(reference.format(name), domain, gives_fractions=True) for name in names.split()}


OPS: dict[str, Recipe | Callable[[Call], Recipe]] = {
    # Ops that work on each element alone.
    "add": binary("a + b"),
    "subtract": lambda call: binary("a - b", LARGE if call.output_dtype.startswith("uint") else ANY),
    "multiply": binary("a * b"),
    **dict.fromkeys(("div", "divide"), binary("a / b", ANY, POSITIVE, gives_fractions=True)),
    "remainder": binary("torch.remainder(a, b)", ANY, POSITIVE),
    **dict.fromkeys(("pow", "pow_tensor"), binary("torch.pow(a, b)", POSITIVE, POSITIVE)),
    **{name: binary(f"torch.{name}(a, b)") for name in ("maximum", "minimum")},
    **{name: binary(f"a {sign} b", FEW, FEW) for name, sign in {"eq": "==", "ne": "!="}.items()},
    **{name: binary(f"a {sign} b") for name, sign in {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}.items()},
    **{name: binary(f"torch.{name}(a, b)", MASK, MASK) for name in ("logical_and", "logical_or", "logical_xor")},
    "logical_not": unary("torch.logical_not(a)", MASK),
    **{name: unary(f"torch.{name}(a)") for name in ("abs", "sign", "floor", "ceil", "relu")},
    **_real("exp expm1 sin cos atan tanh erf sigmoid"),
    **_real("log log1p sqrt rsqrt reciprocal", POSITIVE),
    **_real("logit tan", BELOW_ONE),
    **_real("silu gelu", reference="torch.nn.functional.{}(a.float())"),
    "leaky_relu": Recipe(
        "a, $parameter", "torch.nn.functional.leaky_relu(a.float(), $parameter)", gives_fractions=True
    ),
    **dict.fromkeys(("clamp", "clamp_scalar"), Recipe("a, min=$min, max=$max", "torch.clamp(a.float(), $min, $max)")),
    "where": Recipe("a, b, c", "torch.where(a.bool(), b, c)", operands=3, domains=[MASK]),
    **dict.fromkeys(("typecast", "to_dtype"), cast),
    # Ops that work along dimensions.
    **dict.fromkeys(("sum", "mean", "max", "min", "prod"), reduction),
    **dict.fromkeys(("cumsum", "moreh_cumsum"), Recipe("a, dim=$dim", "torch.cumsum(a.float(), dim=$dim)")),
    "softmax": Recipe(
        "a, dim=$dimension",
        "torch.softmax(a.float(), dim=$dimension)",
        gives_fractions=True,
        settings=COMPUTE | {"numericStable": "numeric_stable"},
    ),
    "sort": _values_only("torch.sort", "a, dim=$dim, descending=$descending, stable=$stable"),
    # Ops that only move data, or make it.
    **dict.fromkeys(("slice", "slice_static"), slice_),
    "to_device": Recipe("a, device", "a", usual_placements=[ROWS_ON_HOST]),
    "from_device": Recipe("a", "a", takes_memory_config=False),
    "to_memory_config": Recipe("a, $out_memory", "a", takes_memory_config=False),
    **dict.fromkeys(("ones", "zeros"), lambda call: _made(call, "$out_shape", f"torch.{call.op}($out_shape)")),
    # Ops that have a function of their own name.
    **{one.__name__: one for one in (neg, pow_scalar, topk, reshape, permute, transpose, concat, pad, repeat)},
    **{one.__name__: one for one in (repeat_interleave, concatenate_heads, to_layout, full, empty, arange)},
    **layers.OPS,
}

# Where the function in ttnn has another name than the op.
FUNCTIONS = {
    "pow_tensor": "pow",
    "pow_scalar": "pow",
    "clamp_scalar": "clamp",
    "slice_static": "slice",
    "batch_norm_inference": "batch_norm",
    "concatenate_heads": "transformer.concatenate_heads",
    "scaled_dot_product_attention": "transformer.scaled_dot_product_attention",
    "rotary_embedding": "experimental.rotary_embedding",
}

_ON_A_MESH = """point_to_point mesh_shard mesh_partition all_gather all_reduce reduce_scatter collective_permute
    all_to_all_dispatch all_to_all_combine distribute_tensor aggregate_tensor"""
_OF_THE_RUNTIME = """get_device write_tensor begin_trace_capture end_trace_capture execute_trace
    capture_or_execute_trace"""

# Ops that are left out on purpose.
REFUSED = {
    **dict.fromkeys(_ON_A_MESH.split(), "it works across a mesh of devices, and a script opens one device"),
    **dict.fromkeys(_OF_THE_RUNTIME.split(), "it is a step of the runtime, and computes nothing"),
    **dict.fromkeys(
        ("prepare_conv2d_weights", "prepare_conv2d_bias"),
        "it rearranges weights for the device, in an order that has no reference on the CPU",
    ),
    "constant": "it only loads values that the compiler stored",
}
