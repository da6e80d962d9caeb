"""The call in one row of a profile.

A tensor takes seven columns: four dimensions, its layout, its data type and its memory.

The `ATTRIBUTES` cell is a Python dict whose commas are semicolons, and whose values are C++ debug text. It lists
every member of a kernel's class, so it changes with the code. To keep ids steady, a member that is unset is left
out of them, and so are the names of C++ types.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from typing import Any

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.dialects.records import Call, UnreadableError
from pipeline.dialects.syntax import NOTHING, call_with, dtype_named, read_literal
from pipeline.dialects.values import Value, read_value
from pipeline.tables.cells import column_key

# pandas writes `11035.0` in a column that has an empty cell.
_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0{1,2})?")
# Nothing here has three decimals, so `11.035` is eleven thousand.
_GROUPED = re.compile(r"([1-9][0-9]{0,2}(?:([,.' ])[0-9]{3})(?:\2[0-9]{3}){0,4})(?:[.,]0{1,2})?")


def whole_number(cell: str, what: str) -> int:
    if found := _WHOLE.fullmatch(cell) or _GROUPED.fullmatch(cell):
        return int(re.sub(r"\D", "", found[1]))
    raise UnreadableError(cell, f"{what}, which is a whole number written out in full")


_OP_CODE, _OP_TYPE, _KERNEL_NS = "OP CODE", "OP TYPE", "DEVICE KERNEL DURATION [ns]"
_REQUIRED = (_OP_CODE, _OP_TYPE, "ATTRIBUTES", _KERNEL_NS)
_FIELDS = ("w", "z", "y", "x", "layout", "datatype", "memory")
_TENSOR_COLUMN = re.compile(rf"(input|output)([0-9]{{1,4}})({'|'.join(_FIELDS)})(?:padlogical)?")


def is_header(cells: Sequence[str]) -> bool:
    """tt-perf-report's summaries have an op code too, but neither an op type nor a time in nanoseconds."""
    keys = set(map(column_key, cells))
    return column_key(_OP_CODE) in keys and bool(keys & {column_key(_OP_TYPE), column_key(_KERNEL_NS)})


class Header:
    """The position of each column. Their number and order change with the profiler's version and with the model."""

    def __init__(self, names: Sequence[str], line: int) -> None:
        if len(names) > limits.PROFILE_COLUMNS:
            raise PageError(f"it has more than the limit of {limits.PROFILE_COLUMNS:,} columns")
        self.names = names
        keys = [column_key(name) for name in names]

        def position(key: str, name: str) -> int:
            if keys.count(key) != 1:
                problem = "twice" if key in keys else "nowhere"
                raise PageError(f"the header of the profile on line {line} has the column `{name}` {problem}")
            return keys.index(key)

        self.op_code, self.op_type, self.attributes, self.kernel_ns = (position(column_key(n), n) for n in _REQUIRED)
        matches = [_TENSOR_COLUMN.fullmatch(key) for key in keys]
        keys = ["".join(found.groups()) if found else key for found, key in zip(matches, keys, strict=True)]
        typed = {self.op_type, self.attributes, self.kernel_ns}
        # For each tensor, a function that takes its cells from a row.
        self.inputs, self.outputs = list[Any](), list[Any]()
        for side, number in sorted({(found[1], int(found[2])) for found in matches if found}):
            places = [position(f"{side}{number}{field}", f"{side}_{number}_{field}".upper()) for field in _FIELDS]
            (self.inputs if side == "input" else self.outputs).append(itemgetter(*places))
            typed.update(places)
        # A row with fewer cells than this lacks a column that is read.
        self.least_cells = max(self.op_code, *typed) + 1
        self._is_extra = [bool(name) and place not in typed for place, name in enumerate(names)]
        self._extra_names = list(compress(names, self._is_extra))
        self._places = {key: place for place, key in enumerate(keys)}

    def extra(self, cells: Sequence[str]) -> dict[str, str]:
        """The cells that are in no column of their own, unless they are empty."""
        texts = list(compress(cells, self._is_extra))
        return dict(compress(zip(self._extra_names, texts, strict=False), texts))

    def cell(self, cells: Sequence[str], key: str) -> str:
        """Of a column that a profile may lack, named as `column_key` spells it."""
        try:
            return cells[self._places[key]].strip()
        except LookupError:
            return ""


_PADDED_AND_LOGICAL = re.compile(r"(.+)\[(.+)\]")
# The number after `DEV` is left out: it changes from run to run, and need not be the row's device.
_MEMORY = re.compile(r"(?:dev_-?[0-9]+_)?(dram|l1_small|l1|trace|system_memory)_(\w+)")
_TILE = 32


@lru_cache(maxsize=4096)
def _tensor(cells: tuple[str, ...]) -> dict[str, Any]:
    """From the cells of `_FIELDS`."""
    *dimensions, layout, dtype, memory = cells
    padded, logical = zip(*map(_dimension, dimensions), strict=True)
    if layout.lower() not in ("tile", "row_major", "invalid", ""):
        raise UnreadableError(layout, "the layout TILE or ROW_MAJOR")
    placed = _MEMORY.fullmatch(memory.lower())
    is_on_host = bool(re.search(r"(?i)host|owned|borrowed", memory))
    tensor: dict[str, Any] = {
        "shape": list(logical),
        "dtype": dtype_named(dtype) or None,
        "layout": layout.lower() or None,
        "memory_space": placed[1] if placed else "system_memory" if is_on_host else memory.lower() or None,
        "memory_layout": placed[2] if placed else None,
    }
    # The size of the whole tensor, since a profile does not say how a sharded one is divided.
    *outer, height, width = padded
    if math.prod(outer) * height >= 1 << 63:
        raise UnreadableError(str(list(padded)), "the shape of a real tensor")
    if tensor["layout"] == "tile":
        tensor |= {"tile_height": _TILE, "tile_width": _TILE}
        height, width = math.ceil(height / _TILE), math.ceil(width / _TILE)
    if tensor["layout"] in ("tile", "row_major"):
        tensor |= {"memory_rows": math.prod(outer) * height, "memory_columns": width, "element_type": tensor["dtype"]}
    return tensor


def _dimension(cell: str) -> list[int]:
    """Padded and logical. Newer profiles write `32[19]`, and older ones a single number."""
    found = _PADDED_AND_LOGICAL.fullmatch(cell)
    return [whole_number(text, "a dimension") for text in (found.groups() if found else (cell, cell))]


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


def _attributes(cell: str) -> tuple[dict[str, Value], list[str], str]:
    """The typed values, those for the signature as `name=value`, and the settings."""
    members = {} if cell.lower() in NOTHING else read_literal(cell.replace(";", ","), "a dict of attributes", dict)
    # A member's name gains and loses a final underscore as its class is rewritten.
    texts = {name.rstrip("_"): str(value).replace(",", ";").strip() for name, value in members.items()}
    typed, computed, settings = {}, {}, []
    for name, text in texts.items():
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
    return typed, [f"{name}={text}" for name, text in computed.items()], " ".join(sorted(settings))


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
    steps = _ACTIVATION.findall(text)
    return [name.lower() + (parameters and f"({parameters.replace('; ', ',')})") for name, parameters in steps]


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


_NAMESPACE_OR_SUFFIX = re.compile(r"^(?:\w+::)+|(?<=\w)(?:Device)?(?:Operation|Op)$")
# Classes that were renamed or succeeded by more than a suffix.
_RENAMED = {"OptimizedConvNew": "Conv2d", "BinaryNg": "Binary", "UnaryNg": "Unary", "ReshapeView": "Reshape"}

_Tensors = tuple[tuple[str, ...], ...]


def op_name(op_code: str) -> str:
    """`Matmul`, whether the kernel's class is `Matmul` or `MatmulDeviceOperation`."""
    name = _NAMESPACE_OR_SUFFIX.sub("", op_code)
    return _RENAMED.get(name, name)


def read_call(header: Header, cells: Sequence[str]) -> Call:
    sides = (tuple(own for take in side if any(own := take(cells))) for side in (header.inputs, header.outputs))
    return _call(cells[header.op_code], cells[header.attributes], *sides)


@lru_cache(maxsize=1024)
def _call(op_code: str, attributes_cell: str, input_cells: _Tensors, output_cells: _Tensors) -> Call:
    op, (typed, computed, settings) = op_name(op_code), _attributes(attributes_cell)
    inputs, outputs = ([_tensor(cells) for cells in side] for side in (input_cells, output_cells))
    # Without the padding, which older profiles do not give.
    call = call_with(op, inputs, outputs, typed, computed, ("layout", "memory_space", "memory_layout"))
    return call._replace(placement=f"{call.placement} {settings}")
