"""The view `slowdowns`, over stored tables that are filled directly: real series have hundreds of runs."""

import csv
import gzip
import json
import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

import pytest

from tests.query.given import database

START = datetime(2025, 1, 1)


def moves(series, columns, metric="kernel_ns", better="lower", marks=None, kind="slower"):
    """`series` gives each op's value by day, and None for a day on which it was not measured."""
    Path("series.json").write_text(json.dumps([{"op": op, "times": times} for op, times in series.items()]))
    timed = f"""(
        select op, unnest(times)::double as value,
            timestamp '{START}' + to_days(unnest(range(len(times)))::int) as run_at
        from 'series.json')"""
    config_id = "op || '-config'" if metric == "kernel_ns" else "null"
    filled = {
        "measures": f"select 'f' as feed, run_at, op, {config_id} as config_id, op as subject, '{metric}' as metric, "
        f"'{better}' as better, value, 1 as calls from {timed} where value is not null",
        "runs": f"select distinct 'f' as feed, run_at, 'commit-' || day(run_at) as commit from {timed}",
        "marks": marks,
    }
    source = (
        "slowdowns" if (metric, kind) == ("kernel_ns", "slower") else f"stored.moves('-infinity') where kind = '{kind}'"
    )
    with database(filled, f"from {source}") as connection:
        return connection.execute(f"select {columns} from {source} order by all").fetchall()


def slowdowns(series, columns="op, datediff('day', '2025-01-01', run_at)", **more):
    return moves(series, columns, **more)


def score(series, alarms, days=range(10**6)):
    """Lasting steps, those caught on their first run, and false alarms."""
    alarms, counts = set(alarms), Counter()
    for op, times in series.items():
        for day in range(5, len(times) - 4):
            before, after = median(times[day - 5 : day]), times[day : day + 5]
            if day in days and min(after) > 1.10 * before and times[day - 1] <= 1.05 * before:
                counts.update(steps=1, caught=(op, day) in alarms)
            counts["false"] += day in days and (op, day) in alarms and median(after) <= 1.05 * before
    return counts


RULES = {
    "a step is announced once": ([1000] * 5 + [1200] * 12, [5]),
    "also if it wobbles": ([1000] * 5 + [1200, 1290, 1300], [5]),
    "ten percent is not enough": ([1000] * 8 + [1100] * 5, []),
    "faster": ([1000] * 8 + [500] * 8, []),
    "two steps": ([1000] * 6 + [1200, 1200, 1500, 1500], [6, 8]),
    "a gain that is lost again": ([2000] * 6 + [1000] * 6 + [2000] * 6, [12]),
    "a spike hides no later step": ([1000] * 6 + [3000] + [1000] * 6 + [1200] * 5, [6, 13]),
    "a series that is known to jump": ([1000, 1250] * 2 + [1000] * 7 + [1250], []),
    "a step beyond its jumps": ([1000, 1250] * 2 + [1000] * 7 + [1500], [11]),
    "old jumps hide no large step": ([1000, 1400] * 2 + [1000] * 11 + [1300], [1, 15]),
    "fast runs hide no step": ([1000, 1000, 700] * 2 + [1000] * 5 + [1140], [11]),
    "runs without it are stepped over": ([1000, None] * 5 + [1200], [10]),
    "no time is no baseline": ([0] * 6 + [1000] * 6, []),
    "a large step counts at once": ([1000, 1400], [1]),
    "a small one does not": ([1000, 1250, 1000], []),
    "until three runs show the noise": ([1000] * 3 + [1200] * 3, [3]),
    "drift is announced once": ([1000] * 6 + [round(1000 * 1.04**day) for day in range(1, 15)], [11]),
}


def test_the_rule():
    found = slowdowns({name: times for name, (times, _) in RULES.items()})
    assert found == sorted((name, day) for name, (_, days) in RULES.items() for day in days)


def test_every_metric_has_its_direction_and_a_whole_model_a_margin_of_five_percent():
    steady = [100, 101, 99, 100, 101]
    rates = {"lost": [*steady, 94, 94], "wobbled": [*steady, 97], "won": [*steady, 110], "stopped": [*steady, 0]}
    rates["drifted"] = [*steady, *(100 * 0.96**day for day in range(1, 8))]
    assert slowdowns(rates, metric="samples_per_sec", better="higher") == [("drifted", 6), ("lost", 5), ("stopped", 5)]
    hidden = {"a bad night": [50, 100], "a brief gain": [200] * 4, "two bad nights": [50, 50, 100]}
    hidden = {name: [*steady, *nights, *[70] * 12] for name, nights in hidden.items()}
    assert [day for _, day in slowdowns(hidden, metric="samples_per_sec", better="higher")] == [5, 7, 9, 5, 10]
    assert moves(rates, "op, is_news", "samples_per_sec", "higher", kind="faster") == [("won", False)]
    young = {"second run": [100, 90], "too small to tell": [100, 94.5]}
    assert slowdowns(young, metric="samples_per_sec", better="higher") == [("second run", 1)]
    pccs = {"fell": [0.9999] * 3 + [0.995], "wobbled": [0.99999] * 3 + [0.9997]}
    assert moves(pccs, "op, is_news", "pcc", "higher", kind="less_accurate") == [("fell", False)]


def test_a_slowdown_has_its_baseline_and_the_commits_around_it():
    series = {"add": [900, 1000, 1010, 990, 1000, 1020, None, 1500], "exp": [10] * 8}
    columns = "kernel_ns, baseline_ns, ratio, run_at_before, commit_before, commit_after"
    assert slowdowns(series, columns) == [(1500, 1000, 1.5, START + timedelta(5), "commit-6", "commit-8")]


def test_a_mark_accepts_the_level_that_was_marked_until_its_date():
    times = [1000] * 5 + [1200] + [1000] * 11 + [1200, 1200, 2400]
    marks = """
        select feed, target, target as mark_id, 'Known' as reason, until::date as until, as_of::timestamp as as_of,
            timestamp '2025-02-01' as marked_at
        from (values
            ('f', 'op', null, '2025-01-06'), ('f', 'config-config', null, '2025-01-06'),
            ('f', 'ahead', null, '2025-01-01'), ('f', 'expired', '2025-01-06', '2025-01-06'),
            ('other', 'elsewhere', null, '2025-01-06')
        ) as t(feed, target, until, as_of)"""
    series = dict.fromkeys(("op", "config", "ahead", "expired", "elsewhere"), times)
    is_news = dict(slowdowns(series, "op, list(is_news order by run_at) over (partition by op)", marks=marks))
    assert is_news == {name: [False, False, True] for name in ("op", "config", "ahead")} | {
        "expired": [False, True, True],
        "elsewhere": [True, True, True],
    }


@pytest.mark.parametrize(
    "noise",
    [
        pytest.param(lambda chance, level: chance.gauss(1, 0.02 + 0.04 * level), id="scatter"),
        pytest.param(
            lambda chance, level: 1 + (chance.random() < 0.1 * level) * chance.uniform(0.15, 0.3), id="spikes"
        ),
        pytest.param(lambda chance, level: chance.gauss(1, 0.03) - (chance.random() < 0.1 * level) * 0.3, id="dips"),
    ],
)
def test_on_noisy_series_it_has_fewer_false_alarms_than_a_fixed_margin_and_misses_few_more_steps(noise):
    chance, series = random.Random(1), {}
    for number in range(100):
        level, step_day, step = chance.random(), chance.randrange(20, 90), chance.uniform(1.12, 1.6)
        series[f"op{number}"] = [round(noise(chance, level) * 1000 * step ** (day >= step_day)) for day in range(100)]
    fixed = [
        (op, day)
        for op, times in series.items()
        for day in range(5, len(times))
        if times[day] > max(1.10 * median(times[day - 5 : day]), 1.05 * max(times[max(0, day - 10) : day]))
    ]
    ours, theirs = score(series, slowdowns(series)), score(series, fixed)
    assert ours["caught"] >= 0.95 * theirs["caught"] > 70
    assert ours["false"] < theirs["false"]


def test_real_kernel_times(corpus):
    by_op = defaultdict(list)
    with gzip.open(corpus / "timings" / "eltwise.csv.gz", "rt") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: row["run_at"]):
            by_op[row["test"]].append(int(median(map(float, row["kernel_ns"].split()))))
    alarms = slowdowns(by_op)
    halves = [score(by_op, alarms, days) for days in (range(230), range(230, 460))]
    whole = sum(halves, Counter())
    assert (whole["steps"], whole["caught"], whole["false"] <= 18) == (44, 44, True), whole
    assert all(half["caught"] >= 0.9 * half["steps"] for half in halves), halves
