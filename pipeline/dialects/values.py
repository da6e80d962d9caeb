"""Attribute values, typed, and spelled so that equal values read the same."""

import builtins
import json
import math
import re
import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

_INT = r"[-+]?[0-9]{1,19}"
_FLOAT = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|inf|nan)"
_SCALAR = re.compile(rf"(?:(?P<int>{_INT})|(?P<float>{_FLOAT})|0x(?P<hex>[0-9A-Fa-f]{{1,16}}))(?: ?: ?(?P<type>\w+))?")
_LIST = re.compile(r"\[(.*)\]|\((.*)\)|array< ?\w+ ?(?::(.*))?>")
_DENSE = re.compile(r"dense<(.*)> ?: ?tensor<((?:[0-9]+x)*)(\w+)>")
_GRID = re.compile(r"#[\w.]+<(?:\w+ )?([0-9]{1,18}(?:x[0-9]{1,18})*)?>")
_WORD = re.compile(r"#[\w.]+<(?:\w+ )?([A-Za-z_]\w*)>|([A-Za-z_][\w.]*)")
_FLOAT_BITS = {"f64": (">d", 0), "f32": (">f", 0), "bf16": (">f", 16), "f16": (">e", 0)}

Number = int | float


class Value(NamedTuple):
    """The fields of `schema.ATTRIBUTE`."""

    text: str
    int: builtins.int | None = None
    float: builtins.float | None = None
    bool: builtins.bool | None = None
    word: str | None = None
    ints: Sequence[builtins.int] | None = None
    floats: Sequence[builtins.float | None] | None = None
    words: Sequence[str] | None = None


def read_value(text: str) -> tuple[Value, str]:
    """The typed value, and its spelling in a signature. Floats are spelled as float32."""
    if match := _GRID.fullmatch(text):
        sizes = [int(size) for size in match[1].split("x")] if match[1] else []
        return Value(text, ints=sizes), "x".join(map(str, sizes)) or "[]"
    spaced = " ".join(text.split())
    if spaced.lower() in ("true", "false"):
        return Value(text, bool=spaced.lower() == "true"), spaced.capitalize()
    if (number := _number(spaced)) is not None:
        typed = Value(text, int=number) if isinstance(number, int) else Value(text, float=_no_nan(number))
        return typed, _spell(number)
    if match := _WORD.fullmatch(spaced):
        return Value(text, word=match[1] or match[2]), match[1] or match[2]
    if (match := _LIST.fullmatch(spaced)) and (found := _numbers(text, match[1] or match[2] or match[3] or "")):
        return found[0], f"[{found[1]}]"
    if (match := _DENSE.fullmatch(spaced)) and (found := _numbers(text, match[1], match[3])):
        return found[0], f"dense<{match[2]}{match[3]}>({found[1]})"
    return Value(text), json.dumps(spaced, ensure_ascii=False)


def _numbers(text: str, listed: str, kind: str | None = None) -> tuple[Value, str] | None:
    """A list of numbers, nested or not."""
    numbers, spelling = [], []
    for part in re.split(r"([\[\],])", listed):
        part = part.strip()
        if part in "[],":
            spelling.append(part)
        elif (number := _number(part, kind)) is not None:
            numbers.append(number)
            spelling.append(_spell(number))
        else:
            return None
    if listed.count("[") != listed.count("]") or not re.fullmatch(r"[^\[\]]*|\s*\[.*\]\s*", listed):
        return None
    ints = [number for number in numbers if isinstance(number, int)]
    if len(ints) == len(numbers):
        return Value(text, ints=ints), "".join(spelling).rstrip(",")
    return Value(text, floats=[_no_nan(float(number)) for number in numbers]), "".join(spelling).rstrip(",")


def _number(text: str, kind: str | None = None) -> Number | None:
    match = _SCALAR.fullmatch(text)
    if not match:
        return None
    kind = match["type"] or kind
    if kind not in _FLOAT_BITS:
        if match["float"]:
            return None if match["float"].lstrip("+-").isdigit() else float(match["float"])
        whole = int(match["int"]) if match["int"] else int(match["hex"], 16)
        return whole if -(1 << 63) <= whole < 1 << 63 else None
    if match["hex"]:
        layout, shift = _FLOAT_BITS[kind]
        bits, size = int(match["hex"], 16) << shift, struct.calcsize(layout)
        if bits.bit_length() > 8 * size:
            return None
        number: float = struct.unpack(layout, bits.to_bytes(size))[0]
    else:
        number = float(match["int"] or match["float"])
    return number if kind == "f64" else _shortest_float32(number)


def _shortest_float32(number: float) -> float:
    """9.99999974E-6 is how MLIR prints the float32 that its author wrote as 1e-05."""
    (exact,) = array("f", [number])
    candidates = (float(f"{exact:.{digits}g}") for digits in range(1, 10))
    return next((short for short in candidates if array("f", [short])[0] == exact), exact)


def _spell(number: Number) -> str:
    return str(number) if isinstance(number, int) else repr(_shortest_float32(number)).removesuffix(".0")


def _no_nan(number: float) -> float | None:
    return None if math.isnan(number) else number
