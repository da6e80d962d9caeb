"""The text of an op as a call: its punctuation, its tensors and its attributes.

    <{dim = 3 : si32}> : (tensor<32x3072xbf16, #ttnn_layout7>) -> tensor<32x3072xbf16, #ttnn_layout7>
    #ttnn_layout7 = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <8x8>, memref<1x12x!ttcore.tile<32x32, bf16>, #l1>, …>

The parts of a layout have come and gone over time, so each is recognised by its look and not by its place.
The config follows the rules of tt-torch's pages, so that the two join. Only what those pages never had is added:
run settings, fused activations, symbols and large constants.
"""

import math
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from pipeline.core import limits
from pipeline.dialects.records import Call, UnreadableError, Value
from pipeline.dialects.syntax import show_tensor, signature
from pipeline.dialects.ttnn import PAIRS, dtype_name, is_destination, is_in_config, read_attribute

STRING = r'"(?>(?:[^"\\]+|\\.)*)"'
# Nearly every op has one result, and aliases for its layouts. Such an op and its types are matched without nesting.
_USUAL_OP = re.compile(r"(?s)(?: <\{(.*)\}>)? : \(([^)]*+)\) -> (tensor<.*)")
_PLAIN_TYPE = re.compile(r"tensor<[\w, #]*>")


def _balanced(stop_at: str = "") -> str:
    """A regex for text whose brackets all close. It ends at a character of `stop_at` that no bracket encloses.

    A regex cannot count, so the pattern is nested in itself once for each level that is allowed.
    """
    pattern = "(?!)"
    for stops in [""] * limits.NESTING + [stop_at]:
        pattern = rf'(?>(?:[^-"<>()\[\]{{}}{stops}]+|->?|{STRING}|[<(\[{{]{pattern}[>)\]}}])*)'
    return pattern


_LIST_ITEM = re.compile(rf"(?s)\s*({_balanced(',')})(?:,|\Z|(.+))")
_INSIDE = _balanced()
# Slow to compile and seldom needed, so it is left as text.
_ANY_OP = rf"\s*(?:<\{{({_INSIDE})\}}>\s*)?(?:\{{({_INSIDE})\}}\s*)?:\s*\(({_INSIDE})\)\s*->\s*(?:\((.*)\)|(.+))"


def split(text: str) -> list[str]:
    """The parts between the commas that are outside brackets and strings."""
    found = _LIST_ITEM.findall(text)
    for part, unbalanced in found[-2:]:
        if unbalanced:
            raise UnreadableError(part + unbalanced, "a list with all brackets closed")
    return [part.rstrip() for part, _ in found if part]


def split_types(text: str) -> list[str]:
    """The same as `split`, but quicker for the usual list, in which no type has brackets within its own."""
    usual = _PLAIN_TYPE.findall(text)
    return usual if ", ".join(usual) == text else split(text)


def op_parts(text: str) -> tuple[str, str, str]:
    """What follows an op's operands, as its attributes, its operands' types and its results' types.

    Each is a list with commas, without the brackets around it.
    """
    if usual := _USUAL_OP.fullmatch(text):
        return usual[1] or "", usual[2], usual[3]
    if not (found := re.fullmatch(_ANY_OP, text)):
        raise UnreadableError(text.strip(), "in the form `<{attributes}> : (types) -> types`, with all brackets closed")
    own, added, operands, results, result = found.groups("")
    return f"{own},{added}" if added else own, operands, results or result


_SIZE = "[0-9]{1,15}"
_ELEMENT = r"[^,<>]*(?:<(?:[^<>]++|<[^<>]*>)*+>)?"
_TENSOR = re.compile(rf"(?:tensor|memref)<((?:(?:{_SIZE}|\?)x)*+)({_ELEMENT}) *(?:, *(.+))?>")
_SCALAR = re.compile(r"[a-z]\w*|complex<\w+>")
_TILE = re.compile(r"!\w+\.tile<([1-9][0-9]{0,3})x([1-9][0-9]{0,3}), *(\w+)>")
_QUANTIZED = re.compile(r"!quant\.\w+<([a-z]+[0-9]+).*>")
_OTHER_TYPE = re.compile(r"![\w.]+(?:<.*>)?|[a-z]+[0-9]+|index|none")
_LAYOUT = re.compile(r"#\w+\.\w*layout<")
_MAPPING = re.compile(r"\(([^()]*)\) *-> *\(([^<#]*)\)(?=, *(?:<|#|undef|memref))")
_GRID = re.compile(rf"<({_SIZE}(?:x{_SIZE})*)[,>]")
_MEMREF = re.compile(rf"memref<((?:{_SIZE}x)*+)({_ELEMENT})(?:,.*?#[\w.]+<([a-z]\w*)>)? *>")
_MEMORY_LAYOUT = re.compile(r"\b(?:interleaved|single_bank|\w+_sharded)\b")


class Tensor(NamedTuple):
    fields: Mapping[str, Any]
    # How it is spelled in a signature: `bf16[32,3072]`.
    shown: str
    placement: str


def read_tensor(expanded: Callable[[str], str], text: str) -> Tensor | None:
    """None for a type that is no tensor, such as a device. `expanded` writes out the aliases in a text."""
    if not text.startswith("tensor") and _OTHER_TYPE.fullmatch(text):
        return None
    if not (found := _TENSOR.fullmatch(text)):
        raise UnreadableError(text, "a type such as `tensor<1x32xbf16>`")
    sizes, element, encoding = found.groups("")
    return _tensor(sizes, expanded(element) if element.startswith("!") else element, expanded(encoding))


@lru_cache(maxsize=4096)
def _tensor(sizes: str, element: str, encoding: str) -> Tensor:
    dimensions = sizes.split("x")[:-1]
    shape = [None if size == "?" else int(size) for size in dimensions]
    layout, placement = _layout(encoding)
    fields = {
        "shape": shape,
        "is_destination": False,
        "symbolic_shape": dimensions if None in shape else None,
        "dtype": _element(element.strip())["element_type"],
        **layout,
    }
    return Tensor(fields, show_tensor(fields), placement)


@lru_cache(maxsize=256)
def _element(text: str) -> dict[str, Any]:
    if tile := _TILE.fullmatch(text):
        height, width, name = int(tile[1]), int(tile[2]), tile[3]
        return {"layout": "tile", "tile_height": height, "tile_width": width, "element_type": dtype_name(name)}
    if quantized := _QUANTIZED.fullmatch(text):
        return {"layout": "row_major", "element_type": f"q{quantized[1]}"}
    if not _SCALAR.fullmatch(text):
        raise UnreadableError(text, "an element type such as `bf16`")
    return {"layout": "row_major", "element_type": dtype_name(text)}


@lru_cache(maxsize=4096)
def _layout(text: str) -> tuple[dict[str, Any], str]:
    """The fields that a layout gives, and its spelling in a variant."""
    if not (start := _LAYOUT.match(text)):
        # Another kind of encoding, such as `#ttnn.trace_id`, says nothing about memory.
        return {}, ""
    if not (memref := _MEMREF.search(text)):
        raise UnreadableError(text, "a layout with a memref")
    mapping, grid = _MAPPING.match(text, start.end()), _GRID.search(text, start.end(), memref.start())
    memory_layout = _MEMORY_LAYOUT.search(text, memref.end())
    *rows, columns = map(int, memref[1].split("x")[:-1] or ["1"])
    if math.prod(rows) >= 1 << 63:
        raise UnreadableError(memref[0], "a shard of a real size")
    fields = {
        "mapping_from": mapping and (mapping[1] or None),
        "mapping_to": mapping and (mapping[2] or None),
        "grid": grid and [int(size) for size in grid[1].split("x")],
        "memory_rows": math.prod(rows),
        "memory_columns": columns,
        "memory_space": "system_memory" if memref[3] == "system" else memref[3],
        "memory_layout": memory_layout and memory_layout[0],
        **_element(memref[2].strip()),
    }
    return fields, "|".join(map(str, fields.values()))


_ITEM = re.compile(r'(?s)"?([A-Za-z_][\w.$-]*)"?(?:\s*=\s*(.+))?')
# These say how a call runs, and not what it computes. A mapper or a composer says how a tensor is divided.
_SETTING = re.compile(
    r"(?!mapper_|composer_)\w*_config|cq_id|blocking|topology|num_links|sub_device_id|\w*core_(?:grid|range)\w*|"
    r"in_place_halo|applied_shard_scheme|reallocate_halo_output|config_tensors_in_dram|num_(?:workers|buffers)\w*"
)
_ACTIVATION_IN_SETTING = re.compile(r'\b(?:fused_)?activation = ("\w*"|(?:#[\w.]+)?<op_type = [^<>]*>)')
_ACTIVATION = re.compile(r'"(\w*)"|(?:#[\w.]+)?<op_type = (\w+)(?:, params = ([^<>]*))?>')
# The compiler numbers or hashes these names, so they change when the graph does not.
_GENERATED_NAME = re.compile(rf"(@)(?:[\w.$-]+|{STRING})|(?<=dense_resource<)[^<>]*")
_I32 = "(?:0|-?[1-9][0-9]{0,9}) : i32"
_SIZES = re.compile(rf"\[{_I32}(?:, {_I32})*\]")
_WORD_IN_QUOTES = re.compile(r'"(\w+)"')
# A longer value, nearly always a dense constant, is named by its hash, and only its start is stored.
_VALUE_CHARS = 1024
_SHOWN_CHARS = 200


class Attributes(NamedTuple):
    typed: dict[str, Value]
    # As `name=value`, for the signature.
    computed: list[str]
    settings: str


class _Attribute(NamedTuple):
    value: Value
    # As `name=value`. It is empty if the attribute is not part of the config, or is no setting.
    in_config: str = ""
    in_variant: str = ""


def read_attributes(op: str, listed: str) -> Attributes:
    """The models of a night have most of their attributes in common, so all but long ones are remembered."""
    # Weights are prepared with their convolution's settings, but the activation is not applied to them.
    is_activated = "activation" in listed and not op.startswith("ttnn.prepare_")
    return (_remembered if len(listed) <= _VALUE_CHARS else _read)(listed, is_activated)


def _read(listed: str, is_activated: bool) -> Attributes:
    texts = _by_name(split(listed))
    if "_height" in listed or "_width" in listed:
        # Older files have `kernel_height` and `kernel_width` where newer ones have `kernel_size`. Both are kept.
        for stem, name in PAIRS.items():
            if f"{stem}_height" in texts or f"{stem}_width" in texts:
                halves = (texts.get(f"{stem}_{half}", "?").split()[0] for half in ("height", "width"))
                texts.setdefault(name, f"[{', '.join(halves)}]")
    typed, computed, settings = {}, [], []
    for name, text in texts.items():
        attribute = (_remembered_attribute if len(text) <= _VALUE_CHARS else _attribute)(name, text)
        typed[name] = attribute.value
        if attribute.in_config:
            computed.append(attribute.in_config)
        if attribute.in_variant:
            settings.append(attribute.in_variant)
    if is_activated and (activation := _activation(texts)):
        typed.setdefault("activation", Value(activation, word=activation))
        computed.append(f"activation={activation}")
    return Attributes(typed, computed, " ".join(sorted(settings)))


def _attribute(name: str, text: str) -> _Attribute:
    value, spelling = _value(text) if len(text) <= _VALUE_CHARS else _long_value(text)
    if name.endswith("memory_config"):
        # Its shard is in the tensor's layout, and its spelling has changed three times.
        return _Attribute(value, in_variant=f"{name}={value.words}")
    if _SETTING.fullmatch(name):
        return _Attribute(value, in_variant=f"{name}={spelling}")
    if name.endswith("activations"):
        # Newer elementwise ops always have these lists, which are empty unless something is fused.
        fused = [_activation_named(found[0]) for found in _ACTIVATION.finditer(text)]
        return _Attribute(value._replace(words=fused), f"{name}={'+'.join(fused)}") if fused else _Attribute(value)
    is_note_of_a_pass, is_symbol = "." in name, spelling == '"@"'
    if is_note_of_a_pass or is_symbol or name == "activation" or not is_in_config(name, text, spelling):
        return _Attribute(value)
    return _Attribute(value, f"{name}={spelling}")


_remembered = lru_cache(maxsize=4096)(_read)
_remembered_attribute = lru_cache(maxsize=4096)(_attribute)


def _by_name(items: list[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for item in items:
        if not (found := _ITEM.fullmatch(item)) or found[1] in texts:
            raise UnreadableError(item, "an attribute with a name of its own, such as `dim = 3 : si32`")
        # A name alone is a flag that is set.
        texts[found[1]] = found[2] or "true"
    return texts


def _value(text: str) -> tuple[Value, str]:
    # Most distinct values are the sizes of a reshape or a slice.
    if _SIZES.fullmatch(text):
        sizes = text[1:-1].replace(" : i32", "").split(", ")
        return Value(text, ints=list(map(int, sizes))), f"[{','.join(sizes)}]"
    value, spelling = read_attribute(_GENERATED_NAME.sub(r"\1", text))
    if word := _WORD_IN_QUOTES.fullmatch(text):
        return Value(text, word=word[1]), spelling
    return value if value.text == text else value._replace(text=text), spelling


def _long_value(text: str) -> tuple[Value, str]:
    digest = xxh3_64_hexdigest("".join(_GENERATED_NAME.sub(r"\1", text).split()).encode())
    tensor_type = text.rpartition(" : ")[2] if text.startswith("dense<") else ""
    shown = f"{text[:_SHOWN_CHARS]}…" + (f"> : {tensor_type[:_SHOWN_CHARS]}" if tensor_type else "")
    return Value(shown), f"hash({digest})"


def _activation(texts: dict[str, str]) -> str:
    """The same, whether it is an attribute of its own or the optimizer has moved it into a setting."""
    within = (_ACTIVATION_IN_SETTING.search(text) for name, text in texts.items() if name.endswith("_config"))
    given = [texts.get("activation"), *(found[1] for found in within if found)]
    return next(filter(None, (_activation_named(text) for text in given if text)), "")


def _activation_named(text: str) -> str:
    """`relu`, or with its parameters `elu(1)`."""
    if not (found := _ACTIVATION.fullmatch(text)):
        return _value(text[:_VALUE_CHARS])[1]
    name = found[1] or found[2] or ""
    return f"{name}({_value(found[3][:_VALUE_CHARS])[1].strip('[]')})" if found[3] else name


# Bounds the memory that a file of ever new calls, or of large constants, can take.
_REMEMBERED_CHARS = 1 << 19
# Pages and older graphs give these a `layout`. Newer graphs leave it to the result's type.
_NAMING_THEIR_LAYOUT = ("ttnn.to_layout", "ttnn.empty")


class _Tensors(NamedTuple):
    """An op's inputs or outputs: each field of `Tensor`, for all of them."""

    fields: tuple[Mapping[str, Any], ...] = ()
    shown: tuple[str, ...] = ()
    placements: tuple[str, ...] = ()


class Op(NamedTuple):
    call: Call
    # A hash of the variant.
    label: int
    # For each operand, whether it is among the call's inputs. A device is not.
    is_input: tuple[bool, ...]
    # The function that it runs, if it captures a trace.
    callee: str


class CallReader:
    """A graph repeats its layers, so each distinct text is read once."""

    def __init__(self, expanded: Callable[[str], str]) -> None:
        """`expanded` writes out the aliases in a text."""
        self._expand = expanded
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.read = cache(self._read)
        self._expanded = cache(self._expand)
        self._tensors = cache(self._read_tensors)
        self._tensor = cache(partial(read_tensor, self._expanded))
        self._chars = 0

    def forget(self) -> None:
        """Must be called when an alias changes its meaning."""
        if self._chars:
            self._start_afresh()

    def _read(self, op: str, text: str, follows_empty: bool) -> Op:
        """`text` is what stands between the op's operands and its location."""
        if self._chars > _REMEMBERED_CHARS:
            self._start_afresh()
        self._chars += len(text)
        listed, operand_types, result_types = op_parts(text.rstrip())
        (inputs, is_input), (outputs, _) = self._tensors(operand_types), self._tensors(result_types)
        lacks_layout = op in _NAMING_THEIR_LAYOUT and "#ttnn.layout<" not in listed
        if lacks_layout and outputs.fields and (layout := outputs.fields[0].get("layout")):
            listed += f",layout = #ttnn.layout<{layout}>"
        attributes = read_attributes(op, self._expanded(listed))
        if _has_destination(op, inputs, outputs, attributes, follows_empty):
            marked = (*inputs.fields[:-1], {**inputs.fields[-1], "is_destination": True})
            inputs = _Tensors(marked, inputs.shown[:-1], inputs.placements[:-1])
        shown = signature(op, inputs.shown, attributes.computed, outputs.shown)
        placement = "; ".join([*inputs.placements, "->", *outputs.placements, attributes.settings])
        call = Call(op, shown, inputs.fields, outputs.fields, attributes.typed, placement)
        callee = (attributes.typed["capture_callee"].text or "") if "capture_callee" in attributes.typed else ""
        return Op(call, xxh3_64_intdigest(f"{shown} @ {placement}".encode()), is_input, callee.strip('@"'))

    def _read_tensors(self, listed: str) -> tuple[_Tensors, tuple[bool, ...]]:
        types = list(map(self._tensor, split_types(listed)))
        return _Tensors(*zip(*filter(None, types), strict=True)), tuple(map(bool, types))


def _has_destination(op: str, inputs: _Tensors, outputs: _Tensors, attributes: Attributes, follows_empty: bool) -> bool:
    """By the rule of tt-torch's pages. What might also be a bias is a destination if a `ttnn.empty` came before."""
    if not inputs.shown or outputs.shown != inputs.shown[-1:]:
        return False
    segments, dim = attributes.typed.get("operandSegmentSizes"), attributes.typed.get("dim")
    # Older ops have two groups of operands, inputs and outputs. Newer ones have a group for each optional operand.
    if segments and list(segments.ints or ())[1:] == [1]:
        return True
    shapes = [[size or 0 for size in one["shape"]] for one in inputs.fields]
    told = is_destination(op, shapes, dim.int if dim else None)
    return follows_empty if told is None else told
