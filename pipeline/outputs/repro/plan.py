"""The code of one call, its layout as a script for a ticket, and the pieces of Python that a sweep shares."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import Template
from typing import Any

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

    def filled(self, lines: Sequence[str], spelt: Mapping[str, str] = {}) -> list[str]:
        """The lines with their values as literals, except those that are `spelt` otherwise."""
        code = {name: _literal(one) for name, one in self.values.items()}
        return [Template(line).substitute({**code, **spelt}) for line in lines]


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

COMPARE = '''\
def compare(expected, actual):
    """Whether the device agrees with the CPU, and a message."""
    if isinstance(expected, list | tuple):
        passed, messages = zip(*(compare(*pair) for pair in zip(expected, actual, strict=True)))
        return all(passed), "; ".join(messages)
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


def _comment(text: str) -> str:
    """Any text as comment lines. They are ASCII, and have no backtick that could end a fence of markdown."""
    escaped = one_line(text, _LONGEST_COMMENT).replace("…", "...")
    escaped = escaped.encode("unicode_escape").decode().replace("`", "'")
    return textwrap.fill(escaped, _WIDTH, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False) + "\n"


def block(lines: Sequence[str], depth: int = 0) -> str:
    """Indented lines. A long one is broken after commas: so far into a line, each stands within brackets."""
    text = ""
    for line in lines:
        indent = "    " * depth + " " * (len(line) - len(line.lstrip()))
        rest = line and indent + line.lstrip()
        while len(rest) > _WIDTH and (end := rest.rfind(", ", 0, _WIDTH + 1)) > 0:
            text, rest = f"{text}{rest[:end]},\n", f"{indent}    {rest[end + 2 :]}"
        text += f"{rest}\n"
    return text


_ON_CPU = '''\
"""One traced call, with seeded inputs. Its reference on the CPU needs only torch. Written by optrace."""

{comments}
import torch

torch.manual_seed(0)
{on_cpu}'''

_ON_DEVICE = """
# The rest runs it on a Tenstorrent device, and compares the two. With --cpu it only prints the shape.
import sys

if "--cpu" in sys.argv:
{print_shape}    sys.exit()

{imports}

{compare}

{open_device}
try:
{on_device}finally:
    ttnn.close_device(device)

passed, message = compare(expected, actual)
print("PASS" if passed else "FAIL", message)
sys.exit(0 if passed else 1)
"""


def script_of(plan: Plan, facts: list[str], pcc_threshold: float, cpu_only: bool) -> str:
    """`facts` may hold a page's text. They stand below the second line, where Python looks for an encoding."""
    print_each = ["for output in expected:", "    print(list(output.shape))"]
    print_shape = print_each if plan.has_several_outputs else ["print(list(expected.shape))"]
    return (_ON_CPU + ("{print_shape}" if cpu_only else _ON_DEVICE)).format(
        comments="".join(map(_comment, [*facts, *plan.notes])),
        on_cpu=block(plan.filled(plan.on_cpu)),
        print_shape=block(print_shape, 0 if cpu_only else 1),
        imports=block([f"import {module}" for module in plan.imports]),
        compare=COMPARE.format(threshold=pcc_threshold),
        open_device=OPEN_DEVICE,
        on_device=block(plan.filled(plan.on_device), 1),
    )
