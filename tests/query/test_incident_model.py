"""Breaks, incidents and flakiness against a plain, slow model, over runs that are late, replaced or dropped."""

import itertools
import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

import pytest

from tests.made_up import as_json, aten, call

ATEN, TTNN = ["aten.abs.default", "aten.neg.default"], ["ttnn.conv2d", "ttnn.reshape"]
CONFIGS = list(itertools.product(ATEN + TTNN, range(1, 10)))
# Two runs a day, across the end of a quarter.
TIMES = [datetime(2024, 12, 27) + timedelta(hours=12 * number) for number in range(24)]
ATEN_TRACES = {
    "pass": [("Done", 1.0)],
    "fail": [("Done", 0.5)],
    "raise": [("Failed", "N/A")],
    "mixed": [("Done", 1.0), ("Done", 0.5)],
    "fallback": [("Fallback", "N/A")],
    "unknown": [("Unknown", "N/A")],
}
ERRORS = {"memory": "Out of memory: {} B", "timeout": "Timed out after {} s"}
CONFIG = "op, regexp_extract(signature, '\\[(\\d)', 1)::int"


class Break(NamedTuple):
    run_at: datetime
    config: tuple
    kind: str
    is_doubtful: bool
    cause: str | None


def random_outcomes(draw, op):
    """One for each run. An outcome tends to last, or five runs in a row without a failure would be rare."""
    others = ["raise", "mixed", "fallback", "fallback", "unknown"] if op in ATEN else [*ERRORS]
    outcomes = []
    while len(outcomes) < len(TIMES):
        outcome = draw.choice(["pass"] * 5 + ["fail", "fail", None, *others])
        outcomes += [outcome] * draw.choice([1, 1, 2, 4, 5] if outcome in ("pass", "fallback") else [1, 1, 2])
    return outcomes


def pages(run):
    files = {}
    for op in ATEN + TTNN:
        own = [(size, outcome) for (name, size), outcome in run.items() if name == op]
        if op in ATEN:
            rows = [(f"Tensor<[{size}]> self = ?", *trace) for size, outcome in own for trace in ATEN_TRACES[outcome]]
            files[f"{op}.md"] = aten(op, rows)
        elif own:
            files[f"{op}.json"] = as_json([ttnn_trace(op, size, outcome) for size, outcome in own])
    return files


def ttnn_trace(op, size, outcome):
    if outcome in ERRORS:
        return call(size, "N/A", op, compile_error=ERRORS[outcome].format(size))
    return call(size, 1.0 if outcome == "pass" else 0.5, op)


def life(runs, config, only=None):
    """(run, verdict) of each run that has the config."""
    outcomes = [(at, runs[at][config]) for at in sorted(runs) if config in runs[at]]
    verdicts = [(at, "fail" if outcome in ("raise", *ERRORS) else outcome) for at, outcome in outcomes]
    return [(at, verdict) for at, verdict in verdicts if only is None or verdict in only]


def decided(runs, config, before=datetime.max):
    return [verdict for at, verdict in life(runs, config, ("pass", "fail", "fallback")) if at < before]


def breaks_of(runs):
    baseline = min(at for config in CONFIGS for at, _ in life(runs, config, ("pass", "fail")))
    for config in CONFIGS:
        for at, _ in life(runs, config, ["fail"]):
            earlier, outcome = decided(runs, config, at), runs[at][config]
            was_mixed = any(then < at for then, _ in life(runs, config, ["mixed"]))
            if at != baseline and "fail" not in earlier[-5:] and (earlier or not was_mixed):
                kind = {"pass": "regressed", "fallback": "left_host"}[earlier[-1]] if earlier else "new"
                is_doubtful = outcome == "fail" and config[0] in ATEN and config[1] == 1
                yield Break(at, config, kind, is_doubtful, ERRORS[outcome].format("<n>") if outcome in ERRORS else None)


def state_of(runs, broken, following):
    if following:
        return "fixed" if following.kind == "regressed" else "unmeasured"
    latest = dict(life(runs, broken.config)).get(max(runs))
    if latest == "fail":
        return "open"
    if latest in ("pass", "mixed") and "fail" in decided(runs, broken.config)[-5:]:
        return "recovering"
    return "fixed" if latest == "pass" else "unmeasured"


def incidents_of(runs, marks):
    breaks, groups = list(breaks_of(runs)), defaultdict(list)
    for broken in breaks:
        groups[broken.run_at, broken.cause, None if broken.cause else broken.config[0]].append(broken)
    for (run_at, cause, _), members in groups.items():
        states, failed_at = set(), []
        for broken in members:
            following = next((one for one in breaks if one.config == broken.config and one.run_at > run_at), None)
            states.add(state_of(runs, broken, following))
            end = following.run_at if following else datetime.max
            failed_at += [at for at, _ in life(runs, broken.config, ["fail"]) if at < end]
        status = next(state for state in ("open", "recovering", "fixed", "unmeasured") if state in states)
        fixed_in = min(at for at in runs if at > max(failed_at)) if status == "fixed" else None
        marked = {target for target, until in marks.items() if run_at.date() <= until}
        is_news = any(not one.is_doubtful and not {one.config, one.config[0]} & marked for one in members)
        yield run_at, cause, len(members), status, fixed_in, is_news


def flaky_of(runs):
    for config in CONFIGS:
        last = [verdict for _, verdict in life(runs, config, ("pass", "fail"))][-10:]
        if sum(old != new for old, new in itertools.pairwise(last)) >= 3:
            yield config


@pytest.mark.parametrize("seed", range(3))
def test_the_views_agree_with_the_model(ingest, optrace, sql, seed):
    draw, runs = random.Random(seed), {}
    stories = [{config: random_outcomes(draw, config[0]) for config in CONFIGS} for _ in range(2)]
    replaced = [(stories[1], number) for number in draw.sample(range(len(TIMES)), 2)]
    for story, number in [(stories[0], number) for number in draw.sample(range(len(TIMES)), len(TIMES))] + replaced:
        runs[TIMES[number]] = {config: story[config][number] for config in CONFIGS if story[config][number]}
        ingest(TIMES[number].isoformat(), pages(runs[TIMES[number]]), "--replace", status=None)
    for dropped in (TIMES[0], draw.choice(TIMES[1:])):
        optrace("drop", "--feed", "default", "--run", dropped.isoformat(), "--yes")
        del runs[dropped]
    ids = {(op, size): config_id for config_id, op, size in sql(f"select config_id, {CONFIG} from configs")}
    marks = {target: draw.choice(TIMES[8:]).date() for target in (ATEN[0], *draw.sample(CONFIGS, 2))}
    for target, until in marks.items():
        optrace("mark", ids.get(target, target), "--reason", "Made up", "--until", until)

    def answer(query):
        return Counter(sql(query))

    expected = [(one.run_at, *one.config, *one[2:]) for one in breaks_of(runs)]
    assert answer(f"select run_at, {CONFIG}, kind, is_doubtful, cause from breaks") == Counter(expected)
    columns, incidents = "run_at, cause, configs, status, fixed_in, is_news", list(incidents_of(runs, marks))
    assert len({incident[3] for incident in incidents}) >= 3
    assert answer(f"select {columns} from incidents") == Counter(incidents)
    assert answer(f"select {CONFIG} from flaky where is_current") == Counter(flaky_of(runs))
    for as_of in sorted(runs)[3::4]:
        then = {at: run for at, run in runs.items() if at <= as_of}
        assert answer(f"select {columns} from stored.incidents_as_of('{as_of}')") == Counter(incidents_of(then, marks))
        flaky = Counter((ids[config],) for config in flaky_of(then))
        assert answer(f"select config_id from stored.flaky_as_of('{as_of}')") == flaky
