"""The code of one call, before it is laid out as a script or as a case of a sweep."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import Template
from typing import Any

from pipeline.query.snapshot import Row


class InexpressibleError(Exception):
    """No correct code can be written for a call. The message says why, as a clause."""


class Code(str):
    """A value that is Python source, such as `ttnn.bfloat16`. It never comes from a page unchecked."""


@dataclass
class Plan:
    """Lines of Python in which `$name` stands for `values[name]`.

    A script spells the values out. A sweep keeps them in its vectors, so that calls can share their code.
    """

    # Seeded inputs and the reference. These lines need only torch, and set `expected`.
    on_cpu: list[str]
    # These lines have `device` and the modules in `imports`, and set `actual`.
    on_device: list[str]
    imports: list[str]
    values: dict[str, Any]
    # Sentences for the reader, about what the trace left open.
    notes: list[str]
    has_several_outputs: bool = False

    def filled(self, lines: Sequence[str], spell: Callable[[str], str] | None = None) -> list[str]:
        """The lines with their values as literals, or with what `spell` gives for the name of plain data."""
        code = {name: spell(name) if spell and _is_data(one) else _literal(one) for name, one in self.values.items()}
        return [Template(line).substitute(code) for line in lines]

    def data_in(self, lines: Sequence[str]) -> dict[str, Any]:
        """The values of plain data that these lines use."""
        names = Template("\n".join(lines)).get_identifiers()
        return {name: self.values[name] for name in names if _is_data(self.values[name])}


def require(condition: object, reason: str) -> None:
    if not condition:
        raise InexpressibleError(reason)


def axis(dim: int, shape: list[int]) -> int:
    """The dimension counted from the start."""
    require(-len(shape) <= dim < len(shape), f"the shape {shape} has no dimension {dim}")
    return dim % len(shape)


def shape_of(tensor: Row) -> list[int]:
    if tensor["symbolic_shape"]:
        raise InexpressibleError(f"the shape [{', '.join(tensor['symbolic_shape'])}] has a symbolic dimension")
    require(tensor["shape"] is not None, f"the shape of '{tensor['name']}' is not published")
    return list(tensor["shape"])


def check_published(name: str, value: Row) -> None:
    """Refuse an argument that stands for something that the page leaves out."""
    # `u32` and its like are data types, not symbols.
    words = [word for word in (value["word"], *(value["words"] or ())) if word not in (None, "u8", "u16", "u32")]
    argument = f"the argument {name} = {value['text']}"
    require(not any(re.search(r"\b[su]\d+\b", word) for word in words), f"{argument} has a symbolic dimension")
    require("_folded_" not in value["text"], f"{argument} is a tensor whose shape is not published")


def _is_data(value: Any) -> bool:
    """Whether it is the same after a trip through JSON and `ast.literal_eval`."""
    if isinstance(value, list):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _literal(value: Any) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return ascii(value)


_INTEGER_DTYPES = ("torch.int32", "torch.int64", "torch.uint8", "torch.bool")


@dataclass(frozen=True)
class Domain:
    """The values that an input may hold. An upper bound is excluded, and may be a `$name` of the plan."""

    whole_numbers: tuple[int, int | str]
    # The torch code for floats, with {} for the shape and dtype. Without it, floats hold whole numbers too.
    fractions: str | None = None

    def code(self, shape: str, dtype: str) -> str:
        if self.fractions and dtype not in _INTEGER_DTYPES:
            return self.fractions.format(f"{shape}, dtype={dtype}")
        low, high = self.whole_numbers
        return f"torch.randint({low}, {high}, {shape}, dtype={dtype})"


ANY = Domain((0, 10), "torch.randn({})")
POSITIVE = Domain((1, 10), "torch.rand({}) + 0.5")
BELOW_ONE = Domain((0, 1), "torch.rand({}) * 0.9 + 0.05")
# A long product of these neither vanishes nor overflows.
NEAR_ONE = Domain((1, 2), "torch.rand({}) * 0.2 + 0.9")
MASK = Domain((0, 2))
# Random floats are never equal, which would make a test of equality all false.
FEW = Domain((0, 3))
# Every dtype holds these exactly.
WHOLE = Domain((0, 100))
# Large enough that subtracting an unsigned input of ANY gives no negative number.
LARGE = Domain((10, 100))


def indices_below(name: str) -> Domain:
    return Domain((0, f"${name}"))
