"""The TTNN ops that can be reproduced, by their name in a trace.

To add one, write a line here. If no family fits it, write a function from a `Call` to a `Recipe`.
"""

import math

from pipeline.outputs.repro.plan import (
    ANY,
    BELOW_ONE,
    FEW,
    LARGE,
    MASK,
    NEAR_ONE,
    POSITIVE,
    WHOLE,
    Domain,
    axis,
    require,
)
from pipeline.outputs.repro.ttnn import layers
from pipeline.outputs.repro.ttnn.call import (
    COMPUTE,
    HOST,
    Call,
    Entry,
    Recipe,
    Shape,
    broadcast,
    input_names,
    is_integer,
    name_in_ttnn,
    require_float_output,
    torch_dtype,
)

# Ops that work on each element alone.


def unary(function: str, reference: str, domain: Domain = ANY, gives_fractions: bool = True) -> Entry:
    def entry(call: Call) -> Recipe:
        (shape,) = call.operands(1)
        if gives_fractions:
            require_float_output(call)
        return Recipe(function, "a", reference, shape, [domain])

    return entry


def binary(function: str, reference: str, *domains: Domain, gives_fractions: bool = False) -> Entry:
    def entry(call: Call) -> Recipe:
        if gives_fractions:
            require_float_output(call)
        return Recipe(function, "a, b, dtype=$out_dtype", reference, broadcast(*call.operands(2)), domains)

    return entry


def subtract(call: Call) -> Recipe:
    return binary("subtract", "a - b", LARGE if call.output_dtype.startswith("uint") else ANY)(call)


def neg(call: Call) -> Recipe:
    require(not call.output_dtype.startswith("uint"), "it negates an unsigned integer, which has no reference")
    return unary("neg", "-a", gives_fractions=False)(call)


def leaky_relu(call: Call) -> Recipe:
    call.number("parameter")
    require_float_output(call)
    reference = "torch.nn.functional.leaky_relu(a.float(), $parameter)"
    return Recipe("leaky_relu", "a, $parameter", reference, call.operands(1)[0])


def pow_scalar(call: Call) -> Recipe:
    exponent = call.number("rhs")
    is_natural = exponent >= 0 and float(exponent).is_integer()
    if not is_natural:
        require_float_output(call)
    return Recipe("pow", "a, $rhs", "a.float().pow($rhs)", call.operands(1)[0], [ANY if is_natural else POSITIVE])


def clamp(call: Call) -> Recipe:
    call.number("min")
    call.number("max")
    return Recipe("clamp", "a, min=$min, max=$max", "torch.clamp(a.float(), $min, $max)", call.operands(1)[0])


def where(call: Call) -> Recipe:
    return Recipe("where", "a, b, c", "torch.where(a.bool(), b, c)", broadcast(*call.operands(3)), [MASK])


def cast(function: str) -> Entry:
    """`to_dtype` is the host's `typecast`."""

    def entry(call: Call) -> Recipe:
        (shape,) = call.operands(1)
        on_host = function == "to_dtype"
        return Recipe(
            function,
            "a, $out_dtype",
            f"a.to({torch_dtype(call.output_dtype)})",
            shape,
            [WHOLE if is_integer(call.output_dtype) else ANY],
            takes_memory_config=not on_host,
            usual_placements=[("ROW_MAJOR_LAYOUT", HOST)] if on_host else [],
        )

    return entry


# Ops that work along dimensions.


_VALUES = "ttnn.to_torch(result[0])"
_VALUES_ONLY = "Only the values are compared, because equal values may come with their indices in any order."


def reduction(function: str, reference: str, domain: Domain = ANY, takes_one_dim: bool = False) -> Entry:
    def entry(call: Call) -> Recipe:
        (shape,) = call.operands(1)
        if function == "mean":
            require_float_output(call)
        reduces_all = call.flag("all_dimensions") or "dim_arg" not in call.attributes
        dims = call.define("dim_arg", list(range(len(shape)))) if reduces_all else call.integers("dim_arg")
        axes = {axis(dim, shape) for dim in dims}
        require(dims and len(axes) == len(dims), f"it reduces the dimensions {dims}")
        if takes_one_dim:
            require(len(dims) == 1, "it reduces several dimensions at once")
            call.define("dim_arg", dims[0])
        keeps = call.flag("keep_dim")
        reduced = [1 if place in axes else size for place, size in enumerate(shape) if keeps or place not in axes]
        arguments = "dim=$dim_arg, keepdim=$keep_dim"
        return Recipe(
            function,
            f"a, {arguments}",
            f"{reference}(a.float(), {arguments})",
            reduced,
            [domain],
            settings={} if takes_one_dim else COMPUTE,
        )

    return entry


def cumsum(function: str) -> Entry:
    return lambda call: Recipe(function, "a, dim=$dim", "torch.cumsum(a.float(), dim=$dim)", _along(call, "dim"))


def softmax(call: Call) -> Recipe:
    require_float_output(call)
    return Recipe(
        "softmax",
        "a, dim=$dimension",
        "torch.softmax(a.float(), dim=$dimension)",
        _along(call, "dimension"),
        settings=COMPUTE | {"numericStable": "numeric_stable"},
    )


def sort(call: Call) -> Recipe:
    call.flag("descending")
    call.flag("stable")
    arguments = "a, dim=$dim, descending=$descending, stable=$stable"
    reference = f"torch.sort({arguments}).values"
    return Recipe("sort", arguments, reference, _along(call, "dim"), read_back=_VALUES, note=_VALUES_ONLY)


def topk(call: Call) -> Recipe:
    shape = list(_along(call, "dim"))
    dim, k = call.integer("dim"), call.integer("k")
    require(0 <= k <= shape[dim], f"it takes the top {k} of {shape[dim]}")
    require(call.flag("sorted", True), "its values are not sorted, so they may come in any order")
    call.flag("largest", True)
    shape[dim] = k
    arguments = "a, k=$k, dim=$dim, largest=$largest, sorted=$sorted"
    return Recipe("topk", arguments, f"torch.topk({arguments}).values", shape, read_back=_VALUES, note=_VALUES_ONLY)


def _along(call: Call, name: str) -> Shape:
    """The shape of the one input, which must have the dimension that this attribute names."""
    (shape,) = call.operands(1)
    axis(call.integer(name), shape)
    return shape


# Ops that move data and compute nothing.


def reshape(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    wanted, elements = call.integers("shape"), math.prod(shape)
    if wanted.count(-1) == 1 and 0 not in wanted:
        wanted = [elements // -math.prod(wanted) if size == -1 else size for size in wanted]
    require(math.prod(wanted) == elements, f"the shapes {shape} and {wanted} differ in their number of elements")
    return Recipe("reshape", "a, $shape", "a.reshape($shape)", wanted)


def permute(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    order = [axis(dim, shape) for dim in call.integers("permutation", len(shape))]
    require(len(set(order)) == len(order), f"{order} is not a permutation")
    return Recipe("permute", "a, $permutation", "a.permute($permutation)", [shape[dim] for dim in order])


def transpose(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    first, second = (axis(call.integer(name), shape) for name in ("dim0", "dim1"))
    swapped = list(shape)
    swapped[first], swapped[second] = shape[second], shape[first]
    return Recipe("transpose", "a, $dim0, $dim1", "a.transpose($dim0, $dim1)", swapped)


def slice_(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    begins, ends, steps = (call.integers(name, len(shape)) for name in ("begins", "ends", "step"))
    require(all(step > 0 for step in steps), f"a step of {steps} is not positive")
    sizes = [
        len(range(size)[begin:end:step]) for size, begin, end, step in zip(shape, begins, ends, steps, strict=True)
    ]
    return Recipe("slice", "a, $begins, $ends, $step", "a[tuple(map(slice, $begins, $ends, $step))]", sizes)


def concat(call: Call) -> Recipe:
    require(call.shapes, "the trace has no input")
    dim = axis(call.integer("dim"), call.shapes[0])
    others = {(len(shape), *shape[:dim], *shape[dim + 1 :]) for shape in call.shapes}
    require(len(others) == 1, f"its inputs differ in more than dimension {dim}")
    joined = list(call.shapes[0])
    joined[dim] = sum(shape[dim] for shape in call.shapes)
    arguments = f"[{', '.join(input_names(len(call.shapes)))}], dim=$dim"
    return Recipe("concat", arguments, f"torch.cat({arguments})", joined)


def pad(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    flat = call.integers("padding", 2 * len(shape))
    require(min(flat, default=0) >= 0, f"the padding {flat} is negative")
    pairs = call.define("padding", [flat[start : start + 2] for start in range(0, len(flat), 2)])
    # Torch starts with the last dimension.
    call.define("torch_padding", [size for pair in reversed(pairs) for size in pair])
    call.number("value")
    return Recipe(
        "pad",
        "a, padding=$padding, value=$value",
        "torch.nn.functional.pad(a.float(), $torch_padding, value=$value)",
        [size + sum(pair) for size, pair in zip(shape, pairs, strict=True)],
        settings={"use_multicore": "use_multicore"},
    )


def repeat(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    sizes = [size * times for size, times in zip(shape, call.integers("repeat_dims", len(shape)), strict=True)]
    return Recipe("repeat", "a, $repeat_dims", "a.repeat($repeat_dims)", sizes)


def repeat_interleave(call: Call) -> Recipe:
    shape = list(call.operands(1)[0])
    shape[axis(call.integer("dim"), shape)] *= call.integer("repeats")
    return Recipe("repeat_interleave", "a, $repeats, $dim", "a.repeat_interleave($repeats, $dim)", shape)


def concatenate_heads(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    require(len(shape) == 4, f"the shape {shape} is not batch, heads, sequence and width")
    batch, heads, length, width = shape
    return Recipe("transformer.concatenate_heads", "a", "a.transpose(1, 2).flatten(2)", [batch, length, heads * width])


def to_layout(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    tiles = call.output["layout"] == "tile" or call.attributes.get("layout", {}).get("word") == "tile"
    on_host = name_in_ttnn(call.inputs[0], "memory_space") == HOST
    return Recipe(
        "to_layout",
        "a, $out_layout" if call.dtypes == [call.output_dtype] else "a, $out_layout, dtype=$out_dtype",
        "a",
        shape,
        takes_memory_config=not on_host,
        usual_placements=[("ROW_MAJOR_LAYOUT" if tiles else "TILE_LAYOUT", "DRAM_MEMORY_CONFIG")],
    )


def to_device(call: Call) -> Recipe:
    return Recipe("to_device", "a, device", "a", call.operands(1)[0], usual_placements=[("ROW_MAJOR_LAYOUT", HOST)])


def from_device(call: Call) -> Recipe:
    return Recipe("from_device", "a", "a", call.operands(1)[0], takes_memory_config=False)


def to_memory_config(call: Call) -> Recipe:
    return Recipe("to_memory_config", "a, $out_memory", "a", call.operands(1)[0], takes_memory_config=False)


# Ops that make a tensor from none.


_TYPE = "dtype=$out_dtype, layout=$out_layout"


def full(call: Call) -> Recipe:
    value = call.number("fillValue" if "fillValue" in call.attributes else "fill_value")
    if is_integer(call.output_dtype):
        fits = (0 if call.output_dtype.startswith("uint") else -(2**31)) <= value < 2**31 and value == int(value)
        require(fits, f"the value {value} does not fit its integer output")
        value = int(value)
    call.define("value", value)
    # Rounding comes last, because torch refuses to fill a tensor with a value beyond its dtype.
    reference = f"torch.full($out_shape, $value, dtype=torch.float64).to({torch_dtype(call.output_dtype)})"
    return Recipe("full", f"$out_shape, $value, {_placement(call)}", reference, _shape(call))


def filled(function: str) -> Entry:
    return lambda call: Recipe(
        function, f"$out_shape, {_placement(call)}", f"torch.{function}($out_shape)", _shape(call)
    )


def empty(call: Call) -> Recipe:
    require(call.output["memory_space"] != "system_memory", "ttnn.empty can no longer make a tensor on the host")
    return Recipe(
        "empty",
        f"$out_shape, {_placement(call)}",
        "torch.zeros($out_shape)",
        _shape(call),
        read_back="torch.zeros(list(result.shape))",
        note="The contents of the output are undefined, so only its shape is compared.",
    )


def arange(call: Call) -> Recipe:
    call.operands(0)
    start, end, step = (call.integer(name) for name in ("start", "end", "step"))
    require(step, "its step is zero")
    length = max(0, math.ceil((end - start) / step))
    return Recipe("arange", f"$start, $end, $step, {_placement(call)}", "torch.arange($start, $end, $step)", [length])


def _shape(call: Call) -> Shape:
    call.operands(0)
    return call.integers("shape") if "shape" in call.attributes else call.output_shape


def _placement(call: Call) -> str:
    return _TYPE if call.output["memory_space"] == "system_memory" else f"{_TYPE}, device=device"


OPS: dict[str, Entry] = {
    # The name in ttnn, the torch reference, and the values that each input may hold.
    "add": binary("add", "a + b"),
    "subtract": subtract,
    "multiply": binary("multiply", "a * b"),
    "div": binary("div", "a / b", ANY, POSITIVE, gives_fractions=True),
    "divide": binary("divide", "a / b", ANY, POSITIVE, gives_fractions=True),
    "remainder": binary("remainder", "torch.remainder(a, b)", ANY, POSITIVE),
    "pow": binary("pow", "torch.pow(a, b)", POSITIVE, POSITIVE),
    "pow_tensor": binary("pow", "torch.pow(a, b)", POSITIVE, POSITIVE),
    "maximum": binary("maximum", "torch.maximum(a, b)"),
    "minimum": binary("minimum", "torch.minimum(a, b)"),
    "eq": binary("eq", "a == b", FEW, FEW),
    "ne": binary("ne", "a != b", FEW, FEW),
    "gt": binary("gt", "a > b"),
    "ge": binary("ge", "a >= b"),
    "lt": binary("lt", "a < b"),
    "le": binary("le", "a <= b"),
    "logical_and": binary("logical_and", "torch.logical_and(a, b)", MASK, MASK),
    "logical_or": binary("logical_or", "torch.logical_or(a, b)", MASK, MASK),
    "logical_xor": binary("logical_xor", "torch.logical_xor(a, b)", MASK, MASK),
    "logical_not": unary("logical_not", "torch.logical_not(a)", MASK, gives_fractions=False),
    "abs": unary("abs", "torch.abs(a)", gives_fractions=False),
    "sign": unary("sign", "torch.sign(a)", gives_fractions=False),
    "floor": unary("floor", "torch.floor(a)", gives_fractions=False),
    "ceil": unary("ceil", "torch.ceil(a)", gives_fractions=False),
    "relu": unary("relu", "torch.relu(a)", gives_fractions=False),
    "neg": neg,
    "exp": unary("exp", "torch.exp(a)"),
    "expm1": unary("expm1", "torch.expm1(a)"),
    "log": unary("log", "torch.log(a)", POSITIVE),
    "log1p": unary("log1p", "torch.log1p(a)", POSITIVE),
    "logit": unary("logit", "torch.logit(a)", BELOW_ONE),
    "sqrt": unary("sqrt", "torch.sqrt(a)", POSITIVE),
    "rsqrt": unary("rsqrt", "torch.rsqrt(a)", POSITIVE),
    "reciprocal": unary("reciprocal", "torch.reciprocal(a)", POSITIVE),
    "sin": unary("sin", "torch.sin(a)"),
    "cos": unary("cos", "torch.cos(a)"),
    "tan": unary("tan", "torch.tan(a)", BELOW_ONE),
    "atan": unary("atan", "torch.atan(a)"),
    "tanh": unary("tanh", "torch.tanh(a)"),
    "erf": unary("erf", "torch.erf(a)"),
    "sigmoid": unary("sigmoid", "torch.sigmoid(a)"),
    "silu": unary("silu", "torch.nn.functional.silu(a.float())"),
    "gelu": unary("gelu", "torch.nn.functional.gelu(a.float())"),
    "leaky_relu": leaky_relu,
    "pow_scalar": pow_scalar,
    "clamp": clamp,
    "clamp_scalar": clamp,
    "where": where,
    "typecast": cast("typecast"),
    "to_dtype": cast("to_dtype"),
    # Along dimensions.
    "sum": reduction("sum", "torch.sum"),
    "mean": reduction("mean", "torch.mean"),
    "max": reduction("max", "torch.amax"),
    "min": reduction("min", "torch.amin"),
    "prod": reduction("prod", "torch.prod", NEAR_ONE, takes_one_dim=True),
    "cumsum": cumsum("cumsum"),
    "moreh_cumsum": cumsum("moreh_cumsum"),
    "softmax": softmax,
    "sort": sort,
    "topk": topk,
    # Layers of a network.
    "conv2d": layers.conv2d,
    "max_pool2d": layers.max_pool2d,
    "matmul": layers.matmul("matmul"),
    "linear": layers.matmul("linear"),
    "embedding": layers.embedding,
    "rms_norm": layers.norm("rms_norm"),
    "layer_norm": layers.norm("layer_norm"),
    "batch_norm_inference": layers.batch_norm,
    "scaled_dot_product_attention": layers.attention,
    "rotary_embedding": layers.rotary_embedding,
    # Ops that only move data.
    "reshape": reshape,
    "permute": permute,
    "transpose": transpose,
    "slice": slice_,
    "slice_static": slice_,
    "concat": concat,
    "pad": pad,
    "repeat": repeat,
    "repeat_interleave": repeat_interleave,
    "concatenate_heads": concatenate_heads,
    "to_layout": to_layout,
    "to_device": to_device,
    "from_device": from_device,
    "to_memory_config": to_memory_config,
    # Ops that make a tensor.
    "full": full,
    "ones": filled("ones"),
    "zeros": filled("zeros"),
    "empty": empty,
    "arange": arange,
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
