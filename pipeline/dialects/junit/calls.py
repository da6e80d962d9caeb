"""The call that a test case made, from the properties of tt-mlir's builder or from the `tags` of tt-forge."""

import re
from collections.abc import Mapping
from typing import Any

from pipeline.dialects.junit.cases import Case
from pipeline.dialects.records import Call, UnreadableError
from pipeline.dialects.syntax import Tensors, call_with, dtype_named, read_literal, signature
from pipeline.dialects.values import read_value

_FRONTENDS = {"shlo": "stablehlo"}
_MEMORY_SPACES = {"owned": "system_memory", "borrowed": "system_memory", "systemmemory": "system_memory"}
# In the name of a tt-forge case: `test_module[Conv2D97-[((1, 3, 300, 300), torch.float32)]]`.
_TENSOR_IN_NAME = re.compile(r"\(\(([0-9]{1,18}(?:, [0-9]{1,18})*),?\), torch\.(\w+)\)")
# Python's default `repr` has the object's address, which differs in every run.
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def call_of(case: Case, tags: Mapping[str, Any]) -> Call | None:
    """None if the case names no op."""
    if tags.get("op_name"):
        return _tagged_call(case, tags)
    if case.properties.get("op_name"):
        return _builder_call(case)
    # tt-xla's op tests have no shapes, and their names repeat from module to module.
    op = next(filter(None, (tags.get(f"{kind}_op_name") for kind in ("shlo", "jax", "torch"))), None)
    return Call(op, signature(op, [], [f"test={case.test}"], [])) if isinstance(op, str) else None


def _builder_call(case: Case) -> Call:
    properties = case.properties
    name, frontend = properties["op_name"], properties.get("frontend", "")
    op = f"{_FRONTENDS.get(frontend, frontend)}.{name}" if frontend.isidentifier() and "." not in name else name
    parameters = {key.removeprefix("param_"): text for key, text in properties.items() if key.startswith("param_")}
    # One op is tested on several backends and cards, and on the CPU. If they shared a config, a failure on one
    # of them would only make it `mixed`, and would never be reported as a break.
    targets = {
        "backend": properties.get("backend"),
        "card": case.suite.properties.get("card"),
        "hoisted": "True" if "hoist" in case.name else None,
    }
    parameters |= {key: text for key, text in targets.items() if text}
    return _call(op, case, _builder_inputs(properties), [], parameters)


def _tagged_call(case: Case, tags: Mapping[str, Any]) -> Call:
    op, parameters = tags["op_name"], tags.get("op_params") or {}
    if not isinstance(op, str) or not isinstance(parameters, dict):
        raise UnreadableError(f"{op}, {parameters}", "an op's name and a dict of its parameters")
    sides = [tags.get(side) or [] for side in ("inputs", "outputs")]
    for side in sides:
        if not isinstance(side, list) or not all(isinstance(one, dict) for one in side):
            raise UnreadableError(str(side), "a list of tensors")
    inputs, outputs = (list(map(_described_tensor, side)) for side in sides)
    # A case that failed to compile has no tensors in its tags.
    inputs = inputs or [
        {"shape": [int(size) for size in sizes.split(",")], "dtype": dtype_named(dtype)}
        for sizes, dtype in _TENSOR_IN_NAME.findall(case.name)
    ]
    return _call(op, case, inputs, outputs, {key: str(value) for key, value in parameters.items()})


def _call(op: str, case: Case, inputs: Tensors, outputs: Tensors, parameters: Mapping[str, str]) -> Call:
    typed, spelled = {}, []
    for name, text in parameters.items():
        plain = text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text
        value, spelling = read_value(_ADDRESS.sub("", plain))
        typed[name] = value._replace(text=text)
        spelled.append(f"{name}={spelling}")
    if not inputs:
        # Without shapes, only its name tells a case from the op's other cases.
        spelled.append(f"test={case.name}")
    return call_with(op, inputs, outputs, typed, spelled, ("layout", "memory_space", "memory_layout", "grid"))


def _builder_inputs(properties: Mapping[str, str]) -> Tensors:
    keys = ("input_shapes", "input_dtypes")
    shapes, dtypes = (read_literal(properties.get(key) or "[]", f"a list of {key}", list) for key in keys)
    # A test that gives its one shape as a list, or its shapes as a tuple, is one level off.
    if shapes and all(isinstance(size, int) for size in shapes):
        shapes = [shapes]
    elif len(shapes) == 1 and isinstance(shapes[0], list) and any(isinstance(one, list) for one in shapes[0]):
        shapes, dtypes = shapes[0], dtypes * len(shapes[0])
    names = [dtype_named(str(dtype)) for dtype in dtypes] + [None] * len(shapes)
    # An optional input that is not passed has the shape `null`.
    return [{"shape": _shape(one), "dtype": name} for one, name in zip(shapes, names, strict=False) if one is not None]


def _described_tensor(described: Mapping[str, Any]) -> dict[str, Any]:
    dtype, space, layout = (str(described.get(key) or "") for key in ("data_type", "buffer_type", "layout"))
    layout = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", layout).lower()
    return {
        "shape": _shape(described.get("shape")),
        "dtype": dtype_named(dtype) or None,
        "memory_space": _MEMORY_SPACES.get(space.lower(), space.lower()) or None,
        "layout" if layout in ("tile", "row_major") else "memory_layout": layout or None,
        "grid": _shape(described["grid_shape"]) if described.get("grid_shape") else None,
    }


def _shape(sizes: Any) -> list[int]:
    if isinstance(sizes, str):
        # The first builder reports have each shape as the text of a tuple.
        sizes = read_literal(sizes, "a shape", list)
    if not isinstance(sizes, list) or not all(type(size) is int and size >= 0 for size in sizes):
        raise UnreadableError(str(sizes), "a shape such as `[1, 32]`")
    return sizes
