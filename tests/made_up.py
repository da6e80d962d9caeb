"""Made-up pages, written the way Tenstorrent's generators write theirs."""

import html
import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

HEADER = ["Name", "Input Shapes", "Input Layouts", "Attributes", "Output Shapes", "Output Layouts", "PCC", "ATOL"]
DEVICE = "!tt.device<#device>"


def tensor(*sizes, dtype="bf16"):
    return f"tensor<[{','.join(map(str, (*sizes, dtype)))}]>"


def layout(rows=1, columns=1, element="tile<32x32, bf16>", space="dram", to="(d0, d1)"):
    return {"mapping_from": "(d0, d1)", "mapping_to": to, "memory_config": [rows, columns, element, space]}


def layout_text(one):
    if isinstance(one, str):
        return one
    memory = tuple(one["memory_config"])
    return f"mapping_from: {one['mapping_from']}, mapping_to: {one['mapping_to']}, memory_config: {memory}"


@dataclass
class Trace:
    name: str = "ttnn.add"
    input_shapes: list = field(default_factory=lambda: [tensor(2, 3), tensor(1, 3)])
    input_layouts: list | None = None
    attributes: dict = field(default_factory=dict)
    output_shapes: list = field(default_factory=lambda: [tensor(2, 3)])
    output_layouts: list | None = None
    pcc: object = 1.0
    atol: object = 0.01
    more: dict = field(default_factory=dict)

    def __post_init__(self):
        if self.input_layouts is None:
            self.input_layouts = [layout() for shape in self.input_shapes if not shape.startswith("!")]
        if self.output_layouts is None:
            self.output_layouts = [layout() for shape in self.output_shapes if not shape.startswith("!")]

    def cells(self):
        lists = [
            self.input_shapes,
            map(layout_text, self.input_layouts),
            [f"{name}: {value}" for name, value in self.attributes.items()],
            self.output_shapes,
            map(layout_text, self.output_layouts),
        ]
        return [self.name, *(" <br> ".join(items) for items in lists), str(self.pcc), str(self.atol)]

    def record(self):
        return {name: value for name, value in vars(self).items() if name != "more"} | self.more


def call(size, pcc=1.0, op="ttnn.add", **more):
    """A trace whose config depends on `op` and `size` alone."""
    return Trace(op, [tensor(size, 3), tensor(1, 3)], output_shapes=[tensor(size, 3)], pcc=pcc, more=more)


def pipe_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def markdown(traces):
    return f"# {traces[0].name if traces else 'ttnn.add'}\n\n" + pipe_table(HEADER, [one.cells() for one in traces])


def as_json(traces):
    return json.dumps([one.record() for one in traces], indent=2)


_PASSED_THROUGH = r"<([a-z][a-z0-9]*)>"


def mdbook(traces, closes_tags=True):
    def cell(text):
        parts = re.split(_PASSED_THROUGH, text)
        tags = [tag for tag in parts[1::2] if tag != "br"]
        parts[::2] = [re.sub("'([^']*)'", "\u2018\\1\u2019", html.escape(part, quote=False)) for part in parts[::2]]
        parts[1::2] = [f"<{tag}>" for tag in parts[1::2]]
        return f"<td>{''.join(parts)}{''.join(f'</{tag}>' for tag in reversed(tags)) * closes_tags}</td>"

    rows = "".join(f"<tr>{''.join(map(cell, one.cells()))}</tr>\n" for one in traces)
    head = "".join(f"<th>{name}</th>" for name in HEADER)
    return (
        f'<!DOCTYPE HTML>\n<html><body><h1 class="menu-title">A book</h1>\n<h1><a href="#x">{traces[0].name}</a></h1>\n'
        f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}</tbody></table>\n</body></html>\n"
    )


def scraped(traces):
    lines = [traces[0].name, f"| {' | '.join(HEADER)} |", "|---" * len(HEADER) + "|"]
    for one in traces:
        cells = [re.sub(_PASSED_THROUGH, "", cell.replace(" <br> ", " ")) for cell in one.cells() if cell]
        padding = 0 if one is traces[-1] else len(HEADER) - len(cells)
        lines.append(f"| {' | '.join(cells)} |" + " |" * padding)
    return "\n".join(lines) + "\n"


def aten(op, rows):
    """Rows of (arguments, Isolated, PCC)."""
    header = ["", "ATen Input Variations", "Status", "Isolated", "PCC", "Host"]
    cells = [[str(n), text, "Done", isolated, str(pcc), "0"] for n, (text, isolated, pcc) in enumerate(rows)]
    return f"### {op}\n" + pipe_table(header, cells)


def op_by_op(*ops):
    """Each op is a dict of what differs from one that passes."""
    described = "[TensorDesc(shape=[1, 3], data_type='bf16', buffer_type=None, layout=None, grid_shape=None)]"
    usual = {"op_name": "stablehlo.add", "inputs": described, "outputs": described, "success": "True"}
    usual |= {"skipped": "False", "error_message": "None", "model_name": "toy", "test_start_ts": "2025-01-01T00:00:00"}
    properties = [{"owner": "made-up"}, *({f"OpTest model for: {(usual | op)['op_name']}": usual | op} for op in ops)]
    return json.dumps({"exitcode": 0, "tests": [{"nodeid": "made_up.py", "user_properties": properties}]})


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)


def pages_of(traces, render=markdown, extension="md"):
    ops = dict.fromkeys(one.name for one in traces)
    return {f"{op}.{extension}": render([one for one in traces if one.name == op]) for op in ops}


class Repository:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments, when="2025-01-01T00:00:00Z"):
        identity = ["-c", "user.name=made-up", "-c", "user.email=made-up@example.invalid", "-c", "commit.gpgsign=false"]
        command = ["env", f"GIT_COMMITTER_DATE={when}", "git", "-C", self.folder, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, when, files, remove=()):
        for path in remove:
            self.git("rm", "-r", "--quiet", path)
        write(self.folder, files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Made up", when=when)
        return self.git("rev-parse", "HEAD")
