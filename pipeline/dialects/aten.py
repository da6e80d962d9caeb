"""ATen pages of pytorch2.0_ttnn: named arguments, no dtypes, no outputs, sizes that may be symbolic."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pipeline.dialects.base import Dialect, TableReader
from pipeline.dialects.records import Call, UnreadableError, Value
from pipeline.dialects.rows import row_by_row
from pipeline.dialects.syntax import BRACKETED_SHAPE, items, read_value, shape_fields, split_outside_brackets

_ARGUMENT = re.compile(r"(?P<type>[A-Za-z_][\w.\[\], ]*?) ?(?:<(?P<size>.*?)>)? (?P<name>\w+) ?= ?(?P<value>.*)")
_NEXT_ARGUMENT = re.compile(r",\s*(?=[A-Za-z_][\w.\[\]]*(?:<[^=]{0,200}?>)? \w+ = )")
_TORCH_SIZE = re.compile(r"""(['"])torch\.Size\(([^'"]*)\)\1""")
_SHAPE = re.compile(r"<?\[(.*)\]>?")


# Most rows of a page are those of the run before, which a backfill has just read.
@lru_cache(maxsize=1 << 14)
def _read(op: str, cell: str) -> Call:
    arguments = [_argument(item) for line in items(cell) for item in _arguments_in(line)]
    return Call(
        op,
        f"{op}({', '.join([shown for shown, _, _ in arguments])})",
        [tensor for _, tensors, _ in arguments for tensor in tensors],
        attributes=dict(attribute for _, _, attribute in arguments if attribute),
    )


def _arguments_in(line: str) -> Iterator[str]:
    """A scraper turns the line breaks between arguments into spaces."""
    while following := _NEXT_ARGUMENT.search(line, line.find("=") + 1):
        yield line[: following.start()]
        line = line[following.end() :]
    yield line


@lru_cache(maxsize=1 << 14)
def _argument(item: str) -> tuple[str, list[dict[str, Any]], tuple[str, Value] | None]:
    """Its part of the signature, its tensors, and its value if it is not only tensors."""
    spaced = re.sub(", ?", ", ", " ".join(item.removesuffix(",").split()))
    argument = _ARGUMENT.fullmatch(_TORCH_SIZE.sub(r"<\2>", spaced))
    if not argument:
        raise UnreadableError(item, "an argument such as `Tensor<[1, 768]> self = ?`")
    kind, size, name, value = argument.groups("")
    shown = f"{kind}{size and f'<{size}>'} {name}{'' if value == '?' else f' = {value}'}"
    tensors = [{"name": name, "is_destination": False, **tensor} for tensor in _tensors(kind, size, value)]
    if tensors and (size or len(tensors) >= len(_list_items(value))):
        return shown, tensors, None
    return shown, tensors, (name, _value(size if size and value == "?" else value, symbolic=bool(size)))


def _tensors(kind: str, size: str, value: str) -> list[dict[str, Any]]:
    if "Tensor" not in kind:
        return []
    if shape := _SHAPE.fullmatch(size):
        return [shape_fields(shape[1])]
    if size.startswith("["):
        raise UnreadableError(size, "a shape")
    if kind == "Tensor" and not size and value == "?":
        return [{}]
    listed = (_SHAPE.fullmatch(item) for item in _list_items(value) if item.startswith("<"))
    return [shape_fields(shape[1]) for shape in listed if shape]


def _list_items(value: str) -> list[str]:
    return split_outside_brackets(value[1:-1]) if value.startswith("[") and value.endswith("]") else []


def _value(text: str, symbolic: bool) -> Value:
    value, _ = read_value(text)
    if value != Value(text):
        return value
    if parts := _list_items(text):
        return Value(text, words=[part.removeprefix("<").removesuffix(">") for part in parts])
    return Value(text, word=text if symbolic else None)


_TABLE = TableReader(
    roles={"ateninputvariations": "arguments", "host": "host"},
    roles_to_recognise=1,
    required=["arguments"],
    read=row_by_row(_read, "arguments"),
    known_extras=["status", "singlenativerun", "singlerun", "singleaccuracy", "singleconverted"],
)
DIALECT = Dialect("aten", [_TABLE], op_prefixes=["aten", "prims"], row_pattern=BRACKETED_SHAPE)
