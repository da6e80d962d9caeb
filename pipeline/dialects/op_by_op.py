"""Op-by-op reports of tt-xla: pytest's JSON reports, or their rows saved as a table.

Each `OpTest model for: <op>` among a test's `user_properties` is a trace. Every value is a string, `None` too. Since
August 2026 a row names its op's folder in place of its models, and the run's manifest has those.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from xxhash import xxh3_64_hexdigest

from pipeline.core.errors import PageError
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError, TableReader
from pipeline.dialects.records import AboutPage, Call, Outcome, Trace, UnknownColumns, UnreadableError, Verdict
from pipeline.dialects.rows import read_error, read_truth, row_by_row, split_models
from pipeline.dialects.syntax import NOTHING, shape_fields, show_tensor, signature, split_outside_brackets
from pipeline.dialects.values import read_value
from pipeline.tables.cells import Reject, column_key
from pipeline.tables.json_rows import JsonValue, cell_of, check_depth, is_json, values_in
from pipeline.tables.text import Text

_TENSOR = re.compile(r"TensorDesc\((.*)\)")
_LAYOUTS = {"tile": "tile", "rowmajor": "row_major"}
_MEMORY_LAYOUTS = {
    name.replace("_", ""): name
    for name in ("interleaved", "single_bank", "height_sharded", "width_sharded", "block_sharded", "nd_sharded")
}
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
    memory_layout = _MEMORY_LAYOUTS.get(layout)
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


class _Models:
    """Gives the models of one report's rows."""

    def __init__(self, report: Document) -> None:
        self._report = report

    def named_by(self, cell: str) -> list[str]:
        names = split_models(cell)
        return list(dict.fromkeys(model for name in names for model in self._behind(name)))

    def _behind(self, name: str) -> list[str]:
        return (self._by_folder.get(name) if _OP_FOLDER.fullmatch(name) else None) or [name]

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        """If the run has several manifests, the one that lies nearest to the report counts."""
        manifests = [name for name in self._report.run_pages if _MANIFEST.search(name)]
        found: dict[str, list[str]] = {}
        for name in sorted(
            manifests, key=lambda name: (len(os.path.commonpath([f"/{name}", f"/{self._report.name}"])), name)
        ):
            with suppress(PageError), self._report.run_pages[name]() as stream:
                found |= _models_by_folder(Text(stream))
        return found


def _models_by_folder(text: Text) -> dict[str, list[str]]:
    whole = next(values_in(text), None)
    if isinstance(whole, Reject):
        raise PageError(f"line {whole.line}: {whole.reason}")
    entries = whole.value.get("manifest") if whole and isinstance(whole.value, dict) else None
    if not isinstance(entries, list):
        raise PageError("it has no list `manifest`")
    return dict(_folders(entries))


def _folders(entries: list[object]) -> Iterator[tuple[str, list[str]]]:
    for entry in entries:
        if isinstance(entry, dict) and isinstance(models := entry.get("origin_models"), list):
            yield PurePosixPath(cell_of(entry.get("op_dir"))).name, [name for name in map(cell_of, models) if name]


def _claims(document: Document) -> bool:
    head = document.text.head
    return bool(_MANIFEST.search(document.name) or (is_json(head) and _REPORT.search(head)))


def _read(document: Document) -> Iterator[Trace | AboutPage | Reject | UnknownColumns]:
    if _MANIFEST.search(document.name):
        # It is read here too, so that a damaged one is reported.
        _models_by_folder(document.text)
        raise SkippedPageError("it lists the models of an op-by-op run")
    models = _Models(document)
    times: list[str] = []
    has_rows = has_failed = False
    for report in values_in(document.text):
        if isinstance(report, Reject):
            has_rows = True
            yield report
            continue
        times += _TIME.findall(report.text)
        lines = _lines_of_ops(report)
        for op, is_compile_only in _ops_in(report.value):
            has_rows = True
            yield from _row(next(lines, report.line), op, is_compile_only, models)
        whole = report.value if isinstance(report.value, dict) else {}
        tests = [test for test in _listed(whole.get("tests")) if isinstance(test, dict)]
        has_failed |= any(map(_failed, tests)) or whole.get("exitcode") not in _NOTHING_FAILED
        for name in _died_beside_others(tests):
            yield Reject(report.line, name, f"the test {name} failed before its first op")
    if not has_rows:
        raise PageError("its job failed before its first op") if has_failed else SkippedPageError("its tests ran no op")
    yield AboutPage(xxh3_64_hexdigest(" ".join(times).encode()) if times else None)


def _row(line: int, op: Any, is_compile_only: bool, models: _Models) -> Iterator[Trace | Reject | UnknownColumns]:
    published = {cell_of(name): cell_of(value) for name, value in op.items()} if isinstance(op, dict) else {}
    cells = {column_key(name): cell for name, cell in published.items()}
    text = json.dumps(op)
    if lacking := [name for name in _REQUIRED if name not in cells]:
        yield Reject(line, text, f"the op has no value for {' or '.join(lacking)}")
        return
    extra = {name: cell for name, cell in published.items() if column_key(name) not in _IN_OWN_COLUMNS}
    if unknown := [name for name in extra if column_key(name) not in _KNOWN_EXTRAS]:
        yield UnknownColumns(unknown)
    extra = {name: cell for name, cell in extra.items() if cell} | ({"compile_only": "True"} if is_compile_only else {})
    error = read_error(cells.get("errormessage", ""))
    try:
        call = _read_call(cells["opname"], cells["inputs"], cells["outputs"], cells.get("opparams", ""))
        verdict = _verdict(cells, error, is_compile_only)
    except UnreadableError as fault:
        yield Reject(line, text, str(fault))
    else:
        yield Trace(line, call, Outcome(verdict, error, models.named_by(cells.get("modelname", ""))), text, extra)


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
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (
                [(inner, is_compile_only)] if key.startswith(_OP_KEY) else _ops_in(inner, is_compile_only, depth + 1)
            )
    elif isinstance(value, list):
        flags = (item.get("compile_only") for item in value if isinstance(item, dict))
        is_compile_only = is_compile_only or any(str(flag).lower() == "true" for flag in flags)
        for item in value:
            yield from _ops_in(item, is_compile_only, depth + 1)


def _died_beside_others(tests: list[dict[str, Any]]) -> list[str]:
    """The cases that failed with no op, of a test whose other cases have ops."""
    functions = {cell_of(test.get("nodeid")).partition("[")[0] for test in tests if any(_ops_in(test))}
    failed = (cell_of(test.get("nodeid")) for test in tests if _failed(test) and not any(_ops_in(test)))
    return [name for name in failed if name.partition("[")[0] in functions]


def _failed(test: dict[str, Any]) -> bool:
    return test.get("outcome") in ("failed", "error")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _lines_of_ops(report: JsonValue) -> Iterator[int]:
    line, start = report.line, 0
    for match in re.finditer(f'"{_OP_KEY}', report.text):
        line += report.text.count("\n", start, match.start())
        start = match.start()
        yield line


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
