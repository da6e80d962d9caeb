"""Pieces of syntax that several dialects share: cells, shapes, data types, literals, values and signatures."""

import ast
import json
import math
import re
import struct
import threading
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from pipeline.dialects.records import Call, UnreadableError, Value

Tensors = list[dict[str, Any]]

_DECORATED = re.compile(r"""(\*{1,3}|_{1,2}|[`"'])(?P<marked>.+)\1|\[(?P<link>.+)\]\(.*\)|<(\w+)>(?P<tagged>.+)</\4>""")
_ITEM_BREAK = re.compile(r"(?i)</?br\s*/?>|\n")
_SIZE = re.compile(r"[0-9]{1,18}")
_SYMBOLIC_SIZE = re.compile(r"\?|(?=.*[A-Za-z])[\w +*/%(),.-]+")

# `tensor<[1, 32]>`, in text or in HTML.
BRACKETED_SHAPE = r"tensor(?:<|&lt;)\["
NOTHING = frozenset(("", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "-nan", "none", "null"))
_DTYPES = {
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"si{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{
        name: f"bfp_bf{bits}" for bits in (2, 4, 8) for name in (f"bfloat{bits}_b", f"bfp{bits}_b", f"bfp_bfloat{bits}")
    },
    "bfloat16": "bf16",
    "float16_b": "bf16",
}
_CONSTANTS = {"nan": float("nan"), "inf": float("inf"), "null": None, "true": True, "false": False}
_LONG_NUMBER = re.compile("[0-9]{19}")
# Before Python 3.11.8, `ast.parse` can raise SystemError if two threads are in it at once.
_PARSING = threading.Lock()


def bare(text: str) -> str:
    """The text without the emphasis, quotes, link or tag around it."""
    for _ in range(3):
        if not (found := _DECORATED.fullmatch(text.strip())):
            break
        text = found["marked"] or found["link"] or found["tagged"]
    return text.strip()


def items(cell: str) -> list[str]:
    """The items of a cell, however their line breaks are written."""
    return [item for part in _ITEM_BREAK.split(cell) if (item := part.strip().strip("`").strip())]


def split_outside_brackets(text: str) -> list[str]:
    """The parts between the commas that no bracket encloses."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[,()\[\]<>]", text):
        if mark[0] != ",":
            depth += 1 if mark[0] in "([<" else -1
        elif depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    last = text[start:].strip()
    return [*parts, last] if last else parts


def shape_fields(dimensions: str) -> dict[str, Any]:
    """The `shape` and `symbolic_shape` of a tensor with dimensions such as `1, 8, s0 + 1`."""
    parts = [part.removeprefix("<").removesuffix(">") for part in split_outside_brackets(dimensions)]
    sizes = [int(part) if _SIZE.fullmatch(part) else None for part in parts]
    if any(size is None and not _SYMBOLIC_SIZE.fullmatch(part) for size, part in zip(sizes, parts, strict=True)):
        raise UnreadableError(dimensions, "a list of dimensions")
    return {"shape": sizes, "symbolic_shape": parts if None in sizes else None}


def show_tensor(tensor: dict[str, Any]) -> str:
    dimensions = tensor.get("symbolic_shape") or map(str, tensor["shape"])
    return f"{tensor.get('dtype') or ''}[{','.join(dimensions)}]"


def signature(op: str, inputs: Iterable[str], attributes: Iterable[str], outputs: Iterable[str]) -> str:
    """`op(inputs; attributes) -> outputs`. Its hash is the `config_id`, so its spelling is frozen."""
    arguments = "; ".join(filter(None, (", ".join(inputs), ", ".join(sorted(attributes)))))
    results = ", ".join(outputs)
    return f"{op}({arguments}){results and ' -> ' + results}"


def call_with(
    op: str, inputs: Tensors, outputs: Tensors, typed: Mapping[str, Value], spelled: list[str], placed: Sequence[str]
) -> Call:
    """`spelled` are the attributes in its signature, and `placed` the fields of a tensor that tell variants apart."""
    sides = (["|".join([str(one.get(name) or "") for name in placed]) for one in side] for side in (inputs, outputs))
    shown = signature(op, map(show_tensor, inputs), spelled, map(show_tensor, outputs))
    return Call(op, shown, inputs, outputs, typed, " -> ".join(map("; ".join, sides)))


def dtype_named(name: str) -> str:
    """`bf16` for `BFLOAT16`, `BFloat16` or `torch.bfloat16`. A name that is not known stays as it is."""
    return _DTYPES.get(name.lower().removeprefix("torch."), name)


def read_literal(text: str, expected: str, kind: type) -> Any:
    """A `repr` or JSON. Nothing is run: `nan` is a number, and an object such as `torch.float32` becomes its text."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := msgspec.json.decode(_as_json(text)), kind):
            return value
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), _PARSING:
        if isinstance(value := _value(ast.parse(text.strip(), mode="eval").body), kind):
            return value
    raise UnreadableError(text, expected)


def _as_json(text: str) -> str:
    """Most `repr`s differ from JSON only in their quotes and three words, and JSON is read five times as fast."""
    parts = text.split("'")
    code = "'".join(parts[::2])
    # An escape, a number of more than 63 bits, or nesting that is deeper than Python allows.
    if '"' in text or "\\" in text or _LONG_NUMBER.search(code) or code.count("[") + code.count("{") > 150:
        raise ValueError
    parts[::2] = code.replace("True", "true").replace("False", "false").replace("None", "null").split("'")
    return '"'.join(parts)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=str() as text):
            # An escape can name half of a surrogate pair, which UTF-8 cannot hold.
            return text if text.isascii() else text.encode(errors="replace").decode()
        case ast.Constant(value=int() as number) if number.bit_length() < 64:
            return number
        case ast.Constant(value=float() | None as constant):
            return constant
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.Name(id=name) if name.lower() in _CONSTANTS:
            return _CONSTANTS[name.lower()]
        case ast.UnaryOp(op=ast.USub(), operand=operand) if isinstance(number := _value(operand), int | float):
            return -number
    return ast.unparse(node)


_INT = r"[-+]?[0-9]{1,19}"
_FLOAT = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|inf|nan)"
_SCALAR = re.compile(rf"(?:(?P<int>{_INT})|(?P<float>{_FLOAT})|0x(?P<hex>[0-9A-Fa-f]{{1,16}}))(?: ?: ?(?P<type>\w+))?")
_LIST = re.compile(r"\[(.*)\]|\((.*)\)|array< ?\w+ ?(?::(.*))?>")
_DENSE = re.compile(r"dense<(.*)> ?: ?tensor<((?:[0-9]+x)*)(\w+)>")
_GRID = re.compile(r"#[\w.]+<(?:\w+ )?([0-9]{1,18}(?:x[0-9]{1,18})*)?>")
_WORD = re.compile(r"#[\w.]+<(?:\w+ )?([A-Za-z_]\w*)>|([A-Za-z_][\w.]*)")
_FLOAT_BITS = {"f64": (">d", 0), "f32": (">f", 0), "bf16": (">f", 16), "f16": (">e", 0)}

Number = int | float


def read_value(text: str) -> tuple[Value, str]:
    """An attribute's typed value, and its spelling in a signature, which equal values share. Floats are float32."""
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
