"""The `ATTRIBUTES` cell: a Python dict whose commas are semicolons, and whose values are C++ debug text.

It lists every member of a kernel's class, so it changes with the code. To keep ids steady, a member that is
unset is left out of them, and so are the names of C++ types.
"""

import re
from typing import NamedTuple

from pipeline.dialects.records import UnreadableError
from pipeline.dialects.syntax import NOTHING, read_literal
from pipeline.dialects.values import Value, read_value

# Members that say how a call runs. Any other is taken to say what it computes.
_SETTING = re.compile(
    r"config|grid|(?<!s)core|strategy|buffer|shard|topology|_links?$|sub_device|^use_|^enable_|^force_|^enough_space|"
    r"fp32|precise|fidelity|in_?place|_tiled?$|tiliz|_layout$|bcast|broadcast_type|mcast|sfpu|^is_\w+_op$|"
    r"run_batched|remote_read|aligned|alignment|backwards|pf_type|full_inner_dim|global_cb|chunks_per|recreate|"
    r"softmax_type|padded_output_shape"
)
# Members that the tensors repeat, that describe the state of the device, or that are drawn at random.
_IN_NEITHER_ID = re.compile(r"(?:^|_)(?:dtype|seeds?)$|semaphore|memory_used|^(?:mesh_)?devices?$|l1_allocation")
_UNSET = ("", "false", "std::nullopt", "nullopt", "{}", "[]", "SmallVector([])", "None")
_DEFAULTS = ("pad_value=0", "pad_val=0", "groups=1", "num_slices=1", "slice_index=0")

_ACTIVATION = re.compile(r"UnaryOpType::(\w+)[;,] ?params?=\{([^{}]*)\}")
_WINDOW_SIZES = re.compile(r"\b(batch_size|input_hw|window_hw|stride_hw|dilation_hw|pad_hw|padding)=([-0-9(); ]+)")
_ENUM = re.compile(r"(?:\w+::)+(\w+)")
_INTEGERS = re.compile(r"(?:\w+\()?[\[{]([-0-9; ]*)[\]}]\)?")
_MEMBER = re.compile(r"(\w+) ?= ?(\{[-0-9; ]+\}|[\w:.-]++(?![(<]))")


class Attributes(NamedTuple):
    typed: dict[str, Value]
    # As `name=value`, for the signature.
    computed: list[str]
    settings: str


def read_attributes(cell: str) -> Attributes:
    typed, computed, settings = {}, {}, []
    for name, text in _items(cell).items():
        typed[name], spelling = _value(text)
        if text in _UNSET or _IN_NEITHER_ID.search(name) or f"{name}={spelling}" in _DEFAULTS:
            continue
        if name == "fuse_relu":
            computed["activation"] = "relu"
        elif name.endswith("fused_activation"):
            computed["activation"] = spelling
        elif _SETTING.search(name):
            settings.append(f"{name}={_setting(text)}")
            computed |= _computed_within(text)
        else:
            computed[name] = spelling
    return Attributes(typed, [f"{name}={text}" for name, text in computed.items()], " ".join(sorted(settings)))


def _items(cell: str) -> dict[str, str]:
    if cell.lower() in NOTHING:
        return {}
    if not isinstance(members := read_literal(cell.replace(";", ","), "a dict of attributes"), dict):
        raise UnreadableError(cell, "a dict of attributes")
    # A member's name gains and loses a final underscore as its class is rewritten.
    return {name.rstrip("_"): str(value).replace(",", ";").strip() for name, value in members.items()}


def _value(text: str) -> tuple[Value, str]:
    if text in ("std::nullopt", "nullopt"):
        return Value(text), ""
    if "Config(" not in text and (activations := _activations(text)):
        only = activations[0] if len(activations) == 1 else None
        return Value(text, word=only, words=activations), "+".join(activations)
    plain = text
    if enum := _ENUM.fullmatch(text):
        plain = enum[1].lower()
    elif integers := _INTEGERS.fullmatch(text):
        plain = f"[{integers[1].replace(';', ',')}]"
    value, spelling = read_value(re.sub(r"0x[0-9a-f]{9,}", "0x", plain))
    return value._replace(text=text), spelling


def _activations(text: str) -> list[str]:
    """Each elementwise step with its parameters: `relu`, `add_unary_sfpu(1)`."""
    return [
        name.lower() + (f"({parameters.replace('; ', ',')})" if parameters else "")
        for name, parameters in _ACTIVATION.findall(text)
    ]


def _computed_within(setting: str) -> dict[str, str]:
    """A setting can hold a fused activation, or the window of a convolution or a pool."""
    computed = {"activation": "+".join(activations)} if (activations := _activations(setting)) else {}
    if setting.startswith("SlidingWindowConfig"):
        for name, listed in _WINDOW_SIZES.findall(setting):
            sizes = re.findall(r"-?[0-9]+", listed)
            if name == "pad_hw":
                # The older form has one padding for both sides of each dimension.
                name, sizes = "padding", [size for size in sizes for _ in range(2)]
            computed[name] = sizes[0] if len(sizes) == 1 else f"[{','.join(sizes)}]"
    return computed


def _setting(text: str) -> str:
    """A struct as the members that are set."""
    if "=" not in text:
        return _value(text)[1].replace("True", "1")
    members = _MEMBER.findall(text.partition(";nd_shard_spec=")[0])
    return ",".join(f"{name}={value.rpartition(':')[2]}" for name, value in members if value not in (*_UNSET, "0"))
