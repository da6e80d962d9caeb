"""An op's attributes: typed, and divided between its config and its variant.

The config follows the rules of tt-torch's pages, so that the two join. This module adds only what those pages
never had: run settings, fused activations, symbols and large constants.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from pipeline.dialects.mlir.syntax import STRING, split
from pipeline.dialects.records import UnreadableError
from pipeline.dialects.ttnn.attributes import PAIRS, is_in_config, read_attribute
from pipeline.dialects.values import Value

_ITEM = re.compile(r'(?s)"?([A-Za-z_][\w.$-]*)"?(?:\s*=\s*(.+))?')
# These say how a call runs, and not what it computes. A mapper or a composer says how a tensor is divided.
_SETTING = re.compile(
    r"(?!mapper_|composer_)\w*_config|cq_id|blocking|topology|num_links|sub_device_id|\w*core_(?:grid|range)\w*|"
    r"in_place_halo|applied_shard_scheme|reallocate_halo_output|config_tensors_in_dram|num_(?:workers|buffers)\w*"
)
_ACTIVATION_IN_SETTING = re.compile(r'\b(?:fused_)?activation = ("\w*"|(?:#[\w.]+)?<op_type = [^<>]*>)')
_ACTIVATION = re.compile(r'"(\w*)"|(?:#[\w.]+)?<op_type = (\w+)(?:, params = ([^<>]*))?>')
# The compiler numbers or hashes these names, so they change when the graph does not.
_GENERATED_NAME = re.compile(rf"@(?:[\w.$-]+|{STRING})|(?<=dense_resource<)[^<>]*")
_SIZE = "(?:0|-?[1-9][0-9]{0,9}) : i32"
_SIZES = re.compile(rf"\[{_SIZE}(?:, {_SIZE})*\]")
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
        texts = _with_pairs_merged(texts)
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


def _with_pairs_merged(texts: dict[str, str]) -> dict[str, str]:
    """Older files have `kernel_height` and `kernel_width` where newer ones have `kernel_size`. Both are kept."""
    for stem, name in PAIRS.items():
        if f"{stem}_height" in texts or f"{stem}_width" in texts:
            halves = (texts.get(f"{stem}_{half}", "?").split()[0] for half in ("height", "width"))
            texts.setdefault(name, f"[{', '.join(halves)}]")
    return texts


def _value(text: str) -> tuple[Value, str]:
    # Most distinct values are the sizes of a reshape or a slice.
    if _SIZES.fullmatch(text):
        sizes = text[1:-1].replace(" : i32", "").split(", ")
        return Value(text, ints=list(map(int, sizes))), f"[{','.join(sizes)}]"
    value, spelling = read_attribute(_GENERATED_NAME.sub(_without_name, text))
    if word := _WORD_IN_QUOTES.fullmatch(text):
        return Value(text, word=word[1]), spelling
    return value if value.text == text else value._replace(text=text), spelling


def _long_value(text: str) -> tuple[Value, str]:
    digest = xxh3_64_hexdigest("".join(_GENERATED_NAME.sub(_without_name, text).split()).encode())
    tensor_type = text.rpartition(" : ")[2] if text.startswith("dense<") else ""
    shown = f"{text[:_SHOWN_CHARS]}…" + (f"> : {tensor_type[:_SHOWN_CHARS]}" if tensor_type else "")
    return Value(shown), f"hash({digest})"


def _without_name(found: re.Match[str]) -> str:
    return "@" if found[0].startswith("@") else ""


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
