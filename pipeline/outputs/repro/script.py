"""A plan laid out as a script for a ticket, and the pieces of Python that a sweep shares with it."""

import textwrap

from pipeline.dialects.syntax import split_outside_brackets
from pipeline.outputs.repro.plan import Plan
from pipeline.outputs.wording import one_line

_WIDTH = 110
_LONGEST_COMMENT = 600

# Convolutions and pools need this memory, of which ttnn reserves none by default.
OPEN_DEVICE = "device = ttnn.open_device(device_id=0, l1_small_size=32768)"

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
    print_shape = ["print(list(expected.shape))"]
    if plan.has_several_outputs:
        print_shape = ["for output in expected:", "    print(list(output.shape))"]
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
