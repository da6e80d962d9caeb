"""The plan of a TTNN call, from a page of tt-torch or from a graph."""

import re

from pipeline.outputs.repro.plan import Code, Plan, require
from pipeline.outputs.repro.ttnn.call import (
    HOST,
    Call,
    Recipe,
    check_interleaved,
    input_names,
    name_in_ttnn,
    setting,
    torch_dtype,
)
from pipeline.outputs.repro.ttnn.ops import OPS, REFUSED
from pipeline.query.snapshot import Row

_USUAL_PLACEMENT = ("TILE_LAYOUT", "DRAM_MEMORY_CONFIG")
# These repeat what the tensors or other attributes say.
_REDUNDANT = re.compile(
    r"operandSegmentSizes|dtype|layout|memory_config|(kernel|stride|padding|dilation)_(height|width)"
)


def plan_of(trace: Row) -> Plan:
    op = trace["op"].removeprefix("ttnn.") if trace["op"].startswith("ttnn.") else ""
    require(op in OPS, REFUSED.get(op, f"{trace['op']} is not among the ops that optrace can call"))
    call = Call(trace)
    for tensor in (*call.inputs, call.output):
        check_interleaved(tensor["memory_layout"])
        require({tensor["tile_height"], tensor["tile_width"]} <= {None, 32}, "a tensor's tiles are not 32 by 32")
    recipe = OPS[op](call)
    require(
        recipe.shape == call.output_shape,
        f"its inputs give an output of shape {recipe.shape}, but the trace says {call.output_shape}",
    )
    arguments = _arguments(call, recipe)
    for name in call.attributes:
        # A name with a dot is a note that one pass of the compiler leaves for another.
        if name not in call.values and not _REDUNDANT.fullmatch(name) and "." not in name:
            raise call.not_understood(name)

    on_cpu, on_device = [], []
    for position, name in enumerate(input_names(len(call.inputs))):
        call.define(f"{name}_shape", call.shapes[position])
        on_cpu.append(f"{name} = {recipe.domain(position).code(f'${name}_shape', torch_dtype(call.dtypes[position]))}")
        on_device.append(f"{name} = ttnn.from_torch({name}, {_placement(call, recipe, position)})")
    notes = [recipe.note] if recipe.note else []
    if any(None in (tensor["layout"], tensor["memory_space"]) for tensor in (*call.inputs, call.output)):
        notes.append("The trace does not give every layout and memory, so the usual ones stand in.")
    return Plan(
        [*on_cpu, *recipe.steps, f"expected = {recipe.reference}"],
        [*on_device, f"result = ttnn.{recipe.function}({arguments})", f"actual = {recipe.read_back}"],
        ["ttnn"],
        call.values,
        notes,
    )


def _arguments(call: Call, recipe: Recipe) -> str:
    """The recipe's own, the settings that the trace has, and the output's memory."""
    layout, memory = _output_placement(call)
    call.define("out_shape", call.output_shape)
    call.define("out_dtype", Code(f"ttnn.{call.output_dtype}"))
    call.define("out_layout", Code(f"ttnn.{layout}"))
    call.define("out_memory", Code(f"ttnn.{memory}"))
    require(memory != HOST or "$out_memory" not in recipe.arguments, "its output is not on the device")
    arguments = [recipe.arguments]
    for name, keyword in recipe.settings.items():
        if name in call.attributes:
            call.define(name, setting(call, name))
            arguments.append(f"{keyword}=${name}")
    if recipe.takes_memory_config and memory != HOST:
        arguments.append("memory_config=$out_memory")
    return ", ".join(arguments)


def _output_placement(call: Call) -> tuple[str, str]:
    """What the call asks for in its attributes, or else what its output has."""
    asked = dict(call.output)
    if "layout" in call.attributes:
        asked["layout"] = call.attributes["layout"]["word"] or call.attributes["layout"]["text"]
    if "memory_config" in call.attributes:
        for word in call.attributes["memory_config"]["words"] or ():
            if word in ("dram", "l1", "l1_small", "system_memory", "trace"):
                asked["memory_space"] = word
            elif word.endswith("sharded"):
                check_interleaved(word)
    layout, memory = _USUAL_PLACEMENT
    return name_in_ttnn(asked, "layout") or layout, name_in_ttnn(asked, "memory_space") or memory


def _placement(call: Call, recipe: Recipe, position: int) -> str:
    """The keywords of `ttnn.from_torch` for an input."""
    usual = recipe.usual_placements
    layout, memory = usual[position] if position < len(usual) else _USUAL_PLACEMENT
    layout = name_in_ttnn(call.inputs[position], "layout") or layout
    memory = name_in_ttnn(call.inputs[position], "memory_space") or memory
    keywords = f"dtype=ttnn.{call.dtypes[position]}, layout=ttnn.{layout}"
    return keywords if memory == HOST else f"{keywords}, device=device, memory_config=ttnn.{memory}"
