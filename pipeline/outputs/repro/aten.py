"""The plan of an ATen call, which goes to the device through the torch_ttnn backend of `torch.compile`.

To add an op that takes any floats and returns one tensor, add its name to _PLAIN.
"""

import keyword
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipeline.outputs.repro.plan import (
    ANY,
    BELOW_ONE,
    FEW,
    MASK,
    POSITIVE,
    WHOLE,
    Code,
    Domain,
    InexpressibleError,
    Plan,
    axis,
    check_published,
    indices_below,
    require,
    shape_of,
)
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


@dataclass(frozen=True)
class Tensor:
    shape: list[int]


class Arguments:
    """Each is a Tensor, a plain value, a piece of Code, or a list of those."""

    def __init__(self, trace: Row) -> None:
        tensors: dict[str, list[Tensor]] = {}
        for tensor in trace["inputs"]:
            tensors.setdefault(tensor["name"], []).append(Tensor(shape_of(tensor)))
        attributes = trace["attributes"]
        for name, value in attributes.items():
            check_published(name, value)
        declared = _DECLARATION.findall(trace["signature"])
        names = [name for _, name in declared]
        if sorted(names) != sorted({*tensors, *attributes}) or not all(map(_is_name, names)):
            raise InexpressibleError("its arguments are not those of a call in Python")
        self.by_name = {
            name: _argument(kind, name, tensors.get(name, []), attributes.get(name)) for kind, name in declared
        }

    def shape(self, name: str) -> list[int]:
        return list(self._of_type(name, Tensor).shape)

    def size(self, name: str, dim: int) -> int:
        shape = self.shape(name)
        return shape[axis(dim, shape)]

    def integer(self, name: str) -> int:
        return int(self._of_type(name, int))

    def integers(self, name: str) -> list[int]:
        return [item for item in self._of_type(name, list) if isinstance(item, int)]

    def _of_type(self, name: str, kind: type) -> Any:
        if not isinstance(self.by_name.get(name), kind):
            raise InexpressibleError(f"the argument {name} is missing, or is not of the type that the op takes")
        return self.by_name[name]


def _is_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")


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
    sizes, strides = given.integers("size"), given.integers("stride")
    offset = given.integer("storage_offset") if given.by_name.get("storage_offset") else 0
    last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=False))
    require(
        last < math.prod(given.shape("self")), "it reads beyond its input, a view of a tensor that is not published"
    )


def has_half_to_float(given: Arguments) -> None:
    require("half_to_float" in given.by_name, "the page leaves out the argument half_to_float")


def accumulates(given: Arguments) -> None:
    reason = "its indices may be masks, and random indices that repeat give no defined result"
    require(given.by_name.get("accumulate") is True, reason)


@dataclass(frozen=True)
class Op:
    # By argument. A tensor that is named nowhere holds any bfloat16.
    domains: Mapping[str, Domain | Callable[[Arguments], Domain]] = field(default_factory=dict)
    dtypes: dict[str, str] = field(default_factory=dict)
    # For an argument of indices: the size that they index, given its place in a list of indices.
    indices: dict[str, Callable[[Arguments, int], int]] = field(default_factory=dict)
    # What is compared: its `only` tensor, the `first` of several, or `each`.
    outputs: str = "only"
    # Refuses arguments that are valid only for tensors other than those that the script makes.
    check: Callable[[Arguments], None] | None = None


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
_POSITIVE_INPUT = "log.default log2.default log1p.default sqrt.default rsqrt.default reciprocal.default"
_VARIANCES = {"running_var": POSITIVE, "save_invstd": POSITIVE, "rstd": POSITIVE}


def _each(names: str, op: Op) -> dict[str, Op]:
    return dict.fromkeys(names.split(), op)


def _mask(name: str) -> Op:
    return Op({name: MASK}, {name: "bool"})


def _base_of_power(given: Arguments) -> Domain:
    exponent = given.by_name.get("exponent")
    return ANY if isinstance(exponent, int | float) and exponent >= 0 and exponent % 1 == 0 else POSITIVE


OPS: dict[str, Op] = {
    **_each(_PLAIN, Op()),
    **_each(f"{_POSITIVE_INPUT} pow.Tensor_Tensor", Op({"self": POSITIVE})),
    "pow.Tensor_Scalar": Op({"self": _base_of_power}),
    **_each("acos.default asin.default", Op({"self": BELOW_ONE})),
    **_each("div.Tensor floor_divide.default remainder.Tensor", Op({"other": POSITIVE})),
    **_each("eq.Scalar eq.Tensor ne.Scalar ne.Tensor", Op({"self": FEW, "other": FEW})),
    **_each("logical_not.default all.default any.default", Op({"self": MASK})),
    **_each("_softmax.default _log_softmax.default", Op(check=has_half_to_float)),
    "bitwise_not.default": Op({"self": WHOLE}, {"self": "int32"}),
    **_each("masked_fill.Scalar masked_fill.Tensor native_dropout_backward.default", _mask("mask")),
    "where.self": _mask("condition"),
    **_each("as_strided.default as_strided_scatter.default", Op(check=view_is_within_input)),
    # The other outputs of these are statistics or indices, which models discard and the backend may not compute.
    **_each(
        """_native_batch_norm_legit_no_training.default _native_batch_norm_legit_functional.default
        native_layer_norm.default native_group_norm.default max_pool2d_with_indices.default topk.default""",
        Op(_VARIANCES, outputs="first"),
    ),
    **_each(
        """split.Tensor split_with_sizes.default unbind.int convolution_backward.default
        native_batch_norm_backward.default native_layer_norm_backward.default""",
        Op(_VARIANCES, outputs="each"),
    ),
    "embedding.default": Op(indices={"indices": lambda given, _: given.size("weight", 0)}),
    "embedding_dense_backward.default": Op(indices={"indices": lambda given, _: given.integer("num_weights")}),
    **_each(
        "index_select.default gather.default",
        Op(indices={"index": lambda given, _: given.size("self", given.integer("dim"))}),
    ),
    **_each(
        "index.Tensor _unsafe_index.Tensor", Op(indices={"indices": lambda given, place: given.size("self", place)})
    ),
    **_each(
        "index_put.default _unsafe_index_put.default",
        Op(indices={"indices": lambda given, place: given.size("self", place)}, check=accumulates),
    ),
    "max_pool2d_with_indices_backward.default": Op(
        indices={"indices": lambda given, _: given.size("self", -2) * given.size("self", -1)}
    ),
    "nll_loss_forward.default": Op(indices={"target": lambda given, _: given.size("self", -1)}, outputs="first"),
}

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
    if op.check:
        op.check(given)
    inputs = _Inputs(op, given)
    names = list(given.by_name)
    # `self` cannot be a keyword in every version of torch.
    positional = names[: names.index("self") + 1] if "self" in names else []
    arguments = [("" if one in positional else f"{one}=") + inputs.code(one) for one in names]
    call = f"torch.ops.aten.{name}({', '.join(arguments)})"
    variables = ", ".join(inputs.lines)
    return Plan(
        [
            *(f"{variable} = {code}" for variable, code in inputs.lines.items()),
            "",
            f"def call({variables}):",
            *(f"    {line}" for line in _body(op, given, call)),
            "",
            f"expected = call({variables})",
        ],
        [
            "options = torch_ttnn.TorchTtnnOption(device=device)",
            "compiled = torch.compile(call, backend=torch_ttnn.backend, options=options)",
            f"actual = compiled({variables})",
        ],
        ["torch_ttnn", "ttnn"],
        inputs.values,
        [f"The page gives no dtypes, so floats are taken to be {inputs.float_dtype}."] if variables else [],
        has_several_outputs=op.outputs == "each",
    )


def _body(op: Op, given: Arguments, call: str) -> list[str]:
    if op.outputs == "first":
        return [f"outputs = {call}", "return outputs[0]"]
    if isinstance(mask := given.by_name.get("output_mask"), list):
        wanted = ", ".join(f"outputs[{place}]" for place, is_wanted in enumerate(mask) if is_wanted)
        return [f"outputs = {call}", f"return [{wanted}]"]
    return [f"return {call}"]


class _Inputs:
    """Collects the tensors to make and the values to fill in, as each argument's code is asked for."""

    def __init__(self, op: Op, given: Arguments) -> None:
        self._op, self._given = op, given
        # The backend's own tests use bfloat16. A fill value beyond its range shows that the model used float32.
        scalars = [value for value in given.by_name.values() if isinstance(value, float)]
        self.float_dtype = "float32" if any(_LARGEST_BFLOAT16 < abs(one) < math.inf for one in scalars) else "bfloat16"
        self.lines: dict[str, str] = {}
        self.values: dict[str, Any] = {}

    def code(self, name: str) -> str:
        value = self._given.by_name[name]
        if isinstance(value, Tensor):
            return self._tensor(name, value, 0)
        if isinstance(value, list) and any(isinstance(item, Tensor) for item in value):
            items = [self._tensor(name, item, place) if item else "None" for place, item in enumerate(value)]
            return f"[{', '.join(items)}]"
        self.values[name] = value
        return f"${name}"

    def _tensor(self, name: str, tensor: Tensor, place: int) -> str:
        # Numbered, because a page's own names could hide those of the script.
        variable = f"x{len(self.lines)}"
        domain, dtype = self._op.domains.get(name, ANY), self._op.dtypes.get(name, self.float_dtype)
        if callable(domain):
            domain = domain(self._given)
        if name in self._op.indices:
            size = self._op.indices[name](self._given, place)
            require(size > 0, "it indexes a dimension that is empty")
            self.values[f"{variable}_bound"] = size
            domain, dtype = indices_below(f"{variable}_bound"), "int64"
        self.values[f"{variable}_shape"] = tensor.shape
        self.lines[variable] = domain.code(f"${variable}_shape", f"torch.{dtype}")
        return variable
