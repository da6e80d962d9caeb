"""Op-by-op reports of tt-xla: pytest's JSON reports, or their rows saved as a table.

Each `OpTest model for: <op>` among a test's `user_properties` is a trace. Every value is a string, `None` too. Since
August 2026 a row names its op's folder in place of its models, and the run's manifest has those.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

from xxhash import xxh3_64_hexdigest

from pipeline.core.errors import PageError
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError, TableReader
from pipeline.dialects.records import AboutPage, Call, Outcome, Trace, UnreadableError, Verdict
from pipeline.dialects.rows import read_error, read_truth, row_by_row, split_models
from pipeline.dialects.syntax import NOTHING, read_value, shape_fields, show_tensor, signature, split_outside_brackets
from pipeline.tables.cells import Reject, column_key
from pipeline.tables.json_rows import as_dict, cell_of, check_depth, is_json, values_in
from pipeline.tables.text import Text

_TENSOR = re.compile(r"TensorDesc\((.*)\)")
_LAYOUTS = {"tile": "tile", "rowmajor": "row_major"}
_MEMORY_LAYOUTS = ("interleaved", "single_bank", "height_sharded", "width_sharded", "block_sharded", "nd_sharded")
_SPACES = {"system": "system_memory", "systemmemory": "system_memory"}

_MANIFEST = re.compile(r"(?i)(?:^|/)unique_ops_manifest[^/]*\.json[^/]*$")
_OP_FOLDER = re.compile(r"op_[0-9]+_\S+")
_KNOWN_EXTRAS = (
    *("githubjobid", "fulltestname", "teststartts", "testendts", "testcasename", "filepath"),
    *("config", "frontend", "opkind", "frameworkopname", "success", "skipped", "compileonly"),
)
_REQUIRED = ("opname", "inputs", "outputs", "success")
_IN_OWN_COLUMNS = ("opname", "inputs", "outputs", "opparams", "errormessage", "modelname")
_TIME = re.compile(r'"(?:created|duration|test_start_ts|test_end_ts)"\s*:\s*"?([0-9][^",}\s]*(?: [0-9:.]+)?)')
_OP_KEY = "OpTest model for:"
_REPORT = re.compile(
    rf'"{_OP_KEY}|"(?:user_properties|collectors|nodeid)"\s*:'
    r'|"exitcode"\s*:\s*[0-9]+\s*,\s*"(?:root|tests|summary)"'
)
# pytest's exit codes for "all passed" and "no test was collected".
_NOTHING_FAILED = (0, 5, None)

# By the folder of an op.
_Models = dict[str, list[str]]


def _read_call(name: str, inputs_cell: str, outputs_cell: str, parameters: str) -> Call:
    op = "" if name.lower() in NOTHING else name.strip("\"'")
    described = [_descriptions(inputs_cell), _descriptions(outputs_cell)]
    inputs, outputs = ([_tensor(fields) for fields in side] for side in described)
    attributes, spelled = {}, []
    if parameters.lower() not in NOTHING:
        attributes["op_params"], spelling = read_value(parameters)
        spelled.append(f"op_params={spelling}")
    placement = " -> ".join("; ".join(map(_placement, side)) for side in described)
    shown = signature(op, map(show_tensor, inputs), spelled, map(show_tensor, outputs))
    return Call(op, shown, inputs, outputs, attributes, placement)


def _descriptions(cell: str) -> list[dict[str, str]]:
    """The fields of each `TensorDesc(…)` in the cell, without those that are `None`."""
    if cell.lower() in NOTHING:
        return []
    if not (cell.startswith("[") and cell.endswith("]")):
        raise UnreadableError(cell, "a list of TensorDesc")
    found = []
    for item in split_outside_brackets(cell[1:-1]):
        tensor = _TENSOR.fullmatch(item)
        pairs = [part.partition("=")[::2] for part in split_outside_brackets(tensor[1])] if tensor else []
        fields = {key.strip(): value.strip("\"' ") for key, value in pairs if value.strip() != "None"}
        if not re.fullmatch(r"\[.*\]|\(.*\)", fields.get("shape", "")):
            raise UnreadableError(item, "a TensorDesc with a shape")
        found.append(fields)
    return found


def _tensor(fields: dict[str, str]) -> dict[str, Any]:
    layout, space = (fields.get(key, "").lower().replace("_", "") for key in ("layout", "buffer_type"))
    # `layout` is how the tensor is tiled in some reports, and how it is spread over memory in others.
    memory_layout = next((name for name in _MEMORY_LAYOUTS if name.replace("_", "") == layout), None)
    grid = [int(size) for size in re.findall(r"[0-9]{1,18}", fields.get("grid_shape", ""))]
    return {
        **shape_fields(fields["shape"][1:-1]),
        "dtype": fields.get("data_type"),
        "layout": None if memory_layout else _LAYOUTS.get(layout, fields.get("layout")),
        "memory_layout": memory_layout,
        "grid": grid or None,
        "memory_space": _SPACES.get(space, fields.get("buffer_type", "").lower() or None),
    }


def _placement(fields: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(fields.items()) if key not in ("shape", "data_type"))


def _manifest_of(report: Document) -> _Models:
    """If the run has several manifests, the one that lies nearest to the report counts."""
    found: _Models = {}
    names = filter(_MANIFEST.search, report.run_pages())
    for name in sorted(names, key=lambda name: (len(os.path.commonpath([f"/{name}", f"/{report.name}"])), name)):
        with suppress(PageError), report.run_pages()[name]() as stream:
            found |= _read_manifest(Text(stream))
    return found


def _read_manifest(text: Text) -> _Models:
    whole = next(values_in(text), None)
    if isinstance(whole, Reject):
        raise PageError(f"line {whole.line}: {whole.reason}")
    if not isinstance(entries := as_dict(whole and whole.value).get("manifest"), list):
        raise PageError("it has no list `manifest`")
    return {
        PurePosixPath(cell_of(entry.get("op_dir"))).name: [name for name in map(cell_of, models) if name]
        for entry in map(as_dict, entries)
        if isinstance(models := entry.get("origin_models"), list)
    }


def _claims(document: Document) -> bool:
    head = document.text.head
    return bool(_MANIFEST.search(document.name) or (is_json(head) and _REPORT.search(head)))


def _read(document: Document) -> Iterator[Trace | AboutPage | Reject]:
    if _MANIFEST.search(document.name):
        # It is read here too, so that a damaged one is reported.
        _read_manifest(document.text)
        raise SkippedPageError("it lists the models of an op-by-op run")
    manifest, times, names = cache(partial(_manifest_of, document)), list[str](), set[str]()
    has_rows = has_failed = False
    for report in values_in(document.text):
        if isinstance(report, Reject):
            has_rows = True
            yield report
            continue
        times += _TIME.findall(report.text)
        lines = report.lines_with(_OP_KEY)
        for op, is_compile_only in _ops_in(report.value):
            has_rows = True
            names.update(map(cell_of, as_dict(op)))
            yield _row(next(lines, report.line), op, is_compile_only, manifest)
        whole = as_dict(report.value)
        tests = list(map(as_dict, whole["tests"])) if isinstance(whole.get("tests"), list) else []
        failed = [test for test in tests if test.get("outcome") in ("failed", "error")]
        has_failed |= bool(failed) or whole.get("exitcode") not in _NOTHING_FAILED
        # A case that failed with no op is a reject if other cases of its test have ops.
        with_ops = {cell_of(test.get("nodeid")).partition("[")[0] for test in tests if any(_ops_in(test))}
        for name in (cell_of(test.get("nodeid")) for test in failed if not any(_ops_in(test))):
            if name.partition("[")[0] in with_ops:
                yield Reject(report.line, name, f"the test {name} failed before its first op")
    if not has_rows:
        raise PageError("its job failed before its first op") if has_failed else SkippedPageError("its tests ran no op")
    unknown = sorted(name for name in names if column_key(name) not in (*_IN_OWN_COLUMNS, *_KNOWN_EXTRAS))
    yield AboutPage(xxh3_64_hexdigest(" ".join(times).encode()) if times else None, unknown_columns=unknown)


def _row(line: int, op: Any, is_compile_only: bool, manifest: Callable[[], _Models]) -> Trace | Reject:
    published = {cell_of(name): cell_of(value) for name, value in as_dict(op).items()}
    cells, text = {column_key(name): cell for name, cell in published.items()}, json.dumps(op)
    if lacking := [name for name in _REQUIRED if name not in cells]:
        return Reject(line, text, f"the op has no value for {' or '.join(lacking)}")
    error = read_error(cells.get("errormessage", ""))
    try:
        call = _read_call(cells["opname"], cells["inputs"], cells["outputs"], cells.get("opparams", ""))
        verdict = _verdict(cells, error, is_compile_only)
    except UnreadableError as fault:
        return Reject(line, text, str(fault))
    models = []
    for name in split_models(cells.get("modelname", "")):
        models += (manifest().get(name) if _OP_FOLDER.fullmatch(name) else None) or [name]
    extra = {name: cell for name, cell in published.items() if cell and column_key(name) not in _IN_OWN_COLUMNS}
    extra |= {"compile_only": "True"} if is_compile_only else {}
    return Trace(line, call, Outcome(verdict, error, list(dict.fromkeys(models))), text, extra)


def _verdict(cells: dict[str, str], error: str | None, is_compile_only: bool) -> Verdict:
    success = read_truth(cells["success"])
    if read_truth(cells.get("skipped", "")):
        return "unknown"
    if error or success is False:
        return "fail"
    # An op that was only compiled can fail, but has not shown that it runs.
    return "pass" if success and not is_compile_only else "unknown"


def _ops_in(value: Any, is_compile_only: bool = False, depth: int = 0) -> Iterator[tuple[Any, bool]]:
    """Each op, and whether its test only compiled. A report may be wrapped, so ops are looked for at any depth."""
    check_depth(depth)
    for key, inner in as_dict(value).items():
        yield from [(inner, is_compile_only)] if key.startswith(_OP_KEY) else _ops_in(inner, is_compile_only, depth + 1)
    if isinstance(value, list):
        is_compile_only |= any(str(as_dict(item).get("compile_only")).lower() == "true" for item in value)
        for item in value:
            yield from _ops_in(item, is_compile_only, depth + 1)


_TABLE = TableReader(
    roles={"opname": "op", "inputs": "inputs", "outputs": "outputs", "opparams": "parameters", "skipped": "skipped"},
    roles_to_recognise=3,
    required=["op", "inputs", "outputs", "success"],
    read=row_by_row(lambda _page_op, *cells: _read_call(*cells), "op", "inputs", "outputs", "parameters"),
    known_extras=_KNOWN_EXTRAS,
)
DIALECT = Dialect(
    "op_by_op",
    [RecordReader("json", _claims, _read), _TABLE],
    version=2,
    row_pattern="OpTest model for",
    is_sharded=True,
    rows_ran_alone=True,
)
