"""The code of one call, its layout as a script for a ticket, and the pieces of Python that a sweep shares."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import Template
from typing import Any

from pipeline.dialects.syntax import split_outside_brackets
from pipeline.outputs.wording import one_line
from pipeline.query.snapshot import Row

_INTEGER_DTYPES = ("torch.int32", "torch.int64", "torch.uint8", "torch.bool")
_WIDTH = 110
_LONGEST_COMMENT = 600

# Convolutions and pools need this memory, of which ttnn reserves none by default.
OPEN_DEVICE = "device = ttnn.open_device(device_id=0, l1_small_size=32768)"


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

_COMPARE = '''\
def compare(expected, actual):
    """Whether the device agrees with the CPU, and a message."""
    if actual.shape != expected.shape:
        return False, f"shape {{list(actual.shape)}}, expected {{list(expected.shape)}}"
    expected, actual = expected.double().flatten(), actual.double().flatten()
    finite = expected.isfinite()
    if not actual[~finite].allclose(expected[~finite], equal_nan=True):
        return False, "an infinity or a NaN differs"
    expected, actual = expected[finite], actual[finite]
    if (expected == expected[:1]).all():  # A constant has no correlation.
        message = f"{{actual[:4].tolist()}}, expected {{expected[:4].tolist()}}"
        return actual.allclose(expected, rtol=0.02, atol=0.001), message
    expected, actual = expected - expected.mean(), actual - actual.mean()
    pcc = (expected.dot(actual) / (expected.norm() * actual.norm())).item()
    return pcc >= {threshold!r}, f"PCC {{pcc:.6f}}"
'''

_COMPARE_EACH = """

def compare_each(expected, actual):
    passed, messages = zip(*(compare(*pair) for pair in zip(expected, actual, strict=True)))
    return all(passed), "; ".join(messages)
"""


def comparison(pcc_threshold: float, has_several_outputs: bool) -> tuple[str, str]:
    """The functions that judge a result, and the name of the one to call."""
    functions = _COMPARE.format(threshold=pcc_threshold)
    return (functions + _COMPARE_EACH, "compare_each") if has_several_outputs else (functions, "compare")


def comment(text: str) -> list[str]:
    """Any text as comment lines. They are ASCII, and have no backtick that could end a fence of markdown."""
    escaped = one_line(text, _LONGEST_COMMENT).replace("…", "...")
    escaped = escaped.encode("unicode_escape").decode().replace("`", "'")
    return textwrap.wrap(escaped, _WIDTH, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False)


def block(lines: list[str], depth: int = 0) -> str:
    """Indented lines, with a long call broken at its arguments."""
    return "".join(f"{part}\n" for line in lines for part in _broken(line and "    " * depth + line))


def _broken(line: str) -> list[str]:
    if len(line) <= _WIDTH or not line.removesuffix(",").endswith((")", "]")) or line.lstrip().startswith("#"):
        return [line]
    end = len(line.removesuffix(",")) - 1
    start, depth = end, 1
    while depth:
        start -= 1
        depth += (line[start] in ")]") - (line[start] in "([")
    items = split_outside_brackets(line[start + 1 : end])
    if len(items) < 2:
        return [line]
    indent = " " * (len(line) - len(line.lstrip()))
    inner = [f"{indent}    {', '.join(items)}"]
    if len(inner[0]) > _WIDTH:
        # Within brackets any space can be a line break, and no string of a plan has one.
        wrapper = textwrap.TextWrapper(
            _WIDTH, indent + "    ", indent + " " * 8, break_long_words=False, break_on_hyphens=False
        )
        inner = [part for item in items for part in wrapper.wrap(f"{item},")]
    return [line[: start + 1], *inner, indent + line[end:]]


_WHOLE = '''\
"""Runs one traced call on a Tenstorrent device, and compares it with the CPU. Written by optrace.

With --cpu it runs only the reference, which needs no device, and prints the output's shape.
"""

{comments}
import sys

import torch


{functions}

torch.manual_seed(0)
{on_cpu}
if "--cpu" in sys.argv:
{print_shape}    sys.exit()

{imports}
{open_device}
try:
{on_device}finally:
    ttnn.close_device(device)

passed, message = {compare}(expected, actual)
print("PASS" if passed else "FAIL", message)
sys.exit(0 if passed else 1)
'''

_CPU_ONLY = '''\
"""Runs the CPU reference of one traced call, and prints the output's shape. Written by optrace.

It needs torch, and no device.
"""

{comments}
import torch

torch.manual_seed(0)
{on_cpu}{print_shape}'''


def script_of(plan: Plan, facts: list[str], pcc_threshold: float, cpu_only: bool) -> str:
    """`facts` may hold a page's text. They stand below the second line, where Python looks for an encoding."""
    functions, compare = comparison(pcc_threshold, plan.has_several_outputs)
    print_each = ["for output in expected:", "    print(list(output.shape))"]
    print_shape = print_each if plan.has_several_outputs else ["print(list(expected.shape))"]
    return (_CPU_ONLY if cpu_only else _WHOLE).format(
        comments=block([line for text in (*facts, *plan.notes) for line in comment(text)]),
        functions=functions,
        on_cpu=block(plan.filled(plan.on_cpu)),
        print_shape=block(print_shape, 0 if cpu_only else 1),
        imports=block([f"import {module}" for module in plan.imports]),
        open_device=OPEN_DEVICE,
        on_device=block(plan.filled(plan.on_device), 1),
        compare=compare,
    )
