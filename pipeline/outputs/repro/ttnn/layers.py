"""The layers of a network: products, embeddings, norms, attention, convolutions and pools."""

import math

from pipeline.outputs.repro.plan import ANY, POSITIVE, indices_below, require
from pipeline.outputs.repro.ttnn.call import COMPUTE, ROWS_IN_DRAM, ROWS_ON_HOST, Call, Recipe, Shape, broadcast

# The whole numbers below these are exact in the dtype.
_MOST_INDICES = {"bfloat16": 256, "bfloat8_b": 128, "uint8": 256, "uint16": 1 << 16, "float32": 1 << 24}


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
        settings=COMPUTE | {"matmul_program_config": "program_config"},
    )


def embedding(call: Call) -> Recipe:
    indices, table = call.operands(2)
    require(len(table) >= 2 and set(table[:-2]) <= {1} and table[-2], f"its table has the shape {table}")
    call.define("rows", min(table[-2], _MOST_INDICES.get(call.dtypes[0], table[-2])))
    return Recipe(
        "a, b, layout=$out_layout, dtype=$out_dtype",
        "b[a.long()]" if len(table) == 2 else "b.flatten(0, -2)[a.long()]",
        [*indices, table[-1]],
        domains=[indices_below("rows")],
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
        settings=COMPUTE,
    )


def batch_norm_inference(call: Call) -> Recipe:
    shape, *others = call.operands(5)
    require(len(shape) == 4 and others == [[1, shape[1], 1, 1]] * 4, "its statistics are not one for each channel")
    return Recipe(
        "a, running_mean=b, running_var=c, weight=d, bias=e, training=False, eps=$epsilon",
        "(a.float() - b) * torch.rsqrt(c.float() + $epsilon) * d + e",
        shape,
        domains=[ANY, ANY, POSITIVE],
        settings=COMPUTE,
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
        settings=COMPUTE,
    )


def rotary_embedding(call: Call) -> Recipe:
    shape, cosines, sines = call.operands(3)
    is_plain = len(shape) == 4 and shape[3] % 2 == 0 and cosines == sines == [1, 1, *shape[2:]]
    require(is_plain, "its sines and cosines are not one for each position of its input")
    require(shape[2] % 32 == 0, "it pads its sequence to whole tiles, with values that have no reference")
    steps = ["first, second = a.float().chunk(2, dim=-1)"]
    reference = "a.float() * b + torch.cat([-second, first], dim=-1) * c"
    return Recipe("a, b, c", reference, shape, steps=steps, settings=COMPUTE)


def _optional_operands(call: Call, required: int, roles: list[str]) -> dict[str, str]:
    """The name of the input in each role that is given. `operandSegmentSizes` says which those are."""
    count = len(call.operands(required, required + len(roles))) - required
    present = [1] * count
    if "operandSegmentSizes" in call.attributes:
        present = call.integers("operandSegmentSizes")[required:]
    given = [role for role, size in zip(roles, present, strict=False) if size]
    require(len(given) == count, f"it has an input other than {' or '.join(roles)}")
    return dict(zip(given, call.names[required:], strict=False))


# In ttnn an image is NHWC and the output is flattened to [1, 1, N * H * W, C]. In torch both are NCHW.
_FLATTENED = "images.permute(0, 2, 3, 1).flatten(0, 2)[None, None]"
_WINDOW = "kernel_size=$kernel_size, stride=$stride, padding=$padding, dilation=$dilation"


def conv2d(call: Call) -> Recipe:
    _, weight, *bias = call.operands(2, 3)
    channels, filters, groups = (call.integer(name) for name in ("in_channels", "out_channels", "groups"))
    require(groups > 0 and channels % groups == filters % groups == 0, f"its channels do not make {groups} groups")
    plain = [filters, channels // groups, *call.integers("kernel_size", 2)]
    require(weight == plain or weight[:2] != [1, 1], "an earlier call has rearranged its weights for the device")
    require(weight == plain, f"its weights have the shape {weight}, but its attributes describe {plain}")
    require(bias in ([], [[1, 1, 1, filters]]), f"its bias does not have the shape {[1, 1, 1, filters]}")
    call.understands("activation", not call.has_activation_outside("conv2d_config"))
    steps, padding = [_images(call, "in_channels")], _padding(call)
    if padding[0] == padding[1] and padding[2] == padding[3]:
        call.define("torch_padding", padding[::2])
    else:
        call.define("sides", padding[2:] + padding[:2])
        call.define("torch_padding", 0)
        steps.append("images = torch.nn.functional.pad(images, $sides)")
    tensors = "images, b.float(), c.float().flatten()" if bias else "images, b.float(), None"
    steps.append(f"images = torch.nn.functional.conv2d({tensors}, $stride, $torch_padding, $dilation, $groups)")
    return Recipe(
        f"input_tensor=a, weight_tensor=b, {'bias_tensor=c, ' if bias else ''}device=device, "
        "in_channels=$in_channels, out_channels=$out_channels, batch_size=$batch_size, "
        f"input_height=$input_height, input_width=$input_width, {_WINDOW}, groups=$groups, dtype=$out_dtype",
        call.activated(_FLATTENED),
        _output_shape(call, filters),
        steps=steps,
        settings={
            "conv2d_config": "conv_config",
            "compute_config": "compute_config",
            "conv2d_slice_config": "slice_config",
        },
        usual_placements=[ROWS_IN_DRAM, ROWS_ON_HOST, ROWS_ON_HOST],
    )


def max_pool2d(call: Call) -> Recipe:
    call.operands(1)
    images, (top, bottom, left, right) = _images(call, "channels"), _padding(call)
    height, width = call.integers("kernel_size", 2)
    require(top == bottom <= height // 2 and left == right <= width // 2, "torch cannot pad a pool as it does")
    require(not call.flag("in_place_halo"), "ttnn no longer has in_place_halo")
    call.define("torch_padding", [top, left])
    window = "$kernel_size, $stride, $torch_padding, $dilation, $ceil_mode"
    return Recipe(
        "a, batch_size=$batch_size, input_h=$input_height, input_w=$input_width, channels=$channels, "
        f"{_WINDOW}, ceil_mode=$ceil_mode",
        _FLATTENED,
        _output_shape(call, call.integer("channels"), call.flag("ceil_mode")),
        steps=[images, f"images = torch.nn.functional.max_pool2d(images, {window})"],
        settings={
            "reallocate_halo_output": "reallocate_halo_output",
            "config_tensors_in_dram": "config_tensor_in_dram",
        },
        usual_placements=[ROWS_IN_DRAM],
    )


def _images(call: Call, channels: str) -> str:
    """The line that turns the first input into torch's form."""
    nhwc = [call.integer(name) for name in ("batch_size", "input_height", "input_width", channels)]
    shape = call.shapes[0]
    fits = math.prod(shape) == math.prod(nhwc) and shape[-1:] == nhwc[-1:]
    require(fits, f"its input has the shape {shape}, but its attributes describe {nhwc}")
    return f"images = a.float().reshape($batch_size, $input_height, $input_width, ${channels}).permute(0, 3, 1, 2)"


def _padding(call: Call) -> list[int]:
    """Top, bottom, left and right."""
    padding = call.integers("padding", 2, 4)
    require(min(padding) >= 0, f"the padding {padding} is negative")
    return padding if len(padding) == 4 else [padding[0], padding[0], padding[1], padding[1]]


def _output_shape(call: Call, channels: int, rounds_up: bool = False) -> Shape:
    positions = call.integer("batch_size")
    for side, name in enumerate(("input_height", "input_width")):
        kernel, stride, dilation = (call.integers(one, 2)[side] for one in ("kernel_size", "stride", "dilation"))
        before, after = _padding(call)[2 * side : 2 * side + 2]
        size = call.integer(name)
        room = size + before + after - dilation * (kernel - 1) - 1
        require(min(kernel, stride, dilation) > 0 and room >= 0, "its window does not fit its input")
        # Rounding up adds a last window, unless that would start in the padding.
        has_extra = rounds_up and room % stride > 0 and (room // stride + 1) * stride < size + before
        positions *= room // stride + 1 + has_extra
    return [1, 1, positions, channels]


OPS = {
    "matmul": matmul,
    "linear": matmul,
    "rms_norm": norm,
    "layer_norm": norm,
    **{one.__name__: one for one in (embedding, batch_norm_inference, conv2d, max_pool2d)},
    **{one.__name__: one for one in (scaled_dot_product_attention, rotary_embedding)},
}
