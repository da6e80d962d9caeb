"""The TTNN ops that can be reproduced, by their name in a trace.

To add one, write its `Recipe` in `_BY_NAMES`, or a function from a `Call` to one if it depends on the call.
"""

import math
from collections.abc import Callable

from pipeline.outputs.repro import plan
from pipeline.outputs.repro.plan import ANY, BELOW_ONE, FEW, LARGE, MASK, NEAR_ONE, POSITIVE, WHOLE, Domain, require
from pipeline.outputs.repro.ttnn.call import ROWS_IN_DRAM, ROWS_ON_HOST, TILES_IN_DRAM, Call, Recipe, broadcast

# The whole numbers below these are exact in the dtype.
_MOST_INDICES = {"bfloat16": 256, "bfloat8_b": 128, "uint8": 256, "uint16": 1 << 16, "float32": 1 << 24}
# In ttnn an image is NHWC and the output is flattened to [1, 1, N * H * W, C]. In torch both are NCHW.
_FLATTENED = "images.permute(0, 2, 3, 1).flatten(0, 2)[None, None]"
_WINDOW = "kernel_size=$kernel_size, stride=$stride, padding=$padding, dilation=$dilation"
_COMPUTE = "compute_kernel_config=$compute_config"


def binary(reference: str, *domains: Domain, gives_fractions: bool = False) -> Recipe:
    return Recipe("a, b, dtype=$out_dtype", reference, operands=2, domains=domains, gives_fractions=gives_fractions)


def neg(call: Call) -> Recipe:
    require(not call.output_dtype.startswith("uint"), "it negates an unsigned integer, which has no reference")
    return Recipe("a", "-a")


def pow_scalar(call: Call) -> Recipe:
    exponent = call.number("rhs")
    is_root = exponent < 0 or not float(exponent).is_integer()
    domains = [POSITIVE if is_root else ANY]
    return Recipe("a, $rhs", "a.float().pow($rhs)", domains=domains, gives_fractions=is_root, function="pow")


def typecast(call: Call) -> Recipe:
    return Recipe("a, $out_dtype", "a.to($torch_dtype)", domains=[WHOLE if call.gives_integers else ANY])


def reduction(call: Call) -> Recipe:
    (shape,) = call.operands(1)
    reduces_all = call.flag("all_dimensions") or "dim_arg" not in call.attributes
    dims = call.define("dim_arg", list(range(len(shape)))) if reduces_all else call.integers("dim_arg")
    axes = {plan.axis(dim, shape) for dim in dims}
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
        settings=[] if is_product else [_COMPUTE],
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
    order = [plan.axis(dim, shape) for dim in call.integers("permutation", len(shape))]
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
    return Recipe("a, $begins, $ends, $step", "a[tuple(map(slice, $begins, $ends, $step))]", sizes, function="slice")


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
        settings=["use_multicore=$use_multicore"],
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
    joined = [shape[0], shape[2], shape[1] * shape[3]]
    return Recipe("a", "a.transpose(1, 2).flatten(2)", joined, function="transformer.concatenate_heads")


def to_layout(call: Call) -> Recipe:
    call.operands(1)
    return Recipe(
        "a, $out_layout" if call.dtypes == [call.output_dtype] else "a, $out_layout, dtype=$out_dtype",
        "a",
        takes_memory_config=call.inputs[0]["memory_space"] != "system_memory",
        usual_placements=[ROWS_IN_DRAM if call.output["layout"] == "tile" else TILES_IN_DRAM],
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
    return _made(call, "$out_shape, $value", "torch.full($out_shape, $value, dtype=torch.float64).to($torch_dtype)")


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


def matmul(call: Call) -> Recipe:
    """`linear` is a `matmul` that may have a bias."""
    left, right, *bias = call.operands(2, 3 if call.op == "linear" else None)
    require(min(len(left), len(right)) >= 2, "one of its inputs is not a matrix")
    arguments, first, second = "a, b, bias=c" if bias else "a, b", "a.float()", "b.float()"
    if call.flag("transpose_a"):
        arguments, first, left = f"{arguments}, transpose_a=True", f"{first}.mT", [*left[:-2], left[-1], left[-2]]
    if call.flag("transpose_b"):
        arguments, second, right = f"{arguments}, transpose_b=True", f"{second}.mT", [*right[:-2], right[-1], right[-2]]
    require(left[-1] == right[-2], f"the shapes {left} and {right} cannot be multiplied")
    if call.has_activation_outside("matmul_program_config"):
        arguments += ", activation=$activation"
    return Recipe(
        f"{arguments}, dtype=$out_dtype",
        call.activated(f"{first} @ {second}{' + c' if bias else ''}"),
        broadcast([*broadcast(left[:-2], right[:-2]), left[-2], right[-1]], *bias),
        settings=[_COMPUTE, "program_config=$matmul_program_config"],
    )


def embedding(call: Call) -> Recipe:
    indices, table = call.operands(2)
    require(len(table) >= 2 and set(table[:-2]) <= {1} and table[-2], f"its table has the shape {table}")
    call.define("rows", min(table[-2], _MOST_INDICES.get(call.dtypes[0], table[-2])))
    return Recipe(
        "a, b, layout=$out_layout, dtype=$out_dtype",
        "b[a.long()]" if len(table) == 2 else "b.flatten(0, -2)[a.long()]",
        [*indices, table[-1]],
        domains=[Domain((0, "$rows"))],
        usual_placements=[ROWS_IN_DRAM] * 2,
    )


def norm(call: Call) -> Recipe:
    given = _optional_operands(call, 1, ["weight", "bias"])
    shape, *others = call.shapes
    require(shape and all(one == shape[-1:] for one in others), "its weight or bias is not one row of its input")
    scaled = "".join(f" {'*' if role == 'weight' else '+'} {name}" for role, name in given.items())
    return Recipe(
        ", ".join(["a, epsilon=$epsilon", *map("=".join, given.items())]),
        f"x * torch.rsqrt(x.square().mean(-1, keepdim=True) + $epsilon){scaled}",
        shape,
        gives_fractions=True,
        steps=["x = a.float() - a.float().mean(-1, keepdim=True)" if call.op == "layer_norm" else "x = a.float()"],
        settings=[_COMPUTE],
    )


def batch_norm_inference(call: Call) -> Recipe:
    shape, *others = call.operands(5)
    require(len(shape) == 4 and others == [[1, shape[1], 1, 1]] * 4, "its statistics are not one for each channel")
    return Recipe(
        "a, running_mean=b, running_var=c, weight=d, bias=e, training=False, eps=$epsilon",
        "(a.float() - b) * torch.rsqrt(c.float() + $epsilon) * d + e",
        shape,
        domains=[ANY, ANY, POSITIVE],
        settings=[_COMPUTE],
        function="batch_norm",
    )


def scaled_dot_product_attention(call: Call) -> Recipe:
    has_mask = bool(_optional_operands(call, 3, ["attn_mask"]))
    query, key, value, *mask = call.shapes
    fits = len(query) == len(key) == len(value) == 4 and key[1] and key[:3] == value[:3]
    fits = fits and (query[0], query[3]) == (key[0], key[3]) and query[1] % key[1] == 0
    require(fits, f"the shapes {query}, {key} and {value} are not a query, key and value")
    scores = [*query[:3], key[2]]
    require(broadcast(scores, *mask) == scores, "its mask is larger than its scores")
    require(not (call.flag("is_causal", True) and has_mask), "it is causal and has a mask too")
    options = "is_causal=$is_causal" + (", scale=$scale" if "scale" in call.attributes else "")
    tensors = "a.float(), b.float(), c.float()" + (", d.float()" if has_mask else "")
    return Recipe(
        f"a, b, c, {'attn_mask=d, ' if has_mask else ''}{options}",
        f"torch.nn.functional.scaled_dot_product_attention({tensors}, {options}, enable_gqa=True)",
        [*query[:3], value[3]],
        settings=[_COMPUTE],
        function="transformer.scaled_dot_product_attention",
    )


def rotary_embedding(call: Call) -> Recipe:
    shape, cosines, sines = call.operands(3)
    is_plain = len(shape) == 4 and shape[3] % 2 == 0 and cosines == sines == [1, 1, *shape[2:]]
    require(is_plain, "its sines and cosines are not one for each position of its input")
    require(shape[2] % 32 == 0, "it pads its sequence to whole tiles, with values that have no reference")
    steps, function = ["first, second = a.float().chunk(2, dim=-1)"], "experimental.rotary_embedding"
    reference = "a.float() * b + torch.cat([-second, first], dim=-1) * c"
    return Recipe("a, b, c", reference, shape, steps=steps, settings=[_COMPUTE], function=function)


def _optional_operands(call: Call, required: int, roles: list[str]) -> dict[str, str]:
    """The name of the input in each role that is given. `operandSegmentSizes` says which those are."""
    count = len(call.operands(required, required + len(roles))) - required
    present = [1] * count
    if "operandSegmentSizes" in call.attributes:
        present = call.integers("operandSegmentSizes")[required:]
    given = [role for role, size in zip(roles, present, strict=False) if size]
    require(len(given) == count, f"it has an input other than {' or '.join(roles)}")
    return dict(zip(given, call.names[required:], strict=False))


def conv2d(call: Call) -> Recipe:
    _, weight, *bias = call.operands(2, 3)
    channels, filters, groups = (call.integer(name) for name in ("in_channels", "out_channels", "groups"))
    require(groups > 0 and channels % groups == filters % groups == 0, f"its channels do not make {groups} groups")
    plain = [filters, channels // groups, *call.integers("kernel_size", 2)]
    require(weight == plain or weight[:2] != [1, 1], "an earlier call has rearranged its weights for the device")
    require(weight == plain, f"its weights have the shape {weight}, but its attributes describe {plain}")
    require(bias in ([], [[1, 1, 1, filters]]), f"its bias does not have the shape {[1, 1, 1, filters]}")
    call.understands("activation", not call.has_activation_outside("conv2d_config"))
    steps, padding, positions = _window(call, "in_channels")
    call.define("sides", padding[2:] + padding[:2])
    steps.append("images = torch.nn.functional.pad(images, $sides)")
    tensors = "images, b.float(), c.float().flatten()" if bias else "images, b.float(), None"
    steps.append(f"images = torch.nn.functional.conv2d({tensors}, $stride, 0, $dilation, $groups)")
    return Recipe(
        f"input_tensor=a, weight_tensor=b, {'bias_tensor=c, ' if bias else ''}device=device, "
        "in_channels=$in_channels, out_channels=$out_channels, batch_size=$batch_size, "
        f"input_height=$input_height, input_width=$input_width, {_WINDOW}, groups=$groups, dtype=$out_dtype",
        call.activated(_FLATTENED),
        [1, 1, positions, filters],
        steps=steps,
        settings=["conv_config=$conv2d_config", "compute_config=$compute_config", "slice_config=$conv2d_slice_config"],
        usual_placements=[ROWS_IN_DRAM, ROWS_ON_HOST, ROWS_ON_HOST],
    )


def max_pool2d(call: Call) -> Recipe:
    call.operands(1)
    steps, (top, bottom, left, right), positions = _window(call, "channels", call.flag("ceil_mode"))
    height, width = call.integers("kernel_size", 2)
    require(top == bottom <= height // 2 and left == right <= width // 2, "torch cannot pad a pool as it does")
    require(not call.flag("in_place_halo"), "ttnn no longer has in_place_halo")
    call.define("torch_padding", [top, left])
    window = "$kernel_size, $stride, $torch_padding, $dilation, $ceil_mode"
    return Recipe(
        "a, batch_size=$batch_size, input_h=$input_height, input_w=$input_width, channels=$channels, "
        f"{_WINDOW}, ceil_mode=$ceil_mode",
        _FLATTENED,
        [1, 1, positions, call.integer("channels")],
        steps=[*steps, f"images = torch.nn.functional.max_pool2d(images, {window})"],
        settings=["reallocate_halo_output=$reallocate_halo_output", "config_tensor_in_dram=$config_tensors_in_dram"],
        usual_placements=[ROWS_IN_DRAM],
    )


def _window(call: Call, channels: str, rounds_up: bool = False) -> tuple[list[str], list[int], int]:
    """The steps that give torch's `images`, the padding (top, bottom, left, right), and the window's positions."""
    nhwc = [call.integer(name) for name in ("batch_size", "input_height", "input_width", channels)]
    shape, positions = call.shapes[0], nhwc[0]
    fits = math.prod(shape) == math.prod(nhwc) and shape[-1:] == nhwc[-1:]
    require(fits, f"its input has the shape {shape}, but its attributes describe {nhwc}")
    padding = call.integers("padding", 2, 4)
    require(min(padding) >= 0, f"the padding {padding} is negative")
    padding = padding if len(padding) == 4 else [padding[0], padding[0], padding[1], padding[1]]
    for side, size in enumerate(nhwc[1:3]):
        kernel, stride, dilation = (call.integers(one, 2)[side] for one in ("kernel_size", "stride", "dilation"))
        before, after = padding[2 * side : 2 * side + 2]
        room = size + before + after - dilation * (kernel - 1) - 1
        require(min(kernel, stride, dilation) > 0 and room >= 0, "its window does not fit its input")
        # Rounding up adds a last window, unless that would start in the padding.
        has_extra = rounds_up and room % stride > 0 and (room // stride + 1) * stride < size + before
        positions *= room // stride + 1 + has_extra
    images = f"images = a.float().reshape($batch_size, $input_height, $input_width, ${channels}).permute(0, 3, 1, 2)"
    return [images], padding, positions


def _real(names: str, domain: Domain = ANY, reference: str = "torch.{}(a)") -> dict[str, Recipe]:
    """Functions of a real number that have the same name in torch."""
    return {one: Recipe("a", reference.format(one), domains=[domain], gives_fractions=True) for one in names.split()}


_BY_NAMES: dict[str, Recipe | Callable[[Call], Recipe]] = {
    # Ops that work on each element alone.
    "add": binary("a + b"),
    "subtract": lambda call: binary("a - b", LARGE if call.output_dtype.startswith("uint") else ANY),
    "multiply": binary("a * b"),
    "div divide": binary("a / b", ANY, POSITIVE, gives_fractions=True),
    "remainder": binary("torch.remainder(a, b)", ANY, POSITIVE),
    "pow pow_tensor": binary("torch.pow(a, b)", POSITIVE, POSITIVE)._replace(function="pow"),
    **{name: binary(f"torch.{name}(a, b)") for name in ("maximum", "minimum")},
    **{name: binary(f"a {sign} b", FEW, FEW) for name, sign in {"eq": "==", "ne": "!="}.items()},
    **{name: binary(f"a {sign} b") for name, sign in {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}.items()},
    **{name: binary(f"torch.{name}(a, b)", MASK, MASK) for name in ("logical_and", "logical_or", "logical_xor")},
    "logical_not": Recipe("a", "torch.logical_not(a)", domains=[MASK]),
    **{name: Recipe("a", f"torch.{name}(a)") for name in ("abs", "sign", "floor", "ceil", "relu")},
    **_real("exp expm1 sin cos atan tanh erf sigmoid"),
    **_real("log log1p sqrt rsqrt reciprocal", POSITIVE),
    **_real("logit tan", BELOW_ONE),
    **_real("silu gelu", reference="torch.nn.functional.{}(a.float())"),
    "leaky_relu": Recipe(
        "a, $parameter", "torch.nn.functional.leaky_relu(a.float(), $parameter)", gives_fractions=True
    ),
    "clamp clamp_scalar": Recipe("a, min=$min, max=$max", "torch.clamp(a.float(), $min, $max)", function="clamp"),
    "where": Recipe("a, b, c", "torch.where(a.bool(), b, c)", operands=3, domains=[MASK]),
    "to_dtype": lambda call: typecast(call)._replace(takes_memory_config=False, usual_placements=[ROWS_ON_HOST]),
    # Ops that work along dimensions.
    "sum mean max min prod": reduction,
    "cumsum moreh_cumsum": Recipe("a, dim=$dim", "torch.cumsum(a.float(), dim=$dim)"),
    "softmax": Recipe(
        "a, dim=$dimension",
        "torch.softmax(a.float(), dim=$dimension)",
        gives_fractions=True,
        settings=[_COMPUTE, "numeric_stable=$numericStable"],
    ),
    "sort": _values_only("torch.sort", "a, dim=$dim, descending=$descending, stable=$stable"),
    "matmul linear": matmul,
    "rms_norm layer_norm": norm,
    # Ops that only move data, or make it.
    "slice slice_static": slice_,
    "to_device": Recipe("a, device", "a", usual_placements=[ROWS_ON_HOST]),
    "from_device": Recipe("a", "a", takes_memory_config=False),
    "to_memory_config": Recipe("a, $out_memory", "a", takes_memory_config=False),
    "ones zeros": lambda call: _made(call, "$out_shape", f"torch.{call.op}($out_shape)"),
    # Ops that have a function of their own name.
    **{one.__name__: one for one in (neg, pow_scalar, topk, reshape, permute, transpose, concat, pad, repeat)},
    **{one.__name__: one for one in (repeat_interleave, concatenate_heads, to_layout, full, empty, arange)},
    **{one.__name__: one for one in (typecast, embedding, batch_norm_inference, conv2d, max_pool2d)},
    **{one.__name__: one for one in (scaled_dot_product_attention, rotary_embedding)},
}
OPS = {op: entry for ops, entry in _BY_NAMES.items() for op in ops.split()}

# Ops that are left out on purpose, by the reason.
_REFUSALS = {
    "it works across a mesh of devices, and a script opens one device": """point_to_point mesh_shard mesh_partition
        all_gather all_reduce reduce_scatter collective_permute all_to_all_dispatch all_to_all_combine
        distribute_tensor aggregate_tensor""",
    "it is a step of the runtime, and computes nothing": """get_device write_tensor begin_trace_capture
        end_trace_capture execute_trace capture_or_execute_trace""",
    "it rearranges weights for the device, in an order that has no reference on the CPU": """prepare_conv2d_weights
        prepare_conv2d_bias""",
    "it only loads values that the compiler stored": "constant",
}
REFUSED = {op: reason for reason, ops in _REFUSALS.items() for op in ops.split()}
