"""Pieces of syntax that several dialects share: cells, shapes, data types, literals and signatures."""

import ast
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from pipeline.dialects.records import Call, UnreadableError
from pipeline.dialects.values import Value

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
