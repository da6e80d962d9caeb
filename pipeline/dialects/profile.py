"""The CSV of tt-metal's profiler: a row for each call of a kernel on each device. One iteration is measured.

A test runs its model once to compile the kernels, and then any number of times. Replays of a trace are numbered.
Signposts are free text, and mark the sections of one pass as often as passes, so the calls have to bear them out.
Whatever is not shown to be a repeat counts.
"""

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

from xxhash import xxh3_64

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.core.page import COMPRESSED
from pipeline.core.text import counted
from pipeline.dialects.base import Dialect, Document, RecordReader, SkippedPageError
from pipeline.dialects.paths import model_in_path
from pipeline.dialects.records import AboutPage, Call, OtherRows, Outcome, Trace, UnreadableError, Value
from pipeline.dialects.syntax import NOTHING, call_with, dtype_named, read_literal, read_value, signature
from pipeline.tables import csv_rows
from pipeline.tables.cells import Reject, Row, column_key, cut_off
from pipeline.tables.text import Text

# pandas writes `11035.0` in a column that has an empty cell.
_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0{1,2})?")
# Nothing here has three decimals, so `11.035` is eleven thousand.
_GROUPED = re.compile(r"([1-9][0-9]{0,2}(?:([,.' ])[0-9]{3})(?:\2[0-9]{3}){0,4})(?:[.,]0{1,2})?")


def whole_number(cell: str, what: str) -> int:
    if found := _WHOLE.fullmatch(cell) or _GROUPED.fullmatch(cell):
        return int(re.sub(r"\D", "", found[1]))
    raise UnreadableError(cell, f"{what}, which is a whole number written out in full")


_OP_CODE, _OP_TYPE, _KERNEL_NS = "OP CODE", "OP TYPE", "DEVICE KERNEL DURATION [ns]"
_REQUIRED = (_OP_CODE, _OP_TYPE, "ATTRIBUTES", _KERNEL_NS)
# A tensor takes seven columns.
_FIELDS = ("w", "z", "y", "x", "layout", "datatype", "memory")
_TENSOR_COLUMN = re.compile(rf"(input|output)([0-9]{{1,4}})({'|'.join(_FIELDS)})(?:padlogical)?")


def is_header(cells: Sequence[str]) -> bool:
    """tt-perf-report's summaries have an op code too, but neither an op type nor a time in nanoseconds."""
    keys = set(map(column_key, cells))
    return column_key(_OP_CODE) in keys and bool(keys & {column_key(_OP_TYPE), column_key(_KERNEL_NS)})


class Header:
    """The position of each column. Their number and order change with the profiler's version and with the model."""

    def __init__(self, names: Sequence[str], line: int) -> None:
        if len(names) > limits.PROFILE_COLUMNS:
            raise PageError(f"it has more than the limit of {limits.PROFILE_COLUMNS:,} columns")
        self.names = names
        keys = [column_key(name) for name in names]

        def position(key: str, name: str) -> int:
            if keys.count(key) != 1:
                problem = "twice" if key in keys else "nowhere"
                raise PageError(f"the header of the profile on line {line} has the column `{name}` {problem}")
            return keys.index(key)

        self.op_code, self.op_type, self.attributes, self.kernel_ns = (position(column_key(n), n) for n in _REQUIRED)
        matches = [_TENSOR_COLUMN.fullmatch(key) for key in keys]
        keys = ["".join(found.groups()) if found else key for found, key in zip(matches, keys, strict=True)]
        typed = {self.op_type, self.attributes, self.kernel_ns}
        # For each tensor, a function that takes its cells from a row.
        self.inputs, self.outputs = list[Any](), list[Any]()
        for side, number in sorted({(found[1], int(found[2])) for found in matches if found}):
            places = [position(f"{side}{number}{field}", f"{side}_{number}_{field}".upper()) for field in _FIELDS]
            (self.inputs if side == "input" else self.outputs).append(itemgetter(*places))
            typed.update(places)
        # A row with fewer cells than this lacks a column that is read.
        self.least_cells = max(self.op_code, *typed) + 1
        self._is_extra = [bool(name) and place not in typed for place, name in enumerate(names)]
        self._extra_names = list(compress(names, self._is_extra))
        self._places = {key: place for place, key in enumerate(keys)}

    def extra(self, cells: Sequence[str]) -> dict[str, str]:
        """The cells that are in no column of their own, unless they are empty."""
        texts = list(compress(cells, self._is_extra))
        return dict(compress(zip(self._extra_names, texts, strict=False), texts))

    def cell(self, cells: Sequence[str], key: str) -> str:
        """Of a column that a profile may lack, named as `column_key` spells it."""
        try:
            return cells[self._places[key]].strip()
        except LookupError:
            return ""


_PADDED_AND_LOGICAL = re.compile(r"(.+)\[(.+)\]")
# The number after `DEV` is left out: it changes from run to run, and need not be the row's device.
_MEMORY = re.compile(r"(?:dev_-?[0-9]+_)?(dram|l1_small|l1|trace|system_memory)_(\w+)")
_TILE = 32


@lru_cache(maxsize=4096)
def _tensor(cells: tuple[str, ...]) -> dict[str, Any]:
    """From the cells of `_FIELDS`."""
    *dimensions, layout, dtype, memory = cells
    padded, logical = zip(*map(_dimension, dimensions), strict=True)
    if layout.lower() not in ("tile", "row_major", "invalid", ""):
        raise UnreadableError(layout, "the layout TILE or ROW_MAJOR")
    placed = _MEMORY.fullmatch(memory.lower())
    is_on_host = bool(re.search(r"(?i)host|owned|borrowed", memory))
    tensor: dict[str, Any] = {
        "shape": list(logical),
        "dtype": dtype_named(dtype) or None,
        "layout": layout.lower() or None,
        "memory_space": placed[1] if placed else "system_memory" if is_on_host else memory.lower() or None,
        "memory_layout": placed[2] if placed else None,
    }
    # The size of the whole tensor, since a profile does not say how a sharded one is divided.
    *outer, height, width = padded
    if math.prod(outer) * height >= 1 << 63:
        raise UnreadableError(str(list(padded)), "the shape of a real tensor")
    if tensor["layout"] == "tile":
        tensor |= {"tile_height": _TILE, "tile_width": _TILE}
        height, width = math.ceil(height / _TILE), math.ceil(width / _TILE)
    if tensor["layout"] in ("tile", "row_major"):
        tensor |= {"memory_rows": math.prod(outer) * height, "memory_columns": width, "element_type": tensor["dtype"]}
    return tensor


def _dimension(cell: str) -> list[int]:
    """Padded and logical. Newer profiles write `32[19]`, and older ones a single number."""
    found = _PADDED_AND_LOGICAL.fullmatch(cell)
    return [whole_number(text, "a dimension") for text in (found.groups() if found else (cell, cell))]


# Members that say how a call runs. Any other is taken to say what it computes.
_SETTING = re.compile(
    r"config|grid|(?<!s)core|strategy|buffer|shard|topology|_links?$|sub_device|^use_|^enable_|^force_|^enough_space|"
    r"fp32|precise|fidelity|in_?place|_tiled?$|tiliz|_layout$|bcast|broadcast_type|mcast|sfpu|^is_\w+_op$|"
    r"run_batched|remote_read|aligned|alignment|backwards|pf_type|full_inner_dim|global_cb|chunks_per|recreate|"
    r"softmax_type|padded_output_shape"
)
# Members that the tensors repeat, that describe the state of the device, or that are drawn at random.
_IN_NEITHER_ID = re.compile(r"(?:^|_)(?:dtype|seeds?)$|semaphore|memory_used|^(?:mesh_)?devices?$|l1_allocation")
_UNSET = ("", "false", "std::nullopt", "nullopt", "{}", "[]", "SmallVector([])", "None")
_DEFAULTS = ("pad_value=0", "pad_val=0", "groups=1", "num_slices=1", "slice_index=0")

_ACTIVATION = re.compile(r"UnaryOpType::(\w+)[;,] ?params?=\{([^{}]*)\}")
_WINDOW_SIZES = re.compile(r"\b(batch_size|input_hw|window_hw|stride_hw|dilation_hw|pad_hw|padding)=([-0-9(); ]+)")
_ENUM = re.compile(r"(?:\w+::)+(\w+)")
_INTEGERS = re.compile(r"(?:\w+\()?[\[{]([-0-9; ]*)[\]}]\)?")
_MEMBER = re.compile(r"(\w+) ?= ?(\{[-0-9; ]+\}|[\w:.-]++(?![(<]))")


def _attributes(cell: str) -> tuple[dict[str, Value], list[str], str]:
    """The typed values, those for the signature as `name=value`, and the settings.

    The cell is a Python dict whose commas are semicolons, and whose values are C++ debug text. It lists every member
    of a kernel's class, so it changes with the code. To keep ids steady, a member that is unset is left out of them,
    and so are the names of C++ types.
    """
    members = {} if cell.lower() in NOTHING else read_literal(cell.replace(";", ","), "a dict of attributes", dict)
    # A member's name gains and loses a final underscore as its class is rewritten.
    texts = {name.rstrip("_"): str(value).replace(",", ";").strip() for name, value in members.items()}
    typed, computed, settings = {}, {}, []
    for name, text in texts.items():
        typed[name], spelling = _value(text)
        if text in _UNSET or _IN_NEITHER_ID.search(name) or f"{name}={spelling}" in _DEFAULTS:
            continue
        if name == "fuse_relu":
            computed["activation"] = "relu"
        elif name.endswith("fused_activation"):
            computed["activation"] = spelling
        elif _SETTING.search(name):
            settings.append(f"{name}={_setting(text)}")
            computed |= _computed_within(text)
        else:
            computed[name] = spelling
    return typed, [f"{name}={text}" for name, text in computed.items()], " ".join(sorted(settings))


def _value(text: str) -> tuple[Value, str]:
    if text in ("std::nullopt", "nullopt"):
        return Value(text), ""
    if "Config(" not in text and (activations := _activations(text)):
        only = activations[0] if len(activations) == 1 else None
        return Value(text, word=only, words=activations), "+".join(activations)
    plain = text
    if enum := _ENUM.fullmatch(text):
        plain = enum[1].lower()
    elif integers := _INTEGERS.fullmatch(text):
        plain = f"[{integers[1].replace(';', ',')}]"
    value, spelling = read_value(re.sub(r"0x[0-9a-f]{9,}", "0x", plain))
    return value._replace(text=text), spelling


def _activations(text: str) -> list[str]:
    """Each elementwise step with its parameters: `relu`, `add_unary_sfpu(1)`."""
    steps = _ACTIVATION.findall(text)
    return [name.lower() + (parameters and f"({parameters.replace('; ', ',')})") for name, parameters in steps]


def _computed_within(setting: str) -> dict[str, str]:
    """A setting can hold a fused activation, or the window of a convolution or a pool."""
    computed = {"activation": "+".join(activations)} if (activations := _activations(setting)) else {}
    if setting.startswith("SlidingWindowConfig"):
        for name, listed in _WINDOW_SIZES.findall(setting):
            sizes = re.findall(r"-?[0-9]+", listed)
            if name == "pad_hw":
                # The older form has one padding for both sides of each dimension.
                name, sizes = "padding", [size for size in sizes for _ in range(2)]
            computed[name] = sizes[0] if len(sizes) == 1 else f"[{','.join(sizes)}]"
    return computed


def _setting(text: str) -> str:
    """A struct as the members that are set."""
    if "=" not in text:
        return _value(text)[1].replace("True", "1")
    members = _MEMBER.findall(text.partition(";nd_shard_spec=")[0])
    return ",".join(f"{name}={value.rpartition(':')[2]}" for name, value in members if value not in (*_UNSET, "0"))


_NAMESPACE_OR_SUFFIX = re.compile(r"^(?:\w+::)+|(?<=\w)(?:Device)?(?:Operation|Op)$")
# Classes that were renamed or succeeded by more than a suffix.
_RENAMED = {"OptimizedConvNew": "Conv2d", "BinaryNg": "Binary", "UnaryNg": "Unary", "ReshapeView": "Reshape"}

_Tensors = tuple[tuple[str, ...], ...]


def op_name(op_code: str) -> str:
    """`Matmul`, whether the kernel's class is `Matmul` or `MatmulDeviceOperation`."""
    name = _NAMESPACE_OR_SUFFIX.sub("", op_code)
    return _RENAMED.get(name, name)


def read_call(header: Header, cells: Sequence[str]) -> Call:
    sides = (tuple(own for take in side if any(own := take(cells))) for side in (header.inputs, header.outputs))
    return _call(cells[header.op_code], cells[header.attributes], *sides)


@lru_cache(maxsize=1024)
def _call(op_code: str, attributes_cell: str, input_cells: _Tensors, output_cells: _Tensors) -> Call:
    op, (typed, computed, settings) = op_name(op_code), _attributes(attributes_cell)
    inputs, outputs = ([_tensor(cells) for cells in side] for side in (input_cells, output_cells))
    # Without the padding, which older profiles do not give.
    call = call_with(op, inputs, outputs, typed, computed, ("layout", "memory_space", "memory_layout"))
    return call._replace(placement=f"{call.placement} {settings}")


_ON_DEVICE, _ON_HOST, _SIGNPOST = "tt_dnn_device", ("python_fallback", "tt_dnn_cpu"), "signpost"
_FILE_NAME = re.compile(r"(?i)ops_perf_results[^/]*\.csv$")
# ttrt writes the profile again without some of its rows: `ops_perf_results_minus_const_eval.csv`.
_PART_OF_PROFILE = re.compile(rf"(.*ops_perf_results)_minus_\w+(\.csv{COMPRESSED})")
# Each host of a run writes a file, and numbers its devices from 0.
_HOST = re.compile(r"(?i)(?:/|ops_perf_results_)rank[-_]?([0-9]+)(?=/|\.csv|_20)")
_BOOLEANS = {"true": True, "false": False}
# A title or a note may come before the header.
_LINES_BEFORE_HEADER = 20
# A stale start makes a kernel seem to begin long before the last one ended. The bound is tt-perf-report's.
_MOST_OVERLAP_NS = 1_000_000
# No kernel runs for an hour. A counter that wrapped says so.
_MOST_NS = 3600 * 10**9

_WARM_UP = re.compile(r"(?i)warm.?up|compil")
_CLOSES = re.compile(r"(?i)(?<![a-z])(?:stop|end|finish|done|complete)")
_START, _STOP = re.compile(r"(?i)start|begin"), re.compile(r"(?i)stop|end")
_ITERATION = re.compile(r"(?i)(?<![a-z])iter")
# These repeat within one pass.
_SECTION = re.compile(r"(?i)layer|block|stage|attn|attention|mlp|ffn|expert")
_END = sys.maxsize


class Step(NamedTuple):
    """A call on a device."""

    line: int
    # Equal for one op on the same shapes.
    call: int
    is_timed: bool
    trace: str
    replay: str


class Signpost(NamedTuple):
    line: int
    steps_before: int
    name: str


def _delimiter(document: Document) -> str | None:
    first_lines = document.text.head.split("\n", _LINES_BEFORE_HEADER)[:_LINES_BEFORE_HEADER]
    # Every page is asked, so only a line that may have `OP CODE` in it is split.
    lines = [line for line in first_lines if "code" in line.lower()]
    return next((mark for line in lines for mark in ",;\t" if is_header(line.split(mark))), None)


def _claims(document: Document) -> bool:
    is_cut_in_header = _FILE_NAME.search(document.name) and "\n" not in document.text.head
    return bool(is_cut_in_header or _delimiter(document))


def _read(document: Document) -> Iterator[Trace | OtherRows | AboutPage | Reject]:
    if not (delimiter := _delimiter(document)) or "\n" not in document.text.head:
        raise PageError("it is cut off in its header" if document.text.head else "it is empty")
    if (part := _PART_OF_PROFILE.fullmatch(document.name)) and part[1] + part[2] in document.run_pages():
        raise SkippedPageError("its rows are all in ops_perf_results.csv beside it")
    with document.reopen() as text:
        steps, signposts, target = _outline(text, delimiter)
    is_measured, note = _measured_iteration(steps, signposts)
    model = document.model or model_in_path(document.name)
    host = "".join(f"rank{int(rank)}:" for rank in _HOST.findall(f"{document.source}/{document.name}")[-1:])
    variants, stamps = xxh3_64(), xxh3_64()
    traces, impossible, signpost, is_empty = 0, [], "", True
    for row in _rows(document.text, delimiter):
        if isinstance(row, Reject):
            is_empty = False
            yield row
            continue
        header, (line, row_text, padded, _), op_type = row
        cells = list(map(str.strip, padded))
        if op_type == _SIGNPOST:
            signpost = header.cell(cells, "opcode")
            continue
        is_empty = False
        try:
            call, kernel_ns, host_ns = _call_and_times(header, cells, op_type)
        except UnreadableError as error:
            yield Reject(line, row_text.rstrip("\n"), str(error))
            continue
        extra = header.extra(cells)
        if signpost:
            extra["signpost"] = signpost
        if kernel_ns is not None and _is_impossible(kernel_ns, header.cell(cells, "optooplatencyns")):
            extra[header.names[header.kernel_ns]], kernel_ns = cells[header.kernel_ns], None
            impossible.append(line)
        device = host + header.cell(cells, "deviceid").removesuffix(".0")
        outcome = Outcome(
            models=[model] if model else [],
            kernel_ns=kernel_ns,
            # ttrt adds this column to the profile of a compiled graph.
            is_const_eval=_BOOLEANS.get(extra.get("CONST_EVAL_OP", "").lower()),
            target=header.cell(cells, "devicearch").lower() or target,
            device=device if device and op_type == _ON_DEVICE else None,
            host_ns=host_ns,
            is_repeat=not is_measured(line),
        )
        traces += 1
        stamps.update((header.cell(cells, "hoststartts") + header.cell(cells, "devicefwstartcycle")).encode())
        if not outcome.is_repeat:
            variants.update((call.signature + call.placement).encode())
        yield Trace(line, call, outcome, cells[header.op_code], extra)
    if is_empty:
        raise SkippedPageError("it is a profile in which no op ran")
    notes = [note] if note else []
    if impossible:
        notes.append(f"set aside {counted(len(impossible), 'impossible kernel time')}, from line {impossible[0]}")
    yield AboutPage(stamps.hexdigest() if stamps.digest() != xxh3_64().digest() else None, "; ".join(notes) or None)
    described = {"kind": "profile", "dialect": "profile", "model": model, "target": target}
    yield OtherRows("graphs", [described | {"traces": traces, "digest": variants.hexdigest()}])


def _rows(text: Text, delimiter: str) -> Iterator[tuple[Header, Row, str] | Reject]:
    """The ops and signposts, each with its header and its op type."""
    header = None
    for row in csv_rows(text, delimiter):
        if isinstance(row, Reject):
            yield row
            continue
        line, row_text, cells, _ = row
        op_type = header.cell(cells, "optype").lower() if header else ""
        is_known = op_type in (_ON_DEVICE, _SIGNPOST, *_ON_HOST)
        if not is_known and is_header(cells):
            header = Header([cell.strip() for cell in cells], line)
        elif header is None:
            continue
        elif not row_text.endswith("\n") and len(cells) < len(header.names) and not _is_note(row_text):
            yield cut_off(line, row_text)
        elif is_known or (op_type != "unknown" and sum(bool(cell.strip()) for cell in cells) > 2):
            yield header, row, op_type


def _is_note(text: str) -> bool:
    """Words under the table, as opposed to the start of a row that was cut."""
    return not text.strip() or bool(re.fullmatch(r"[^,;\t(]* [^\t]*", text) and "tt_dnn" not in text)


def _outline(text: Text, delimiter: str) -> tuple[list[Step], list[Signpost], str | None]:
    """What must be known before the first row: the calls on devices in brief, the signposts, and the chip."""
    steps: list[Step] = []
    signposts, target = [], None
    for row in _rows(text, delimiter):
        if isinstance(row, Reject):
            continue
        header, (line, _, cells, _), op_type = row
        if op_type == _SIGNPOST:
            signposts.append(Signpost(line, len(steps), header.cell(cells, "opcode")))
        elif op_type == _ON_DEVICE and len(cells) >= header.least_cells:
            target = target or header.cell(cells, "devicearch").lower() or None
            call = hash((cells[header.op_code], *(take(cells)[:4] for take in header.inputs[:2])))
            trace, replay = (header.cell(cells, key) for key in ("metaltraceid", "metaltracereplaysessionid"))
            is_timed = cells[header.kernel_ns].strip().lower() not in NOTHING
            steps.append(Step(line, call, is_timed, trace, "" if replay.lower() in NOTHING else replay))
    return steps, signposts, target


def _call_and_times(header: Header, cells: list[str], op_type: str) -> tuple[Call, int | None, int | None]:
    """The call, with its time on a device and on the host."""
    if op_type in _ON_HOST:
        op = op_name(header.cell(cells, "opcode"))
        call = Call(op, signature(op, [], [], []))
        # Torch's tensors and arguments are not written as a kernel's are. The op and its time are what matters.
        with suppress(UnreadableError, IndexError):
            call = read_call(header, cells)
        return call, None, _nanoseconds(header.cell(cells, "hostdurationns"), "a time on the host")
    if len(cells) < header.least_cells or any(cells[len(header.names) :]):
        raise UnreadableError(f"{len(cells)} cells", f"a row of the header's {len(header.names)} columns")
    if op_type != _ON_DEVICE:
        raise UnreadableError(cells[header.op_type], f"an OP TYPE such as `{_ON_DEVICE}`")
    kernel_ns = _nanoseconds(cells[header.kernel_ns], "a kernel's time")
    return read_call(header, cells), kernel_ns, None


def _nanoseconds(cell: str, what: str) -> int | None:
    if cell.lower() in NOTHING:
        return None
    if cell.isascii() and cell.isdigit():
        return min(int(cell[:20]), _MOST_NS)
    size = whole_number(cell.removeprefix("-"), f"{what} in nanoseconds")
    return -size if cell.startswith("-") else size


def _is_impossible(kernel_ns: int, gap: str) -> bool:
    overlap = 0
    # A spreadsheet may put the minus last, or write brackets.
    if (size := gap.strip("-()")) != gap:
        with suppress(UnreadableError):
            overlap = whole_number(size, "a gap")
    return not 0 <= kernel_ns < _MOST_NS or (overlap > _MOST_OVERLAP_NS and kernel_ns / 2 < overlap < kernel_ns * 2)


def _measured_iteration(steps: Sequence[Step], signposts: Sequence[Signpost]) -> tuple[Callable[[int], bool], str]:
    """Whether the row on a line is measured, and a note if some rows are not."""
    if any(step.replay for step in steps):
        repeats, after, before, which = *_by_replays(steps), "the last whole replay of each trace"
    else:
        first, last = _by_signposts(steps, signposts)
        repeats, after, before, which = set(), first.line, last.line, f"the iteration after the signpost '{first.name}'"
        which = which if first.name else f"the iteration from line {after + 1}"

    def is_measured(line: int) -> bool:
        return after < line < before and line not in repeats

    count = sum(is_measured(step.line) for step in steps)
    note = f"measured {which}: {count:,} of {len(steps):,} calls on a device"
    return (is_measured, note) if count < len(steps) else (lambda _: True, "")


def _by_replays(steps: Sequence[Step]) -> tuple[set[int], int, int]:
    """The lines of other replays, and the lines between which the rest counts. Before a replay is its warm-up."""
    traces: dict[str, dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for step in steps:
        if step.replay:
            traces[step.trace][step.replay].append(step)
    kept = [max(reversed(replays.values()), key=_timed) for replays in traces.values()]
    lines = {step.line for replay in kept for step in replay}
    replayed = {step.call for replay in kept for step in replay}
    repeats = {step.line for step in steps if step.replay or step.call in replayed} - lines
    return repeats, min(lines) - 1, min((line for line in repeats if line > max(lines)), default=_END)


def _by_signposts(steps: Sequence[Step], signposts: Sequence[Signpost]) -> tuple[Signpost, Signpost]:
    """The signposts around the measured iteration. The ends of the file stand in for missing ones."""
    marks = _without_warm_up([Signpost(0, 0, ""), *signposts, Signpost(_END, len(steps), "")])
    calls = [step.call for step in steps]
    if last := _last_pass(calls, marks):
        return _best_timed(steps, marks, *last)
    # Several passes may follow one `start`, each like the warm-up.
    first, end = marks[0], marks[-1]
    warm_up, rest = calls[: first.steps_before], calls[first.steps_before : end.steps_before]
    if warm_up and len(rest) > len(warm_up) and rest == warm_up * (len(rest) // len(warm_up)):
        place = end.steps_before - len(warm_up)
        return Signpost(steps[place - 1].line, place, ""), end
    return first, end


def _without_warm_up(marks: list[Signpost]) -> list[Signpost]:
    """From the end of a warm-up or from a bare `start`, to a bare `stop`, where that leaves some calls."""
    places = range(len(marks) - 1)
    firsts = [place + (not _closes(marks[place])) for place in places if _WARM_UP.search(marks[place].name)]
    starts = [place for place in places if _START.fullmatch(marks[place].name)]
    stops = [place for place in places if _STOP.fullmatch(marks[place].name)]
    firsts = [place for place in firsts if marks[place].steps_before < marks[-1].steps_before]
    first = max(firsts[-1:] + starts[:1], default=0)
    last = stops[-1] if stops and stops[-1] > first else len(marks) - 1
    return marks[first : last + 1] if marks[first].steps_before < marks[last].steps_before else marks


def _last_pass(calls: list[int], marks: Sequence[Signpost]) -> tuple[int, int] | None:
    """The places of the marks around the shortest ending that repeats most of what came before it."""
    named = [place for place, mark in enumerate(marks) if _ITERATION.search(mark.name) and not _closes(mark)]
    named = [place for place in named if marks[place].steps_before < marks[-1].steps_before]
    # Results are read back after the last pass.
    ends = [len(marks) - 1, *([len(marks) - 2] if _closes(marks[-2]) else [])]
    if len(named) > 1:
        return named[-1], ends[-1] if marks[ends[-1]].steps_before > marks[named[-1]].steps_before else ends[0]
    for end in ends:
        earlier, later, best = Counter(calls[marks[0].steps_before : marks[end].steps_before]), set[int](), None
        most = (len(earlier) - 1) // 2
        for place in reversed(range(1, end)):
            stretch = calls[marks[place].steps_before : marks[place + 1].steps_before]
            later.update(stretch)
            # Each call of the ending needs one like it before the ending.
            earlier.subtract(stretch * 2)
            if any(earlier[call] < 0 for call in stretch):
                break
            if len(later) > most and not _SECTION.search(marks[place].name):
                most, best = len(later), (place, end)
        if best:
            return best
    return None


def _best_timed(steps: Sequence[Step], marks: Sequence[Signpost], first: int, end: int) -> tuple[Signpost, Signpost]:
    """A full buffer leaves the later passes without times. Then an earlier one of the same length is taken."""
    length = marks[end].steps_before - marks[first].steps_before
    ends = {mark.steps_before: mark for mark in reversed(marks)}
    name = re.sub("[0-9]+", "", marks[first].name)
    alike = [mark for mark in reversed(marks[: first + 1]) if re.sub("[0-9]+", "", mark.name) == name]
    passes = [(mark, ends[mark.steps_before + length]) for mark in alike[1:] if mark.steps_before + length in ends]
    passes.insert(0, (marks[first], marks[end]))
    return max(passes, key=lambda around: _timed(steps[around[0].steps_before : around[1].steps_before]))


def _closes(mark: Signpost) -> bool:
    return bool(_CLOSES.search(mark.name))


def _timed(steps: Sequence[Step]) -> int:
    return sum(step.is_timed for step in steps)


DIALECT = Dialect("profile", [RecordReader("csv", _claims, _read)], version=3, contents="profile", is_sharded=True)
