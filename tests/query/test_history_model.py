"""The history views against a plain, slow model of the rules, over runs that are late, replaced, dropped or partial."""

import itertools
import random
from collections import Counter
from datetime import datetime, timedelta

import pytest

from tests.made_up import aten
from tests.support import sized

OPS, SIZES = ["aten.abs.default", "aten.neg.default"], range(3)
TRACES = [
    *[("Done", 1.0), ("Done", 0.5)] * 3,
    ("Done", 0.99),
    ("Done", 0.97),
    ("Failed", "N/A"),
    ("Fallback", 0.2),
    ("Unknown", "N/A"),
]
TIMES = [datetime(2024, 12, 30) + timedelta(hours=hours) for hours in (0, 5, 30, 60, 61, 2300, 2400, 6000)]


def random_run(draw):
    """Each op that has a page, with the traces of each of its configs."""
    ops = draw.choice([OPS, OPS, OPS[:1], OPS[1:]])
    return {
        op: {size: draw.choices(TRACES, k=draw.choice([1, 1, 1, 2])) for size in SIZES if draw.random() < 0.8}
        for op in ops
    }


def result_of(traces):
    def verdict(isolated, pcc):
        return {"Failed": "fail", "Fallback": "fallback"}.get(isolated) or (
            "unknown" if pcc == "N/A" else "pass" if pcc >= 0.99 else "fail"
        )

    verdicts = {verdict(*trace) for trace in traces}
    overall = (
        "mixed"
        if {"pass", "fail"} <= verdicts
        else next(v for v in ("fail", "pass", "fallback", "unknown") if v in verdicts)
    )
    return overall, min((pcc for isolated, pcc in traces if isolated == "Done"), default=None)


def model(runs):
    times, found = sorted(runs), {name: [] for name in QUERIES}
    for op, size in itertools.product(OPS, SIZES):
        life = [(at, *result_of(runs[at][op][size])) for at in times if size in runs[at].get(op, {})]
        found["results"] += [(op, size, *step) for step in life]
        found["configs"] += [(op, size, life[0][0], *life[-1][:2])] if life else []
        found["changes"] += [(op, size, *old, *new) for old, new in itertools.pairwise(life) if old[1] != new[1]]
        measured = itertools.pairwise(step for step in life if step[2] is not None)
        found["pcc_drops"] += [
            (op, size, old[0], old[2], new[0], new[2]) for old, new in measured if old[2] - new[2] > 0.0101
        ]
        decided = itertools.pairwise(step for step in life if step[1] in ("pass", "fail"))
        flips = [(old, new) for old, new in decided if old[1] != new[1]]
        for old, new in flips:
            found["fixes" if new[1] == "pass" else "regressions"].append(
                (op, size, old[0], old[2], new[0], new[2], new == flips[-1][1])
            )
        found["flaky"] += [(op, size, len(flips))] * (len(flips) >= 3)
    for (before, at), op in itertools.product(itertools.pairwise([None, *times]), OPS):
        old, new = runs.get(before, {}).get(op), runs[at].get(op)
        if new is not None:
            verdicts, held = Counter(result_of(traces)[0] for traces in new.values()), set(old or ())
            measured = verdicts["pass"] + verdicts["fail"] + verdicts["mixed"]
            found["op_trend"].append((op, at, len(new), verdicts["pass"] / measured if measured else None))
            found["coverage"].append((op, at, len(set(new) - held), len(set(new) & held), len(held - set(new)), False))
        elif old is not None:
            found["coverage"].append((op, at, 0, 0, 0, True))
    return found


CONFIG = "op, regexp_extract(signature, '\\d')::int"
QUERIES = {
    "results": f"{CONFIG}, run_at, verdict, worst_pcc",
    "configs": f"{CONFIG}, first_seen, last_seen, latest_verdict",
    "changes": f"{CONFIG}, run_at_before, verdict_before, pcc_before, run_at, verdict_after, pcc_after",
    "pcc_drops": f"{CONFIG}, run_at_before, pcc_before, run_at, pcc_after",
    **dict.fromkeys(("regressions", "fixes"), f"{CONFIG}, run_at_before, pcc_before, run_at, pcc_after, still_holds"),
    "flaky": f"{CONFIG}, flips",
    "op_trend": "op, run_at, configs, pass_rate",
    "coverage": "op, run_at, new, kept, lost, page_missing",
}


@pytest.mark.parametrize("seed", range(sized(1, 4)))
def test_the_views_agree_with_the_model(ingest, optrace, sql, seed):
    draw, runs = random.Random(seed), {}
    for at in draw.choices(TIMES, k=14):
        runs[at] = random_run(draw)
        rows = {
            op: [(f"Tensor<[{size}]> self = ?", *trace) for size, traces in configs.items() for trace in traces]
            for op, configs in runs[at].items()
        }
        ingest(at.isoformat(), {f"{op}.md": aten(op, own) for op, own in rows.items()}, "--replace")
    dropped = draw.choice(sorted(runs))
    optrace("drop", "--feed", "default", "--run", dropped.isoformat(), "--yes")
    del runs[dropped]
    expected = model(runs)
    assert expected["regressions"] or expected["fixes"]
    for view, columns in QUERIES.items():
        assert Counter(sql(f"select {columns} from {view}")) == Counter(expected[view]), view
    for base, head in itertools.pairwise(sorted(runs)):
        query = f"select change, {CONFIG}, run_at_before, pcc_before from diff_runs('default', '{base}', '{head}') "
        query += "where change in ('regressed', 'fixed')"
        assert Counter(sql(query)) == Counter(
            (change, *row[:4])
            for change, view in (("regressed", "regressions"), ("fixed", "fixes"))
            for row in expected[view]
            if row[4] == head
        )
