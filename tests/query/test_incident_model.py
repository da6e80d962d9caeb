"""Breaks, incidents and flakiness against a plain, slow model, over runs that are late, replaced or dropped."""

import itertools
import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

import pytest

from tests.made_up import as_json, aten, call
from tests.support import sized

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


def failures_of(runs, config):
    """(run, the break that it goes back to) for each run in which the config fails. A baseline's has no kind."""
    baseline = min(at for one in CONFIGS for at, _ in life(runs, one, ("pass", "fail")))
    breaks, non_fails, failed_after, found = {}, 0, {}, []
    for at, verdict in life(runs, config):
        non_fails += verdict in ("pass", "fallback")
        if verdict != "fail":
            continue
        earlier, outcome = decided(runs, config, at), runs[at][config]
        if non_fails - failed_after.get(outcome, -5) >= 5:
            kind = (
                {"pass": "regressed", "fallback": "left_host", "fail": "other_cause"}[earlier[-1]] if earlier else "new"
            )
            was_mixed = any(then < at for then, _ in life(runs, config, ["mixed"]))
            if at == baseline or (kind == "new" and was_mixed):
                kind = None
            elif kind == "other_cause" and not non_fails and (was_mixed or found[0][0] == baseline):
                last, before = runs[found[-1][0]][config], max(then for then in runs if then < at)
                kind = None if last == "raise" or (last == "fail" and found[-1][0] != before) else kind
            is_doubtful = outcome == "fail" and config[0] in ATEN and config[1] == 1
            cause = ERRORS[outcome].format("<n>") if outcome in ERRORS else None
            breaks[outcome] = Break(at, config, kind, is_doubtful, cause)
        failed_after[outcome] = non_fails
        found.append((at, breaks[outcome]))
    return found


def breaks_of(runs):
    return [one for config in CONFIGS for at, one in failures_of(runs, config) if one.run_at == at and one.kind]


def state_of(runs, broken):
    """Also the last run in which it failed."""
    failed_at = max(at for at, one in failures_of(runs, broken.config) if one == broken)
    since = [verdict for at, verdict in life(runs, broken.config, ("pass", "fail", "fallback")) if at > failed_at]
    latest = dict(life(runs, broken.config)).get(max(runs))
    if failed_at == max(runs):
        return "open", failed_at
    if "pass" in since and "fail" in since[since.index("pass") :]:
        return "fixed", failed_at
    if latest in ("pass", "mixed") and len(since) - since.count("fail") < 5:
        return "recovering", failed_at
    return "fixed" if latest == "pass" else "unmeasured", failed_at


def incidents_of(runs, marks):
    groups = defaultdict(list)
    for broken in breaks_of(runs):
        groups[broken.run_at, broken.cause, None if broken.cause else broken.config[0]].append(broken)
    for (run_at, cause, _), members in groups.items():
        states, failed_at = zip(*(state_of(runs, broken) for broken in members), strict=True)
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


@pytest.mark.parametrize("seed", range(sized(1, 2)))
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
    for as_of in sorted(runs)[5::8]:
        then = {at: run for at, run in runs.items() if at <= as_of}
        query = f"""
            select incident.run_at, cause, configs, status, fixed_in, incident.is_news
            from stored.incidents as incident join stored.standings as standing using (incident_id)
            where not is_baseline and standing.run_at <= '{as_of}' and coalesce(ended_at, 'infinity') > '{as_of}'"""
        assert answer(query) == Counter(incidents_of(then, marks))
