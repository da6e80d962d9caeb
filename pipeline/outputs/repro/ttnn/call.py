"""A traced TTNN call as an entry of the table reads it, and what the entry gives back."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from pipeline.core.text import shortened
from pipeline.dialects.syntax import split_outside_brackets
from pipeline.outputs.repro.plan import Code, Domain, InexpressibleError, axis, require, shape_of
from pipeline.query.snapshot import Row

T = TypeVar("T")
Shape = list[int]

DTYPES = {
    "bf16": "bfloat16",
    "f32": "float32",
    "bfp_bf8": "bfloat8_b",
    "bfp_bf4": "bfloat4_b",
    **{f"{sign}{bits}": f"uint{bits}" for sign in ("u", "ui") for bits in (8, 16, 32)},
    **dict.fromkeys(("si32", "i32"), "int32"),
}
HOST = "host"
TILES_IN_DRAM = ("TILE_LAYOUT", "DRAM_MEMORY_CONFIG")
ROWS_IN_DRAM, ROWS_ON_HOST = ("ROW_MAJOR_LAYOUT", "DRAM_MEMORY_CONFIG"), ("ROW_MAJOR_LAYOUT", HOST)
_NAMES = {
    "dtype": DTYPES,
    "layout": {"tile": "TILE_LAYOUT", "row_major": "ROW_MAJOR_LAYOUT"},
    "memory_space": {"dram": "DRAM_MEMORY_CONFIG", "l1": "L1_MEMORY_CONFIG", "system_memory": HOST},
}
# Torch computes little with unsigned types, so int32 stands in for the wider ones.
TORCH_DTYPES = {name: f"torch.{name}" for name in ("bfloat16", "float32", "int32", "uint8")}
TORCH_DTYPES |= {"bfloat8_b": "torch.bfloat16", "uint16": "torch.int32", "uint32": "torch.int32"}
_LARGEST_FLOAT32 = 3.4028234663852886e38
# Attributes and fields that ask for nothing. ttnn no longer has `in_place`, and always behaves so.
_NOTHING = re.compile(r'\w*activations? = (\[\s*\]|"")|in_place = false')
# What tt-mlir's runtime takes for an attribute or a field that a graph leaves out, where Python's default differs.
_UNSET_ATTRIBUTES = {"softmax": {"numericStable": {"text": "false"}}}
_UNSET_FIELDS = {"WormholeComputeKernelConfig": {"math_fidelity": "ttnn.MathFidelity.LoFi"}}


def name_in_ttnn(tensor: Row, field: str) -> str | None:
    """None if the page does not publish that field."""
    if tensor[field] is not None and tensor[field] not in _NAMES[field]:
        raise InexpressibleError(f"the {field.replace('_', ' ')} '{tensor[field]}' is unknown to ttnn")
    return _NAMES[field].get(tensor[field])


def placement_of(tensor: Row, usual: tuple[str, str]) -> tuple[str, str]:
    """Its layout and its memory."""
    return name_in_ttnn(tensor, "layout") or usual[0], name_in_ttnn(tensor, "memory_space") or usual[1]


def check_interleaved(memory_layout: str | None) -> None:
    kind = (memory_layout or "interleaved").replace("_", " ")
    require(kind == "interleaved", f"a tensor is {kind}, and a trace does not keep the cores that hold it")


def _dtype_of(tensor: Row) -> str:
    # A block format may be named only as the type of the tensor's tiles.
    is_block = (tensor["element_type"] or "").startswith("bfp_")
    dtype = name_in_ttnn({"dtype": tensor["element_type" if is_block else "dtype"]}, "dtype")
    if dtype is None:
        raise InexpressibleError("the dtype of a tensor is not published")
    require(dtype != "bfloat4_b", "a tensor is bfloat4_b, whose rounding alone can fail a comparison with the CPU")
    return dtype


class Call:
    """Reading an attribute makes it a `$name` for the code. One that nobody reads makes the call inexpressible."""

    def __init__(self, op: str, trace: Row) -> None:
        self.op = op
        self.inputs: list[Row] = [tensor for tensor in trace["inputs"] if not tensor["is_destination"]]
        require(trace["outputs"], "the trace has no output")
        given = (_UNSET_ATTRIBUTES.get(op, {}) if trace["dialect"] == "mlir" else {}) | trace["attributes"]
        self.attributes = {key: one for key, one in given.items() if not _NOTHING.fullmatch(f"{key} = {one['text']}")}
        # What the call asks for in its attributes, or else what its output has.
        self.output: Row = dict(trace["outputs"][0])
        if named := self.attributes.get("layout"):
            self.output["layout"] = named["word"] or named["text"]
        for word in self.attributes.get("memory_config", {}).get("words") or ():
            if word in ("dram", "l1", "l1_small", "system_memory", "trace"):
                self.output["memory_space"] = word
            elif word.endswith("sharded"):
                self.output["memory_layout"] = word
        self.shapes, self.dtypes = list(map(shape_of, self.inputs)), list(map(_dtype_of, self.inputs))
        self.output_shape, self.output_dtype = shape_of(self.output), _dtype_of(self.output)
        self.gives_integers = "int" in self.output_dtype
        for tensor in (*self.inputs, self.output):
            check_interleaved(tensor["memory_layout"])
            require({tensor["tile_height"], tensor["tile_width"]} <= {None, 32}, "a tensor's tiles are not 32 by 32")
        count = len(self.inputs)
        self.names = list("abcdefgh"[:count]) if count <= 8 else [f"x{number}" for number in range(count)]
        self.values: dict[str, Any] = {}

    def operands(self, least: int, most: int | None = None) -> list[Shape]:
        """The shapes of the inputs, whose number must be in this range."""
        expected, count = f"{least} to {most}" if most else least, len(self.shapes)
        require(least <= count <= (most or least), f"the op takes {expected} tensors, and the trace has {count}")
        return self.shapes

    def define(self, name: str, value: T) -> T:
        self.values[name] = value
        return value

    def integer(self, name: str) -> int:
        return int(self._read(name, ["int"]))

    def dimension(self, name: str) -> int:
        """Of the first input, counted from the start."""
        return axis(self.integer(name), self.shapes[0])

    def number(self, name: str) -> Any:
        value = self._read(name, ["int", "float"])
        # The largest float32 is printed rounded up, and torch refuses that as an overflow.
        is_rounded_up = _LARGEST_FLOAT32 < abs(value) < math.inf
        return self.define(name, math.copysign(_LARGEST_FLOAT32, value) if is_rounded_up else value)

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._read(name, ["bool"], default))

    def integers(self, name: str, *lengths: int) -> list[int]:
        """A list, of one of these lengths if any is given. A lone integer is a list of one."""
        found = self._read(name, ["ints", "int"])
        listed = found if isinstance(found, list) else [found]
        self.understands(name, not lengths or len(listed) in lengths)
        return self.define(name, listed)

    def setting(self, name: str) -> str | None:
        """The code of an attribute that is given. A field or a value that is not known is refused, never left out."""
        if name not in self.attributes:
            return None
        code = _code(" ".join(self.attributes[name]["text"].split()))
        self.understands(name, code)
        return self.define(name, Code(code))

    def activated(self, reference: str) -> str:
        """The reference, followed by the activation that is fused into the call, if it has one."""
        # The reader gives an activation this name even where it stands inside another attribute.
        if "activation" not in self.attributes:
            return reference
        name = self.attributes["activation"]["word"]
        self.understands("activation", name in _ACTIVATIONS)
        self.define("activation", Code(f'"{name}"'))
        return f"torch.nn.functional.{name}({reference})"

    def has_activation_outside(self, setting: str) -> bool:
        text = self.attributes.get(setting, {}).get("text", "")
        return "activation" in self.attributes and "activation = <" not in text.replace(_UNARY, "")

    def understands(self, name: str, condition: object) -> None:
        if not condition:
            text = shortened(self.attributes[name]["text"], 120)
            raise InexpressibleError(f"the attribute {name} = {text} has no known translation to ttnn")

    def _read(self, name: str, kinds: list[str], default: Any = None) -> Any:
        if name not in self.attributes:
            require(default is not None, f"the trace lacks the attribute {name}")
            return self.define(name, default)
        found = [self.attributes[name][kind] for kind in kinds if self.attributes[name][kind] is not None]
        self.understands(name, found)
        return self.define(name, found[0])


class Recipe(NamedTuple):
    """How to run a call. Its inputs are `a`, `b`, `c` and so on, in the trace's order.

    The code may use `$out_shape`, `$out_dtype`, `$out_layout`, `$out_memory`, `$torch_dtype` and the call's attributes.
    """

    # Of the function in ttnn.
    arguments: str
    # The torch expression for the same result, after the lines of `steps`.
    reference: str
    # The output's shape as it follows from the inputs. It must be the trace's.
    shape: Shape | None = None
    # With no `shape`, the op takes this many inputs, and broadcasts them.
    operands: int = 1
    # Of the first inputs. The others are ANY.
    domains: Sequence[Domain] = ()
    gives_fractions: bool = False
    steps: Sequence[str] = ()
    # Arguments that say how the call runs. Each is left out if the trace lacks its attribute.
    settings: Sequence[str] = ()
    # Its name in ttnn, if that is not the op's.
    function: str | None = None
    takes_memory_config: bool = True
    # The layout and memory of the first inputs, where a page publishes none. The others are tiles in DRAM.
    usual_placements: Sequence[tuple[str, str]] = ()
    read_back: str = "ttnn.to_torch(result)"
    note: str | None = None


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    sizes = [set(column) - {1} for column in zip(*([1] * (rank - len(one)) + one for one in shapes), strict=True)]
    require(all(len(one) < 2 for one in sizes), f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return [max(one, default=1) for one in sizes]


# By the name in MLIR: the class in ttnn, and then the fields that it takes.
_CLASSES = {
    "device_compute_kernel_config": """WormholeComputeKernelConfig
        math_fidelity math_approx_mode fp32_dest_acc_en packer_l1_acc dst_full_sync_en""",
    "conv2d_config": """Conv2dConfig
        weights_dtype activation deallocate_activation reallocate_halo_output config_tensors_in_dram
        act_block_h_override act_block_w_div reshard_if_not_optimal override_sharding_config transpose_shards
        output_layout enable_act_double_buffer enable_weights_double_buffer enable_kernel_stride_folding""",
    "matmul_multi_core_reuse_multi_cast_program_config": """MatmulMultiCoreReuseMultiCastProgramConfig
        compute_with_storage_grid_size in0_block_w out_subblock_h out_subblock_w out_block_h out_block_w
        per_core_m per_core_n fused_activation fuse_batch transpose_mcast""",
}
_RENAMED_FIELDS = {"per_core_m": "per_core_M", "per_core_n": "per_core_N"}
_WORDS = {
    "true": "True",
    "false": "False",
    "lofi": "ttnn.MathFidelity.LoFi",
    **{f"hifi{level}": f"ttnn.MathFidelity.HiFi{level}" for level in (2, 3, 4)},
    **{word: f"ttnn.{name}" for word, name in (DTYPES | _NAMES["layout"]).items()},
}
_SLICE_TYPES = {"l1_full": "Conv2dL1Full", "dram_width": "Conv2dDRAMSliceWidth", "dram_height": "Conv2dDRAMSliceHeight"}
# Their names in MLIR and in torch.nn.functional are the same, and in ttnn.UnaryOpType they are in upper case.
_ACTIVATIONS = ("relu", "relu6", "silu", "sigmoid", "tanh")
_UNARY = "#ttnn.unary_with_param"


def _code(text: str) -> str | None:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch("[0-9]{1,9}", text):
        return str(int(text))
    if found := re.fullmatch(r"#ttnn\.core_coord<([0-9]{1,3}), ([0-9]{1,3})>", text):
        return f"ttnn.CoreCoord({int(found[1])}, {int(found[2])})"
    if (found := re.fullmatch(r"<op_type = (\w+)>", text.removeprefix(_UNARY))) and found[1] in _ACTIVATIONS:
        return f"ttnn.UnaryWithParam(ttnn.UnaryOpType.{found[1].upper()})"
    if (found := re.fullmatch(r"#ttnn\.conv2d_slice_config<(\w+), ([0-9]{1,9})>", text)) and found[1] in _SLICE_TYPES:
        return f"ttnn.Conv2dSliceConfig(slice_type=ttnn.{_SLICE_TYPES[found[1]]}, num_slices={int(found[2])})"
    if not (found := re.fullmatch(r"#ttnn\.(\w+)<(.*)>", text)) or found[1] not in _CLASSES:
        return None
    class_name, *known_fields = _CLASSES[found[1]].split()
    fields = dict(_UNSET_FIELDS.get(class_name, {}))
    for item in split_outside_brackets(found[2]):
        if item and not _NOTHING.fullmatch(item):
            name, _, value = item.partition(" = ")
            if name not in known_fields or (code := _code(value)) is None:
                return None
            fields[_RENAMED_FIELDS.get(name, name)] = code
    return f"ttnn.{class_name}({', '.join(map('='.join, fields.items()))})"
