"""Made-up graphs, test reports and profiles, written the way Tenstorrent's tools write theirs."""

import csv
import io
import json
from collections.abc import Sequence
from xml.sax.saxutils import escape, quoteattr

ALIASES = """\
#dram = #ttnn.buffer_type<dram>
#l1 = #ttnn.buffer_type<l1>
#loc = loc(unknown)
#system_desc = #ttcore.system_desc<[{role = host}], [{arch = <blackhole>, grid = 10x11}], [0]>
#tiled = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<2x4x!ttcore.tile<32x32, bf16>, #dram>, <interleaved>>
#sharded = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <2x4>, memref<1x1x!ttcore.tile<32x32, bf16>, #l1>, <block_sharded>>
"""


def typed(*sizes: object, dtype: str = "bf16", layout: str = "#tiled") -> str:
    return f"tensor<{''.join(f'{size}x' for size in sizes)}{dtype}{layout and ', ' + layout}>"


MATRIX = typed(64, 128)


def op(
    name: str = "add",
    inputs: Sequence[str] = (MATRIX, MATRIX),
    outputs: Sequence[str] = (MATRIX,),
    attributes: str = "",
    location: str = "#loc",
) -> str:
    results = {0: "", 1: "%1 = "}.get(len(outputs), f"%1:{len(outputs)} = ")
    operands = ", ".join(f"%arg{number}" for number in range(len(inputs)))
    made = outputs[0] if len(outputs) == 1 else f"({', '.join(outputs)})"
    listed = attributes and f" <{{{attributes}}}>"
    return f'{results}"ttnn.{name}"({operands}){listed} : ({", ".join(inputs)}) -> {made} loc({location})'


def function(ops: Sequence[str], name: str = "main", attributes: str = 'tt.function_type = "forward_device"') -> str:
    body = "".join(f"    {line}\n" for line in (*ops, f"return %1 : {MATRIX} loc(#loc)"))
    return f"  func.func @{name}(%arg0: {MATRIX}) -> {MATRIX} attributes {{{attributes}}} {{\n{body}  }} loc(#loc)\n"


def graph(*ops: str, functions: str = "", aliases: str = "", locations: str = "") -> str:
    """A module whose `main` has these ops. The first is on line 10, unless `functions` or `aliases` are given."""
    return (
        f"{ALIASES}{aliases}module @Made.Up attributes {{ttcore.system_desc = #system_desc}} {{\n"
        "  ttcore.device @default_device = <workerGrid = #ttcore.grid<10x11>, meshShape = 2x4, chipIds = [0]>\n"
        f"{functions}{function(ops)}}} loc(#loc)\n{locations}"
    )


def wired(ops: Sequence[tuple[str, Sequence[int]]], tensor: str = MATRIX) -> str:
    """A graph of ops, each a name and the places of the ops that feed it. Attributes may follow the name."""
    lines = []
    for number, (call, makers) in enumerate(ops):
        name, _, attributes = call.partition(" ")
        line = op(name, [tensor] * len(makers), [tensor], attributes, f"#loc{number}")
        operands = ", ".join(f"%op{maker}" for maker in makers)
        lines.append(f'%op{number} = "ttnn.{name}"({operands}){line.partition(")")[2]}')
    return graph(*lines, locations="".join(f'#loc{number} = loc("op.{number}")\n' for number in range(len(ops))))


def encoder(layers: int, is_fused: bool = False, tensor: str = MATRIX) -> str:
    """Equal layers that all read one mask. Fused attention needs the mask in another type."""
    ops: list[tuple[str, Sequence[int]]] = []

    def call(name: str, *makers: int) -> int:
        ops.append((name, makers))
        return len(ops) - 1

    hidden, mask = call("embedding"), call("typecast", call("ones")) if is_fused else call("ones")
    for _ in range(layers):
        query, key, value = (call("permute", call("reshape", call("linear", hidden))) for _ in range(3))
        if is_fused:
            heads = call("scaled_dot_product_attention", query, key, value, mask)
        else:
            scores = call("add", call("multiply", call("matmul", query, call("transpose", key))), mask)
            heads = call("matmul", call("softmax", scores), value)
        hidden = call("layer_norm", call("add", call("linear", call("reshape", call("permute", heads))), hidden))
        hidden = call("layer_norm", call("add", call("linear", call("gelu", call("linear", hidden))), hidden))
    return wired(ops, tensor)


def case(name="test_add[64x128]", result="", **properties):
    listed = "".join(f'<property name="{key}" value={quoteattr(str(value))} />' for key, value in properties.items())
    return f'<testcase classname="made.up" name={quoteattr(name)}><properties>{listed}</properties>{result}</testcase>'


def builder_case(name="test_add[64x128]", result="", **properties):
    usual = {"op_name": "add", "frontend": "ttir", "backend": "ttnn", "failure_stage": "success"}
    tensors = {"input_shapes": "[[64, 128], [1, 128]]", "input_dtypes": "['f32', 'bf16']"}
    return case(name, result, **{k: v for k, v in (usual | tensors | properties).items() if v is not None})


def described(*sizes, **more):
    usual = {"data_type": "Float32", "buffer_type": "DRAM", "layout": "Interleaved", "grid_shape": None}
    return {"shape": list(sizes), **usual, **more}


def tagged_case(name="test_module[Softmax0]", result="", **tags):
    usual = {"model_name": ["bert", "opt"], "bringup_status": "PASSED", "pcc": 0.999, "atol": 0.5, "op_name": "Softmax"}
    call = {"op_params": {"dim": "-1"}, "inputs": [described(1, 32)], "outputs": [described(1, 32)]}
    return case(name, result, tags={key: value for key, value in (usual | call | tags).items() if value is not None})


def result(tag, message="", kind="", text=""):
    return f"<{tag} type={quoteattr(kind)} message={quoteattr(message)}>{escape(text)}</{tag}>"


def report(*cases, card="n150"):
    """A JUnit report whose first case is on line 3."""
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<testsuites><testsuite name="pytest">'
        f'<properties><property name="card" value="{card}" /></properties>\n'
        + "".join(f"{one}\n" for one in cases)
        + "</testsuite></testsuites>\n"
    )


def profiled(*sizes, layout="TILE", dtype="BFLOAT16", memory="DEV_0_DRAM_INTERLEAVED"):
    return [*map(str, (1, 1, *sizes)[-4:]), layout, dtype, memory]


def kernel(code="Matmul", ns=1000, inputs=None, outputs=None, attributes=None, kind="tt_dnn_device", device=0):
    cells = {"OP CODE": code, "OP TYPE": kind, "DEVICE ID": device, "DEVICE KERNEL DURATION [ns]": ns}
    cells["ATTRIBUTES"] = str(attributes or {}).replace(",", ";")
    for side, tensors in (("INPUT", inputs), ("OUTPUT", outputs)):
        for number, tensor in enumerate([profiled(64, 128)] if tensors is None else tensors):
            fields = ("W", "Z", "Y", "X", "LAYOUT", "DATATYPE", "MEMORY")
            cells |= {f"{side}_{number}_{field}": cell for field, cell in zip(fields, tensor, strict=True)}
    return cells


def profile(*kernels, is_new=False, delimiter=","):
    """A profiler's CSV whose first row is on line 2. A new one has `_PAD[LOGICAL]` in its header."""
    names = [*dict.fromkeys(name for one in (kernel(), *kernels) for name in one), "PM IDEAL [ns]"]
    shown = [f"{name}_PAD[LOGICAL]" if is_new and name[-2:] in ("_W", "_Z", "_Y", "_X") else name for name in names]
    rows = [[{"PM IDEAL [ns]": 1, **one}.get(name, "") for name in names] for one in kernels]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([shown, *rows])
    return text.getvalue()


def benchmark(measurements=(("total_samples", 64), ("total_time", 0.5)), **fields):
    """A benchmark report, from pairs of a name and a value."""
    listed = [{"step_name": "toy", "measurement_name": name, "value": value} for name, value in measurements]
    usual = {
        "model": "pytorch_Toy_nlp",
        "run_type": "pytorch_Toy_nlp_8_128_12_1",
        "config": {"display_name": "toy_1.5b"},
        "num_layers": 12,
        "batch_size": 8,
        "input_sequence_length": 128,
        "measurements": listed,
        "device_info": {"device_name": "host-1", "arch": "blackhole", "device_type": "p150"},
    }
    return json.dumps(usual | fields, indent=1)
