"""Benchmark reports of tt-xla and tt-forge: a JSON object whose `measurements` become rows of `measures`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from statistics import median
from typing import Any

from xxhash import xxh3_64

from pipeline.core import limits
from pipeline.core.errors import PageError
from pipeline.dialects.base import Dialect, Document, RecordReader
from pipeline.dialects.paths import target_in_path, target_named
from pipeline.dialects.records import AboutPage, OtherRows, UnreadableError
from pipeline.dialects.syntax import NOTHING
from pipeline.tables.cells import Reject
from pipeline.tables.json_rows import JsonValue, as_dict, cell_of, is_json, values_in

_KEY = re.compile(r'"(measurements|measurement_name|run_type|model_type|device_info)"\s*:')
_REPEAT = re.compile(r"^(perf_time)_[0-9]+$")
_OF_TIME = ("s", "ms", "1/s")
_THROUGHPUT = "samples_per_sec"
# A metric's name, its unit and which way is better. The first that matches counts.
_METRICS = (
    # The same model on the host, for comparison.
    (r"cpu_(?:fps|.*_per_sec(?:ond)?)", "1/s", None),
    (r".*_per_s(?:ec|econd)?", "1/s", "higher"),
    (r"top[15]_accuracy(?:_.*)?", "%", "higher"),
    (r"evaluation_score", None, "higher"),
    (r"ttft|.*_ms", "ms", "lower"),
    (r"e2e_latency|avg_time|perf_time|device_(?:kernel|fw)_duration|.*_s", "s", "lower"),
    (r"total_time", "s", None),
)
# A model test has one `run_type` however it is run, so any other way than these is added to its name.
_USUAL_WAYS = ("", "inference", "single_device")


def _claims(document: Document) -> bool:
    head = document.text.head
    return is_json(head) and len(set(_KEY.findall(head))) > 1


def _read(document: Document) -> Iterator[OtherRows | AboutPage | Reject]:
    stamp, count = xxh3_64(), 0
    for report in values_in(document.text):
        if isinstance(report, Reject):
            yield report
            continue
        whole = as_dict(report.value)
        subject = _subject(whole, document)
        if not (isinstance(whole.get("measurements"), list) and subject["subject"]):
            yield Reject(report.line, report.text, "a benchmark report needs a `model` and a list `measurements`")
            continue
        repeats, rejects = _repeats(report)
        yield from rejects
        rows = [subject | measure for measure in _measures(repeats)]
        yield OtherRows("measures", rows)
        # A count of samples, or a score of 0, is the same every night.
        if timed := [(row["metric"], row["value"]) for row in rows if row["unit"] in _OF_TIME]:
            count += len(timed)
            stamp.update(repr((timed, [whole.get(name) for name in ("date", "timestamp", "run_start_ts")])).encode())
    yield AboutPage(stamp.hexdigest()) if count else AboutPage(note="nothing in it was timed")


def _subject(report: Mapping[str, Any], document: Document) -> dict[str, Any]:
    """The columns that say what was measured."""
    config, device = as_dict(report.get("config")), as_dict(report.get("device_info"))
    name = _text(report.get("model")) or _text(report.get("ml_model_name"))
    model = _text(config.get("display_name")) or name
    layers, batch, length = (_size(report.get(key)) for key in ("num_layers", "batch_size", "input_sequence_length"))
    subject = _text(report.get("run_type")) or (model and "_".join(filter(None, (name or model, batch, length))))
    mode = _text(config.get("run_mode")) or ("training" if report.get("training") is True else "")
    ways = [way for way in (mode, _text(config.get("parallelism"))) if way.lower() not in _USUAL_WAYS]
    # An n150 and an n300 have one architecture, so the machine in the artifact's name says more.
    target = (
        target_named(device.get("device_type"))
        or target_in_path(document.name, document.source, or_arch=False)
        or target_named(device.get("arch"))
        or target_named(device.get("device_arch"))
    )
    # How tt-xla names the dumps of this benchmark. It adds the layers only if it has cut the model short.
    stem, sizes = re.sub(r"[^a-z0-9]+", "_", model.lower()).strip("_"), f"_bs{batch}{length and '_isl' + length}"
    names = {
        "model_name": name,
        "graph_model": batch and stem + sizes,
        "graph_model_with_layers": batch and layers and f"{stem}_{layers}lyr{sizes}",
    }
    return {
        "subject": subject and " ".join([subject, *ways]),
        "model": model or None,
        "target": target and cell_of(target),
        "extra": {key: text for key, text in names.items() if text},
    }


def _repeats(report: JsonValue) -> tuple[dict[tuple[str, str], list[float]], list[Reject]]:
    """The values of each metric and step."""
    measurements = report.value["measurements"]
    if len(measurements) > limits.MEASUREMENTS_PER_REPORT:
        raise PageError(f"it has more than the limit of {limits.MEASUREMENTS_PER_REPORT:,} measurements")
    repeats, rejects = defaultdict(list), []
    line, lines = report.line, report.lines_with('measurement_name"')
    for measurement in map(as_dict, measurements):
        line = next(lines, line) if "measurement_name" in measurement else line
        name = _text(measurement.get("measurement_name")) or _text(measurement.get("name"))
        try:
            if not name or "value" not in measurement:
                raise UnreadableError(name, "a measurement with a name and a value")
            value = _value(name, measurement["value"])
        except UnreadableError as error:
            rejects.append(Reject(line, name, str(error)))
            continue
        if value is not None:
            repeats[_REPEAT.sub(r"\1", name), _text(measurement.get("step_name"))].append(value)
    return repeats, rejects


def _value(name: str, published: object) -> float | None:
    """None if nothing was measured: -1, or a time or a rate of 0. An accuracy of 0 is a result."""
    if published is None:
        return None
    text = cell_of(published)
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UnreadableError(text, f"a number, as `{name[:80]}` must be")
    is_timed = name == "total_samples" or _kind(_REPEAT.sub(r"\1", name))[0] in _OF_TIME
    return None if value == -1 or (is_timed and value <= 0) else value


def _measures(repeats: Mapping[tuple[str, str], list[float]]) -> Iterator[dict[str, Any]]:
    values = {key: median(values) for key, values in repeats.items()}
    by_name = {name: value for (name, _), value in values.items()}
    if _THROUGHPUT not in by_name and by_name.keys() >= {"total_samples", "total_time"}:
        values[_THROUGHPUT, ""] = by_name["total_samples"] / by_name["total_time"]
    steps = Counter(name for name, _ in values)
    for (name, step), value in values.items():
        unit, better = _kind(name)
        # One name in two steps, such as prefill and decode, is two metrics.
        metric = f"{step}.{name}" if steps[name] > 1 else name
        if math.isfinite(value):
            yield {"metric": metric, "value": value, "unit": unit, "better": better}


def _kind(name: str) -> tuple[str | None, str | None]:
    return next(((unit, way) for names, unit, way in _METRICS if re.fullmatch(names, name.lower())), (None, None))


def _text(value: object) -> str:
    text = cell_of(value).strip() if isinstance(value, str) else ""
    return "" if text.lower() in NOTHING else text


def _size(value: object) -> str:
    size = re.fullmatch(r"([1-9][0-9]{0,17})(?:\.0+)?", cell_of(value))
    return size[1] if size else ""


DIALECT = Dialect("benchmark", [RecordReader("json", _claims, _read)], contents="benchmark", is_sharded=True)
