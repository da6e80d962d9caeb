"""The plan of an ATen call, which goes to the device through the torch_ttnn backend of `torch.compile`.

To add an op that takes any floats and returns one tensor, add its name to _PLAIN.
"""

import keyword
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pipeline.outputs.repro import plan
from pipeline.outputs.repro.plan import ANY, BELOW_ONE, FEW, MASK, POSITIVE, WHOLE, Code, Domain, Plan, require
from pipeline.query.snapshot import Row

# A trace keeps tensors and other values apart. Only its signature has their order and their types.
_DECLARATION = re.compile(r"(?:\(|, )([\w\[\]]+)(?:<[^=>]*>)? (\w+)(?= =|, |\)$)", re.ASCII)
_TORCH_NAMES = """bfloat16 float16 float32 float64 int8 int16 int32 int64 uint8 bool strided contiguous_format
    channels_last preserve_format"""
_WORDS: dict[str, Any] = {
    "None": None,
    "True": True,
    "False": False,
    "nan": math.nan,
    "cpu": Code('torch.device("cpu")'),
    **{word: Code(f'"{word}"') for word in ("none", "tanh")},
    **{f"torch.{name}": Code(f"torch.{name}") for name in _TORCH_NAMES.split()},
}


class Tensor(NamedTuple):
    shape: list[int]


class Arguments(dict[str, Any]):
    """Each is a Tensor, a plain value, a piece of Code, or a list of those."""

    def __init__(self, trace: Row) -> None:
        tensors, attributes = defaultdict(list), trace["attributes"]
        for tensor in trace["inputs"]:
            tensors[tensor["name"]].append(Tensor(plan.shape_of(tensor)))
        for name, value in attributes.items():
            plan.check_published(name, value)
        declared = _DECLARATION.findall(trace["signature"])
        names = sorted(name for _, name in declared)
        are_public = all(name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_" for name in names)
        is_python = names == sorted({*tensors, *attributes}) and are_public
        require(is_python, "its arguments are not those of a call in Python")
        super().__init__({name: _argument(kind, name, tensors[name], attributes.get(name)) for kind, name in declared})

    def of_type(self, name: str, kind: type) -> Any:
        reason = f"the argument {name} is missing, or is not of the type that the op takes"
        require(isinstance(self.get(name), kind), reason)
        return self[name]

    def size(self, dim: int, name: str = "self") -> int:
        shape: list[int] = self.of_type(name, Tensor).shape
        return shape[plan.axis(dim, shape)]


def _argument(kind: str, name: str, tensors: list[Tensor], value: Row | None) -> Any:
    if value is None:
        return tensors if "List" in kind else tensors[0]
    if value["text"] == "?":
        require(kind.startswith("Optional"), f"the value of '{name}' is not published")
        return None
    for part in ("bool", "int", "float", "ints"):
        if value[part] is not None:
            return value[part]
    if value["floats"] is not None:
        return [math.nan if item is None else item for item in value["floats"]]
    # In a list that holds None too, each tensor stands as its shape.
    remaining = list(tensors)
    words = [value["text"]] if value["words"] is None else value["words"]
    items = [remaining.pop(0) if word.startswith("[") and remaining else _WORDS.get(word, ...) for word in words]
    require(... not in items, f"the argument {name} = {value['text']} has no known translation to torch")
    return items[0] if value["words"] is None else items


def view_is_within_input(given: Arguments) -> None:
    sizes, strides = ([one for one in given.of_type(name, list) if isinstance(one, int)] for name in ("size", "stride"))
    last = given.of_type("storage_offset", int) if given.get("storage_offset") else 0
    last += sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=False))
    elements = math.prod(given.of_type("self", Tensor).shape)
    require(last < elements, "it reads beyond its input, a view of a tensor that is not published")


class Op(NamedTuple):
    # By argument. A tensor that is named nowhere holds any bfloat16.
    domains: Mapping[str, Domain | Callable[[Arguments], Domain]] = {}
    dtypes: Mapping[str, str] = {}
    # For an argument of indices: the size that they index, given its place in a list of indices.
    indices: Mapping[str, Callable[[Arguments, int], int]] = {}
    # What is compared: its `only` tensor, the `first` of several, or `each`.
    outputs: str = "only"
    # Refuses arguments that are valid only for tensors other than those that the script makes.
    check: Callable[[Arguments], None] = lambda _: None


_PLAIN = """
    convolution.default view.default slice.Tensor add.Tensor add.Scalar clone.default mul.Tensor mul.Scalar cat.default
    relu.default _to_copy.default addmm.default expand.default permute.default transpose.int unsqueeze.default
    t.default mm.default bmm.default baddbmm.default _unsafe_view.default select.int detach.default alias.default
    hardtanh.default slice_scatter.default select_scatter.default sub.Tensor sub.Scalar rsub.Scalar div.Scalar
    mean.dim mean.default sum.dim_IntList sum.default max.default min.default
    amax.default amin.default argmax.default cumsum.default linalg_vector_norm.default constant_pad_nd.default
    clamp.default clamp_min.default clamp_max.default maximum.default minimum.default gelu.default sigmoid.default
    silu.default tanh.default elu.default leaky_relu.default hardswish.default hardsigmoid.default erf.default
    exp.default expm1.default sin.default cos.default atan.default abs.default neg.default sign.default ceil.default
    floor.default round.default trunc.default remainder.Scalar pow.Scalar stack.default roll.default flip.default
    squeeze.dim squeeze.default repeat.default copy.default tril.default triu.default avg_pool2d.default
    _adaptive_avg_pool2d.default lt.Scalar lt.Tensor le.Scalar le.Tensor gt.Scalar gt.Tensor ge.Scalar ge.Tensor
    zeros.default ones.default full.default arange.default arange.start arange.start_step scalar_tensor.default
    zeros_like.default ones_like.default full_like.default new_zeros.default new_ones.default new_full.default
    zero.default fill.Scalar fill.Tensor lift_fresh_copy.default threshold_backward.default hardtanh_backward.default
    slice_backward.default select_backward.default sigmoid_backward.default gelu_backward.default elu_backward.default
    hardsigmoid_backward.default avg_pool2d_backward.default _softmax_backward_data.default
    _log_softmax_backward_data.default
"""
_MAY_REPEAT = "its indices may be masks, and random indices that repeat give no defined result"
_VARIANCES = {"running_var": POSITIVE, "save_invstd": POSITIVE, "rstd": POSITIVE}


def _base_of_power(given: Arguments) -> Domain:
    exponent = given.get("exponent")
    return ANY if isinstance(exponent, int | float) and exponent >= 0 and exponent % 1 == 0 else POSITIVE


_BY_NAMES = {
    _PLAIN: Op(),
    """log.default log2.default log1p.default sqrt.default rsqrt.default reciprocal.default
    pow.Tensor_Tensor""": Op({"self": POSITIVE}),
    "pow.Tensor_Scalar": Op({"self": _base_of_power}),
    "acos.default asin.default": Op({"self": BELOW_ONE}),
    "div.Tensor floor_divide.default remainder.Tensor": Op({"other": POSITIVE}),
    "eq.Scalar eq.Tensor ne.Scalar ne.Tensor": Op({"self": FEW, "other": FEW}),
    "logical_not.default all.default any.default": Op({"self": MASK}),
    "_softmax.default _log_softmax.default": Op(
        check=lambda given: require("half_to_float" in given, "the page leaves out the argument half_to_float")
    ),
    "bitwise_not.default": Op({"self": WHOLE}, {"self": "int32"}),
    "masked_fill.Scalar masked_fill.Tensor native_dropout_backward.default": Op({"mask": MASK}, {"mask": "bool"}),
    "where.self": Op({"condition": MASK}, {"condition": "bool"}),
    "as_strided.default as_strided_scatter.default": Op(check=view_is_within_input),
    # The other outputs of these are statistics or indices, which models discard and the backend may not compute.
    """_native_batch_norm_legit_no_training.default _native_batch_norm_legit_functional.default topk.default
    native_layer_norm.default native_group_norm.default
    max_pool2d_with_indices.default""": Op(_VARIANCES, outputs="first"),
    """split.Tensor split_with_sizes.default unbind.int convolution_backward.default
    native_batch_norm_backward.default native_layer_norm_backward.default""": Op(_VARIANCES, outputs="each"),
    "embedding.default": Op(indices={"indices": lambda given, _: given.size(0, "weight")}),
    "embedding_dense_backward.default": Op(indices={"indices": lambda given, _: given.of_type("num_weights", int)}),
    "index_select.default gather.default": Op(
        indices={"index": lambda given, _: given.size(given.of_type("dim", int))}
    ),
    "index.Tensor _unsafe_index.Tensor": Op(indices={"indices": Arguments.size}),
    "index_put.default _unsafe_index_put.default": Op(
        indices={"indices": Arguments.size}, check=lambda given: require(given.get("accumulate") is True, _MAY_REPEAT)
    ),
    "max_pool2d_with_indices_backward.default": Op(
        indices={"indices": lambda given, _: given.size(-2) * given.size(-1)}
    ),
    "nll_loss_forward.default": Op(indices={"target": lambda given, _: given.size(-1)}, outputs="first"),
}
OPS = {name: op for names, op in _BY_NAMES.items() for name in names.split()}

# Ops that are left out on purpose.
REFUSED = {
    **dict.fromkeys(("rand.default", "bernoulli.p", "native_dropout.default"), "its result is random"),
    **dict.fromkeys(("empty.memory_format", "new_empty_strided.default"), "its result is undefined"),
    **dict.fromkeys(("sym_size.int", "_assert_async.msg"), "it returns no tensor"),
    "_scaled_dot_product_flash_attention.default": "torch no longer runs this op on a CPU",
}
_LARGEST_BFLOAT16 = 3.3895313892515355e38


def plan_of(trace: Row) -> Plan:
    name = trace["op"].removeprefix("aten.") if trace["op"].startswith("aten.") else ""
    require(name in OPS, REFUSED.get(name, f"{trace['op']} is not among the ops that optrace can call"))
    op, given = OPS[name], Arguments(trace)
    op.check(given)
    # The backend's own tests use bfloat16. A fill value beyond its range shows that the model used float32.
    is_wide = any(isinstance(one, float) and _LARGEST_BFLOAT16 < abs(one) < math.inf for one in given.values())
    float_dtype = "float32" if is_wide else "bfloat16"
    tensors: dict[str, str] = {}
    values: dict[str, Any] = {}

    def code(key: str, value: Any, place: int = 0) -> str:
        """Of an argument. It notes the tensors to make, and the values to fill in."""
        if isinstance(value, list) and any(isinstance(item, Tensor) for item in value):
            return f"[{', '.join(code(key, item, place) if item else 'None' for place, item in enumerate(value))}]"
        if not isinstance(value, Tensor):
            values[key] = value
            return f"${key}"
        # Numbered, because a page's own names could hide those of the script.
        variable, domain, dtype = f"x{len(tensors)}", op.domains.get(key, ANY), op.dtypes.get(key, float_dtype)
        if key in op.indices:
            values[f"{variable}_bound"] = size = op.indices[key](given, place)
            require(size > 0, "it indexes a dimension that is empty")
            domain, dtype = Domain((0, f"${variable}_bound")), "int64"
        values[f"{variable}_shape"] = value.shape
        tensors[variable] = (domain(given) if callable(domain) else domain).code(f"${variable}_shape", f"torch.{dtype}")
        return variable

    # `self` cannot be a keyword in every version of torch.
    positional = list(given)[: list(given).index("self") + 1] if "self" in given else []
    arguments = [("" if key in positional else f"{key}=") + code(key, value) for key, value in given.items()]
    call, variables = f"torch.ops.aten.{name}({', '.join(arguments)})", ", ".join(tensors)
    on_cpu = [f"{variable} = {made}" for variable, made in tensors.items()]
    kept = "outputs[0]" if op.outputs == "first" else None
    if not kept and isinstance(mask := given.get("output_mask"), list):
        kept = f"[{', '.join(f'outputs[{place}]' for place, is_wanted in enumerate(mask) if is_wanted)}]"
    body = [f"    outputs = {call}", f"    return {kept}"] if kept else [f"    return {call}"]
    on_cpu += ["", f"def call({variables}):", *body, "", f"expected = call({variables})"]
    on_device = [
        "options = torch_ttnn.TorchTtnnOption(device=device)",
        "compiled = torch.compile(call, backend=torch_ttnn.backend, options=options)",
        f"actual = compiled({variables})",
    ]
    notes = [f"The page gives no dtypes, so floats are taken to be {float_dtype}."] if variables else []
    return Plan(on_cpu, on_device, ["torch_ttnn", "ttnn"], values, notes, has_several_outputs=op.outputs == "each")
