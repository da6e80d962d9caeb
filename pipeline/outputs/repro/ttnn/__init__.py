"""The plan of a TTNN call, from a page of tt-torch or from a graph."""

import re
from string import Template

from pipeline.outputs.repro.plan import ANY, Code, Plan, require
from pipeline.outputs.repro.ttnn.call import HOST, TILES_IN_DRAM, TORCH_DTYPES, Call, broadcast, placement_of
from pipeline.outputs.repro.ttnn.ops import OPS, REFUSED
from pipeline.query.snapshot import Row

# These repeat what the tensors or other attributes say. A name with a dot is a note from one pass of the compiler.
_REDUNDANT = re.compile(
    r"operandSegmentSizes|dtype|layout|memory_config|(kernel|stride|padding|dilation)_(height|width)|.*\..*"
)
# How an attribute is read that a recipe only names in its arguments. Any other is a number.
_READERS = {"dim": Call.dimension, "dimension": Call.dimension, "descending": Call.flag, "stable": Call.flag}


def plan_of(trace: Row) -> Plan:
    op = trace["op"].removeprefix("ttnn.") if trace["op"].startswith("ttnn.") else ""
    require(op in OPS, REFUSED.get(op, f"{trace['op']} is not among the ops that optrace can call"))
    call, entry = Call(op, trace), OPS[op]
    recipe = entry(call) if callable(entry) else entry
    shape = broadcast(*call.operands(recipe.operands)) if recipe.shape is None else recipe.shape
    if recipe.gives_fractions:
        require(not call.gives_integers, "its output is an integer, and the trace does not say how it is rounded")
    said = call.define("out_shape", call.output_shape)
    require(shape == said, f"its inputs give an output of shape {shape}, but the trace says {said}")

    layout, memory = placement_of(call.output, TILES_IN_DRAM)
    require(memory != HOST or "$out_memory" not in recipe.arguments, "its output is not on the device")
    call.define("torch_dtype", Code(TORCH_DTYPES[call.output_dtype]))
    for name, constant in {"out_dtype": call.output_dtype, "out_layout": layout, "out_memory": memory}.items():
        call.define(name, Code(f"ttnn.{constant}"))
    for name in Template(recipe.arguments).get_identifiers():
        if name not in call.values:
            _READERS.get(name, Call.number)(call, name)
    arguments = [recipe.arguments]
    arguments += [one for one in recipe.settings if call.setting(one.partition("$")[2])]
    if recipe.takes_memory_config and memory != HOST:
        arguments.append("memory_config=$out_memory")
    for name in call.attributes:
        call.understands(name, name in call.values or _REDUNDANT.fullmatch(name))

    on_cpu, on_device = [], []
    domains, usual = iter(recipe.domains), iter(recipe.usual_placements)
    for name, tensor, shape, dtype in zip(call.names, call.inputs, call.shapes, call.dtypes, strict=True):
        call.define(f"{name}_shape", shape)
        on_cpu.append(f"{name} = {next(domains, ANY).code(f'${name}_shape', TORCH_DTYPES[dtype])}")
        layout, memory = placement_of(tensor, next(usual, TILES_IN_DRAM))
        place = "" if memory == HOST else f", device=device, memory_config=ttnn.{memory}"
        on_device.append(f"{name} = ttnn.from_torch({name}, dtype=ttnn.{dtype}, layout=ttnn.{layout}{place})")
    on_cpu += [*recipe.steps, f"expected = {recipe.reference}"]
    on_device += [f"result = ttnn.{recipe.function or op}({', '.join(arguments)})", f"actual = {recipe.read_back}"]
    notes = [recipe.note] if recipe.note else []
    if any(None in (tensor["layout"], tensor["memory_space"]) for tensor in (*call.inputs, call.output)):
        notes.append("The trace does not give every layout and memory, so the usual ones stand in.")
    return Plan(on_cpu, on_device, ["ttnn"], call.values, notes)
